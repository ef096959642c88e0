"""One job as one worker has it at hand, and the three kinds of work on it: start, a share, and finish."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from time import monotonic
from typing import NamedTuple

from pydantic import TypeAdapter

from gaugeline.core.errors import InputError, Stopped
from gaugeline.core.keys import KeyHider
from gaugeline.core.run import Run
from gaugeline.core.suite import VERDICTS, Suite
from gaugeline.db.outages import is_outage
from gaugeline.db.schema import OPEN_JOB_STATES
from gaugeline.db.store import Store
from gaugeline.evaluation.running import failure_reason, finish_runs, probe_providers
from gaugeline.jobs.models import Job
from gaugeline.jobs.queries import JobQueries
from gaugeline.jobs.queueing import end, runs_of
from gaugeline.runs.execution import Execution
from gaugeline.runs.lease import RunLock
from gaugeline.runs.pending import Step, WorkSource
from gaugeline.runs.planning import BATCH_SIZE
from gaugeline.runs.preparation import PreparedRun, prepare_resume
from gaugeline.runs.progress import Progress, Watcher
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.resources import Resources
from gaugeline.targets.registry import REGISTERED, SECTIONS, RegistryQueries, find_registered
from gaugeline.targets.shared_limits import SharedServices
from gaugeline.verdicts.shapes import RunSummary
from gaugeline.verdicts.stored_summaries import save_summary

SHARES_AT_ONCE = 4  # on each worker, so that its calls go on while one share ends and the next is fetched
SMALLEST_SHARE = 8
TURN_SECONDS = 60  # a share that takes longer goes back into the queue, so that more urgent work gets its turn
SUMMARIES = TypeAdapter(list[RunSummary])


class Share(NamedTuple):
    run: str
    repeat: int
    first: int  # slot
    end: int


def shares_of(store: Store, job: Job, workers: int) -> Iterator[Share]:
    """They shrink towards the end, so that the workers finish together. A case keeps its variants."""
    runs, remaining = [] if job.order.stop_early else runs_of(store, job), job.answers  # then `finish` asks
    plan = RunQueries.of(store).plan(runs[0]) if runs else []  # the runs of a job have one plan
    for repeat in range(1, runs[0].repeats + 1) if runs else ():
        first = 0
        while first < len(plan):
            size = min(max(remaining // (2 * SHARES_AT_ONCE * max(workers, 2)), SMALLEST_SHARE), BATCH_SIZE)
            last = min(first + size, len(plan))
            while last < len(plan) and plan[last].parent and last - first < 10 * BATCH_SIZE:
                last += 1
            yield from (Share(run.id, repeat, first, last) for run in runs)
            first, remaining = last, remaining - (last - first) * len(runs)


class ActiveJob:
    def __init__(self, store: Store, job: Job, services: SharedServices) -> None:
        """Blocks. Raises InputError if the job cannot run here, as when a key is missing."""
        self.store, self.job, self.services = store, job, services
        self._assignments: dict[str, PreparedRun] = {}
        for run in runs_of(store, job):
            _with_registered_limits(store, job, run)
            if not (base := RunQueries.of(store).get(job.bases.get(run.id))) and run.id in job.bases:
                raise InputError(f"the baseline run {job.bases[run.id]} has been deleted, so there can be no verdict")
            self._assignments[run.id] = prepare_resume(store, run, base)
        hide = KeyHider(name for each in self._assignments.values() for name in each.run.suite.key_variables)
        self._resources = Resources(store, services, hide, Watcher(), hold=self._held, passes=self.passes)

    def meet_services(self) -> None:
        """A shared service learns every target's limits before any call."""
        for assignment in self._assignments.values():
            for provider in assignment.providers.values():
                provider.window(self.services)
            if self.services.budget:
                self.services.budget.check(assignment.providers)

    def stop(self) -> Stopped | None:
        return self.services.halted

    def passes(self, stop: Stopped) -> bool:
        """Whether the work can be taken up again later."""
        return bool(self.services.halted) or is_outage(stop)

    async def start(self) -> None:
        await asyncio.to_thread(self._mark_running)
        logging.getLogger(__name__).info(
            "job started", extra={"fields": {"job": self.job.id, "runs": self.job.run_ids}}
        )
        for run_id, assignment in self._assignments.items():
            async with self._stopping_only(run_id):
                await probe_providers(self._resources, assignment)

    async def work(self, share: Share) -> Share | None:
        """Gives what is left of it when its turn is over."""
        assignment, rest, ends = self._assignments[share.run], share.first, monotonic() + TURN_SECONDS

        def steps() -> Iterator[Step]:
            nonlocal rest
            while rest < share.end and monotonic() < ends:
                first, rest = rest, min(rest + SMALLEST_SHARE, share.end)
                yield Step(range(first, rest), share.repeat)

        run, scoring = assignment.run, assignment.scoring
        source = WorkSource(self.store, run, scoring.signatures, assignment.target)
        async with self._stopping_only(run.id):
            await Execution(source, scoring, self.services, self._resources.hide, Progress(run, 0), self).work(steps())
        return share._replace(first=rest) if rest < share.end else None

    async def finish(self, stops: dict[str, str]) -> None:
        early = self.job.order.stop_early
        going = [
            replace(each, plan_is_done=not early, stop_early=early)
            for name, each in self._assignments.items()
            if name not in stops
        ]
        summaries = {summary.id: summary for summary in await finish_runs(self._resources, going)}
        await asyncio.to_thread(self._conclude, summaries, stops)

    def _conclude(self, summaries: dict[str, RunSummary], stops: dict[str, str]) -> None:
        causes, runs = [], [each.run for each in self._assignments.values()]
        for run in runs:
            if run.id in stops:
                run.stop_reason = stops[run.id]
                summaries[run.id] = save_summary(self.store, run)
            if cause := failure_reason(self.store, run, summaries[run.id]):
                causes.append(f"run {run.label} of {run.target!r} {cause}")
        verdicts = [each.comparison.verdict for each in summaries.values() if each.comparison]
        JobQueries.of(self.store).keep_result(
            self.job.id, SUMMARIES.dump_json([summaries[run.id] for run in runs]).decode()
        )
        with JobQueries.of(self.store).changing(self.job.id) as job:
            job.gaps = sum(each.errors + each.unscored for each in summaries.values())
        verdict = max(verdicts, key=VERDICTS.index, default=None)
        end(self.store, self.job, "failed" if causes else "done", "\n".join(causes) or None, verdict)

    def _mark_running(self) -> None:
        with JobQueries.of(self.store).changing(self.job.id) as job:
            if job.attempt == self.job.attempt and job.state in OPEN_JOB_STATES:
                job.state = "running"
        for assignment in self._assignments.values():
            assignment.run.status, assignment.run.stop_reason = "incomplete", None
            RunQueries.of(self.store).update(assignment.run)

    @asynccontextmanager
    async def _stopping_only(self, run_id: str) -> AsyncIterator[None]:
        """A dead service ends its own run, and the job's other runs go on."""

        def note(cause: str) -> None:
            with JobQueries.of(self.store).changing(self.job.id) as job:
                if job.attempt == self.job.attempt:
                    job.stops.setdefault(run_id, cause)

        try:
            yield
        except Stopped as stop:
            if self.passes(stop):
                raise
            await asyncio.to_thread(note, self._resources.hide(str(stop)))

    @asynccontextmanager
    async def _held(self, store: Store, run: Run) -> AsyncIterator[RunLock]:
        """The job holds its runs already."""
        yield self


def _with_registered_limits(store: Store, job: Job, run: Run) -> None:
    """As they are today. What an admin has removed since is called no more."""
    sent = Suite.model_validate(JobQueries.of(store).submitted(job.id).suite)
    for kind, section in SECTIONS.items():
        for name, spec in getattr(run.suite, section).items():
            if (as_sent := getattr(sent, section)[name]).provider == REGISTERED:
                settings = find_registered(kind, name, as_sent, RegistryQueries.of(store).all(kind)).settings
                spec.options.pop("limits", None)
                spec.options.update({"limits": settings["limits"]} if "limits" in settings else {})
