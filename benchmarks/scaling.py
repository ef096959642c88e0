"""Every command, endpoint and page, on a small input and on one that is ten times larger in one dimension.

python benchmarks/scaling.py [--dimension NAME]... [--row PATTERN] [--keep FOLDER]

All times are CPU. `whole` is the ratio that a user sees. `net` leaves out what the same row costs on 40 cases, so that
start-up cannot hide a quadratic step. A ratio over its target is `missed`, or `in doubt` if the noise of the small
measurement could explain it. To save time, commands run in forks of this process, and their start-up is measured once;
in the dimension `memory` each is a process of its own. Without --row, only the slow rows and those over a target are
printed. The exit code is 1 if any is missed. Linux only.
"""

import argparse
import gc
import importlib
import os
import pkgutil
import re
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from scaling_inputs import Shape, write_project

import gaugeline
from gaugeline import cli
from gaugeline.cli.commands import application
from gaugeline.datasets.service.drafts import edit_case
from gaugeline.datasets.service.importing import store_upload
from gaugeline.playground.service import try_prompt
from gaugeline.traces.service import list_traces

sys.path[:0] = [str(Path(__file__).parents[1] / "tests" / folder) for folder in ("", "team")]
from test_every_route import BOTH, ROUTES, ask  # noqa: E402 (a test fails if a route is missing there)

from support.server import Server  # noqa: E402
from support.team import PASSWORD, session_for, token_for  # noqa: E402

MAX_CPU, MAX_MEMORY = 12, 2
COMMAND_NOISE, REQUEST_NOISE, SLOW = 0.03, 0.005, 1.0  # seconds
RELATIVE_NOISE = 0.15
DIMENSIONS = {  # the small shape, and what grows
    "cases": (Shape(cases=1_000), "cases"),
    "answers": (Shape(cases=100, characters=2_000), "characters"),
    "metrics": (Shape(cases=100, metrics=8), "metrics"),
    "tasks": (Shape(cases=1_000, tasks=20), "tasks"),
    "runs": (Shape(runs=20), "runs"),
    "memory": (Shape(cases=5_000, characters=680, metrics=1, judged=False), "cases"),
}
REPORTS, TABLES = ("html", "json", "jsonl", "md", "xml", "xlsx", "csv"), ("jsonl", "csv", "xlsx", "parquet", "yaml")
# In order. Others need those that begin with +, and those with @ work on a second store.
COMMANDS = [
    "+dataset import cases.jsonl --name stock",
    "+run suite.yaml --target release-a --name old",
    "+run suite.yaml --target release-b --name new --against old",
    *("run suite.yaml --target release-a --reuse old", "check suite.yaml", "resume old", "+rescore old --name again"),
    *("gate old new", "compare old new", "compare old new --by tags", "compare old new again"),
    *(f"report new --against old --out report.{suffix}" for suffix in REPORTS),
    *("report new --out report.html", "signoff old new --by x --reason x --rollback x"),
    *("runs list", "runs show new", "+runs export new --out run.zip", "@runs import run.zip"),
    *("+baseline set main old", "baseline list", "baseline history main", "releases list", "releases show new"),
    *(f"dataset export stock@1 --out out.{suffix}" for suffix in TABLES),
    *(f"@dataset import out.{suffix} --name from-{suffix}" for suffix in TABLES),
    *("+dataset import edited.jsonl --name stock", "dataset diff stock@1 stock@2", "dataset list"),
    *("dataset show stock", "dataset tag stock good", "dataset lineage stock", "dataset lint stock --suite suite.yaml"),
    *("dataset sample stock --name few --size 20", "dataset overlap stock corpus.txt --dry-run"),
    "dataset perturb stock --name varied --per-case 1",
    *("+prompt save prompt.txt --name greeting", "prompt list", "prompt show greeting"),
    *("prompt diff greeting@1 greeting", "rubric list", "rubric copy grounding --out grounding.yaml"),
    *("+review queue new", "review export new --out review.xlsx", "+review import new labels.csv --by x"),
    *("review agreement new", "judge audit new", "judge try suite.yaml"),
    "judge examples new --metric kind --rubric kind.yaml",
    *("admin move --to sqlite:///moved.db", "write-back sqlite:///results.db new"),
    *("+traces import log.jsonl", "traces list", "traces list --text 无法", "traces show {trace}", "traces expiry"),
    *("traces feedback {trace} --thumb down", "traces coverage --dataset stock", "traces delete {trace}"),
    "traces to-cases --rating bad --dataset flowed",
    *("dataset generate stock --name made --per-case 1", "dataset draft made"),
    *("dataset discard made --where task=task1", "dataset commit made", "connectors"),
    *("channel add team feishu --url-env UNSET_BOT", "channel list", "channel remove team"),
    *("traces score suite.yaml", "traces trend"),
    *("+submit queued.yaml --name job", "jobs list", "jobs show {job}", "jobs cancel {job}", "jobs retry {job}"),
    *(f"+schedule add queued.yaml --name {name} --cron '0 0 1 1 *'" for name in ("main", "x", "y")),
    "schedule score live.yaml --name scoring --cron '0 0 1 1 *'",
    "schedule to-cases --rating bad --dataset flowed --name flowing --cron '0 0 1 1 *'",
    *("schedule list", "schedule remove y", "demo demo", "init starter", "schema", "--help"),
    *("runs delete --older-than 30 --dry-run", "@runs delete new --force"),
    *(f"admin {kind} {verb}" for kind in ("target", "judge") for verb in ("add m model.yaml", "list", "remove m")),
    *(f"+admin person add {name} --no-password" for name in ("root --server-admin", "spare")),
    *("admin person list", "admin person password spare", "admin person set spare --server-admin"),
    *("admin workspace add other", "admin workspace list", "admin member set spare viewer", "admin member list"),
    *("admin member remove spare", "admin member signers --role admin", "+admin member set root admin"),
    *("+admin token create spare --person root", "admin token list", "admin token revoke {token_id}"),
    *("admin dataset publish stock", "admin dataset list", "admin dataset withdraw stock", "admin audit"),
]
IN_MEMORY = [COMMANDS[0], *(row for row in COMMANDS if re.match(r"\+?(run|gate|report) ", row))]
SERVED = ["@pull old --server {url}", "@rescore old --suite suite.yaml --name theirs", "@push theirs --server {url}"]
# Requests that carry more than the test of the routes sends. A path is a file to upload.
REQUESTS = {
    "GET /compare (not gated)": ["run=<new>&run=<old>"],
    "GET /compare (three)": [f"{BOTH}&run=<again>"],
    "GET /compare/cases (search)": [f"{BOTH}&q=无法"],
    "POST /api/v1/archives": [{"files": {"file": Path("run.zip")}}],
    "POST /api/v1/transfers": [{"files": {"file": Path("run.zip")}}],
    "POST /uploads": [{"files": {"file": Path("cases.jsonl")}}],
    "POST /uploads/{upload}": [{"form": {"name": "uploaded"}}],
    "POST /api/v1/datasets": [{"files": {"file": Path("cases.jsonl")}, "form": {"name": "more"}}],
    "POST /datasets/{dataset}/overlap": [{"files": {"file": Path("corpus.txt")}}],
    "POST /api/v1/datasets/{dataset}/overlap": [{"files": {"corpus": Path("corpus.txt")}}],
    "POST /review/{run}/import": [{"files": {"file": Path("labels.csv")}, "form": {"by": "y"}}],
    "POST /api/v1/reviews/{run}/labels": [{"files": {"file": Path("labels.csv")}, "form": {"by": "z"}}],
    "POST /api/v1/traces/import": [{"files": {"file": Path("log.jsonl")}}],
    "POST /api/v1/traces/{trace}/feedback": [{"data": {"thumb": "down"}}],
    "POST /jobs": [{"form": {"job": "<job>"}}],
    "POST /sign-in": [{"form": {"name": "spare", "password": PASSWORD}}],
    "POST /account/tokens": [{"form": {"name": "x", "scope": "read"}}],
    "POST /team/members": [{"form": {"name": "spare", "role": "viewer"}}],
    "POST /team/published": [{"form": {"name": "stock"}}],
    "POST /team/server/people": [{"form": {"name": "third", "password": PASSWORD}}],
    "POST /team/server/password": [{"form": {"name": "spare", "password": PASSWORD}}],
    "POST /team/server/status": [{"form": {"name": "spare"}}],
    "POST /team/server/workspaces": [{"form": {"name": "third"}}],
}
NEWEST = {
    "job": lambda: gaugeline.list_jobs().jobs[0].id,
    "token_id": lambda: gaugeline.list_tokens().tokens[0].id,
    "trace": lambda: list_traces().traces[0].id,
}
# A child's `ru_maxrss` starts at its parent's, so it reports its own peak.
PROGRAM = """import re, sys; from gaugeline.cli import program
code = program(); print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=open("peak", "w"))
sys.exit(code)"""


class Cost(NamedTuple):
    cpu: float
    megabytes: float = 0


def forked(work, home=".gaugeline"):
    """The CPU of `work`, and what it printed if it failed. 3 and 4 are verdicts."""
    sys.stdout.flush()
    with tempfile.TemporaryFile("w+") as log:
        if not (child := os.fork()):
            os.environ["GAUGELINE_HOME"] = home
            os.dup2(log.fileno(), 1), os.dup2(log.fileno(), 2)
            Path("typed").write_text(f"{PASSWORD}\n")
            os.dup2(os.open("typed", os.O_RDONLY), 0)
            code = 70
            try:
                code = work() or 0
            except BaseException:
                sys.excepthook(*sys.exc_info())
            sys.stdout.flush(), sys.stderr.flush()
            os._exit(code)
        _, status, used = os.wait4(child, 0)
        log.seek(0)
        failed = os.waitstatus_to_exitcode(status) not in (0, 3, 4)
        return used.ru_utime + used.ru_stime, (log.read().strip()[-200:] or "no output") if failed else None


class Session:
    """One project, taken through the rows that `wanted` accepts."""

    def __init__(self, folder, shape, wanted, *, fresh=False, commands=COMMANDS):
        self.costs, self.failures, self._wanted, self._fresh, self._ids = {}, {}, wanted, fresh, dict(NEWEST)
        folder.mkdir(parents=True)
        write_project(folder, shape)
        with chdir(folder):
            for row in commands:
                self._command(row)
                if row == COMMANDS[0] and shape.runs:
                    forked(lambda: earlier_runs(shape.runs))
            requests = {route: parts for route, (_, *parts) in ROUTES.items()} | REQUESTS
            requests = {route: parts for route, parts in requests.items() if wanted(route) and not fresh}
            if commands is COMMANDS and (requests or any(wanted(row.lstrip("@")) for row in [*SERVED, "serve"])):
                with self._serving():
                    for row in SERVED:
                        self._command(row)
                    self._requests(requests)

    def _command(self, row):
        name = row.lstrip("+@")
        if not (row[0] == "+" or self._wanted(name)):
            return
        sys.argv[1:] = shlex.split(re.sub(r"{(\w+)}", lambda found: self._ids[found[1]](), name))
        Path("peak").write_text("0")
        cpu, failure = forked(
            lambda: (
                os.execv(sys.executable, [sys.executable, "-c", PROGRAM, *sys.argv[1:]])
                if self._fresh
                else cli.program()
            ),
            "second" if row[0] == "@" else ".gaugeline",
        )
        if failure:
            self.failures[name] = failure
        else:
            self.costs[name] = Cost(cpu, int(Path("peak").read_text()) / 1024)

    @contextmanager
    def _serving(self):
        command = [sys.executable, "-m", "gaugeline", "serve", "--port", "0", "--no-worker"]
        with Path("serve.log").open("w") as log, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as it:
            try:
                self._server = Server(re.search(r"http://\S+", it.stdout.readline().decode())[0], log)
                self._clock = (~it.pid << 3) | 2  # of that process's CPU time
                self._server.get("/healthz")
                self.costs["serve"] = Cost(self._idle(0.3))  # with the pages that it prepares
                self._ids["url"] = lambda: self._server.url
                os.environ["GAUGELINE_TOKEN"] = token_for("root", "read", "edit")
                yield
            finally:
                os.environ.pop("GAUGELINE_TOKEN", None)
                it.terminate()

    def _idle(self, seconds=0.003):
        """The server's CPU so far, once it has come to rest."""
        before = -1
        while (now := time.clock_gettime(self._clock)) - before > seconds / 50:
            before = now
            time.sleep(seconds)
        return now

    def _requests(self, requests):
        ids, caller = named_things(), session_for(self._server, "root")
        for name, parts in sorted(requests.items(), key=lambda each: ("GET" not in each[0], "sign-out" in each[0])):
            for row in (name, f"{name} again") if name.startswith("GET") else (name,):
                before = self._idle()
                try:
                    reply = ask(self._server, name.partition(" (")[0], with_files(parts), ids, caller)
                except KeyError as missing:
                    self.failures[name] = f"no {missing}"
                    break
                if reply.status >= 400:
                    self.failures[name] = str(reply.status)
                    break
                self.costs[row] = Cost(self._idle() - before)


def earlier_runs(count):
    for _ in range(count // 2):
        old = gaugeline.run("suite.yaml", target="release-a")
        gaugeline.run("suite.yaml", target="release-b", against=old)


def named_things():
    ids = {name: gaugeline.show_run(name).run.id for name in ("old", "new", "again")}
    ids |= {"run": ids["new"], "release": ids["new"]} | {name: find() for name, find in NEWEST.items()}
    ids |= {"name": "main", "dataset": "stock", "prompt": "greeting", "mode": "label", "number": "0", "tag": "tested"}
    ids |= {"upload": store_upload(Path("cases.jsonl")), "try_id": try_prompt(ids["new"], cases=["c1"]).id}
    return ids | {"edit": edit_case("stock", {"reference": "maybe"}, case="c3").id}


def with_files(value):
    if isinstance(value, dict):
        return {key: with_files(each) for key, each in value.items()}
    if isinstance(value, list):
        return [with_files(each) for each in value]
    return (value.name, value.read_bytes()) if isinstance(value, Path) else value


def all_commands(app, path=""):
    for name in (name for name in app if not name.startswith("-")):
        yield from [path + name] if app[name].default_command else all_commands(app[name], f"{path}{name} ")


def compare(start, floor, small, large, every_row):
    """Prints the rows of `large`, and gives the number that miss a target."""
    missed = 0
    for row in (row for row in large if row in small and row in floor):
        noise = (REQUEST_NOISE if row.split()[0].isupper() else COMMAND_NOISE) + RELATIVE_NOISE * small[row].cpu
        fixed = start.get(row, floor[row]).cpu
        few, many = (max(each[row].cpu - floor[row].cpu, 0) for each in (small, large))
        whole, net = (fixed + many) / (fixed + few), many / max(few, noise)
        memory = small[row].megabytes and large[row].megabytes / small[row].megabytes
        miss = many / (few + noise) > MAX_CPU or memory > MAX_MEMORY
        missed += miss
        remark = "  missed" if miss else "  in doubt" if max(whole, net) > MAX_CPU else ""
        if remark or every_row or memory or fixed + many > SLOW:
            peak = f"{small[row].megabytes:6.0f} MB{large[row].megabytes:6.0f} MB{memory:6.2f}x" if memory else ""
            times = f"{fixed + few:8.3f} s{fixed + many:8.3f} s{whole:7.1f}x{net:7.1f}x"
            print(f"  {row[:62]:62}{times}{peak}{remark}", flush=True)
    return missed


def main(folder, dimensions, pattern):
    def wanted(row):
        return re.search(pattern or "", row)

    for module in pkgutil.walk_packages(gaugeline.__path__, "gaugeline."):
        if not re.search(r"__main__|\.(examples|migrations|web|connectors)\b", module.name):
            importlib.import_module(module.name)
    gc.freeze()
    missed, sessions = 0, []
    if set(dimensions) != {"memory"}:
        sessions += [Session(folder / "start", Shape(), wanted, fresh=True), Session(folder / "floor", Shape(), wanted)]
    for name in dimensions:
        shape, growing = DIMENSIONS[name]
        size, options = getattr(shape, growing), {"fresh": True, "commands": IN_MEMORY} if name == "memory" else {}
        title, targets = f"{name}: {size:,} and {size * 10:,} {growing}", f"whole and net ≤ {MAX_CPU}x"
        print(f"{title:64}{'small':>10}{'large':>10}  {targets}{f'   memory ≤ {MAX_MEMORY}x' if options else ''}")
        if options:
            sessions.append(Session(folder / name, replace(shape, cases=Shape.cases), wanted, **options))
        start, floor = sessions[-1:] * 2 if options else sessions[:2]
        for each in (size, size * 10):
            sessions.append(Session(folder / f"{name}-{each}", replace(shape, **{growing: each}), wanted, **options))
        large = {row: cost for row, cost in sessions[-1].costs.items() if wanted(row)}
        missed += compare(start.costs, floor.costs, sessions[-2].costs, large, pattern)
    rows = [f"{row.lstrip('+@')} " for row in (*COMMANDS, *SERVED, "serve")]
    untimed = {
        name: "no row" for name in all_commands(application()) if not any(r.startswith(f"{name} ") for r in rows)
    }
    untimed |= {row: why for each in sessions for row, why in each.failures.items()}
    print(f"{sum(map(bool, map(wanted, sessions[-1].costs)))} rows, {missed} missed. Not timed, or refused:")
    for row in filter(wanted, untimed):
        print(f"  {row}: {' '.join(untimed[row].split())}")
    return bool(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dimension", choices=DIMENSIONS, action="append")
    parser.add_argument("--row", metavar="PATTERN", help="a regular expression, such as 'report|GET /compare'")
    parser.add_argument("--keep", metavar="FOLDER", help="a new folder, in which the projects stay")
    options = parser.parse_args()
    os.environ |= {"GAUGELINE_HOME": ".gaugeline", "GAUGELINE_DB": "", "GAUGELINE_SERVER": ""}
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(options.keep or scratch).absolute(), options.dimension or DIMENSIONS, options.row))
