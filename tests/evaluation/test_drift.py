"""A judge that changes behind the same name."""

import json
import re

import pytest

from support.server import server  # noqa: F401
from support.service import Raw, Service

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
    refusing = False

    def __call__(self, call):
        if self.refusing:
            return Raw(status=401)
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
        | {"fixed": f"quality={n % 100}.", "worse": f"quality={max(n % 100 - 6, 0)}?"}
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


def worse(project, judge, count):
    """`worse` rewords every answer, and loses 6 points."""
    prepare(project, judge, count, worse={"provider": "recorded", "column": "worse"})


def doubts(comparison):
    return " ".join(rule["why"] for rule in comparison["rules"] if rule["rule"] == "judge_drift")


def test_a_comparison_notices_drift_on_shared_answers_and_the_gate_settles_it(project, judge):
    prepare(project, judge, 400)
    judge.mind.bar -= 6
    project.cli("run", "suite.yaml", "--target", "new", "--name", "new")
    seen = project.cli("compare", "base", "new", "--json").json
    assert (seen["verdict"], len(judge.calls)) == ("review", 400)
    assert project.cli(*re.search("`gaugeline (.*)`", doubts(seen))[1].split()).code == 0
    assert project.cli("compare", "base", "new", "--json").json["overall"]["delta"] == 0


def test_a_kinder_judge_hides_no_drop_from_a_plain_gate(project, judge):
    worse(project, judge, 200)
    judge.mind.bar -= 6
    assert (
        project.cli("run", "suite.yaml", "--target", "worse", "--name", "new", "--json").run["overall"]["score"] == 80
    )
    assert "unseen" in doubts(project.cli("compare", "base", "new", "--json").json)
    gated = project.cli("gate", "base", "new", "--json")
    assert (gated.code, gated.json["overall"]["delta"], doubts(gated.json)) == (4, pytest.approx(-6), "")
    paid = len(judge.calls)
    assert project.cli("gate", "base", "new").code == 4
    assert project.cli("runs", "show", "new", "--json").run["judge_usage"]["calls"] == len(judge.calls) == paid


@pytest.mark.parametrize(("count", "doubted"), [(200, True), (40, False)])
def test_a_judge_that_turns_harsher_after_both_runs_hides_no_drop_either(project, judge, count, doubted):
    worse(project, judge, count)
    project.cli("run", "suite.yaml", "--target", "worse", "--name", "new")
    judge.mind.bar += 6 if doubted else 4
    gated = project.cli("gate", "base", "new", "--json")
    assert (gated.code, gated.json["overall"]["delta"]) == (4, pytest.approx(-6 if doubted else -15))
    assert ("--rejudge" in doubts(gated.json)) == doubted


@pytest.mark.parametrize(("target", "count", "calls"), [("old", 100, 0), ("new", 100, 50), ("worse", 500, 400)])
def test_a_gate_under_a_steady_judge_pays_only_for_answers_that_differ(project, judge, target, count, calls):
    worse(project, judge, count)
    project.cli("run", "suite.yaml", "--target", target, "--name", "new")
    gated = project.cli("gate", "base", "new", "--json")
    assert (len(judge.calls) - count, doubts(gated.json)) == (calls, "")


def test_a_gate_that_cannot_reach_the_judge_asks_for_review_and_tries_again(project, judge):
    prepare(project, judge, 40, other={"provider": "recorded", "column": "fixed"})
    project.cli("run", "suite.yaml", "--target", "other", "--name", "new")
    judge.mind.refusing = True
    gated = project.cli("gate", "base", "new")
    assert gated.code == 3 and "not checked for drift" in gated.err
    judge.mind.refusing = False
    assert project.cli("gate", "base", "new").code == 0


def test_an_imported_candidate_is_checked_only_by_a_suite_of_ones_own(project, judge, monkeypatch):
    prepare(project, judge, 40, other={"provider": "recorded", "column": "fixed"})
    project.cli("run", "suite.yaml", "--target", "other", "--name", "new")
    for name in ("base", "new"):
        project.cli("runs", "export", name, "--out", f"{name}.zip")
    monkeypatch.delenv("GAUGELINE_DB", raising=False)
    monkeypatch.setenv("GAUGELINE_HOME", str(project.folder / "fresh"))
    gated = project.cli("gate", "base.zip", "new.zip", "--json")
    assert (gated.code, len(judge.calls)) == (3, 40) and "--suite" in doubts(gated.json)
    assert project.cli("gate", "base.zip", "new.zip", "--suite", "suite.yaml").code == 0


def test_rescoring_pays_only_for_what_has_changed(project, judge):
    prepare(project, judge, 30)
    kept = project.cli("rescore", "base", "--json")
    assert (len(judge.calls), round(kept.run["overall"]["score"]), kept.run["judge_usage"]["calls"]) == (0, 33, 0)
    assert "keeping 30 judged scores" in kept.err
    assert (project.cli("gate", "base", "latest").code, len(judge.calls)) == (3, 0)  # the same answers prove nothing
    cases = [json.loads(line) for line in (project.folder / "cases.jsonl").read_text().splitlines()]
    project.cases([cases[0] | {"reference": "mended"}, cases[1] | {"tags": ["new"]}, *cases[2:]])
    project.cli("rescore", "base", "--suite", "suite.yaml")
    assert len(judge.calls) == 1
    project.cli("rescore", "base", "--rejudge")
    assert len(judge.calls) == 31
    project.write("rubric.yaml", RUBRIC.replace("It is good", "It is fine"))
    project.cli("rescore", "base")
    assert len(judge.calls) == 61


def test_a_reused_answer_keeps_its_verdict_unless_runs_are_judged_side_by_side(project, judge):
    prepare(project, judge, 30)
    cases = [json.loads(line) for line in (project.folder / "cases.jsonl").read_text().splitlines()]
    project.cases([cases[0] | {"old": "quality=99"}, *cases[1:]])
    run = project.cli("run", "suite.yaml", "--target", "old", "--reuse", "base", "--against", "base", "--json").run
    assert (len(judge.calls), run["judge_usage"]["calls"], run["comparison"]["improved"]) == (2, 2, 1)
    assert run["metrics"]["good"]["scored"] == 30
    project.cli("run", "suite.yaml", "--name", "both")
    judge.calls.clear()
    project.cli("run", "suite.yaml", "--reuse", "both")
    assert len(judge.calls) == 30 + 15 + 1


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


def test_scoring_both_anew_undoes_drift_in_the_middle_of_a_run(project, judge):
    prepare(project, judge, 400)
    project.cli("run", "suite.yaml", "--target", "new", "--name", "cut", "--against", "base", "--stop-early")
    judge.mind.bar -= 6
    project.cli("resume", "cut")
    project.cli("rescore", "cut", "--name", "anew", "--rejudge")
    found = project.cli("resume", "anew", "--against", "base", "--json").run["comparison"]
    assert (found["overall"]["base"], found["overall"]["delta"]) == (86, 0)


def test_a_baseline_that_stopped_early_is_warned_of(project):
    project.cases({"input": f"q{n}", "reference": "a", "answer": "a", "wrong": "b"} for n in range(1000))
    project.suite(targets={name: {"provider": "recorded", "column": name} for name in ("answer", "wrong")})
    project.cli("run", "suite.yaml", "--target", "answer")
    assert "warning" not in project.cli("baseline", "set", "prod", "latest").err
    assert project.cli("run", "suite.yaml", "--target", "wrong", "--against", "prod", "--stop-early").code == 4
    assert "gaugeline resume" in project.cli("baseline", "set", "prod", "latest").err


def test_a_ranking_says_which_runs_met_the_judge_at_another_time(project, judge, server):  # noqa: F811
    prepare(project, judge, 40, fixed={"provider": "recorded", "column": "fixed"})
    judge.mind.bar += 10
    project.cli("run", "suite.yaml", "--target", "new", "--target", "fixed", "--name", "later")
    assert "another time" not in project.cli("compare", "later").out
    runs = ("base", "later/new", "later/fixed")
    assert "base was judged at another time" in project.cli("compare", *runs).out
    page = server.get("/compare?run=base&run=later/new&run=later/fixed").text
    assert page.count("It was judged at another time") == 1
    project.cli("gate", "base", "later/fixed")
    checked = project.cli("compare", *runs, "--json")
    assert not any(run["judged_apart_from"] for run in checked.json["runs"])
    assert [run["overall"]["score"] for run in checked.json["runs"]] == [25, 25, 25]


@pytest.mark.parametrize("cap", [("--max-cost", 0.001), ("--max-tokens", 200)])
@pytest.mark.parametrize("new_rubric", [False, True])
def test_a_gate_keeps_to_its_budget_and_the_next_goes_on(project, judge, cap, new_rubric):
    target = judge.target
    judge.target = lambda: target(price={"input": 10, "output": 10})
    worse(project, judge, 100)
    project.cli("run", "suite.yaml", "--target", "worse", "--name", "new")
    if new_rubric:  # then both runs are scored again
        project.write("rubric.yaml", RUBRIC.replace("It is not.", "It is poor."))
        project.cli("rescore", "new", "--name", "new")
        project.write("rubric.yaml", RUBRIC.replace("It is not.", "It is bad."))
    judge.calls.clear()
    stopped = project.cli("gate", "base", "new", *cap)
    assert (stopped.code, stopped.out) == (1, "")
    assert "is spent" in stopped.err and "no verdict yet" in stopped.err
    assert 0 < len(judge.calls) < 30
    assert project.cli("gate", "base", "new", "--max-cost", 100).code == 4
    assert len(judge.calls) == (200 if new_rubric else 100)  # nothing is paid for twice


def test_a_gate_refuses_a_budget_that_it_cannot_keep(project, judge):
    worse(project, judge, 10)
    project.cli("run", "suite.yaml", "--target", "worse", "--name", "new")
    judge.calls.clear()
    refused = project.cli("gate", "base", "new", "--max-cost", 1)
    assert (refused.code, len(judge.calls)) == (2, 0)
    assert "judge 'main' has no price" in refused.err
