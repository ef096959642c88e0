"""The SQL for trials, and for the targets and cases that the playground offers."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import func, insert, select

from gaugeline.core.jsonio import storable
from gaugeline.core.run import Run
from gaugeline.db.schema import plans, runs, scores, tries
from gaugeline.db.store import Queries, Store
from gaugeline.runs.queries.runs import RunQueries


class TrialQueries(Queries):
    """Stores trials as JSON, and finds what a run offers for one."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._runs = RunQueries.of(store)
        self._bodies = select(tries.c.body).where(tries.c.workspace == store.workspace)

    def add(self, trial_id: str, run: Run, at: datetime, body: str) -> None:
        self._database.write(insert(tries).values(workspace=self._workspace, id=trial_id, run=run.id, at=at, body=body))

    def get(self, trial_id: str) -> str | None:
        with self._database.reading() as connection:
            body: str | None = connection.scalar(self._bodies.where(tries.c.id == storable(trial_id)))
        return body

    def newest(self, run: Run | None, offset: int, limit: int) -> tuple[int, list[str]]:
        """Return the number of trials, and one page of them."""
        query = self._bodies.where(tries.c.run == run.id) if run else self._bodies
        with self._database.reading() as connection:
            total = connection.execute(query.with_only_columns(func.count())).scalar_one()
            return total, list(connection.scalars(query.order_by(tries.c.at.desc()).offset(offset).limit(limit)))

    def newest_of_each_target(self, suite: str) -> list[Run]:
        """Return the suite's newest run of each target, ignoring imported runs."""
        local = (runs.c.workspace == self._workspace) & (runs.c.suite == suite) & ~runs.c.imported
        newest = select(func.max(runs.c.key)).where(local).group_by(runs.c.target)
        with self._database.reading() as connection:
            bodies = connection.scalars(select(runs.c.body).where(runs.c.key.in_(newest)).order_by(runs.c.target))
            return [Run.model_validate_json(body) for body in bodies]

    def slots(self, run: Run, case_ids: Collection[str]) -> dict[str, int]:
        """Map case ids to slots. If two of the run's datasets share an id, the first case wins."""
        wanted = (plans.c.run_key == self._runs.key(run)) & plans.c.case_id.in_(list(map(storable, case_ids)))
        query = select(plans.c.case_id, func.min(plans.c.slot)).where(wanted).group_by(plans.c.case_id)
        return dict(self._database.read(query).all())

    def first_slots(self, run: Run, limit: int, *, passed: bool) -> list[int]:
        """Return the slots of the first scored cases that passed every metric, or that failed one."""
        current = scores.c.signature.in_(run.signatures.values())
        query = select(scores.c.slot).where(scores.c.run_key == self._runs.key(run), current).group_by(scores.c.slot)
        failures = func.count().filter(scores.c.passed.is_(False))
        query = query.having(failures == 0 if passed else failures > 0)
        with self._database.reading() as connection:
            return list(connection.scalars(query.order_by(scores.c.slot).limit(limit)))
