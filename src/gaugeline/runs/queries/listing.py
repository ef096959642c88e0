"""Pages of runs and verdicts. Their cost follows the page, not the size of the store or of its runs."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, func, or_, select

from gaugeline.core.jsonio import storable
from gaugeline.core.release import Release
from gaugeline.core.run import Run, Status
from gaugeline.core.suite import Verdict
from gaugeline.db.schema import decisions, runs
from gaugeline.db.store import Store
from gaugeline.runs.queries.releases import ReleaseQueries


@dataclass(frozen=True)
class RunFilter:
    """What is empty selects every run."""

    search: str = ""  # each word of it, in the id, name, suite or target
    suite: str = ""
    target: str = ""
    status: Status | None = None
    verdict: Verdict | None = None  # the newest one on the run as a candidate
    ids: Collection[str] = ()
    without: Collection[str] = ()  # ids
    held: bool = False  # only those that a process holds, or held when it died


class StoredRun(NamedTuple):
    id: str
    summary: str | None
    worker: str | None
    heartbeat: int


class ListingQueries:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._own = runs.c.workspace == store.workspace
        self._verdicts = (decisions.c.workspace == store.workspace) & (decisions.c.kind == Release.__name__)

    def runs(self, wanted: RunFilter, offset: int, limit: int) -> list[StoredRun]:
        """Newest first."""
        query = select(*(runs.c[name] for name in StoredRun._fields)).where(*self._conditions(wanted))
        query = query.order_by(runs.c.created_at.desc(), runs.c.key.desc()).offset(offset).limit(limit)
        return [StoredRun(*row) for row in self._rows(query)]

    def count(self, wanted: RunFilter) -> int:
        return int(self._rows(select(func.count()).where(*self._conditions(wanted)))[0][0])

    def suites(self) -> dict[str, int]:
        """How many runs each has. The one that ran last comes first."""
        query = select(runs.c.suite, func.count()).where(self._own).group_by(runs.c.suite)
        return dict(self._rows(query.order_by(func.max(runs.c.created_at).desc())))

    def targets(self) -> list[str]:
        return sorted(target for (target,) in self._rows(select(runs.c.target).where(self._own).distinct()))

    def releases(self, suite: str, offset: int, limit: int, *, run: str = "") -> list[Release]:
        """Newest first. With `run`, those that have it on either side."""
        either_side = [(decisions.c.base == run) | (decisions.c.candidate == run)] if run else []
        return ReleaseQueries.of(self._store).find(
            Release, *self._of_suite(suite), *either_side, offset=offset, limit=limit
        )

    def newest_with_verdict(self, verdict: Verdict) -> list[Release]:
        """The newest verdict on each candidate, where it is this one."""
        return ReleaseQueries.of(self._store).find(Release, *self._newest_is(verdict))

    def batch_of(self, run: Run) -> list[str]:
        """The ids of the runs that one command made together with this one, itself included."""
        together = (runs.c.suite == run.suite.name) & (runs.c.created_at == run.created_at.astimezone(UTC))
        return [run_id for (run_id,) in self._rows(select(runs.c.id).where(self._own, together).order_by(runs.c.key))]

    def count_releases(self, suite: str) -> int:
        return int(self._rows(select(func.count()).where(*self._of_suite(suite)))[0][0])

    def _newest_is(self, verdict: Verdict) -> list[ColumnElement[bool]]:
        order = func.row_number().over(partition_by=decisions.c.candidate, order_by=decisions.c.at.desc())
        given = select(decisions.c.id, order.label("age")).where(self._verdicts).subquery()
        newest = decisions.c.id.in_(select(given.c.id).where(given.c.age == 1))
        return [self._verdicts, newest, decisions.c.verdict == verdict]

    def _of_suite(self, suite: str) -> list[ColumnElement[bool]]:
        if not suite:
            return [self._verdicts]
        of_it = select(runs.c.id).where(self._own, runs.c.id == decisions.c.candidate, runs.c.suite == storable(suite))
        return [self._verdicts, of_it.exists()]

    def _conditions(self, wanted: RunFilter) -> list[ColumnElement[bool]]:
        exact = {"suite": wanted.suite, "target": wanted.target, "status": wanted.status}
        conditions = [self._own, *(runs.c[name] == storable(value) for name, value in exact.items() if value)]
        searched = (runs.c.id, runs.c.name, runs.c.suite, runs.c.target)
        for word in storable(wanted.search).split():
            conditions.append(or_(*(column.icontains(word, autoescape=True) for column in searched)))
        if wanted.verdict:
            conditions.append(runs.c.id.in_(select(decisions.c.candidate).where(*self._newest_is(wanted.verdict))))
        if wanted.without:
            conditions.append(runs.c.id.not_in(wanted.without))
        if wanted.ids:
            conditions.append(runs.c.id.in_([storable(each) for each in wanted.ids]))
        if wanted.held:
            conditions.append(runs.c.worker.is_not(None))
        return conditions

    def _rows(self, query: Select[*tuple[Any, ...]]) -> list[Any]:
        with self._store.database.reading() as connection:
            return [tuple(row) for row in connection.execute(query)]
