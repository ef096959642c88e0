"""Queries for verdicts and sign-offs. None is ever deleted, and a repeated verdict only becomes the newest."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, select

from gaugeline.core.release import Decision, Release, Signoff
from gaugeline.db.schema import decisions
from gaugeline.db.store import Queries

Kind = TypeVar("Kind", bound=Decision)


def in_utc(time: datetime) -> datetime:
    """Convert a time that was read from the database. SQLite gives it back without its zone."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


class ReleaseQueries(Queries):
    def add(self, decision: Decision) -> None:
        """Store a decision, replacing the identical one with the same id."""
        statement = self._database.insert(decisions)
        again = {"at": statement.excluded.at, "body": statement.excluded.body}
        upsert = statement.on_conflict_do_update(index_elements=list(decisions.primary_key), set_=again)
        self._database.write(upsert, self._row(decision))

    def merge(self, connection: Connection, made: Iterable[Decision]) -> None:
        """Add the decisions of another store. For a verdict that exists here, only take a later time."""
        statement = self._database.insert(decisions)
        statement = statement.on_conflict_do_update(
            index_elements=list(decisions.primary_key),
            set_={"at": statement.excluded.at},
            where=(decisions.c.kind == Release.__name__) & (decisions.c.at < statement.excluded.at),
        )
        for each in made:
            connection.execute(statement, self._row(each, without={"writes"}))

    def with_id_prefix(self, prefix: str) -> list[Release]:
        return self.find(Release, decisions.c.id.startswith(prefix, autoescape=True))

    def for_candidates(self, candidates: Collection[str]) -> list[Release]:
        """Return the verdicts on these candidates, newest first."""
        return self.find(Release, decisions.c.candidate.in_(candidates))

    def involving(self, runs: Collection[str]) -> list[Release]:
        """Return the verdicts with one of the runs on either side, newest first."""
        return self.find(Release, decisions.c.candidate.in_(runs) | decisions.c.base.in_(runs))

    def signoffs(self, runs: Collection[str]) -> list[Signoff]:
        """Return the sign-offs with one of the runs on either side, newest first."""
        return self.find(Signoff, decisions.c.candidate.in_(runs) | decisions.c.base.in_(runs))

    def find(
        self, kind: type[Kind], *wanted: ColumnElement[bool], offset: int = 0, limit: int | None = None
    ) -> list[Kind]:
        """Return the matching decisions of one kind, newest first."""
        own = (decisions.c.workspace == self._workspace) & (decisions.c.kind == kind.__name__)
        query = select(decisions.c.body, decisions.c.at).where(own, *wanted)
        query = query.order_by(decisions.c.at.desc(), decisions.c.id).offset(offset).limit(limit)
        rows = self._database.read(query)
        return [kind.model_validate_json(body).model_copy(update={"at": in_utc(at)}) for body, at in rows]

    def _row(self, decision: Decision, without: set[str] | None = None) -> dict[str, Any]:
        row = decision.model_dump(include={"id", "base", "candidate", "verdict"})
        row |= {"workspace": self._workspace, "kind": type(decision).__name__, "at": decision.at.astimezone(UTC)}
        return row | {"body": decision.model_dump_json(exclude=without)}
