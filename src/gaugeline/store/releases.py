"""Verdicts and sign-offs. Nothing here changes or removes one."""

from collections.abc import Collection, Iterable
from datetime import UTC
from typing import TypeVar

from sqlalchemy import ColumnElement, Connection, select, true

from gaugeline.core.release import Decision, Release, Signoff
from gaugeline.store.database import Database
from gaugeline.store.schema import decisions

Kind = TypeVar("Kind", bound=Decision)


class Releases:
    def __init__(self, database: Database, workspace: str) -> None:
        self._database = database
        self._workspace = workspace

    def add(self, decision: Decision) -> None:
        """One whose id is known is left as it was."""
        with self._database.writing() as connection:
            self.merge(connection, [decision])

    def merge(self, connection: Connection, made: Iterable[Decision]) -> None:
        for each in made:
            row = each.model_dump(include={"id", "base", "candidate", "verdict"})
            row |= {"workspace": self._workspace, "kind": type(each).__name__, "at": each.at.astimezone(UTC)}
            row["body"] = each.model_dump_json(exclude={"signoff"})
            connection.execute(self._database.insert(decisions).on_conflict_do_nothing(), row)

    def newest(self, limit: int | None = None) -> list[Release]:
        return self._signed(self._find(Release, true(), limit))

    def with_id_prefix(self, prefix: str) -> list[Release]:
        return self._signed(self._find(Release, decisions.c.id.startswith(prefix, autoescape=True)))

    def of(self, candidates: Collection[str]) -> list[Release]:
        """Newest first."""
        return self._signed(self._find(Release, decisions.c.candidate.in_(candidates)))

    def signoffs(self, runs: Collection[str]) -> list[Signoff]:
        """Those with one of the runs on either side, newest first."""
        return self._find(Signoff, decisions.c.candidate.in_(runs) | decisions.c.base.in_(runs))

    def _signed(self, releases: list[Release]) -> list[Release]:
        by_binding = {each.binding: each for each in reversed(self._find(Signoff, true()))}
        for release in releases:
            release.signoff = by_binding.get(release.binding)
        return releases

    def _find(self, kind: type[Kind], wanted: ColumnElement[bool], limit: int | None = None) -> list[Kind]:
        own = (decisions.c.workspace == self._workspace) & (decisions.c.kind == kind.__name__)
        query = select(decisions.c.body).where(own, wanted).order_by(decisions.c.at.desc()).limit(limit)
        with self._database.reading() as connection:
            return [kind.model_validate_json(body) for body in connection.scalars(query)]
