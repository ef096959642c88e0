"""The playground's tries, and what it offers to try: a suite's targets and a run's cases."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import func, insert, select

from gaugeline.core.jsonio import storable
from gaugeline.core.run import Run
from gaugeline.db.schema import plans, runs, scores, tries
from gaugeline.db.store import Queries, Store
from gaugeline.runs.queries.runs import RunQueries


class TrialQueries(Queries):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._runs = RunQueries.of(store)
        self._bodies = select(tries.c.body).where(tries.c.workspace == store.workspace)

    def add(self, try_id: str, run: Run, at: datetime, body: str) -> None:
        with self._database.writing() as connection:
            connection.execute(insert(tries).values(workspace=self._workspace, id=try_id, run=run.id, at=at, body=body))

    def get(self, try_id: str) -> str | None:
        with self._database.reading() as connection:
            body: str | None = connection.scalar(self._bodies.where(tries.c.id == storable(try_id)))
        return body

    def newest(self, run: Run | None, offset: int, limit: int) -> tuple[int, list[str]]:
        """How many there are, and a page of them."""
        query = self._bodies.where(tries.c.run == run.id) if run else self._bodies
        with self._database.reading() as connection:
            total = connection.execute(query.with_only_columns(func.count())).scalar_one()
            return total, list(connection.scalars(query.order_by(tries.c.at.desc()).offset(offset).limit(limit)))

    def newest_of_each_target(self, suite: str) -> list[Run]:
        """Among the runs that were made here."""
        made_here = (runs.c.workspace == self._workspace) & (runs.c.suite == suite) & ~runs.c.imported
        newest = select(func.max(runs.c.key)).where(made_here).group_by(runs.c.target)
        with self._database.reading() as connection:
            bodies = connection.scalars(select(runs.c.body).where(runs.c.key.in_(newest)).order_by(runs.c.target))
            return [Run.model_validate_json(body) for body in bodies]

    def slots(self, run: Run, case_ids: Collection[str]) -> dict[str, int]:
        """By id. Where two of the run's datasets share an id, the first case that has it."""
        wanted = (plans.c.run_key == self._runs.key(run)) & plans.c.case_id.in_(list(map(storable, case_ids)))
        query = select(plans.c.case_id, func.min(plans.c.slot)).where(wanted).group_by(plans.c.case_id)
        with self._database.reading() as connection:
            return dict(connection.execute(query).all())

    def first_slots(self, run: Run, limit: int, *, passed: bool) -> list[int]:
        """Of scored cases with no failure, or with one."""
        signed = scores.c.signature.in_(run.signatures.values())
        query = select(scores.c.slot).where(scores.c.run_key == self._runs.key(run), signed).group_by(scores.c.slot)
        failures = func.count().filter(scores.c.passed.is_(False))
        query = query.having(failures == 0 if passed else failures > 0)
        with self._database.reading() as connection:
            return list(connection.scalars(query.order_by(scores.c.slot).limit(limit)))
