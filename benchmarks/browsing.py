"""Twenty people browse while runs, archives and datasets come in. Does any of them see an error?

python benchmarks/browsing.py [SECONDS]

It uses a new SQLite store, and then the empty database at GAUGELINE_DB if that is set. Each person follows the pages'
own links at random, with no pause. Meanwhile one process makes and gates runs on the store itself, and another pushes
runs and datasets over HTTP. Times are beside those of the same people browsing with nothing coming in.
"""

import html
import os
import random
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from itertools import count
from multiprocessing import get_context
from pathlib import Path

from dashboard import TOKEN, serving, write_suite

import gaugeline

PEOPLE, CASES = 20, 2_000
STARTS = ("/", "/runs", "/releases", "/baselines", "/trends", "/datasets")
LINK = re.compile(r'<a [^>]*href="(/[^"#]*)')
DOWNLOAD = re.compile(r"^/api/|export")


def browse(port, person, until):
    """Each visit's address, status and seconds."""
    chance, visits, links = random.Random(person), [], []
    while time.time() < until:
        path, start = chance.choice(links if links and chance.random() < 0.8 else STARTS), time.perf_counter()
        try:
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
                reply = connection.getresponse()
                status, page = reply.status, reply.read().decode(errors="replace")
        except (OSError, HTTPException) as error:
            status, page = repr(error), ""
        visits.append((path, status, time.perf_counter() - start))
        links = [html.unescape(link) for link in LINK.findall(page) if not DOWNLOAD.search(link)]
    return visits


def crowd(port, seconds):
    until = time.time() + seconds
    with ThreadPoolExecutor(PEOPLE) as people:
        return [
            visit for visits in people.map(browse, [port] * PEOPLE, range(PEOPLE), [until] * PEOPLE) for visit in visits
        ]


def ingest(folder, until, port=None):
    """Gives the answers stored. With a port, they are made in a store of their own and pushed."""
    folder.mkdir(exist_ok=True)
    with closing(gaugeline.Workspace.local(folder / "laptop" if port else None)) as place:
        for rounds in count(1):
            suite = write_suite(folder, "shop", CASES + rounds)  # so a new version of a dataset each time
            old = gaugeline.run(suite, target="old", workspace=place)
            new = gaugeline.run(suite, target="new", against=old, workspace=place)
            if port:
                gaugeline.push(new.id, new.run.datasets[0], server=f"http://127.0.0.1:{port}", workspace=place)
            else:
                gaugeline.set_baseline("main", old, workspace=place)
            if time.time() > until:
                break
    return sum(2 * (CASES + each) for each in range(1, rounds + 1))


def measure(folder, url, seconds):
    os.environ.update(GAUGELINE_HOME=str(folder), GAUGELINE_DB=url, GAUGELINE_TOKEN=TOKEN)
    ingest(folder, 0)
    with serving(folder, url) as port, ProcessPoolExecutor(2, get_context("spawn")) as writers:
        quiet, until = crowd(port, seconds / 3), time.time() + seconds
        writing = [writers.submit(ingest, folder / "direct", until), writers.submit(ingest, folder / "ci", until, port)]
        busy = crowd(port, seconds)
        answers = sum(each.result() for each in writing)
    errors = [(path, status) for path, status, _ in quiet + busy if status not in range(200, 400)]
    before, during = (statistics.quantiles([each for *_, each in visits], n=20) for visits in (quiet, busy))
    print(
        f"{'PostgreSQL' if url else 'SQLite'}: {len(errors)} errors (target 0) in {len(busy):,} visits to "
        f"{len({path for path, *_ in busy}):,} addresses, while {answers:,} answers came in. "
        f"Median {during[9]:.2f} s ({during[9] / before[9]:.1f}x quiet), P95 {during[18]:.2f} s "
        f"({during[18] / before[18]:.1f}x)."
    )
    for path, status in errors[:10]:
        print(f"  {status} {path}")
    return len(errors)


def main(seconds):
    errors = 0
    for url in dict.fromkeys(["", os.environ.get("GAUGELINE_DB", "")]):
        with tempfile.TemporaryDirectory() as folder:
            errors += measure(Path(folder), url, seconds)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 60))
