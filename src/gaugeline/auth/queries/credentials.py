"""API tokens and sessions. A secret is long and random, so a fast digest of it is safe to keep."""

import hmac
import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256

from sqlalchemy import ColumnElement, delete, insert, select

from gaugeline.core.access import Credential
from gaugeline.db.database import Database
from gaugeline.db.schema import credentials, registered
from gaugeline.db.store import Queries

PREFIX = "gaugeline_"  # by which a scanner for leaked secrets can know one
SECRET_PATTERN = PREFIX + "[0-9a-f]{64}"
SESSION_PREFIX = PREFIX + "session_"
_OWNER_SESSION = "owner_session"


class CredentialQueries(Queries):
    def issue(
        self, person: str, lasts: timedelta, workspace: str | None = None, name: str = "", scopes: Sequence[str] = ()
    ) -> tuple[Credential, str]:
        """Returns a token, or without a workspace a session, and its secret. The secret cannot be read again."""
        secret, now = _new_secret(PREFIX if workspace else SESSION_PREFIX), datetime.now(UTC)
        row = {"id": secrets.token_hex(6), "person": person, "workspace": workspace}
        made = Credential.model_validate(
            row | {"name": name, "scopes": scopes, "created_at": now, "expires_at": now + lasts}
        )
        kept = {"digest": _digest(secret), "expires": made.expires_at.timestamp(), "body": made.model_dump_json()}
        with self._database.writing() as connection:
            connection.execute(delete(credentials).where(credentials.c.expires < now.timestamp()))
            connection.execute(insert(credentials).values(row | kept))
        return made, secret

    def with_secret(self, secret: str) -> Credential | None:
        return next(iter(self._valid(credentials.c.digest == _digest(secret))), None)

    def tokens(self) -> list[Credential]:
        """Oldest first."""
        return sorted(self._valid(credentials.c.workspace.is_not(None)), key=lambda each: each.created_at)

    def revoke(self, credential: Credential) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(credentials).where(credentials.c.id == credential.id))

    def _valid(self, wanted: ColumnElement[bool]) -> list[Credential]:
        query = select(credentials.c.body).where(wanted, credentials.c.expires > time.time())
        with self._database.reading() as connection:
            return [Credential.model_validate_json(body) for body in connection.scalars(query)]


class OwnerSessions:
    """The browser sessions of the store's owner, who has no account. They hold only while the server keeps its token.

    They are rows of the server-wide table of registered things, with the time of expiry as their body.
    """

    def __init__(self, database: Database, token: str) -> None:
        self._database, self._token = database, token

    def start(self, lasts: timedelta) -> str:
        """Returns the new session's secret."""
        secret, now = _new_secret(SESSION_PREFIX), datetime.now(UTC)
        row = {"kind": _OWNER_SESSION, "name": self._name(secret), "body": (now + lasts).isoformat()}
        with self._database.cache.writing() as connection:
            sessions = delete(registered).filter_by(kind=_OWNER_SESSION)
            connection.execute(sessions.where(registered.c.body < now.isoformat()))
            connection.execute(insert(registered).values(row))
        return secret

    def is_valid(self, secret: str) -> bool:
        query = select(registered.c.body).filter_by(kind=_OWNER_SESSION, name=self._name(secret))
        with self._database.cache.reading() as connection:
            expires = connection.scalar(query)
        return expires is not None and datetime.fromisoformat(expires) > datetime.now(UTC)

    def end(self, secret: str) -> None:
        with self._database.cache.writing() as connection:
            connection.execute(delete(registered).filter_by(kind=_OWNER_SESSION, name=self._name(secret)))

    def _name(self, secret: str) -> str:
        return hmac.new(self._token.encode(), secret.encode(errors="replace"), "sha256").hexdigest()


def _new_secret(prefix: str) -> str:
    return prefix + secrets.token_hex(32)


def _digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()
