import json

import pytest

import gaugeline
from gaugeline.analysis.ranking import holm

APP = """
from gaugeline import Answer

def model(right, cost):
    def answer(case):
        if int(case.id) >= right + 100:
            raise RuntimeError("down")
        return Answer("yes" if int(case.id) < right else "No", cost=cost)
    return answer

best, good, cheap, dear, weak = model(40, 9), model(34, 2), model(32, 1), model(31, 5), model(10, 0.1)
unpriced = model(5, None)
gappy, dead = model(-70, 1), model(-98, 1)
"""


@pytest.fixture
def run(project):
    def make(*names, name="m", **suite):
        project.write("app.py", APP)
        project.cases({"id": str(n), "input": f"q{n}", "reference": "yes", "half": n // 20} for n in range(40))
        project.suite(targets={each: {"provider": "python", "function": f"app.py:{each}"} for each in names}, **suite)
        project.cli("run", "suite.yaml", "--name", name)

    return make


def test_holm_matches_a_hand_calculation():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1]


def test_runs_tie_where_the_corrected_test_cannot_tell_them_apart(run):
    run("weak", "dear", "best", "cheap", "good")
    ranking = gaugeline.compare("m")
    assert [each.target for each in ranking.runs] == ["best", "good", "cheap", "dear", "weak"]
    assert [each.rank for each in ranking.runs] == [1, 1, 2, 2, 5]
    # Six flips give p = 2/64 alone, and it is the seventh smallest of ten.
    first = ranking.pairs[0]
    assert (first.difference.delta, first.difference.p, first.corrected_p) == pytest.approx((15, 1 / 32, 4 / 32))
    assert ranking["best"].tied_with == [ranking["good"].id]
    assert ranking["weak"].tied_with == []


def test_a_run_that_is_worse_and_dearer_is_off_the_frontier(run):
    run("best", "good", "cheap", "dear")
    ranking = gaugeline.compare("m/best", "m/good", "m/cheap", "m/dear")
    assert [each.target for each in ranking.runs if not each.frontier] == ["dear"]
    assert ranking["dear"].beaten_by == [ranking["good"].id, ranking["cheap"].id]
    assert ranking["dear"].cost_per_request == 5


def test_a_run_with_no_cost_gets_no_star_for_being_unbeaten(run, project):
    run("best", "cheap", "unpriced")
    shown = project.cli("compare", "m").out
    assert "m/cheap *" in shown and "m/unpriced *" not in shown
    assert "for lack of a figure: C." in shown
    run("weak", "unpriced", name="two")
    assert "*" not in project.cli("compare", "two/weak", "two/unpriced", "m/unpriced").out


def test_only_shared_cases_count_and_a_dead_run_takes_none(run, project):
    run("best", "weak", "gappy", "dead")
    ranking = gaugeline.compare("m")
    assert ranking.shared == 30
    assert (ranking["weak"].overall.score, ranking["dead"].rank) == (pytest.approx(100 / 3), None)
    shown = project.cli("compare", "m").out
    assert "m/dead is not ranked" in shown
    assert "m/gappy had 10 errors" in shown
    assert "It is not ranked" in gaugeline.report("m", "m.html").read_text(encoding="utf-8")


def test_runs_are_first_scored_as_the_last_was(run):
    run("best", "good", name="first")
    run("weak", name="last", metrics={"declines": {"scorer": "contains", "value": "no"}})
    scores = {each.target: each.overall.score for each in gaugeline.compare("first", "last").runs}
    assert scores == {"weak": 75, "good": 15, "best": 0}


def test_where_ranks_on_a_slice(run):
    run("best", "good", "weak")
    ranking = gaugeline.compare("m", where={"half": 0})
    assert (ranking.shared, [each.overall.score for each in ranking.runs]) == (20, [100, 100, 50])


def test_two_named_runs_give_a_comparison_and_one_name_a_ranking(run, project):
    run("best", "weak")
    assert project.cli("compare", "m/best", "m/weak", "--json").json["verdict"] == "block"
    ranking = project.cli("compare", "m", "--json").json
    assert [each["rank"] for each in ranking["runs"]] == [1, 2]
    assert json.loads(gaugeline.report("m", "m.json").read_bytes()) == ranking


def test_what_cannot_be_ranked_is_refused(run, project):
    run("best", "good", "weak")
    project.cases([{"id": "0", "input": "another question", "reference": "yes"}])
    project.cli("run", "suite.yaml", "--target", "best", "--name", "other")
    for arguments, cause in [
        (["compare", "m/best"], "two runs or more"),
        (["compare", "m", "m/best"], "m/best is named twice"),
        (["compare", "m", "m", "m", "m"], "at most 10 runs"),
        (["compare", "m", "--by", "half"], "--where"),
        (["compare", "m", "other"], "no case has a score in all"),
        (["report", "m", "--out", "m.jsonl"], ".html or .json"),
    ]:
        outcome = project.cli(*arguments)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
