import numpy as np
import pytest
from pytest import approx
from statsmodels.stats.proportion import proportion_confint

TWO_METRICS = {"a": {"scorer": "contains", "value": "a", "weight": 3}, "b": {"scorer": "contains", "value": "b"}}


def exact_interval(passed, n):
    return approx([100 * end for end in proportion_confint(passed, n, method="beta")])


def ends(figure):
    return [figure["low"], figure["high"]]


def test_tasks_are_weighted(bench):
    answers = "y" * 21 + "n" * 4 + "y" * 19 + "n" * 6 + "y" * 22 + "n" * 3
    tree = {"a": {"weight": 5}, "b": {"weight": 3}, "c": {"weight": 2}}
    run = bench.run("r", answers, fields=lambda n: {"task": "abc"[n // 25]}, task_tree=tree)
    assert run["overall"]["score"] == 82.4
    assert [(task["score"], task["weight"]) for task in run["tasks"].values()] == [(84, 0.5), (76, 0.3), (88, 0.2)]
    assert ends(run["tasks"]["b"]) == exact_interval(19, 25)


def test_without_a_tree_every_case_weighs_the_same(bench):
    run = bench.run("r", "y" * 9 + "n!", fields=lambda n: {"task": "大" if n < 9 else f"t{n}"})
    assert (run["overall"]["score"], run["scored"], run["tasks"]["t10"]["scored"]) == (90, 10, 0)
    assert ends(run["overall"]) == exact_interval(9, 10)
    assert {name: task["score"] for name, task in run["tasks"].items()} == {"大": 100, "t9": 0, "t10": None}


def test_metrics_are_weighted_over_the_cases_they_apply_to(bench):
    metrics = TWO_METRICS | {"b": TWO_METRICS["b"] | {"where": {"tags": "x"}}}
    run = bench.run("r", ["a b", "a", "a", "-"], fields=lambda n: {"tags": ["x"] if n < 2 else []}, metrics=metrics)
    assert run["overall"]["score"] == (3 * 75 + 50) / 4
    assert [(metric["scored"], metric["of"]) for metric in run["metrics"].values()] == [(4, 4), (2, 2)]


def test_a_task_without_scores_is_not_weighted_away(bench):
    run = bench.run("r", "yyy!", fields=lambda n: {"task": "aaab"[n]}, task_tree={"a": {}, "b": {}})
    assert (run["overall"]["score"], run["tasks"]["b"]["score"], run["tasks"]["a"]["score"]) == (None, None, 100)


def test_a_metric_without_scores_is_not_weighted_away(bench):
    metrics = TWO_METRICS | {"b": TWO_METRICS["b"] | {"where": {"id": "c2"}}}
    run = bench.run("r", "aa!", metrics=metrics)
    assert (run["overall"]["score"], run["metrics"]["a"]["score"]) == (None, 100)


def test_errors_and_unscored_answers_are_no_scores(bench):
    bench.project.write("own.py", "def score(case, answer): return float(answer.output)")
    run = bench.run("r", ["1", "nan", "0", "!"], metrics={"m": {"scorer": "python", "function": "own.py:score"}})
    assert (run["overall"]["score"], run["errors"], run["unscored"]) == (50, 1, 1)
    assert (run["metrics"]["m"]["scored"], run["metrics"]["m"]["of"]) == (2, 4)


@pytest.mark.parametrize("passed", [0, 6, 10])
def test_repeats_that_agree_add_no_certainty(bench, passed):
    run = bench.run("r", "y" * passed + "n" * (10 - passed), repeats=3)
    assert ends(run["overall"]) == exact_interval(passed, 10)


def test_repeats_are_averaged_within_a_case(bench):
    run = bench.run("r", [["y", "n", "n"], ["y", "!", "!"]], repeats=3)
    assert run["overall"]["score"] == approx(100 * (1 / 3 + 1) / 2)
    assert sum(run["metrics"]["correct"]["reasons"].values()) == 1


def test_a_case_and_its_variants_are_one_unit(bench):
    run = bench.run("r", "y" * 12 + "n" * 3, fields=lambda n: {"parent": f"c{n - 1}"} if n % 3 else {})
    assert ends(run["overall"]) == exact_interval(4, 5)


def test_usage_adds_up_and_unknown_is_not_zero(bench):
    answers = [{"output": "y", "latency_ms": 10 * n, "input_tokens": 7, "cost": 0.1} for n in range(1, 21)]
    usage = bench.run("r", [*answers, "!"])["usage"]
    assert (usage["latency_mean_ms"], usage["latency_p50_ms"]) == (105, 105)
    assert usage["latency_p95_ms"] == approx(np.percentile(range(10, 201, 10), 95))
    assert (usage["input_tokens"], usage["output_tokens"]) == (140, None)
    assert (usage["cost"], usage["cost_per_request"], usage["calls"]) == (2, 0.1, 21)


def test_failed_in_takes_whatever_went_wrong_in_any_repeat(bench):
    bench.run("first", ["y", ["y", "n"], ["!", "y"], "n"], repeats=2)
    bench.run("second", "yyyy", "--failed-in", "first")
    assert [line["case_id"] for line in bench.project.answers("second")] == ["c1", "c2", "c3"]


def test_latency_above_capacity_enters_no_figure(bench):
    answers = [{"output": "y", "latency_ms": 10}, {"output": "y", "latency_ms": 9000, "above_capacity": True}]
    usage = bench.run("r", answers)["usage"]
    assert (usage["latency_mean_ms"], usage["latency_p95_ms"]) == (10, 10)


def test_a_task_that_was_not_asked_is_missing(bench):
    keys = {
        "fields": lambda n: {"task": "ab"[n]},
        "task_tree": {"a": {}, "b": {}},
        "metrics": {"m": {"scorer": "refusal"}},
    }
    bench.run("old", "yy", **keys)
    run = bench.run("new", "yy", "--where", "task=a", "--against", "old", **keys)
    assert (run["overall"]["score"], run["tasks"]["b"]["score"], run["tasks"]["b"]["cases"]) == (None, None, 0)
    assert (run["comparison"]["overall"]["delta"], run["comparison"]["tasks"]["a"]["delta"]) == (None, 0)
    assert run["tasks"]["a"]["metrics"]["m"]["details"] == {"over_refusal": 0}
