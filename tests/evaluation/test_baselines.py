"""Which runs and names a baseline can have, and how one is removed."""

from datetime import UTC, datetime

import pytest

import gaugeline
from gaugeline.auth.workspace import authorize
from gaugeline.core.permissions import Permission
from gaugeline.jobs.submission import submit_due_job
from support.team import events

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


def test_a_name_never_means_two_runs(team):
    first, _ = team.run("v1", cases=2)["id"], team.run("v2", cases=2)
    team.project.suite(targets={name: {"provider": "recorded", "column": "answer"} for name in "ab"})
    team.ok("run", "suite.yaml", "--name", "both")
    for name in ("v1", "both", "both/a", "latest", first, first[:8]):
        assert team.cli("baseline", "set", name, "v2").code == 2, name
    assert team.ok("baseline", "list") == {"baselines": []}
    team.ok("baseline", "set", "prod", "v1"), team.ok("baseline", "set", "next/a", "v1")
    for name in ("prod", "next", first):
        assert team.cli("run", "suite.yaml", "--name", name).code == 2, name
    assert "is the name of a baseline" in team.cli("rescore", "v1", "--name", "prod").err
    assert len(team.ok("runs", "list")["runs"]) == 4


def test_a_name_that_takes_nothing_over_is_allowed(team):
    made = {name: team.run(name, cases=2)["id"] for name in ("main", "202701021746", "prod/january", "prod/february")}
    for name, run in (("main", "main"), ("0123456789ab", "202701021746"), ("prod", "prod/january")):
        assert team.ok("baseline", "set", name, run)["run"] == made[run]
    again = team.run("main", 0, "--against", "main", cases=2)
    assert (again["name"], again["comparison"]["base"]) == ("main-run", made["main"])
    assert team.ok("baseline", "set", "main", "latest")["run"] == again["id"]


def test_a_schedule_fires_whatever_baselines_exist(team):
    first = team.run("v1", cases=2)["id"]
    team.ok("baseline", "set", "nightly", "v1")
    gaugeline.add_schedule("suite.yaml", name="nightly", cron="0 2 1 1 *")
    team.ok("baseline", "set", "nightly-run", "v1")
    with authorize(None, Permission.EDIT) as place:
        job = submit_due_job(place.store, "nightly", datetime.now(UTC))
    assert (job.state, job.error) == ("queued", None)
    assert [team.ok("runs", "show", each)["runs"][0]["id"] for each in ("nightly", "nightly-run2")] == [
        first,
        *job.run_ids,
    ]


def test_an_imported_baseline_does_not_take_the_name_of_a_run(team):
    team.run("v1", cases=2), team.ok("baseline", "set", "prod", "v1"), team.export("v1")
    team.move_to("elsewhere")
    own = team.run("prod", cases=2)["id"]
    team.ok("runs", "import", "v1.zip")
    assert team.ok("runs", "show", "prod")["runs"][0]["id"] == own


def test_a_removed_baseline_frees_its_name_and_keeps_its_history(team, database):
    first = team.run("v1", cases=2)["id"]
    team.ok("baseline", "set", "prod", "v1"), team.export("v1", "before.zip")
    assert team.ok("baseline", "remove", "prod")["run"] == first
    team.ok("runs", "import", "before.zip")
    assert team.ok("baseline", "list") == {"baselines": []}
    assert [team.cli(*each, "prod").code for each in (("runs", "show"), ("baseline", "remove"))] == [2, 2]
    history = team.ok("baseline", "history", "prod")
    assert ([each["run"] for each in history["history"]], history["current"]) == ([first], None)
    assert len(history["removals"]) == 1 and "removed" in team.cli("baseline", "history", "prod").out
    [event] = (each for each in events(team.project) if each["action"] == "baseline.remove")
    assert "prod" in event["subject"] and first in event["subject"]

    team.export("v1", "after.zip")
    assert team.ok("baseline", "set", "prod", "v1")["run"] == first
    assert gaugeline.remove_baseline("prod").run == first
    assert team.run("prod", cases=2)["name"] == "prod"
    team.move_to("elsewhere")
    team.ok("runs", "import", "after.zip")
    assert team.ok("baseline", "list") == {"baselines": []}
