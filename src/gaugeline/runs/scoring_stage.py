"""Scores answers as they arrive, unless that would hold up the calls or disturb their timing."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from gaugeline.core.answer import total_usage
from gaugeline.core.errors import Stopped
from gaugeline.runs.pending import Pending, PendingSource
from gaugeline.runs.progress import Progress
from gaugeline.runs.queries.results import NewScore
from gaugeline.runs.rivals import OtherRunAnswers
from gaugeline.runs.writer import Writer
from gaugeline.scorers.context import ScoringContext
from gaugeline.scorers.deadline import cpu_time
from gaugeline.scorers.scoring import Scoring
from gaugeline.targets.base import Provider
from gaugeline.targets.services import Services

MAX_QUEUED = 1_000
LEAST_WAITING = 16  # answers whose scorers wait at once; more if their services take more
GATHER_SECONDS = 0.05  # a trip to the thread costs more than scoring one answer does
# Scoring shares the GIL with the calls, so a few answers that take this much CPU make it wait for their end.
HEAVY_SECONDS = 0.005
HEAVY_ANSWERS = 3
STUCK_SECONDS = 300  # for one answer; a thread cannot be ended, so the run stops


def scored_at_once(judges: Iterable[Provider], services: Services) -> int:
    return max(LEAST_WAITING, sum(each.window(services) for each in judges))


class ScoringStage:
    def __init__(
        self, scoring: Scoring, writer: Writer, services: Services, source: PendingSource, progress: Progress
    ) -> None:
        self.calling = False  # true while calls are being timed
        self.closing = False  # no more is to be paid for
        self.put_off: list[tuple[int, int]] = []  # slot and repeat of answers to offer again once they are over
        self.stop: Stopped | None = None  # a scorer's service is gone
        self._scoring, self._writer, self._services, self._source = scoring, writer, services, source
        self._progress = progress
        self._other_runs = services.shared(OtherRunAnswers)
        self._queue: asyncio.Queue[Pending] = asyncio.Queue(MAX_QUEUED)
        self._waiting = 0
        self._one_ended = asyncio.Event()
        self._heaviness = 0.0
        self._abandoned = False
        self._in_hand: tuple[Pending, float] | None = None  # and since when

    async def offer(self, item: Pending) -> None:
        if self.calling and self._queue.full():
            self.put_off.append((item.slot, item.repeat))
        else:
            await self._queue.put(item)

    async def keep_scoring(self) -> None:
        try:
            async with asyncio.TaskGroup() as waiting:
                while True:
                    items = [await self._queue.get()]
                    await asyncio.sleep(GATHER_SECONDS)
                    items += [self._queue.get_nowait() for _ in range(self._queue.qsize())]
                    unfinished = await self._score_in_a_thread(items)
                    for _ in range(len(items) - len(unfinished)):
                        self._queue.task_done()
                    for item in unfinished:
                        while self._waiting >= scored_at_once(self._scoring.callers.values(), self._services):
                            self._one_ended.clear()
                            await self._one_ended.wait()
                        self._waiting += 1
                        waiting.create_task(self._score_the_rest(item))
        finally:
            self._abandoned = True

    async def finish(self, within_seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._queue.join(), within_seconds)

    async def _score_in_a_thread(self, items: list[Pending]) -> list[Pending]:
        self._in_hand = None
        scoring = asyncio.get_running_loop().run_in_executor(None, self._score_by_rules, items)
        while not scoring.done():
            await asyncio.wait([scoring], timeout=1)
            self._refuse_stuck()
        return scoring.result()

    def _refuse_stuck(self) -> None:
        if self._in_hand and monotonic() - self._in_hand[1] > STUCK_SECONDS:
            item = self._in_hand[0]
            metrics = " or ".join(repr(name) for name in item.metrics if name not in item.scores)
            raise Stopped(f"metric {metrics} did not score case {item.case.id!r} within {STUCK_SECONDS} s")

    def _score_by_rules(self, items: list[Pending]) -> list[Pending]:
        unfinished = []
        cpu_then, answers_since = cpu_time(), 0
        for item in items:
            if self._abandoned:
                break
            if self.calling and self._heaviness > HEAVY_ANSWERS - 1:
                self.put_off.append((item.slot, item.repeat))
                continue
            assert item.answer
            had, started = set(item.scores), monotonic()
            self._in_hand = (item, started)
            if self._scoring.score_by_rules(item.case, item.answer, item.metrics, item.scores):
                self._progress.scored += 1
            else:
                unfinished.append(item)
            self._heaviness *= 0.98  # so that a rare pause for an import or for garbage does not add up
            answers_since += 1
            if monotonic() - started > HEAVY_SECONDS:  # only then, since reading the CPU clock is a system call
                self._heaviness += cpu_time() - cpu_then > HEAVY_SECONDS * answers_since
                cpu_then, answers_since = cpu_time(), 0
            self._write(item, had)
        return unfinished

    async def _score_the_rest(self, item: Pending) -> None:
        assert item.answer
        had = set(item.scores)
        try:
            scene = ScoringContext(
                self._services, self._source.store, item.repeat, item.scores, item.parent, self._other_runs
            )
            if not self.closing:
                await self._scoring.score_the_rest(item.case, item.answer, item.metrics, scene)
                self._progress.scored += 1
        except Stopped as stop:
            self.stop = self.stop or stop
        finally:
            self._write(item, had)
            self._waiting -= 1
            self._one_ended.set()
            self._queue.task_done()

    def _write(self, item: Pending, had: Iterable[str]) -> None:
        for name, score in list(item.scores.items()):
            if name not in had:
                if name in item.unscored:  # what that try cost was paid all the same
                    score = replace(score, usage=total_usage([item.unscored[name].usage, score.usage]))
                self._writer.scores.append(NewScore(item.slot, item.repeat, name, self._source.signatures[name], score))
