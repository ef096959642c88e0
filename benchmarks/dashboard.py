"""Each page on a large store and on a small one: how much longer does it take, and what does it weigh?

python benchmarks/dashboard.py [FOLDER]

The large store has two runs of 100,000 answers among 1,000 runs of 200; the small one has 10 runs of 1,000. All are of
one suite. They take minutes to make, and are kept in FOLDER if one is given. A time is the median of later visits.
The first visit's is printed beside it: it works out whatever the server has not prepared. A text search has no target
for its time.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import gaugeline
from gaugeline.auth.workspace import Workspace

MAX_RATIO, MAX_BYTES, ROUNDS = 3, 500_000, 15
TOKEN = "a-token-for-the-benchmark"
PAGES = [
    *("/", "/runs", "/runs?suite=shop", "/runs?verdict=block", "/runs?q=new", "/releases", "/baselines"),
    *("/api/v1/runs", "/api/v1/runs/new", "/api/v1/runs/new/answers"),
    *("/runs/{new}", "/runs/{new}/cases", "/runs/{new}/case?case=7", "/compare?{pair}", "/compare/cases?{pair}"),
    *("/compare/cases?{pair}&show=all&task=task1&tag=t3", "/compare/cases?{pair}&metric=correct&reason=mismatch"),
    *("/compare/cases?{pair}&show=all&page={last_page}", "/compare/cases?{pair}&q=7", "/compare/case?{pair}&case=7"),
    *("/trends", "/trends?task=task1&metric=correct", "/trends?last=100"),
    *("/datasets", "/datasets/{dataset}", "/datasets/{dataset}?page={last_page}", "/datasets/{dataset}/versions"),
    *(
        "/datasets/{dataset}/mix",
        "/datasets/{dataset}/lineage",
        "/datasets/{dataset}/lint",
        "/datasets/{dataset}/diff",
        "/datasets/{dataset}?task=task1&tag=t3",
        "/datasets/{dataset}/case?id=7",
        "/datasets/{dataset}/draft",
    ),
    *("/playground", "/playground?run={new}&case=7", "/prompts"),
    *("/compare?run={new}&run={old}", "/compare?{pair}&run={again}"),  # no gate has seen these
]


def write_suite(folder, name, size):
    cases = folder / f"cases{size}.jsonl"
    if not cases.exists():
        rows = (
            {"id": n, "task": f"task{n % 5}", "input": f"订单 {n} 发货了吗？", "reference": "已发货"}
            | {"tags": [f"t{n % 11}"], "old": "已发货" if n % 20 else "未发货", "new": "已发货" if n % 7 else "未发货"}
            for n in range(size)
        )
        cases.write_text("".join(json.dumps(row) + "\n" for row in rows))
    targets = {column: {"provider": "recorded", "column": column} for column in ("old", "new")}
    suite = {"name": name, "dataset": cases.name, "targets": targets, "metrics": {"correct": {"scorer": "exact"}}}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    return folder / "suite.yaml"


def fill(folder, sizes):
    """A gated pair of runs for each size. The last pair is named `old` and `new`, and `again` is a third like them."""
    if (folder / "filled").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with closing(Workspace.local(folder)) as place:
        for age, size in reversed(list(enumerate(reversed(sizes)))):
            suite, ending = write_suite(folder, "shop", size), age or ""
            old = gaugeline.run(suite, target="old", name=f"old{ending}", workspace=place)
            gaugeline.run(suite, target="new", name=f"new{ending}", against=old, workspace=place)
        gaugeline.run(suite, target="old", name="again", workspace=place)
        gaugeline.set_baseline("main", "old", workspace=place)
    (folder / "filled").touch()


@contextmanager
def serving(folder, database=""):
    environment = os.environ | {"GAUGELINE_HOME": str(folder), "GAUGELINE_DB": database, "GAUGELINE_TOKEN": TOKEN}
    command = [sys.executable, "-m", "gaugeline", "serve", "--port", "0"]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            yield urlsplit(server.stdout.readline().split()[-1]).port
        finally:
            server.terminate()


def fetch(port, path):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        start = time.perf_counter()
        connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
        response = connection.getresponse()
        size = len(response.read())
        assert response.status == 200, path
        return time.perf_counter() - start, size


def names(folder):
    with closing(Workspace.local(folder)) as place:
        old, new, again = (gaugeline.show_run(name, workspace=place).run for name in ("old", "new", "again"))
    ids = {"old": old.id, "new": new.id, "again": again.id, "dataset": new.datasets[0]}
    return ids | {"pair": f"run={old.id}&run={new.id}", "last_page": new.cases // 50}


def main(folder):
    stores = folder / "small", folder / "large"
    fill(stores[0], [1_000] * 5)
    fill(stores[1], [200] * 500 + [100_000])
    met, named = True, [names(store) for store in stores]
    targets = f"{f'ratio ≤ {MAX_RATIO}':>11}{f'KB < {MAX_BYTES // 1000}':>10}"
    print(f"{'':56}{'small':>10}{'large':>10}{targets}   first visits")
    with serving(stores[0]) as small, serving(stores[1]) as large:
        start = time.perf_counter()
        for page in ("/compare?{pair}", "/runs/{new}", "/runs/{old}"):  # else its preparing would slow the first pages
            fetch(large, page.format(**named[1]))
        print(f"(the large verdict's pages were ready {time.perf_counter() - start:.1f} s after the server started)")
        for page in PAGES:
            visits = [(port, page.format(**own)) for port, own in zip((small, large), named, strict=True)]
            first, *rounds = ([fetch(*visit) for visit in visits] for _ in range(2))
            if rounds[0][1][0] < 0.3:  # seconds; a slow page needs no more visits to be found slow
                rounds += [[fetch(*visit) for visit in visits] for _ in range(ROUNDS)]
            quick, slow = (statistics.median(seconds for seconds, _ in side) for side in zip(*rounds, strict=True))
            size = first[1][1]
            within = (slow / quick <= MAX_RATIO or "q=" in page) and size < MAX_BYTES
            met &= within
            figures = f"{quick * 1000:7.1f} ms{slow * 1000:7.1f} ms{slow / quick:11.2f}{size / 1000:10.0f}"
            print(
                f"{page:56}{figures}{first[0][0]:7.2f} s{first[1][0]:7.2f} s{'' if within else '  missed'}", flush=True
            )
    return 0 if met else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute()))
