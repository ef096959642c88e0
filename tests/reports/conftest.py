import pytest

APP = """
from gaugeline.core.answer import Answer

def reply(said):
    if said == "crash":
        raise RuntimeError("the index is down")
    return Answer(**said) if isinstance(said, dict) else said

def old(case):
    return reply(case.get("old", ""))

def new(case):
    return reply(case.get("new", ""))
"""


@pytest.fixture
def two_runs(project):
    """Makes runs `old` and `new` that answer with the columns of those names: text, an Answer's keys or "crash"."""

    def make(cases, **suite):
        project.write("app.py", APP)
        project.cases({"id": f"c{n}", "input": f"question {n}", "reference": "yes"} | c for n, c in enumerate(cases))
        targets = {name: {"provider": "python", "function": f"app.py:{name}"} for name in ("old", "new")}
        project.suite(**{"targets": targets} | suite)
        for name in ("old", "new"):
            outcome = project.cli("run", "suite.yaml", "--target", name, "--name", name)
            assert outcome.code == 0, outcome.err

    return make
