"""API tokens and sessions. A secret is long and random, so a fast digest of it is safe to keep."""

import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256

from sqlalchemy import ColumnElement, delete, insert, select

from gaugeline.core.access import Credential
from gaugeline.store.database import Database
from gaugeline.store.schema import credentials

PREFIX = "gaugeline_"  # by which a scanner for leaked secrets can know one
SECRET_PATTERN = PREFIX + "[0-9a-f]{64}"


class Credentials:
    def __init__(self, database: Database) -> None:
        self._database = database

    def issue(
        self, person: str, lasts: timedelta, workspace: str | None = None, name: str = "", scopes: Sequence[str] = ()
    ) -> tuple[Credential, str]:
        """With its secret, which cannot be had again."""
        secret, now = PREFIX + secrets.token_hex(32), datetime.now(UTC)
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


def _digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()
