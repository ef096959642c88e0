"""`pairwise` against another target of the same suite."""

from collections import Counter

import pytest

import gaugeline
from gaugeline import InputError, evaluate
from support.queue import Workers, register
from support.service import Service, error

pytestmark = pytest.mark.usefixtures("project")

CASES = [{"id": f"c{number}", "input": f"question {number}"} for number in range(12)]


def prefer_higher(call):
    """Each answer is `quality=DIGIT`."""
    first, second = (part[0] for part in call.input.split("quality=")[1:])
    return '{"reason": "higher", "label": "%s"}' % ("A" if first > second else "B" if first < second else "tie")


@pytest.fixture
def judge():
    with Service(prefer_higher) as service:
        yield service


@pytest.fixture
def models():
    with Service(lambda call: f"quality={call.body['model']}") as service:
        yield service


def write_suite(project, models, judge, against="old", **keys):
    project.cases(CASES)
    targets = {"new": models.target(model="7"), "old": models.target(model="5"), "poor": models.target(model="2")}
    metrics = {"better": {"scorer": "pairwise", "against": against}}
    return project.suite(**{"targets": targets, "judges": {"j": judge.target()}, "metrics": metrics} | keys)


def scores(result, metric="better"):
    return {run.target: run.metrics[metric].score for run in result.runs}


def test_targets_are_judged_against_the_opponent_which_ties_with_itself(project, models, judge):
    suite = write_suite(project, models, judge, repeats=2)
    assert gaugeline.check(suite, target="new").targets.keys() == {"new", "old"}
    assert scores(gaugeline.run(suite, name="v1")) == {"new": 100, "old": 50, "poor": 0}
    assert Counter(call.body["model"] for call in models.calls) == {"7": 24, "5": 24, "2": 24}
    assert len(judge.calls) == 12 * 2 * 2  # two targets in both orders; a repeat has the same prompts
    assert [run.target for run in gaugeline.compare("v1").runs] == ["new", "old", "poor"]
    with pytest.raises(InputError, match="opponent of run"):
        gaugeline.delete_runs("v1/old")


def test_an_opponent_joins_a_selected_target_and_gets_no_verdict(project, models, judge):
    suite = write_suite(project, models, judge)
    gaugeline.run(suite, target="new", name="v1")
    assert gaugeline.show_run("latest").run.name == "v1/new"
    same = gaugeline.run(suite, target="new", against="v1/new", name="v2")
    assert (same.verdict, same["old"].comparison) == ("pass", None)
    assert gaugeline.resume("v2", against="v1/new").verdict == "pass"
    assert gaugeline.run(suite, target="poor", against="v1/new", stop_early=True).verdict == "block"
    models.calls.clear()
    gaugeline.run(suite, target="new", reuse="v1")
    assert not models.calls


def test_functions_of_a_matrix_may_be_each_other_s_opponents(judge):
    def high(case):
        return "quality=9"

    def low(case):
        return "quality=1"

    target, judges = {"matrix": {"function": [high, low]}}, {"j": judge.target()}
    metrics = {name: {"scorer": "pairwise", "against": f"target-{name}"} for name in ("high", "low")}
    result = evaluate(CASES, target, metrics, judges=judges)
    assert scores(result, "high") == {"target-high": 50, "target-low": 0}
    assert scores(result, "low") == {"target-high": 100, "target-low": 50}
    with pytest.raises(InputError, match="'target' is a matrix"):
        evaluate(CASES, target, {"scorer": "pairwise", "against": "target"}, judges=judges)


def test_a_stored_run_keeps_its_meaning_when_a_target_has_its_name(project, models, judge):
    write_suite(project, models, judge, metrics={"any": {"scorer": "length", "max": 99}})
    gaugeline.run("suite.yaml", target="new", name="old")
    suite = write_suite(project, models, judge)
    assert "against: target:old" in gaugeline.check(suite).warnings[0]
    assert scores(gaugeline.run(suite, target="new")) == {"new": 50}
    assert scores(gaugeline.run(write_suite(project, models, judge, "target:old"), target="new"))["new"] == 100
    with pytest.raises(InputError, match="there is no target 'odl'"):
        gaugeline.check(write_suite(project, models, judge, "target:odl"))
    with pytest.raises(InputError, match="Did you mean 'poor'"):
        gaugeline.check(write_suite(project, models, judge, "por"))


def test_a_target_s_name_is_not_taken_for_the_start_of_a_run_s_id(project, models, judge):
    name = gaugeline.run(write_suite(project, models, judge), target="old").id[:2]
    targets = {"new": models.target(model="7"), name: models.target(model="9")}
    assert scores(gaugeline.run(write_suite(project, models, judge, name, targets=targets)))["new"] == 0


def test_an_opponent_s_failure_is_no_win_and_resume_retries_it(project, models, judge):
    reply = models.reply
    models.reply = lambda call: error(400) if (call.body["model"], call.input) == ("5", "question 3") else reply(call)
    first = gaugeline.run(write_suite(project, models, judge), target="new", name="v1")
    assert (first["old"].errors, first["new"].unscored, first["new"].metrics["better"].scored) == (1, 1, 11)
    assert len(models.calls) == 24
    models.reply = reply
    assert [(run.errors, run.unscored) for run in gaugeline.resume("v1/new").runs] == [(0, 0), (0, 0)]
    assert len(models.calls) == 25


def test_nothing_is_paid_for_while_the_opponent_is_stopped(project, models, judge):
    reply = models.reply
    models.reply = lambda call: error(401) if call.body["model"] == "5" else reply(call)
    write_suite(project, models, judge)
    outcome = project.cli("run", "suite.yaml", "--name", "v1")
    assert outcome.code == 1
    assert "its opponent 'old' stopped" in outcome.err
    assert {call.body["model"] for call in models.calls} == {"5"}
    models.reply = reply
    assert scores(gaugeline.resume("v1")) == {"new": 100, "old": 50, "poor": 0}


def test_rescoring_finds_the_opponent_among_the_runs_of_the_batch(project, models, judge):
    gaugeline.run(write_suite(project, models, judge), name="v1")
    gaugeline.run("suite.yaml", target="old", name="alone")
    models.calls.clear()
    assert scores(gaugeline.rescore("v1/new", name="again")) == {"new": 100}
    assert scores(gaugeline.rescore("v1", suite=write_suite(project, models, judge, "new")))["old"] == 0
    metrics = {"better": {"scorer": "pairwise", "against": "poor"}}
    assert scores(gaugeline.rescore("again", metrics=metrics)) == {"new": 100}
    assert not models.calls
    with pytest.raises(InputError, match="was not made together with a run of target 'new'"):
        gaugeline.rescore("alone", suite="suite.yaml")


def test_a_pair_of_answers_is_judged_only_once(project, models, judge):
    suite = write_suite(project, models, judge)
    gaugeline.run(suite, name="v1")
    judge.calls.clear()
    for again in (gaugeline.run(suite, cache=True), gaugeline.run(suite, reuse="v1"), gaugeline.rescore("v1")):
        assert (scores(again), judge.calls) == ({"new": 100, "old": 50, "poor": 0}, [])
    gaugeline.rescore("v1/new", rejudge=True)
    assert len(judge.calls) == 12 * 2

    judge.calls.clear()
    models.reply = lambda call: "quality=9" if call.input == "question 3" else "quality=5"
    targets = {"new": models.target(model="7"), "old": models.target(model="edited")}
    changed = gaugeline.run(write_suite(project, models, judge, targets=targets), cache=True)
    assert (scores(changed)["new"], len(judge.calls)) == (pytest.approx(100 * 11 / 12), 2)
    write_suite(project, models, judge, judges={"j": judge.target(model="another")})
    gaugeline.run(suite, target="new", cache=True)
    assert len(judge.calls) == 2 + 12 * 2


def test_cached_judgements_of_a_judge_that_has_changed_cannot_pass(project, models, judge):
    suite = write_suite(project, models, judge)
    gaugeline.run(suite, target="poor", name="base")
    gaugeline.run(suite, target="new")
    judge.reply = lambda call: prefer_higher(call).translate(str.maketrans("AB", "BA"))
    assert gaugeline.run(suite, target="new", cache=True, against="base/poor").verdict == "review"


def test_a_queued_job_compares_a_matrix_with_examples(project, models, judge):
    register(project, "app", models.target())
    register(project, "j", judge.target(), "judge")
    models.reply = lambda call: f"quality={len(call.messages)}"
    project.cases(({"input": f"x{number}", "reference": "y"} for number in range(2)), "dev.jsonl")
    prompt, matrix = {"examples": {"dataset": "dev.jsonl"}}, {"prompt.examples.count": [2, 0, 1]}
    targets = {"app": {"provider": "registered", "prompt": prompt, "matrix": matrix}}
    write_suite(project, models, judge, "app-count=1", targets=targets, judges={"j": {"provider": "registered"}})
    job = gaugeline.submit("suite.yaml")
    with Workers(project) as workers:
        workers.start()
        done = gaugeline.wait_for_job(job.id)
    assert scores(done) == {"app-count=0": 0, "app-count=1": 50, "app-count=2": 100}
    assert ([run.unscored for run in done.runs], len(models.calls)) == ([0, 0, 0], 36)
