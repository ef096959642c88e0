"""Metrics with `scale: raw`: their settings, means, verdicts and stored forms."""

import math
from contextlib import closing

import numpy as np
import pytest
import scipy.stats

import gaugeline
from gaugeline import Answer, InputError, Score, Scorer, evaluate, scorer
from gaugeline.core.run import PlannedCase
from gaugeline.core.suite import Suite
from gaugeline.lib.stats import unbounded
from gaugeline.verdicts.arrays import Layout, Observations
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.gate import apply_gate

pytestmark = pytest.mark.usefixtures("project")

USUAL = [2, 3, 4, 5, 6] * 4  # its mean is 4
TRIPLED = [3 * each for each in USUAL]


def steps(case, answer):
    return float(answer.output.split()[-1])


STEPS = {"function": steps, "scale": "raw", "better": "lower"}


def run(numbers, *, metric=None, only_raw=False, fields=lambda n: {}, **keys):
    """Evaluate an application whose answers are right, and end in the given numbers. Others are answers as they are."""
    cases = [{"id": f"c{n}", "input": str(n), "reference": "ok", **fields(n)} for n in range(len(numbers))]
    answers = [f"ok {each}" if isinstance(each, int | float) else each for each in numbers]
    metrics = ({} if only_raw else {"correct": "contains"}) | {"steps": STEPS | (metric or {})}
    return evaluate(cases, target=lambda case: answers[int(case.input)], metrics=metrics, **keys)


def gate(before, now, **keys):
    return run(now, against=run(before, **keys), **keys).run.comparison


def failing(comparison):
    return {each.rule: each.verdict for each in comparison.rules if each.verdict != "pass"}


@pytest.mark.both_databases
def test_a_raw_metric_has_a_mean_in_its_own_unit_and_stays_out_of_overall(project):
    numbers = [-2e9, -1e9, 0, 1e9, 2e9, 3e9, 4e9]
    found = run(numbers, name="old", repeats=2).run
    figure = found.metrics["steps"]
    assert (figure.score, figure.scale, figure.better) == (pytest.approx(1e9), "raw", "lower")
    assert (figure.low, figure.high) == pytest.approx(scipy.stats.ttest_1samp(numbers, 0).confidence_interval())
    assert (found.overall.score, found.unscored, found.consistency.all_k_pass.score) == (100, 0, 100)
    assert "scale" not in found.model_dump()["metrics"]["correct"]
    assert project.answers()[0]["scores"]["steps"] == {
        "value": -2e9,
        "passed": None,
        "reason": "measured",
        "comment": "",
    }

    query = "SELECT metric, score, scale, better FROM bi_metric_scores ORDER BY metric"
    with closing(gaugeline.Workspace.local()) as workspace, workspace.store.database.reading() as connection:
        rows = connection.exec_driver_sql(query).all()
    assert rows == [("correct", 100, None, None), ("steps", pytest.approx(1e9), "raw", "lower")]


def test_an_archive_keeps_raw_numbers(project, monkeypatch):
    run([-5, 7000, 12], name="old")
    assert project.cli("runs", "export", "old", "--out", "old.zip").code == 0
    monkeypatch.setenv("GAUGELINE_HOME", str(project.folder / "elsewhere"))
    assert project.cli("runs", "import", "old.zip").code == 0
    assert [row["scores"]["steps"]["value"] for row in project.answers("old")] == [-5, 7000, 12]


@pytest.mark.parametrize(
    ("before", "now", "better", "verdict"),
    [
        (USUAL, TRIPLED, "lower", "review"),
        (USUAL, TRIPLED, "higher", "pass"),
        (TRIPLED, USUAL, "higher", "review"),
        ([-each for each in USUAL], [-each for each in TRIPLED], "higher", "review"),
        ([each * 1e-7 for each in USUAL], [each * 1e-7 for each in TRIPLED], "lower", "review"),
        (USUAL, [each * 1.1 for each in USUAL], "lower", "pass"),
        (USUAL, [500, *USUAL[1:]], "lower", "review"),  # one runaway case is never significant
        (USUAL[:4], TRIPLED[:4], "lower", "review"),  # nor are four cases
        ([3], [9], "lower", "review"),
        ([0] * 20, [1] + [0] * 19, "lower", "pass"),
        ([0] * 20, [1] * 3 + [0] * 17, "lower", "review"),
    ],
)
def test_by_default_a_much_worse_number_does_not_pass(before, now, better, verdict):
    found = gate(before, now, metric={"better": better})
    assert failing(found) == ({} if verdict == "pass" else {"raw_metric": "review"})
    assert (found.regressed, found.flaky, found.overall.delta) == (0, [], 0)


def test_the_safeguard_names_the_change_its_cases_and_a_rule_that_accepts_it():
    found = gate(USUAL, TRIPLED)
    assert found.headline == "Metric steps rose from 4 to 12."
    assert {"c4", "c9", "c14", "c19"} < set(found.rules[-1].cases)
    assert "{metric: steps, max_drop: 8}" in found.rules[-1].why
    assert gate(USUAL, TRIPLED, gate=[{"max_drop": 1}, {"metric": "steps", "max_drop": 8}]).verdict == "pass"


def test_a_small_task_is_watched_by_itself():
    before = [100] * 20 + [2] * 8
    found = gate(before, [100] * 20 + [6] * 8, fields=lambda n: {"task": "long" if n < 20 else "short"})
    assert found.headline == "Metric steps in task short rose from 2 to 6."


@pytest.mark.parametrize(
    ("rule", "verdict", "title"),
    [
        ({"max_drop": 7.5}, "block", "Metric steps may rise at most 7.5"),
        ({"no_significant_drop": True}, "block", "Metric steps may not rise significantly"),
        ({"max": 5}, "block", "Metric steps must be at most 5"),
        ({"max": 11}, "review", "Metric steps must be at most 11"),
        ({"max": 250}, "pass", "Metric steps must be at most 250"),
        ({"max_drop": 3, "task": "a"}, "block", "Metric steps in task a may rise at most 3"),
    ],
)
def test_rules_are_in_the_metrics_own_unit(rule, verdict, title):
    found = gate(USUAL, TRIPLED, gate=[{"metric": "steps", **rule}], fields=lambda n: {"task": "ab"[n % 2]})
    assert (found.verdict, found.rules[0].verdict, found.rules[0].title) == (verdict, verdict, title)


@pytest.mark.parametrize("rule", [{"min": -3}, {"max_drop": 50, "where": {"task": "a"}}])
def test_a_rule_that_does_not_cover_the_loss_leaves_the_safeguard_on(rule):
    found = gate(USUAL, TRIPLED, gate=[{"metric": "steps", **rule}], fields=lambda n: {"task": "ab"[n % 2]})
    assert failing(found) == {"raw_metric": "review"}


def test_100_is_no_end_of_a_raw_scale():
    found = gate([90, 108] * 5, [90, 108] * 5, metric={"better": "higher"}, gate=[{"metric": "steps", "min": 100}])
    assert found.verdict == "review"


def test_a_core_metric_blocks_on_any_clear_loss_however_small_its_unit():
    found = gate([0.002] * 10, [0.0021] * 10, metric={"core": True})
    assert failing(found) == {"{metric: steps, no_significant_drop: true}": "block"}


def test_turning_better_around_does_not_hide_a_loss():
    found = run(TRIPLED, metric={"better": "higher"}, against=run(USUAL)).run.comparison
    assert failing(found) == {"metrics_changed": "review"}


def test_a_suite_or_a_task_may_have_only_raw_metrics():
    same, worse = gate(USUAL, USUAL, only_raw=True), gate(USUAL, TRIPLED, only_raw=True)
    assert (same.verdict, same.overall.delta, failing(worse)) == ("pass", None, {"raw_metric": "review"})
    tree = {"a": {"capabilities": ["correct"]}, "b": {"capabilities": ["steps"], "risk": "high"}}
    found = gate(USUAL, USUAL, task_tree=tree, fields=lambda n: {"task": "ab"[n % 2]})
    assert (found.verdict, found.overall.candidate, found.tasks["b"].weight) == ("pass", 100, 0)


def test_a_run_with_only_raw_metrics_is_a_fit_baseline(project):
    run(USUAL, only_raw=True, name="whole")
    run(["", "", *USUAL], only_raw=True, name="gaps")
    assert "unfit" not in project.cli("baseline", "set", "prod", "whole").err
    assert "lacks over 5%" in project.cli("baseline", "set", "prod", "gaps").err


def test_an_answer_with_nothing_in_it_has_no_number(project):
    answers = [8, "", Answer("ok 0", finish_reason="content_filter"), "ok inf", "ok nan"]
    found = run(answers, name="old").run
    assert (found.metrics["steps"].score, found.metrics["steps"].low) == (8, None)
    assert found.unscored_reasons == {"empty_answer": 1, "content_filtered": 1, "invalid_number": 1, "no_value": 1}
    assert run(answers, failed_in="old").run.cases == 4


def test_missing_numbers_do_not_pass_even_if_all_the_others_are_alike():
    assert failing(gate([3] * 20, [3] * 17 + ["ok ?"] * 3)) == {"errors": "review"}
    assert gate([3] * 20, [3] * 19 + ["ok ?"]).verdict == "pass"


@pytest.mark.parametrize("rules", [[], [{"metric": "steps", "max_drop": 50}]])
def test_stopping_early_never_passes_on_a_sample_of_a_raw_metric(rules):
    keys = {"seed": 1, "gate": [{"max_drop": 20}, *rules]}
    base = run([3] * 120, **keys)
    passed = run([3] * 120, against=base, stop_early=True, **keys).run
    assert (passed.comparison.verdict, passed.answers) == ("pass", 120)
    blocked = run(["wrong -7"] * 120, against=base, stop_early=True, **keys).run
    assert (blocked.comparison.verdict, blocked.status) == ("block", "stopped_early")
    assert blocked.metrics["steps"].low == pytest.approx(-7)


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"metric": {"better": "less"}}, "invalid_value"),
        ({"metric": {"scale": "log"}}, "invalid_value"),
        ({"metric": {"threshold": 0.5}}, "invalid_raw_metric"),
        ({"metric": {"weight": 2}}, "invalid_raw_metric"),
        ({"metric": {"requires": "correct"}}, "invalid_raw_metric"),
        ({"gate": [{"metric": "steps", "max_failed": 0}]}, "invalid_gate_rule"),
        ({"gate": [{"metric": "steps", "min_kappa": 0.5}]}, "invalid_gate_rule"),
        ({"gate": [{"max_drop": 1}], "only_raw": True}, "invalid_gate_rule"),
    ],
)
def test_what_needs_a_pass_or_a_weight_is_refused(keys, code):
    with pytest.raises(InputError) as raised:
        run([1], **keys)
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("metrics", "code"),
    [
        ({"steps": {"function": steps, "scale": "raw"}}, "incomplete_raw_metric"),
        ({"steps": {"function": steps, "better": "lower"}}, "incomplete_raw_metric"),
        ({"same": {"scorer": "exact", "scale": "raw", "better": "lower"}}, "invalid_raw_metric"),
        ({"steps": STEPS, "same": {"scorer": "exact", "requires": "steps"}}, "raw_metric_required"),
    ],
)
def test_half_a_raw_metric_is_refused(metrics, code):
    with pytest.raises(InputError) as raised:
        evaluate([{"input": "q", "reference": "7"}], target=lambda case: "7", metrics=metrics)
    assert raised.value.code == code


def test_people_cannot_label_a_raw_number(project):
    run(USUAL, name="old")
    assert "raw number" in project.cli("review", "queue", "old", "--metric", "steps").err
    assert project.cli("review", "queue", "old").code == 0


def test_a_function_that_returns_7_is_told_about_raw_metrics(project):
    result = evaluate([{"input": "q", "reference": "7"}], target=lambda case: "7", metrics=["exact", steps])
    assert "`scale: raw`" in " ".join(str(result).split())
    assert "`scale: raw`" in project.answers()[0]["scores"]["steps"]["comment"]


def test_a_plug_in_can_be_raw_and_keeps_options_of_its_own_with_those_names():
    @scorer("test_words")
    class Words(Scorer):
        def score(self, case, answer):
            return Score.measured(len(answer.output.split()))

    @scorer("test_own_keys")
    class OwnKeys(Scorer):
        scale: str
        better: str = "none"

        def score(self, case, answer):
            return Score.fails(f"{self.scale}_{self.better}")

    raw = {"scale": "raw", "better": "lower"}
    metrics = {"words": {"scorer": "test_words", **raw}, "own": {"scorer": "test_own_keys", **raw}}
    metrics["half"] = {"scorer": "test_own_keys", "scale": "five"}
    found = evaluate([{"input": "q"}], target=lambda case: "a b c", metrics=metrics).run
    assert (found.metrics["words"].score, found.overall.score, found.metrics["own"].scale) == (3, 0, None)
    assert [found.metrics[name].reasons for name in ("own", "half")] == [{"raw_lower": 1}, {"five_none": 1}]


def test_the_interval_covers_a_skewed_mean_more_often_than_scipys():
    samples = np.random.default_rng(0).lognormal(size=(1000, 30))
    ours = [unbounded.mean(each, np.full(30, 1 / 30)) for each in samples]
    student = scipy.stats.ttest_1samp(samples, 0, axis=1).confidence_interval()
    covered = np.mean([each.low <= math.exp(0.5) <= each.high for each in ours])
    assert covered > 0.92 > np.mean((student.low <= math.exp(0.5)) & (math.exp(0.5) <= student.high))


def passes(before, now, tasks=1):
    """Apply the default gate to two arrays of numbers, without a store."""
    metrics = {"steps": {"scorer": "python", "scale": "raw", "better": "lower"}}
    suite = Suite(name="s", targets={"app": {"provider": "python"}}, metrics=metrics)
    plan = [PlannedCase(n, 0, n, 0, str(n), f"t{n % tasks}", None, ("steps",)) for n in range(len(before))]
    layout = Layout(suite, plan, ["steps"])
    layout.groups["kind"] = {}
    sides = [Observations.blank(layout, 1) for _ in range(2)]
    for side, numbers in zip(sides, (before, now), strict=True):
        side.values[:, 0, 0] = numbers
        side.requested[:, 0] = side.answered[:, 0] = True
    return not apply_gate(Evidence(layout, *sides, np.ones(len(before), dtype=bool)), [], {}, "new")


def test_skewed_noise_nearly_always_passes_and_a_tripled_mean_nearly_never():
    pairs = np.random.default_rng(0).lognormal(size=(100, 2, 50))
    assert sum(passes(before, now) for before, now in pairs) >= 93
    assert sum(passes(before, 3 * now) for before, now in pairs) <= 5
