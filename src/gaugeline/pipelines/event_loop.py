"""Runs asynchronous work for a caller that is not asynchronous."""

import asyncio
import sys
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from gaugeline.pipelines.daemon_threads import DaemonExecutor

Result = TypeVar("Result")


def run_to_end(work: Coroutine[Any, Any, Result]) -> Result:
    """On a loop and a thread of its own, so it also works in a notebook, and changes no global setting.

    Ctrl-C cancels the work and waits for it to store what it has. A second one does not wait.
    """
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

    threading.Thread(target=drive, name="gaugeline", daemon=True).start()
    try:
        _wait(ended)
    except KeyboardInterrupt:
        if not ended.is_set():
            loop.call_soon_threadsafe(task.cancel)
            _wait(ended)
        raise
    return task.result()


def _wait(event: threading.Event) -> None:
    while not event.wait(0.2):  # on Windows, only a wait with a timeout hears Ctrl-C
        pass


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
