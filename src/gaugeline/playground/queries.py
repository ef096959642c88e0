"""The SQL for trials, and for the targets and cases that the playground offers."""

from collections.abc import Sequence

from sqlalchemy import func, insert, select

from gaugeline.core.errors import NotFound
from gaugeline.core.jsonio import dumps, loads, storable
from gaugeline.core.run import Run
from gaugeline.db.schema import plans, runs, scores, tries
from gaugeline.db.store import Queries, Store
from gaugeline.playground.models import Trial, TrialList
from gaugeline.runs.queries.runs import RunQueries


class TrialQueries(Queries):
    """Stores trials as JSON, and finds what a run offers for one."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._runs = RunQueries.of(store)
        self._bodies = select(tries.c.body).where(tries.c.workspace == store.workspace)

    def add(self, trial: Trial) -> None:
        row = {"id": trial.id, "run": trial.run, "at": trial.at, "body": dumps(trial.model_dump())}
        self._database.write(insert(tries).values(workspace=self._workspace, **row))

    def get(self, trial_id: str) -> Trial:
        if (body := self._database.read_value(self._bodies.where(tries.c.id == storable(trial_id)))) is None:
            raise NotFound("there is no try {trial_id!r}", code="unknown_trial", trial_id=trial_id[:200])
        return Trial(**loads(body))

    def newest(self, run: Run | None, offset: int, limit: int) -> TrialList:
        query = self._bodies.where(tries.c.run == run.id) if run else self._bodies
        total = self._database.read_value(query.with_only_columns(func.count()))
        page = self._database.read(query.order_by(tries.c.at.desc()).offset(offset).limit(limit))
        return TrialList(total=total, tries=[Trial(**loads(body)) for body in page.scalars()])

    def newest_of_each_target(self, suite: str) -> list[Run]:
        """Return the suite's newest run of each target, ignoring imported runs."""
        local = (runs.c.workspace == self._workspace) & (runs.c.suite == suite) & ~runs.c.imported
        newest = select(func.max(runs.c.key)).where(local).group_by(runs.c.target)
        query = select(runs.c.body).where(runs.c.key.in_(newest)).order_by(runs.c.target)
        return [Run.model_validate_json(body) for body in self._database.read(query).scalars()]

    def slots(self, run: Run, case_ids: Sequence[str]) -> list[int]:
        """Return the slot of each case. If two of the run's datasets share an id, the first case wins."""
        wanted = (plans.c.run_key == self._runs.key(run)) & plans.c.case_id.in_(list(map(storable, case_ids)))
        query = select(plans.c.case_id, func.min(plans.c.slot)).where(wanted).group_by(plans.c.case_id)
        slots = dict(self._database.read(query).all())
        if unknown := [case for case in case_ids if case not in slots]:
            message = "there is no case {case!r} in run {run}"
            raise NotFound(message, code="unknown_trial_case", case=unknown[0][:200], run=run.label)
        return [slots[case] for case in dict.fromkeys(case_ids)]

    def first_slots(self, run: Run, limit: int, *, passed: bool) -> list[int]:
        """Return the slots of the first scored cases that passed every metric, or that failed one."""
        current = scores.c.signature.in_(run.signatures.values())
        query = select(scores.c.slot).where(scores.c.run_key == self._runs.key(run), current).group_by(scores.c.slot)
        failures = func.count().filter(scores.c.passed.is_(False))
        query = query.having(failures == 0 if passed else failures > 0)
        return list(self._database.read(query.order_by(scores.c.slot).limit(limit)).scalars())
