"""Scores answers as they arrive."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from gaugeline.core.errors import Stopped
from gaugeline.runner.jobs import Job
from gaugeline.runner.writer import Writer
from gaugeline.scorers.scoring import Scoring
from gaugeline.store.results import NewScore

MAX_QUEUED = 1_000
MAX_WAITING = 64  # answers whose scorers are waiting for something outside
GATHER_SECONDS = 0.02  # a trip to the thread costs more than scoring one answer does


class ScoringStage:
    def __init__(self, scoring: Scoring, writer: Writer) -> None:
        self.queue: asyncio.Queue[Job] = asyncio.Queue(MAX_QUEUED)
        self.stop: Stopped | None = None  # a scorer's service is gone
        self._scoring = scoring
        self._writer = writer
        self._room = asyncio.Semaphore(MAX_WAITING)
        self._abandoned = False

    async def keep_scoring(self) -> None:
        try:
            async with asyncio.TaskGroup() as waiting:
                while True:
                    jobs = [await self.queue.get()]
                    await asyncio.sleep(GATHER_SECONDS)
                    jobs += [self.queue.get_nowait() for _ in range(self.queue.qsize())]
                    unfinished = await asyncio.to_thread(self._score_by_rules, jobs)
                    for _ in range(len(jobs) - len(unfinished)):
                        self.queue.task_done()
                    for job in unfinished:
                        await self._room.acquire()
                        waiting.create_task(self._score_the_rest(job))
        finally:
            self._abandoned = True

    async def finish(self, within_seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.queue.join(), within_seconds)

    def _score_by_rules(self, jobs: list[Job]) -> list[Job]:
        unfinished = []
        for job in jobs:
            if self._abandoned:
                break
            assert job.answer
            had = set(job.scores)
            if not self._scoring.score_by_rules(job.case, job.answer, job.metrics, job.scores):
                unfinished.append(job)
            self._write(job, had)
        return unfinished

    async def _score_the_rest(self, job: Job) -> None:
        assert job.answer
        had = set(job.scores)
        try:
            await self._scoring.score_the_rest(job.case, job.answer, job.metrics, job.scores)
        except Stopped as stop:
            self.stop = self.stop or stop
        finally:
            self._write(job, had)
            self._room.release()
            self.queue.task_done()

    def _write(self, job: Job, had: Iterable[str]) -> None:
        for name, score in list(job.scores.items()):
            if name not in had:
                self._writer.scores.append(NewScore(job.slot, job.repeat, name, self._scoring.signatures[name], score))
