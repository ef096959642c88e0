"""A run that later runs could not be gated against does not become a baseline unnoticed."""

import pytest

APP = """
def answer(case):
    if int(case["id"]) < {failing}:
        raise RuntimeError("down")
    return "y"
"""
TREE = {"task_tree": {"rare": {"weight": 1}, "usual": {"weight": 1}}}


def run(project, *options, failing=0, **keys):
    project.cases({"id": n, "input": f"q{n}", "reference": "y", "task": "usual" if n else "rare"} for n in range(400))
    project.write("app.py", APP.format(failing=failing))
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer"}}, **keys)
    return project.cli("run", "suite.yaml", "--json", *options).run


def assert_unfit(project, fault):
    refused = project.cli("baseline", "set", "prod", "latest", "--strict")
    assert (refused.code, fault in refused.err) == (2, True), refused.err
    assert project.cli("baseline", "list", "--json").json == {"baselines": []}
    warned = project.cli("baseline", "set", "prod", "latest")
    assert (warned.code, fault in warned.err) == (0, True), warned.err


@pytest.mark.parametrize(
    ("options", "keys", "fault"),
    [
        (("--limit", 30), {}, "only some of the suite's cases"),
        (("--where", "task=usual"), {}, "only some of the suite's cases"),
        ((), {"failing": 1} | TREE, "no overall score"),
        ((), {"failing": 21}, "lacks over 5% of its scores"),
    ],
)
def test_a_run_with_gaps_is_unfit(project, options, keys, fault):
    run(project, *options, **keys)
    assert_unfit(project, fault)


def test_a_run_that_stopped_early_is_unfit(project):
    run(project, "--name", "old")
    assert run(project, "--against", "old", "--stop-early", gate=[{"max_drop": 10}])["status"] == "stopped_early"
    assert_unfit(project, "is not complete")
    resumed = project.cli("resume", "latest")
    assert resumed.code == 0 and "gives no verdict" in resumed.err
    assert project.cli("baseline", "set", "main", "latest", "--strict").code == 0


@pytest.mark.parametrize(("options", "failing"), [(("--tier", "quick"), 0), ((), 20)])
def test_a_tier_and_a_few_errors_will_do(project, options, failing):
    run(project, *options, failing=failing)
    assert project.cli("baseline", "set", "prod", "latest", "--strict").code == 0
