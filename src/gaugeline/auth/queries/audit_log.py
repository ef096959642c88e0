"""The audit. It is only ever added to, and the database's triggers refuse anything else."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, func, insert, or_, select

from gaugeline.core.access import Event
from gaugeline.db.schema import audit
from gaugeline.db.store import Queries

PAGE = 1000


@dataclass(frozen=True)
class EventFilter:
    workspace: str | None = None  # None is all of them, and the server itself
    words: str = ""  # each is in the actor, action, subject, way in or address
    actor: str = ""
    action: str = ""  # whole, or either half: `run.export`, `run`, `export`
    outcome: str = ""
    since: datetime | None = None
    until: datetime | None = None

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        column = audit.c
        if self.workspace is not None:
            yield column.workspace == self.workspace
        searched = (column.actor, column.action, column.subject, column.via, column.address)
        for word in self.words.split():
            yield or_(*(each.icontains(word, autoescape=True) for each in searched))
        if self.actor:
            yield func.lower(column.actor) == func.lower(self.actor)
        if self.action:
            yield ("." + column.action + ".").icontains(f".{self.action}.", autoescape=True)
        if self.outcome:
            yield column.outcome == self.outcome
        if self.since:
            yield column.at >= self.since.astimezone(UTC)
        if self.until:
            yield column.at < self.until.astimezone(UTC)


class AuditLogQueries(Queries):
    def add(self, event: Event) -> None:
        with self._database.writing() as connection:
            connection.execute(insert(audit), dict(event))

    def count(self, wanted: EventFilter) -> int:
        with self._database.reading() as connection:
            return connection.execute(select(func.count()).select_from(audit).where(*wanted.conditions())).scalar_one()

    def newest(self, wanted: EventFilter, offset: int = 0, limit: int | None = None) -> Iterator[Event]:
        """Read a page at a time. What is added meanwhile shifts nothing."""
        query = select(audit).where(*wanted.conditions()).order_by(audit.c.key.desc())
        following = query.offset(offset)
        while limit is None or limit > 0:
            with self._database.reading() as connection:
                rows = connection.execute(following.limit(min(PAGE, limit or PAGE))).all()
            yield from (Event(**row._asdict()) for row in rows)
            if len(rows) < PAGE:
                return
            following, limit = query.where(audit.c.key < rows[-1].key), limit and limit - PAGE
