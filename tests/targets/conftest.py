import json
from contextlib import ExitStack

import pytest

from support.service import App, Service


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("gaugeline.targets.retrying.FIRST_WAIT", 0.002)


@pytest.fixture
def serve():
    with ExitStack() as services:
        yield lambda *reply, **options: services.enter_context(Service(*reply, **options))


@pytest.fixture
def serve_app():
    with ExitStack() as apps:
        yield lambda reply, **options: apps.enter_context(App(reply, **options))


@pytest.fixture
def run(project):
    """Runs a target on cases or inputs, each with the reference "ok"."""

    def run(target, cases=("q",), command="run", **suite):
        cases = [case if isinstance(case, dict) else {"input": case} for case in cases]
        project.cases([{"id": f"c{index}", "reference": "ok"} | case for index, case in enumerate(cases)])
        project.suite(**{"targets": {"it": target}} | suite)
        return project.cli(command, "suite.yaml", "--json")

    return run


@pytest.fixture
def ask(run, project):
    """The same, giving the stored answers in the order of the cases."""

    def ask(target, cases=("q",), **suite):
        outcome = run(target, cases, **suite)
        assert outcome.code == 0, outcome.err
        return project.answers()

    return ask


@pytest.fixture
def everything_kept(project):
    def read(outcome):
        files = [path.read_bytes() for path in (project.folder / ".gaugeline").rglob("*") if path.is_file()]
        return json.dumps([outcome.out, outcome.err]) + b"".join(files).decode(errors="replace")

    return read
