"""Stores answers and scores in batches, off the event loop."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.runs.queries.results import NewAnswer, NewScore, ResultQueries
from gaugeline.targets.limits import PendingWrites

INTERVAL_SECONDS = 0.1  # the most that a killed process loses, besides calls in flight
MAX_UNWRITTEN = 1_000

Item = TypeVar("Item")


class Writer:
    """Any thread may append to `answers` and `scores`."""

    def __init__(self, store: Store, run: Run, hide: Callable[[str], str], writes: PendingWrites) -> None:
        self.answers: deque[NewAnswer] = deque()
        self.scores: deque[NewScore] = deque()
        self._store, self._run, self._hide, self._writes = store, run, hide, writes
        self._turn = asyncio.Lock()

    @property
    def behind(self) -> bool:
        return len(self.answers) >= MAX_UNWRITTEN or len(self.scores) >= 10 * MAX_UNWRITTEN

    async def keep_writing(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        async with self._turn:
            # Scores first: each was queued after its answer, so none can be written without it.
            scores, answers = _taken(self.scores), _taken(self.answers)
            if not (answers or scores):
                return
            write = asyncio.ensure_future(asyncio.to_thread(self._write, answers, scores))
            try:
                await asyncio.shield(write)
            finally:
                with suppress(asyncio.CancelledError):
                    await write  # an interrupt must not leave a batch half way

    def _write(self, answers: list[NewAnswer], scores: list[NewScore]) -> None:
        with self._writes.tracking():
            ResultQueries.of(self._store).write(self._run, answers, scores, self._hide)


def _taken(queue: deque[Item]) -> list[Item]:
    return [queue.popleft() for _ in range(len(queue))]
