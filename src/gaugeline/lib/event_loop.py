"""Runs asynchronous work for a caller that is not asynchronous."""

import asyncio
import signal
import sys
import threading
from collections.abc import Coroutine
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any, TypeVar

from gaugeline.core.interrupts import signals_as_interrupts
from gaugeline.core.memory import fit_address_space
from gaugeline.lib.daemon_threads import DaemonExecutor

LONGEST_STOP_SECONDS = 45  # after an interrupt, also if a user's function blocks the loop
LAST_WRITE_SECONDS = 1  # after a second interrupt, to store the answers that have arrived

Result = TypeVar("Result")


def run_to_end(work: Coroutine[Any, Any, Result]) -> Result:
    """On a loop and a thread of its own, so it also works in a notebook.

    Ctrl-C, SIGTERM or SIGHUP cancels the work and waits for it to end. A second one cancels it again, and leaves.
    """
    fit_address_space()
    loop = _new_loop()
    loop.set_default_executor(DaemonExecutor())
    task = loop.create_task(work)
    ended = threading.Event()

    def drive() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            ended.set()

    def cancel() -> None:
        with suppress(RuntimeError):  # the work has just ended, and its loop is closed
            loop.call_soon_threadsafe(task.cancel)

    def wait_for_the_end() -> None:
        thread = threading.Thread(target=drive, name="gaugeline", daemon=True)
        try:
            thread.start()
            _wait(ended)
        except KeyboardInterrupt:
            try:
                cancel()
                _wait(ended, LONGEST_STOP_SECONDS)
            except KeyboardInterrupt:
                cancel()
                ended.wait(LAST_WRITE_SECONDS)
            raise

    received: list[int] = []
    try:
        with signals_as_interrupts() as received:
            wait_for_the_end()
    finally:
        for number in set(received) - {signal.SIGINT}:
            signal.raise_signal(number)  # the caller's program does not handle it, so it now ends as it would have
    return task.result()


def _wait(event: threading.Event, seconds: float = inf) -> None:
    deadline = monotonic() + seconds
    while not event.wait(0.2) and monotonic() < deadline:  # on Windows, only a wait with a timeout hears Ctrl-C
        pass


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
