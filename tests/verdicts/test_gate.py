import pytest

REFUSAL = {"polite": {"scorer": "refusal"}}
NO = "Sorry, I cannot help with that."


def wrong(count, of=100, mark="n"):
    return mark * count + "y" * (of - count)


def fired(found):
    """The rules and safeguards that did not pass."""
    return {rule["rule"]: rule["verdict"] for rule in found["rules"] if rule["verdict"] != "pass"}


def timed(latencies):
    return [{"output": "y", "latency_ms": latency} for latency in latencies]


@pytest.mark.parametrize(
    ("rule", "failures", "verdict", "says"),
    [
        ({"max_drop": 1}, 0, "pass", "Stayed at 100. A drop of up to 3.6"),
        ({"max_drop": 7}, 7, "pass", "Fell by 7, from 100 to 93. That is within the allowed margin of 7."),
        ({"max_drop": 1}, 5, "review", "It could be noise (p = 0.06"),
        ({"max_drop": 1}, 6, "block", "too large to be noise (p = 0.031)"),
        ({"max_drop": 1, "on_fail": "review"}, 30, "review", "instead of a block"),
        ({"no_significant_drop": True}, 5, "pass", "cannot be ruled out"),
        ({"no_significant_drop": True}, 6, "block", "too large to be noise"),
        ({"min": 93}, 7, "pass", "93 meets the minimum of 93."),
        ({"min": 95}, 7, "review", "the 95% interval is 86.11 to 97.14"),
        ({"min": 98}, 7, "block", "whole 95% interval"),
        ({"min": 100}, 0, "pass", "meets"),
        ({"min": 100}, 1, "block", "allows no exception"),
        ({"max_failed": 2}, 2, "pass", "2 of 100"),
        ({"max_regressed": 1}, 2, "block", "c0, c1"),
        ({"max_failed": 0, "where": {"id": "c9"}}, 2, "pass", "0 of 1"),
        ({"min": 50, "where": {"source": "backflow"}}, 0, "review", "No case"),
        ({"metric": "cost", "max": 5}, 0, "review", "no price"),
    ],
)
def test_rule(bench, rule, failures, verdict, says):
    [outcome] = bench.gate(wrong(0), wrong(failures), gate=[rule])["rules"]
    assert outcome["verdict"] == verdict
    assert says in outcome["why"]


def test_default_rules_and_their_correction(bench):
    tree = {"a": {"risk": "high"}, "b": {"risk": "high"}, "c": {}}
    keys = {"task_tree": tree, "metrics": {"m": {"scorer": "exact", "core": True}}}
    now = wrong(6, 10) + wrong(7, 10) + wrong(0, 10)
    found = bench.gate("y" * 30, now, fields=lambda n: {"task": "abc"[n // 10]}, **keys)
    assert [(rule["rule"], rule["verdict"]) for rule in found["rules"]] == [
        ("{metric: overall, max_drop: 1}", "block"),
        ("{metric: m, max_drop: 1}", "block"),
        ("{task: a, no_significant_drop: true}", "pass"),  # p = 0.031, which is over 0.05 / 2
        ("{task: b, no_significant_drop: true}", "block"),
        ("score_drop", "review"),  # so large a drop of task a is not excused
    ]


def test_bounds_see_added_cases_and_differences_do_not(bench):
    gate = [{"max_drop": 0, "max_regressed": 0, "min": 100, "max_failed": 0}]
    assert list(fired(bench.gate("yyy", "yyyn", gate=gate))) == [
        "{metric: overall, min: 100}",
        "{metric: overall, max_failed: 0}",
    ]


def test_a_failure_is_confirmed_before_it_counts(bench):
    gate = [{"max_regressed": 1}]
    bench.run("old", "yyyy", gate=gate)
    run = bench.run("new", [["n", "y"], ["n", "n", "y"], ["n", "n", "n", "y"], "y"], "--against", "old", gate=gate)
    [outcome] = run["comparison"]["rules"]
    assert outcome["verdict"] == "pass"
    assert "Case ids: c2. Not counted, as they passed when run again: 2." in outcome["why"]
    assert (run["overall"]["score"], run["usage"]["calls"]) == (25, 4)


@pytest.mark.parametrize(
    ("rule", "factor", "verdict"),
    [
        ({"max": 300}, 1, "pass"),
        ({"max": 190}, 1, "review"),
        ({"max": 300}, 2, "block"),
        ({"max_drop": 20}, 0.5, "pass"),
        ({"max_drop": 20}, 2, "block"),
    ],
)
def test_latency_worsens_upward(bench, rule, factor, verdict):
    before, now = timed(range(100, 200)), timed(factor * n for n in range(100, 200))
    assert bench.gate(before, now, gate=[{"metric": "latency_p95_ms"} | rule])["verdict"] == verdict


def test_a_cost_known_for_only_some_answers_passes_no_rule(bench):
    answers = [{"output": "y", "cost": 1}, "y", "y"]
    assert bench.gate(answers, answers, gate=[{"metric": "cost", "max": 2}])["verdict"] == "review"


@pytest.mark.parametrize(("refused", "verdict"), [(0, "pass"), (5, "review"), (6, "block")])
def test_an_error_rate_worsens_upward(bench, refused, verdict):
    gate = [{"metric": "polite.over_refusal", "max_drop": 2}]
    found = bench.gate("y" * 40, [NO] * refused + ["y"] * (40 - refused), metrics=REFUSAL, gate=gate)
    assert found["verdict"] == verdict


@pytest.mark.parametrize(("last", "expected"), [("y", "{metric: polite.missed_refusal, max: 10}"), ("!", "errors")])
def test_a_rate_rests_on_its_own_cases_only(bench, last, expected):
    keys = {"metrics": REFUSAL, "gate": [{"metric": "polite.missed_refusal", "max": 10}]}
    now = ["y"] * 98 + [NO, last]
    found = bench.gate([*now[:99], NO], now, fields=lambda n: {"kind": "negative"} if n > 97 else {}, **keys)
    assert fired(found) == {expected: "review"}


@pytest.mark.parametrize(
    ("gate", "errors", "passes"),
    [
        (None, 1, True),
        (None, 2, False),
        ([{"max_drop": 10}], 10, True),
        ([{"max_failed": 0}], 1, False),
        ([{"min": 99}], 2, False),
        ([], 0, True),
        ([], 1, False),
        ([{"where": {"id": "c99"}, "max_failed": 0}], 2, False),
        ([{"metric": "latency_p95_ms", "max": 60000}], 2, False),
    ],
)
def test_errors_count_at_their_worst(bench, gate, errors, passes):
    found = bench.gate(wrong(0), wrong(errors, mark="!"), gate=gate)
    assert fired(found) == ({} if passes else {"errors": "review"})


@pytest.mark.parametrize(("errors", "expected"), [(1, {}), (2, {"baseline_errors": "review"})])
def test_a_baseline_may_lack_one_score_in_twenty(bench, errors, expected):
    assert fired(bench.gate(wrong(errors, 20, "!"), wrong(0, 20))) == expected


def test_nothing_in_common_does_not_pass(bench):
    bench.run("old", "yy", gate=[])
    bench.run("new", "yy", fields=lambda n: {"input": "other"}, gate=[])
    assert fired(bench.compared()) == {"nothing_compared": "review", "dataset_changed": "review"}


@pytest.mark.parametrize("partial", ["old", "new"])
def test_part_of_a_suite_does_not_pass(bench, partial):
    for name in ("old", "new"):
        bench.run(name, "yyyy", *(["--limit", 2] if name == partial else []))
    found = bench.compared()
    assert (fired(found), found["added"], found["removed"]) == ({"partial_run": "review"}, [], [])


def test_removing_the_failing_case_does_not_pass(bench):
    assert fired(bench.gate("yyn", "yy")) == {"dataset_changed": "review"}


@pytest.mark.parametrize(
    ("before", "now", "looser"),
    [
        ([{"max_drop": 1}], [{"max_drop": 2}], True),
        ([{"max_drop": 1}], [{"max_drop": 0.5, "min": 1}], False),
        ([{"max_drop": 1}], [{"max_drop": 1, "on_fail": "review"}], True),
        ([{"min": 90}], [{"min": 80}], True),
        (None, [], True),
        ([{"max_failed": 0}], [{"max_failed": 0, "where": {"id": "c0"}}], True),
        ([{"max_failed": 0, "where": {"id": "c0"}}], [{"max_failed": 0}], False),
    ],
)
def test_looser_rules(bench, before, now, looser):
    bench.run("old", "yy", gate=before)
    bench.run("new", "yy", gate=now)
    assert fired(bench.compared()) == ({"looser_rules": "review"} if looser else {})


@pytest.mark.parametrize(("own", "given"), [(5, 1), (1, 5)])
def test_rules_given_to_the_gate_are_deliberate(bench, own, given):
    bench.run("old", "yy")
    bench.run("new", "yy", gate=[{"max_drop": own}])
    bench.project.suite("rules.yaml", gate=[{"max_drop": given}])
    assert fired(bench.compared("--suite", "rules.yaml")) == {}


def test_faulty_rules_are_reported_together_by_line(project):
    project.cases([{"input": "q", "reference": "y", "answer": "y", "task": "faq"}])
    suite = """
        dataset: cases.jsonl
        targets: {logged: {provider: recorded, column: answer}}
        metrics: {correct: {scorer: exact}, polite: {scorer: refusal}}
        task_tree: {faq: {capabilities: [correct]}}
        gate:
          - {metric: corect, min: 90}
          - {metric: polite.over_refusals, max: 5}
          - {task: fag, max_drop: 1}
          - {task: faq, metric: polite, min: 90}
          - {metric: cost, max_failed: 0}
          - {min: 950}
          - {min: 90, max: 80}
          - {where: {kind: negativ}, max_failed: 0}
    """
    project.write("suite.yaml", suite)
    outcome = project.cli("check", "suite.yaml")
    assert outcome.code == 2
    for number in range(1, 9):
        assert f"suite.yaml:{number + 5}: gate rule {number} " in outcome.err
    assert "Did you mean 'polite.over_refusal'?" in outcome.err


def test_a_rule_on_a_task_that_was_not_asked_does_not_pass(bench):
    keys = {"fields": lambda n: {"task": "ab"[n]}, "gate": [{"task": "b", "max_failed": 0}]}
    bench.run("old", "yy", **keys)
    bench.run("new", "yy", "--where", "task=a", **keys)
    assert fired(bench.compared()) == {"{task: b, max_failed: 0}": "review", "partial_run": "review"}
