"""Gives up on a user's blocking function. A thread cannot be stopped, so the call is left behind on one of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from time import thread_time
from typing import Any

MAX_STUCK = 3  # calls left behind that still run; past it, waiting for more would hang the run after all


class _Lent(threading.local):
    seconds = 0.0


_lent = _Lent()


def cpu_time() -> float:
    """Of this thread, and of the calls that it waited for."""
    return thread_time() + _lent.seconds


class OverdueError(Exception):
    """Apart from a TimeoutError that the function raises itself."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._stuck: list[threading.Thread] = []

    def call(self, function: Callable[[], Any]) -> Any:
        if sum(thread.is_alive() for thread in self._stuck) >= MAX_STUCK:
            raise OverdueError
        outcome: Future[tuple[Any, float]] = Future()

        def work() -> None:
            try:
                outcome.set_result((function(), thread_time()))
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=work, name="gaugeline-scorer", daemon=True)
        thread.start()
        thread.join(self._seconds)
        if not outcome.done():
            self._stuck.append(thread)
            raise OverdueError
        returned, seconds = outcome.result()
        _lent.seconds += seconds
        return returned
