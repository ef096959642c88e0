"""The threads behind `asyncio.to_thread`, for our own steps and for users' code alike."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import Any, ParamSpec, TypeVar

from gaugeline.core.memory import check_room_for_a_thread

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class DaemonExecutor(ThreadPoolExecutor):  # asyncio takes no other kind
    """Starts a thread whenever none is idle and joins none, so a stuck call holds up neither others nor exit."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._idle = Semaphore(0)

    def submit(
        self, fn: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        if not self._idle.acquire(blocking=False):
            check_room_for_a_thread()
            Thread(target=self._work, name="gaugeline-worker", daemon=True).start()
        future: Future[Result] = Future()
        self._calls.put((partial(fn, *args, **kwargs), future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        while waiting := self._calls.get():
            _settle(*waiting)
            del waiting  # an idle thread must not keep a batch of answers alive
            self._idle.release()
        self._calls.put(None)  # for the next thread


def _settle(call: Callable[[], Result], future: Future[Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
