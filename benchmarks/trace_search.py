"""Each way to search traces, at a million spans and at 10,000: how much longer does it take?

python benchmarks/trace_search.py [EMPTY_POSTGRESQL_URL ANOTHER]

The stores take some minutes and 2 GB to fill. A time is CPU time, with that of a PostgreSQL server on this machine:
the least of several tries, taken in turn on both stores, to list a page of 50 with its previews, as the dashboard does.
Where the small store has fewer matches than that, the large one is also timed for just as many. Text has no target.
"""

import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import traffic
from ingest import backends, cpu_seconds

from gaugeline.auth.workspace import Workspace
from gaugeline.db.database import Database
from gaugeline.db.store import Store
from gaugeline.traces.formats.otlp import from_protobuf
from gaugeline.traces.models import Feedback, TraceScore
from gaugeline.traces.options import TraceFilter
from gaugeline.traces.queries import TraceQueries
from gaugeline.traces.service import add_feedback, list_traces, show_trace, trace_choices

MAX_RATIO, ROUNDS, PAGE = 3, 9, 50
SIZES = (10_000 // traffic.SPANS, 1_000_000 // traffic.SPANS)


def fill(place, size):
    """One trace in 50 is rated bad, and as many fail a metric. The oldest alone fails another.

    One service always uses the same model.
    """
    for start in range(0, size, 100):
        arrivals = from_protobuf(traffic.otlp(range(start, start + 100)).SerializeToString()).updates
        for each in arrivals.values():
            each.model = "model-0" if each.service == "shop-2" else each.model
        TraceQueries.of(place.store).add(arrivals)
        for number, name in enumerate(list(arrivals)[::25]):
            add_feedback(name, Feedback(thumb="up" if number % 2 else "down"), workspace=place)
            metrics = ["grounded", "rare"] if start == number == 0 else ["grounded"]
            scores = [TraceScore(metric=each, value=number % 2, passed=bool(number % 2)) for each in metrics]
            TraceQueries.of(place.store).add_scores(name, scores)


def searches(place, size):
    def at(share):
        return datetime.fromtimestamp(traffic.START / 1e9 + size * share, UTC)

    def page(before=None, **wanted):
        return lambda limit=PAGE: list_traces(TraceFilter(**wanted), before=before, limit=limit, workspace=place)

    deep = page(until=at(0.1))()
    return {
        "newest": page(),
        "a deep page": page(deep.next),
        "a deep page of a service": page(deep.next, service="shop-0"),
        "since and until": page(since=at(0.4), until=at(0.5)),
        "service": page(service="shop-1"),
        "service, unknown": page(service="none"),
        "name": page(name="route-3"),
        "model": page(model="model-2"),
        "model, unknown": page(model="none"),
        "session": page(session="session-5"),
        "failed": page(failed=True),
        "not failed": page(failed=False),
        "rating": page(rating="bad"),
        "failed metric": page(failed_metric="grounded"),
        "failed metric, rare": page(failed_metric="rare"),
        "failed any metric": page(failed_metric="any"),
        "service and session": page(service="shop-0", session="session-5"),
        "service and rating": page(service="shop-1", rating="bad"),
        "model and failed": page(model="model-1", failed=True),
        "model and unknown service": page(model="model-1", service="none"),
        "none: service and rating": page(service="shop-1", rating="bad", failed=False),
        "none: metric and rating": page(failed_metric="any", rating="good"),
        "none: service and model": page(service="shop-2", model="model-1"),
        "few: four filters": page(service="shop-1", model="model-1", name="route-3", failed=True),
        "one trace": lambda: show_trace(deep.traces[0].id, workspace=place),
        "choices": lambda: trace_choices(workspace=place),
        "text, common": page(text="退款"),
        "text, absent": page(text="没有这个词"),
    }


def seconds(search, database):
    start, spent = time.process_time(), cpu_seconds(*database)
    search()
    return time.process_time() - start + cpu_seconds(*database) - spent


def compare(small, large):
    ways, met = [], True
    for place, size in zip((small, large), SIZES, strict=True):
        fill(place, size)
        ways.append(searches(place, size))
    pids = [pid for place in (small, large) for pid in backends(place.store.database.url.replace("+psycopg", ""))]
    for name in ways[0]:
        rounds = [[seconds(each[name], pids) for each in ways] for _ in range(1 if name == "text, absent" else ROUNDS)]
        few, many = map(min, zip(*rounds, strict=True))
        target = "" if name.startswith("text") else f" (target {MAX_RATIO}x)"
        line = f"{name:26} {few * 1000:6.1f} ms, {many * 1000:7.1f} ms: {many / few:5.2f}x{target}"
        if target and 0 < (found := len(getattr(ways[0][name](), "traces", ()))) < PAGE:
            alike = min(seconds(partial(ways[1][name], found), pids) for _ in range(ROUNDS))
            line += f"; for {found} traces from each {alike / few:.2f}x"
        print(line, flush=True)
        met &= not target or many / few <= MAX_RATIO
    return met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        urls = sys.argv[1:] or [f"sqlite:///{folder}/{size}.db" for size in SIZES]
        one, other = (Workspace(Store(Database.at(url)), "benchmark") for url in urls)
        with closing(one), closing(other):
            sys.exit(0 if compare(one, other) else 1)
