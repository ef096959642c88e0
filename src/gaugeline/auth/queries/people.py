"""Accounts, their roles, and recent tries of their passwords."""

import secrets
import time

from sqlalchemy import delete, func, insert, select, update

from gaugeline.core.access import Person, Role
from gaugeline.core.jsonio import digest
from gaugeline.db.schema import credentials, members, people
from gaugeline.db.schema import sign_in_attempts as attempts
from gaugeline.db.store import Queries

THROTTLE_SECONDS = 15 * 60
TRIES_PER_ACCOUNT = 10
TRIES_PER_ADDRESS = 30


class UserQueries(Queries):
    def any(self) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(select(people.c.name).limit(1)) is not None

    def all(self, name: str | None = None) -> list[Person]:
        query = select(people, members.c.workspace, members.c.role).outerjoin_from(people, members)
        found: dict[str, Person] = {}
        with self._database.reading() as connection:
            for row in connection.execute(query if name is None else query.where(people.c.name == name)):
                person = found.setdefault(row.name, Person(**row._asdict(), has_password=bool(row.password_hash)))
                if row.role:
                    person.roles[row.workspace] = row.role
        return [found[each] for each in sorted(found)]

    def named(self, name: str) -> Person | None:
        return next(iter(self.all(name)), None)

    def add(self, name: str, password_hash: str | None, *, server_admin: bool) -> bool:
        """False if the name is taken."""
        row = {"name": name, "password_hash": password_hash, "server_admin": server_admin, "disabled": False}
        statement = self._database.insert(people).values(row).on_conflict_do_nothing().returning(people.c.name)
        with self._database.writing() as connection:
            return connection.scalar(statement) is not None

    def change(self, name: str, *, server_admin: bool, disabled: bool) -> None:
        """Disabling revokes the person's sessions and tokens for good."""
        with self._database.writing() as connection:
            named = update(people).where(people.c.name == name)
            connection.execute(named.values(server_admin=server_admin, disabled=disabled))
            if disabled:
                connection.execute(delete(credentials).where(credentials.c.person == name))

    def password_hash(self, name: str) -> str | None:
        """None unless the person may sign in."""
        query = select(people.c.password_hash).where(people.c.name == name, ~people.c.disabled)
        with self._database.reading() as connection:
            found: str | None = connection.scalar(query)
        return found

    def set_password(self, name: str, password_hash: str) -> None:
        """Lifts the throttle, and revokes sessions and tokens: whoever knew the old password could have made some."""
        with self._database.writing() as connection:
            connection.execute(update(people).where(people.c.name == name).values(password_hash=password_hash))
            connection.execute(delete(credentials).where(credentials.c.person == name))
            connection.execute(delete(attempts).where(attempts.c.account == digest(name)))

    def set_role(self, name: str, workspace: str, role: Role | None) -> None:
        """Without a role the person leaves the workspace, and their tokens for it are revoked."""
        with self._database.writing() as connection:
            if role:
                statement = self._database.insert(members).values(person=name, workspace=workspace, role=role)
                connection.execute(
                    statement.on_conflict_do_update(index_elements=members.primary_key, set_={"role": role})
                )
                return
            for table in (members, credentials):
                connection.execute(delete(table).where(table.c.person == name, table.c.workspace == workspace))

    def begin_attempt(self, name: str, address: str) -> str | None:
        """Its id, or None if there have been too many. It counts as wrong until `forget_attempt`.

        It is counted before the password is checked, so that tries which arrive together gain nothing.
        """
        if self._spare_tries(name, address) <= 0:
            return None
        attempt, now = secrets.token_hex(8), time.time()
        with self._database.writing() as connection:
            connection.execute(delete(attempts).where(attempts.c.at < now - THROTTLE_SECONDS))
            connection.execute(insert(attempts).values(id=attempt, account=digest(name), address=address, at=now))
        if self._spare_tries(name, address) >= 0:
            return attempt
        self.forget_attempt(attempt)
        return None

    def forget_attempt(self, attempt: str) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(attempts).where(attempts.c.id == attempt))

    def _spare_tries(self, name: str, address: str) -> int:
        counts = (
            func.count().filter(each) for each in (attempts.c.account == digest(name), attempts.c.address == address)
        )
        query = select(*counts).where(attempts.c.at >= time.time() - THROTTLE_SECONDS)
        with self._database.reading() as connection:
            of_account, of_address = list(connection.execute(query).one())
        return int(min(TRIES_PER_ACCOUNT - of_account, TRIES_PER_ADDRESS - of_address))
