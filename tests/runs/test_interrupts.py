"""Calls that are paid for are stored, whether the user interrupts or the store is locked."""

import asyncio
import json
import os
import pty
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from support.service import Reply, Service

PRICE = {"input": 100_000, "output": 0}  # 1 for each call
VERDICT = '{"label": "pass", "reason": "fine"}'


class Held(Service):
    """Answers nothing until it is released."""

    def __init__(self, text="ok"):
        super().__init__(self._reply)
        self.text, self.released = text, False

    async def _reply(self, call):
        while not self.released:
            await asyncio.sleep(0.02)
        return self.text


def suite(project, service, count=30, case=None, **limits):
    project.cases({"id": f"c{n}", "input": f"q{n}", "reference": "ok"} | (case or {}) for n in range(count))
    project.suite(targets={"m": service.target(price=PRICE, limits={"concurrency": 6} | limits)})


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_until(process, words):
    while words not in (line := process.stderr.readline()):
        assert line, f"it ended without saying {words!r}"
    return line


@contextmanager
def with_calls_in_flight(process, service, calls=6):
    with process:
        try:
            wait_until(lambda: len(service.calls) >= calls or process.poll() is not None)
            yield process
        finally:
            process.kill()


def python(project, program):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True, cwd=project.folder)


def latest(project):
    return project.cli("runs", "show", "latest", "--json").run


def test_the_first_signal_stores_the_calls_in_flight_even_if_it_comes_twice(project):
    with Held() as service:
        suite(project, service)
        with with_calls_in_flight(project.spawn("run", "suite.yaml", "--json"), service) as process:
            # While it is stopped, the two wait and arrive together, however busy the machine is.
            for number in (signal.SIGSTOP, signal.SIGINT, signal.SIGTERM, signal.SIGCONT):
                process.send_signal(number)
            assert "6 calls in flight" in read_until(process, "no new calls")
            service.released = True
            out, said = process.communicate(timeout=60)
        [run] = json.loads(out)["runs"]
        assert (process.returncode, run["stop_reason"], len(service.calls)) == (1, "interrupted", 6)
        assert (run["answers"], run["scored"], run["usage"]["cost"]) == (6, 6, 6)
        assert "gaugeline resume" in said and "Abandoned" not in said
        assert project.cli("resume", "latest", "--json").run["usage"]["cost"] == len(service.calls) == 30


def test_a_closed_terminal_loses_nothing_not_even_half_a_conversation(project):
    ours, theirs = pty.openpty()
    with Held() as service:
        suite(project, service, count=6, case={"followups": ["and?"]})
        with with_calls_in_flight(project.spawn("run", "suite.yaml", stdout=theirs, stderr=theirs), service) as process:
            os.close(theirs)
            os.close(ours)
            for _ in range(2):
                process.send_signal(signal.SIGHUP)
                time.sleep(0.5)
            service.released = True
            process.wait(timeout=60)
        assert latest(project)["usage"]["cost"] == len(service.calls)
        run = project.cli("resume", "latest", "--json").run
    assert (run["usage"]["cost"], len(service.calls), run["usage"]["retry_rate"]) == (12, 12, 0)


def test_the_wait_is_bounded_and_python_gets_its_keyboard_interrupt(project):
    program = """
import gaugeline, gaugeline.runs.resources
gaugeline.runs.resources.DRAIN_SECONDS = 0.2
try:
    gaugeline.run("suite.yaml")
except KeyboardInterrupt:
    raise SystemExit(7)
"""
    with Held() as service:
        suite(project, service)
        with with_calls_in_flight(python(project, program), service) as process:
            process.send_signal(signal.SIGINT)
            _, said = process.communicate(timeout=20)
    assert process.returncode == 7 and "Abandoned 6 calls" in said
    assert latest(project)["stop_reason"] == "interrupted"


def test_sigterm_ends_a_python_program_only_after_its_calls_are_stored(project):
    with Held() as service:
        suite(project, service)
        with with_calls_in_flight(python(project, "import gaugeline; gaugeline.run('suite.yaml')"), service) as process:
            process.terminate()
            read_until(process, "no new calls")
            service.released = True
            process.wait(timeout=60)
    assert (process.returncode, latest(project)["answers"], len(service.calls)) == (-signal.SIGTERM, 6, 6)


def test_an_interrupted_gate_keeps_the_judges_verdicts(project):
    project.cases({"input": f"q{n}", "reference": "a", "old": "a", "new": "b"} for n in range(10))
    project.suite(targets={"m": {"provider": "recorded", "column": "old"}})
    project.cli("run", "suite.yaml", "--name", "old")
    project.write("rubric.yaml", "{metric: ok, scope: all, label_values: [pass, fail], pass_rule: [a], fail_rule: [b]}")
    with Held(VERDICT) as judge:
        project.suite(
            targets={"m": {"provider": "recorded", "column": "new"}},
            judges={"main": judge.target(limits={"concurrency": 3})},
            metrics={"ok": {"scorer": "judge", "rubric": "rubric.yaml"}},
        )
        judge.released = True
        assert project.cli("run", "suite.yaml", "--name", "new").code == 0
        judge.released = False
        judge.calls.clear()
        with with_calls_in_flight(project.spawn("gate", "old", "new"), judge, calls=3) as process:
            process.send_signal(signal.SIGINT)
            read_until(process, "no new calls")
            judge.released = True
            assert process.wait(timeout=60) == 1
        paid = [call.input for call in judge.calls]
        project.cli("gate", "old", "new")
    assert len(paid) == 3 and len(judge.calls) >= 10
    assert not set(paid) & {call.input for call in judge.calls[3:]}


@pytest.mark.sqlite_only
def test_no_calls_are_made_while_the_store_is_locked(project):
    with Service(lambda call: Reply("ok", delay=0.2)) as service:
        suite(project, service, count=90)
        with (
            with_calls_in_flight(project.spawn("run", "suite.yaml"), service, calls=12) as process,
            closing(sqlite3.connect(".gaugeline/gaugeline.db", isolation_level=None, timeout=60)) as other,
        ):
            other.execute("BEGIN IMMEDIATE")
            read_until(process, "Waiting for the store")
            [(stored,)] = other.execute("SELECT count(*) FROM answers")
            assert len(service.calls) - stored <= 4 * 6  # those in flight, and those of the first third of a second
            other.execute("ROLLBACK")
            assert process.wait(timeout=60) == 0
    assert (latest(project)["answers"], len(service.calls)) == (90, 90)


@pytest.mark.sqlite_only
def test_a_second_signal_leaves_although_the_store_is_locked(project):
    with Held() as service:
        suite(project, service)
        with (
            with_calls_in_flight(project.spawn("run", "suite.yaml"), service) as process,
            closing(sqlite3.connect(".gaugeline/gaugeline.db", isolation_level=None, timeout=60)) as other,
        ):
            other.execute("BEGIN IMMEDIATE")
            read_until(process, "Waiting for the store")
            process.terminate()
            read_until(process, "Ctrl-C again")
            time.sleep(0.2)
            process.terminate()
            _, said = process.communicate(timeout=30)
    assert process.returncode == 1 and "Abandoned 6 calls" in said and "error: interrupted" in said
