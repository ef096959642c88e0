"""Works out the pages of large runs' verdicts in the background, so that their first reader need not wait."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from gaugeline.auth.queries.workspaces import WorkspaceQueries
from gaugeline.core.errors import GaugelineError
from gaugeline.db.store import Store
from gaugeline.evaluation.kept_views import comparison_view, run_view
from gaugeline.runs.queries.listing import ListingQueries
from gaugeline.runs.queries.runs import RunQueries

PREPARED_FROM = 10_000  # answers; the pages of a smaller run are worked out within a second
RECENT = 5  # verdicts of each workspace
PAUSE = 3  # seconds


@contextmanager
def preparing(store: Store) -> Iterator[None]:
    """Does not wait for work in hand at the end: a view is stored whole or not at all."""
    ended = Event()
    Thread(target=_keep_preparing, args=(store, ended), name="preparing", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _keep_preparing(store: Store, ended: Event) -> None:
    seen: set[tuple[str, str]] = set()
    while not ended.wait(PAUSE):
        try:
            for name in WorkspaceQueries.of(store).all():
                own = Store(store.database, name, served=True)
                for verdict in ListingQueries(own).releases("", 0, RECENT):
                    if (name, verdict.id) not in seen:
                        seen.add((name, verdict.id))
                        with suppress(GaugelineError):  # such as missing scores, which the page explains
                            _prepare(own, verdict.base, verdict.candidate)
        except GaugelineError:  # the store is away, which requests report
            continue
        except Exception:
            logging.getLogger("gaugeline").exception("preparing pages failed")


def _prepare(store: Store, base_id: str, candidate_id: str) -> None:
    base, candidate = RunQueries.of(store).get(base_id), RunQueries.of(store).get(candidate_id)
    if base and candidate and candidate.cases * candidate.repeats >= PREPARED_FROM:
        comparison_view(store, base, candidate)
        run_view(store, candidate)
        run_view(store, base)
