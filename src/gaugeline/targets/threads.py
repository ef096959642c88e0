"""Runs users' blocking functions. An executor's threads are joined at exit, so one stuck call would hang Ctrl-C."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Result = TypeVar("Result")


class DaemonThreads:
    """Starts a thread whenever none is idle, so a call that was given up on holds up no other."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = SimpleQueue()
        self._started = 0
        self._busy = 0

    def run(self, job: Callable[[], Result]) -> asyncio.Future[Result]:
        """`job` must not raise."""
        if self._busy == self._started:
            Thread(target=self._work, name="gaugeline-target", daemon=True).start()
            self._started += 1
        self._busy += 1
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((job, future))
        return future

    async def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)

    def _work(self) -> None:
        for job, future in iter(self._jobs.get, None):
            result = job()
            with suppress(RuntimeError):  # the run is over and its loop closed
                future.get_loop().call_soon_threadsafe(self._finish, future, result)

    def _finish(self, future: asyncio.Future[Any], result: Any) -> None:
        self._busy -= 1
        if not future.cancelled():
            future.set_result(result)
