"""Each page on a large store and on a small one: how much longer does it take, and what does it weigh?

python benchmarks/dashboard.py [FOLDER]

The large store has two runs of 100,000 answers among 1,000 runs of 200; the small one has 10 runs of 1,000. They take
minutes to make, and are kept in FOLDER if one is given. A text search is timed, but has no target for its time.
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
from gaugeline.api.workspace import Workspace

MAX_RATIO, MAX_BYTES, ROUNDS, SUITES = 3, 500_000, 31, 4
TOKEN = "a-token-for-the-benchmark"
PAGES = [
    *("/", "/runs", "/runs?suite=suite0", "/runs?verdict=block", "/runs?q=new", "/releases", "/baselines"),
    *("/api/v1/runs", "/api/v1/runs/new", "/api/v1/runs/new/answers"),
]


def write_suite(folder, name, size):
    cases = folder / f"cases{size}.jsonl"
    if not cases.exists():
        rows = (
            {"id": n, "task": f"task{n % 5}", "input": f"订单 {n} 发货了吗？", "reference": "已发货"}
            | {"old": "已发货" if n % 20 else "未发货", "new": "已发货" if n % 7 else "未发货"}
            for n in range(size)
        )
        cases.write_text("".join(json.dumps(row) + "\n" for row in rows))
    targets = {column: {"provider": "recorded", "column": column} for column in ("old", "new")}
    suite = {"name": name, "dataset": cases.name, "targets": targets, "metrics": {"correct": {"scorer": "exact"}}}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    return folder / "suite.yaml"


def fill(folder, sizes):
    """A gated pair of runs for each size. The last pair is named `old` and `new`."""
    if (folder / "filled").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with closing(Workspace.local(folder)) as place:
        for age, size in reversed(list(enumerate(reversed(sizes)))):
            suite, ending = write_suite(folder, f"suite{age % SUITES}", size), age or ""
            old = gaugeline.run(suite, target="old", name=f"old{ending}", workspace=place)
            gaugeline.run(suite, target="new", name=f"new{ending}", against=old, workspace=place)
        gaugeline.set_baseline("main", "old", workspace=place)
    (folder / "filled").touch()


@contextmanager
def serving(folder):
    environment = os.environ | {"GAUGELINE_HOME": str(folder), "GAUGELINE_DB": "", "GAUGELINE_TOKEN": TOKEN}
    command = [sys.executable, "-m", "gaugeline", "serve", "--port", "0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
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


def main(folder):
    fill(folder / "small", [1_000] * 5)
    fill(folder / "large", [200] * 500 + [100_000])
    met = True
    print(f"{'':32}{'small':>9}{'large':>9}{f'ratio ≤ {MAX_RATIO}':>12}{f'KB < {MAX_BYTES // 1000}':>10}")
    with serving(folder / "small") as small, serving(folder / "large") as large:
        for path in PAGES:
            rounds = [(fetch(small, path), fetch(large, path)) for _ in range(ROUNDS)]
            quick, slow = (statistics.median(seconds for seconds, _ in side) for side in zip(*rounds, strict=True))
            size = rounds[-1][1][1]
            met &= (slow / quick <= MAX_RATIO or "q=" in path) and size < MAX_BYTES
            print(f"{path:32}{quick * 1000:6.1f} ms{slow * 1000:6.1f} ms{slow / quick:12.2f}{size / 1000:10.0f}")
    return 0 if met else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute()))
