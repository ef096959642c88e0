"""Deletes old traces in the background."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from gaugeline.auth.queries.workspaces import WorkspaceQueries
from gaugeline.core.errors import Stopped
from gaugeline.db.store import Store
from gaugeline.traces.queries import TraceQueries

ROUND_SECONDS = 60
PAUSE_SECONDS = 0.05  # between batches, so that other writers get their turn


@contextmanager
def expiring(store: Store) -> Iterator[None]:
    """In every workspace."""
    ended = Event()
    Thread(target=_keep_expiring, args=(store, ended), name="expiring", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _keep_expiring(store: Store, ended: Event) -> None:
    while not ended.is_set():
        try:
            for name in WorkspaceQueries.of(store).all():
                traces = TraceQueries.of(Store(store.database, name))
                while traces.expire_some() and not ended.wait(PAUSE_SECONDS):
                    pass
        except Stopped:  # the store is away, which requests report
            pass
        except Exception:
            logging.getLogger("gaugeline").exception("deleting old traces failed")
        ended.wait(ROUND_SECONDS)
