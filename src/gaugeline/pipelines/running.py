"""Takes stored runs to their end, and to a verdict if there is a baseline."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from gaugeline.analysis.compare import cases_to_confirm, compare
from gaugeline.analysis.pairing import pair
from gaugeline.analysis.shapes import Comparison, RunSummary
from gaugeline.core.errors import Stopped
from gaugeline.core.run import Run
from gaugeline.pipelines.bench import Bench
from gaugeline.pipelines.comparing import score_baseline
from gaugeline.pipelines.recording import close_run
from gaugeline.runner.execution import Execution
from gaugeline.runner.jobs import JobSource, Reuse, steps_of, whole_plan
from gaugeline.runner.lease import Lease
from gaugeline.runner.progress import Progress
from gaugeline.runner.target import Target
from gaugeline.scorers.scoring import Scoring
from gaugeline.targets.base import Provider

CONFIRMING_ANSWERS = 3


@dataclass(frozen=True)
class Assignment:
    run: Run
    scoring: Scoring
    target: Target | None  # None: only score what is stored
    against: Run | None = None
    reuse: Run | None = None

    @property
    def providers(self) -> dict[str, Provider]:
        return everything_called([self.target] if self.target else [], self.scoring)


def everything_called(targets: Iterable[Target], scoring: Scoring) -> dict[str, Provider]:
    """By a name for messages."""
    judges = {f"judge {name!r}": judge for name, judge in scoring.callers.items()}
    return {f"target {target.name!r}": target.provider for target in targets} | judges


async def finish_runs(bench: Bench, assignments: list[Assignment]) -> list[RunSummary]:
    """Side by side. One that stops has its `stop_reason`, and the others go on."""
    for assignment in assignments:
        for provider in assignment.providers.values():
            provider.window(bench.services)  # a shared service learns every target's limits before any call
    outcomes = await asyncio.gather(*(_finish(bench, each) for each in assignments), return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return [outcome for outcome in outcomes if isinstance(outcome, RunSummary)]


async def _finish(bench: Bench, assignment: Assignment) -> RunSummary:
    store, run, target = bench.store, assignment.run, assignment.target
    async with Lease(store, run) as lease:
        run.status, run.stop_reason, run.signatures = "incomplete", None, assignment.scoring.signatures
        store.runs.update(run)
        done, errors = store.results.answered(run)
        progress = Progress(run, run.cases * run.repeats, done, errors)
        reuse = await asyncio.to_thread(Reuse, store, assignment.reuse, bench.hide) if assignment.reuse else None
        source = JobSource(store, run, run.signatures, target, reuse)
        execution = Execution(source, assignment.scoring, bench.services, bench.hide, progress, lease)
        comparison = None
        try:
            if target:
                bench.watcher.started(progress)
                if not reuse and (done < progress.total or errors):
                    await target.provider.probe(bench.services)
            for judge in assignment.scoring.callers.values():
                await judge.probe(bench.services)
            await execution.work(whole_plan(store, run))
            run.status = "complete" if store.results.answered(run)[0] == progress.total else "incomplete"
            if assignment.against:
                comparison = await _gate(bench, execution, assignment.against)
        except Stopped as stop:
            run.stop_reason = bench.hide(str(stop))
        except asyncio.CancelledError:
            run.stop_reason = "interrupted"
            with suppress(Stopped):
                store.runs.update(run)
            raise
        finally:
            progress.finished = True
        summary = await asyncio.to_thread(close_run, store, run)
        summary.comparison = comparison
        return summary


async def _gate(bench: Bench, execution: Execution, base: Run) -> Comparison:
    store, run = bench.store, execution.source.run
    pairing = await asyncio.to_thread(pair, store, base, run)
    await score_baseline(bench, base, run, pairing, execution.scoring)
    for repeat in range(run.repeats + 1, CONFIRMING_ANSWERS + 1):
        slots = await asyncio.to_thread(cases_to_confirm, store, base, run, pairing, run.signatures)
        if not slots:
            break
        execution.progress.total += len(slots)
        await execution.work(steps_of((slot, repeat) for slot in slots))
    return await asyncio.to_thread(compare, store, base, run, pairing, run.signatures)
