"""A judge that changes behind the same name."""

import json
import re
from contextlib import closing
from datetime import timedelta

import pytest

import gaugeline
from support.service import Service

RUBRIC = """
metric: good
scope: Whether the answer is good.
label_values: [pass, fail]
pass_rule: [It is good.]
fail_rule: [It is not.]
"""


class Judge:
    """Passes an answer `quality=N` if N reaches its bar."""

    bar = 20

    def __call__(self, call):
        found = re.search(r"quality=(\d+)", call.input)
        return json.dumps({"label": "pass" if found and int(found[1]) >= self.bar else "fail", "reason": "as it is"})


@pytest.fixture
def judge():
    mind = Judge()
    with Service(mind) as service:
        service.mind = mind
        yield service


def prepare(project, judge, count, **targets):
    """`new` words every other answer anew, and is exactly as good as `old`."""
    project.cases(
        {"id": n, "input": f"q{n}", "old": f"quality={n % 100}", "new": f"quality={n % 100}" + "!" * (n % 2)}
        | {"fixed": f"quality={n % 100}."}
        for n in range(count)
    )
    project.write("rubric.yaml", RUBRIC)
    project.suite(
        targets={name: {"provider": "recorded", "column": name} for name in ("old", "new")} | targets,
        judges={"main": judge.target()},
        metrics={"good": {"scorer": "judge", "judge": "main", "rubric": "rubric.yaml"}},
    )
    assert project.cli("run", "suite.yaml", "--target", "old", "--name", "base").code == 0
    judge.calls.clear()


@pytest.mark.parametrize("shift", [6, -6])
def test_drift_is_reported_and_moves_no_difference(project, judge, shift):
    prepare(project, judge, 200)
    judge.mind.bar += shift
    outcome = project.cli("run", "suite.yaml", "--target", "new", "--against", "base", "--json")
    comparison = outcome.run["comparison"]
    assert (outcome.code, comparison["overall"]["delta"], comparison["rejudged"]) == (0, 0, True)
    assert comparison["judge_drift"]["good"]["delta"] == pytest.approx(-shift)
    assert len(judge.calls) == 200 + 100  # an answer common to both runs is judged once
    assert project.cli("gate", "base", "latest", "--json").json["overall"] == comparison["overall"]
    assert len(judge.calls) == 300
    assert project.cli("runs", "show", "base", "--json").run["overall"]["score"] == 80


@pytest.mark.parametrize(("shift", "rejudged"), [(0, False), (6, True)])
def test_a_sample_spares_the_rest_only_if_the_judge_is_steady(project, judge, shift, rejudged):
    prepare(project, judge, 800)
    judge.mind.bar += shift
    comparison = project.cli("run", "suite.yaml", "--target", "new", "--against", "base", "--json").run["comparison"]
    assert (comparison["rejudged"], comparison["overall"]["delta"]) == (rejudged, 0)
    assert len(judge.calls) - 800 == (400 if rejudged else pytest.approx(200, abs=50))


def test_a_gate_alone_notices_drift_on_shared_answers_and_says_how_to_settle_it(project, judge):
    prepare(project, judge, 400)
    judge.mind.bar -= 6
    project.cli("run", "suite.yaml", "--target", "new", "--name", "new")
    outcome = project.cli("gate", "base", "new", "--json")
    [why] = [rule["why"] for rule in outcome.json["rules"] if rule["rule"] == "judge_drift"]
    assert (outcome.code, len(judge.calls)) == (3, 400)
    assert project.cli(*re.search("`gaugeline (.*)`", why)[1].split()).code == 0
    assert project.cli("gate", "base", "new", "--json").json["overall"]["delta"] == 0


def test_an_anchor_joins_every_run_and_calibrates_it(project, judge):
    prepare(project, judge, 100, steady={"provider": "recorded", "column": "fixed", "anchor": True})
    judge.mind.bar += 6
    new, anchor = project.cli("run", "suite.yaml", "--target", "new", "--name", "new", "--json").json["runs"]
    assert (new["name"], anchor["name"], anchor["anchor"]) == ("new", "new/steady", True)
    calibrated = new["calibrated"]["scores"]["overall"]
    assert (new["overall"]["score"], calibrated["score"]) == pytest.approx((74, 80))
    assert calibrated["high"] - calibrated["low"] > new["overall"]["high"] - new["overall"]["low"]
    comparison = project.cli("compare", "base", "latest", "--json").json
    assert (comparison["overall"]["delta"], comparison["calibrated"]["overall"]["delta"]) == pytest.approx((-6, 0))


@pytest.mark.parametrize(("count", "options"), [(100, ()), (800, ()), (200, ("--stop-early",))])
def test_judging_the_baseline_again_counts_in_the_candidates_usage(project, judge, count, options):
    prepare(project, judge, count)
    run = project.cli("run", "suite.yaml", "--target", "new", "--against", "base", "--json", *options).run
    assert run["judge_usage"]["calls"] == len(judge.calls)
    assert project.cli("runs", "show", "latest", "--json").run["judge_usage"] == run["judge_usage"]
    assert project.cli("runs", "show", "base", "--json").run["judge_usage"]["calls"] == count
    assert project.cli("report", "latest", "--against", "base", "--out", "pr.md").code == 0
    assert "the judge of `good` moved by" in (project.folder / "pr.md").read_text()


def test_a_gate_says_when_it_could_not_see_drift(project, judge):
    prepare(project, judge, 40, other={"provider": "recorded", "column": "fixed"})
    said = {}
    for target in ("new", "other"):
        project.cli("run", "suite.yaml", "--target", target, "--name", target)
        rules = project.cli("gate", "base", target, "--json").json["rules"]
        said[target] = [(rule["verdict"], "unseen" in rule["why"]) for rule in rules if rule["rule"] == "judge_drift"]
    assert said == {"new": [], "other": [("pass", True)]}


def test_scoring_both_anew_undoes_drift_in_the_middle_of_a_run(project, judge):
    prepare(project, judge, 400)
    project.cli("run", "suite.yaml", "--target", "new", "--name", "cut", "--against", "base", "--stop-early")
    judge.mind.bar -= 6
    project.cli("resume", "cut")
    project.cli("rescore", "cut", "--name", "anew")
    found = project.cli("resume", "anew", "--against", "base", "--json").run["comparison"]
    assert (found["overall"]["base"], found["overall"]["delta"]) == (86, 0)


def test_drift_that_nothing_shows_is_trusted_for_a_day_only(project, judge):
    prepare(project, judge, 100, reworded={"provider": "recorded", "column": "fixed"})
    project.cli("run", "suite.yaml", "--target", "reworded", "--name", "new")
    assert project.cli("gate", "base", "new").code == 0
    with closing(gaugeline.Workspace.local()) as workspace:
        [base] = workspace.store.runs.named("base")
        workspace.store.runs.update(base.model_copy(update={"created_at": base.created_at - timedelta(days=2)}))
    assert project.cli("gate", "base", "new").code == 3
    assert project.cli("resume", "new", "--against", "base").code == 0


def test_a_baseline_that_stopped_early_is_warned_of(project):
    project.cases({"input": f"q{n}", "reference": "a", "answer": "a", "wrong": "b"} for n in range(1000))
    project.suite(targets={name: {"provider": "recorded", "column": name} for name in ("answer", "wrong")})
    project.cli("run", "suite.yaml", "--target", "answer")
    assert "warning" not in project.cli("baseline", "set", "prod", "latest").err
    assert project.cli("run", "suite.yaml", "--target", "wrong", "--against", "prod", "--stop-early").code == 4
    assert "gaugeline resume" in project.cli("baseline", "set", "prod", "latest").err
