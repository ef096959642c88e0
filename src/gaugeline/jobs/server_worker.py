"""The worker within `serve`."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from gaugeline.db.outages import retry_on_outage
from gaugeline.db.store import Store
from gaugeline.jobs.queries import JobQueries
from gaugeline.jobs.queueing import refuse_cloud
from gaugeline.lib.event_loop import run_to_end

LOOK_SECONDS = 0.5


@contextmanager
def worker_thread(store: Store, dead_after: float) -> Iterator[None]:
    """It starts with the first job or schedule, so that a server which only shows runs does not carry DBOS."""
    refuse_cloud()
    leaving, begun = threading.Event(), threading.Event()

    async def work() -> None:
        workflows = import_module("gaugeline.jobs.workflows")
        serving = asyncio.create_task(workflows.serve_queue(store.database, None, dead_after, lambda _: None))
        while not (leaving.is_set() or serving.done()):
            await asyncio.sleep(0.1)
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving

    def wait_and_work() -> None:
        while not leaving.wait(LOOK_SECONDS):
            try:
                if retry_on_outage(JobQueries.of(store).workspaces_with_work):
                    begun.set()
                    run_to_end(work())
            except Exception:
                logging.getLogger(__name__).exception("the worker failed, and starts again")
                leaving.wait(dead_after)

    thread = threading.Thread(target=wait_and_work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        leaving.set()
        if begun.is_set():
            thread.join()
