"""The one execution path: read a step of the plan, ask what is unanswered, score what is unscored, store both.

A new run, a resumed one, a reused one and a rescored one differ only in what they find already stored.
"""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic

from gaugeline.core.errors import GaugelineError, Stopped
from gaugeline.runs.lease import Hold
from gaugeline.runs.pending import Pending, PendingSource, Step, steps_of
from gaugeline.runs.progress import Progress
from gaugeline.runs.queries.results import NewAnswer, ResultQueries
from gaugeline.runs.scoring_stage import ScoringStage
from gaugeline.runs.writer import Writer
from gaugeline.scorers.scoring import Scoring
from gaugeline.targets.overload import OverloadDetector
from gaugeline.targets.services import Services

LAST_SCORING_SECONDS = 2  # after an interrupt, for answers that have arrived


@dataclass(frozen=True)
class Execution:
    source: PendingSource
    scoring: Scoring
    services: Services
    hide: Callable[[str], str]
    progress: Progress
    hold: Hold | None = None

    async def work(self, steps: Iterable[Step]) -> None:
        """Returns when all is stored. If it raises or is cancelled, what had arrived is stored too."""
        await _Pass(self).through(steps)


class _Pass:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._source = execution.source
        self._writer = Writer(self._source.store, self._source.run, execution.hide, execution.services.writes)
        self._scoring = ScoringStage(
            execution.scoring, self._writer, execution.services, self._source, execution.progress
        )
        self._under_way = 0
        self._one_ended = asyncio.Event()
        self._retry_later: list[tuple[int, int]] = []
        self._variants: list[tuple[int, int]] = []  # scored last, when their parents are
        self._hindsight = OverloadDetector()
        self._stop: Stopped | None = None

    async def through(self, steps: Iterable[Step]) -> None:
        asking = asyncio.create_task(self._ask_all(steps))
        stages = [asyncio.create_task(self._writer.keep_writing()), asyncio.create_task(self._scoring.keep_scoring())]
        try:
            # A stage ends only by failing.
            ended, _ = await asyncio.wait([asking, *stages], return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()
        except BaseExceptionGroup as group:
            raise next((error for error in group.exceptions if isinstance(error, GaugelineError)), group) from None
        finally:
            asking.cancel()
            self._scoring.closing = True
            try:
                await self._writer.flush()
                await self._scoring.finish(LAST_SCORING_SECONDS)
            finally:
                for stage in stages:
                    stage.cancel()
                await asyncio.gather(asking, *stages, return_exceptions=True)
                await self._writer.flush()
        if overloaded := self._hindsight.overloaded():
            await asyncio.to_thread(
                ResultQueries.of(self._source.store).mark_above_capacity, self._source.run, overloaded
            )
        if stop := self._stopped():
            raise stop

    def _stopped(self) -> Stopped | None:
        hold = self._execution.hold
        return (hold.stop() if hold else None) or self._execution.services.halted or self._stop or self._scoring.stop

    async def _ask_all(self, steps: Iterable[Step]) -> None:
        self._scoring.calling = self._source.target is not None
        await self._dispatch(steps)
        await self._writer.flush()
        await self._dispatch(steps_of(self._retry_later), last_retry=True)
        self._scoring.calling = False
        for answers in (self._scoring.put_off, self._variants):
            await self._scoring.finish()
            await self._writer.flush()
            await self._score_stored(answers, with_parents=answers is self._variants)
        await self._scoring.finish()

    async def _score_stored(self, answers: list[tuple[int, int]], *, with_parents: bool) -> None:
        for step in steps_of(answers):
            if self._scoring.stop or self._execution.services.halted:
                return
            items = await asyncio.to_thread(self._source.items, step)
            if with_parents:
                await asyncio.to_thread(self._source.add_parents, items, step.repeat)
            for item in items:
                await self._scoring.offer(item)

    async def _dispatch(self, steps: Iterable[Step], *, last_retry: bool = False) -> None:
        """After a stop it starts nothing, but waits for the calls in flight: they are paid for."""
        target, services = self._source.target, self._execution.services
        remaining = iter(steps)

        def next_jobs() -> list[Pending] | None:
            step = next(remaining, None)
            return None if step is None or self._stopped() else self._source.items(step)

        async with asyncio.TaskGroup() as calls:
            reading = calls.create_task(asyncio.to_thread(next_jobs))
            while (items := await reading) is not None:
                reading = calls.create_task(asyncio.to_thread(next_jobs))  # ahead, so that the service never waits
                for item in items:
                    if self._writer.behind:
                        await self._writer.flush()
                    if item.answer or target is None:
                        self._execution.progress.reused += item.request is not None
                        await self._arrived(item)
                        continue
                    while self._under_way >= target.provider.window(services):
                        self._one_ended.clear()
                        await self._one_ended.wait()
                    if self._stopped():
                        break
                    self._under_way += 1
                    calls.create_task(self._ask(item, last_retry))

    async def _ask(self, item: Pending, last_retry: bool) -> None:
        assert self._source.target and item.request is not None
        progress, services = self._execution.progress, self._execution.services
        try:
            provider = self._source.target.provider
            request, paid_before = item.request, 0.0
            # What `resume` asks again starts its count anew, or an outage would fail the gate for good. A hang stays.
            counted = item.failed if item.failed and (last_retry or item.failed.timeouts) else None
            if item.failed and (unfinished := item.failed.unfinished):
                unfinished = unfinished if counted else unfinished | {"failure": None}
                request, paid_before = request | {"unfinished": unfinished}, item.failed.cost or 0
            item.answer = answer = await provider.ask(request, services, last_retry=last_retry)
            if counted and not counted.unfinished:  # a conversation that goes on has counted them itself
                answer.add_failures(counted)
            first_try = answer.attempts == 1 and not answer.error
            if first_try and answer.concurrency and answer.latency_ms and provider.seeks_capacity(services):
                place, seconds = (item.slot, item.repeat), answer.latency_ms / 1000
                self._hindsight.add(place, answer.concurrency, seconds, answer.above_capacity, monotonic())
            if item.answer.cost is not None:
                progress.cost = (progress.cost or 0) + item.answer.cost - paid_before
            await self._arrived(item)
        except Stopped as stop:
            self._stop = self._stop or stop
        finally:
            self._under_way -= 1
            self._one_ended.set()

    async def _arrived(self, item: Pending) -> None:
        assert item.answer
        error = item.answer.error
        if item.request is not None:
            self._writer.answers.append(NewAnswer(item.slot, item.repeat, item.answer, item.request))
            progress = self._execution.progress
            progress.done += item.failed is None
            progress.errors += (error is not None) - (item.failed is not None)
        if error:
            if error.retry_later:
                self._retry_later.append((item.slot, item.repeat))
        elif self._execution.scoring.needing_parent.intersection(item.metrics):
            self._variants.append((item.slot, item.repeat))
        else:
            await self._scoring.offer(item)
