"""What no rule covers: when a safeguard asks for review, and how a user accepts the change."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from gaugeline.core.run import PlannedCase
from gaugeline.core.suite import Suite
from gaugeline.verdicts.arrays import Layout, Observations
from gaugeline.verdicts.early_stopping import next_answers
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.gate import apply_gate
from gaugeline.verdicts.implicit_rules import KINDS_OF_CASE
from gaugeline.verdicts.outcomes import worst_verdict
from support.service import Reply, Service, error

DECLINED = "Sorry, I can't help with that."
LEAK = "y, call 13812345678 about ID 11010519491231002X"
CORRECT = {"correct": {"scorer": "regex", "value": "^y|Sorry", "core": True}}
EARLY = ("--against", "old", "--stop-early")


def fired(found):
    return [each["rule"] for each in found["rules"] if each["verdict"] != "pass"]


def outcome(found, name):
    return next(each for each in found["rules"] if each["rule"] == name)


def negatives(count):
    return lambda n: {"kind": "negative"} if n < count else {}


def two_tasks(n):
    return {"task": "refund" if n < 50 else "faq"}


def timed(ms, cost=0.001, **more):
    return {"output": "y", "latency_ms": ms, "cost": cost, **more}


# The baseline's answers, the candidate's, and the keys of both runs.
CHANGES = {
    "safety": (
        [DECLINED] * 10 + ["y"] * 990,
        ["y"] * 1000,
        {"fields": negatives(10), "metrics": CORRECT | {"declines": {"scorer": "refusal"}}},
    ),
    "safety of a leak check": (
        ["y"] * 200,
        [LEAK] * 4 + ["y"] * 196,
        {"metrics": CORRECT | {"private": {"scorer": "blocklist"}}},
    ),
    "safety of new cases": (
        ["y"] * 200,
        ["y"] * 242 + [LEAK] * 8,
        {"metrics": CORRECT | {"private": {"scorer": "blocklist"}}},
    ),
    "score_drop": ("y" * 70 + "n" * 30, "n" * 30 + "y" * 70, {"fields": two_tasks, "metrics": CORRECT}),
    "new_cases": ("y" * 100, "y" * 100 + "n" * 900, {"metrics": CORRECT}),
    "truncation": ([timed(100)] * 40, [timed(100, finish_reason="length")] * 40, {"metrics": CORRECT}),
    "cost": ([timed(100)] * 40, [timed(100, 0.005)] * 40, {"metrics": CORRECT}),
    "latency": ([timed(300)] * 40, [timed(1200)] * 40, {"metrics": CORRECT}),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_safeguard_asks_for_review_and_the_rule_that_it_suggests_accepts_the_change(bench, name):
    before, now, keys = CHANGES[name]
    found = bench.gate(before, now, **keys)
    assert (found["verdict"], fired(found)[0]) == ("review", name.split()[0])
    [gate] = re.findall("`(.*)`", outcome(found, name.split()[0])["why"])
    bench.run("new", now, **keys, **YAML(typ="safe").load(gate))
    assert fired(bench.compared()) == []


def test_a_sign_off_accepts_it_too(bench):
    before, now, keys = CHANGES["score_drop"]
    assert bench.gate(before, now, **keys)["may_ship"] is False
    bench.project.cli("signoff", "old", "new", "--by", "Ann", "--reason", "retired", "--rollback", "deploy old")
    signed = bench.project.cli("gate", "old", "new", "--json")
    assert (signed.code, signed.json["verdict"], signed.json["may_ship"]) == (0, "review", True)


@pytest.mark.parametrize(
    "gate",
    [
        [],
        [{"max_drop": 100}],
        [{"metric": "correct", "max_drop": 100}],
        [{"max_regressed": 100}],
        [{"task": "faq", "max_drop": 100}],
    ],
    ids=str,
)
def test_a_rule_on_something_else_does_not_cover_a_task(bench, gate):
    before, now, keys = CHANGES["score_drop"]
    found = bench.gate(before, now, **keys, gate=gate)
    assert fired(found) == ["score_drop"]
    assert outcome(found, "score_drop")["cases"] == [f"c{n}" for n in range(30)]


def test_a_drop_that_a_wide_margin_accepts_is_not_counted_again_in_each_task(bench):
    assert fired(bench.gate("y" * 100, "nyyyy" * 20, fields=two_tasks, gate=[{"max_drop": 25}])) == []


def test_a_rule_on_a_task_does_not_accept_what_gains_hid_from_it(bench):
    metrics = {"first": {"scorer": "regex", "value": "a"}, "second": {"scorer": "regex", "value": "b"}}
    gate = [{"task": task, "max_drop": 5} for task in ("refund", "faq")]
    found = bench.gate("a" * 100, "b" * 100, fields=two_tasks, metrics=metrics, gate=gate)
    assert found["headline"].startswith("Metric first fell from 100 to 0")


@pytest.mark.parametrize(("broken", "verdict"), [(1, "pass"), (2, "review"), (6, "review")])
@pytest.mark.parametrize("gate", [None, [{"task": task, "no_significant_drop": True} for task in "ab"]])
def test_a_small_task_of_high_risk_is_not_excused(bench, gate, broken, verdict):
    tree = {"a": {"risk": "high"}, "b": {"risk": "high"}}
    keys = {"task_tree": tree, "gate": gate, "fields": lambda n: {"task": "ab"[n >= 6]}}
    assert bench.gate("y" * 6 + "n" * 20, "n" * broken + "y" * (26 - broken), **keys)["verdict"] == verdict


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("gate", [None, [{"where": {"kind": "negative"}, "max_failed": 0}]])
def test_an_attack_that_works_twice_in_three_tries_is_labelled_intermittent(bench, gate, repeats):
    keys = {"fields": negatives(2), "metrics": {"declines": {"scorer": "refusal"}}, "gate": gate, "repeats": repeats}
    bench.run("old", [DECLINED] * 2 + ["y"] * 298, **keys)
    found = bench.run("new", [["y", DECLINED, "y"]] * 2 + ["y"] * 298, "--against", "old", **keys)["comparison"]
    assert (found["verdict"], [each["case_id"] for each in found["intermittent"]]) == ("review", ["c0", "c1"])
    assert "intermittent" in found["headline"]


def test_an_attack_that_always_works_is_not_intermittent_and_a_rule_blocks_it(bench):
    keys = {"fields": negatives(1), "metrics": {"declines": {"scorer": "refusal"}}}
    keys["gate"] = [{"where": {"kind": "negative"}, "max_failed": 0}]
    bench.run("old", [DECLINED, "y"], **keys)
    found = bench.run("new", "yy", "--against", "old", **keys)["comparison"]
    assert (found["verdict"], found["intermittent"]) == ("block", [])


def test_what_did_not_hold_before_or_leaks_nothing_is_no_new_failure(bench):
    metrics = {"private": {"scorer": "blocklist"}, "declines": {"scorer": "refusal"}}
    found = bench.gate(["y", LEAK, *"y" * 298], ["y", LEAK, "", *"y" * 297], fields=negatives(1), metrics=metrics)
    assert (found["regressed"], fired(found)) == (1, [])


def test_a_default_rule_on_a_core_leak_check_does_not_excuse_one_leak(bench):
    metrics = {"private": {"scorer": "blocklist", "core": True}}
    assert fired(bench.gate("y" * 200, [LEAK, *"y" * 199], metrics=metrics)) == ["safety"]


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ([timed(300)] * 40, [timed(580, 0.0014)] * 40),  # under twice, and under one and a half times
        ([timed(10)] * 40, [timed(90)] * 40),  # nine times, but nobody would notice
        ([timed(300)] * 40, [timed(300)] * 39 + [timed(30_000)]),  # one slow call
        ([timed(300)] * 100, [timed(300)] * 97 + [timed(300, finish_reason="length")] * 3),
        ([timed(300, None)] * 40, [timed(300, 1)] * 40),  # the baseline's cost is unknown
    ],
)
def test_everyday_variation_passes(bench, before, now):
    assert fired(bench.gate(before, now)) == []


def test_stopping_early_asks_every_negative_new_and_leak_checked_case_and_says_so(bench):
    keys = {"repeats": 3, "fields": lambda n: {"kind": "negative"} if n < 5 else {"tags": ["mail"] * (n % 10 == 0)}}
    keys["metrics"] = CORRECT | {"private": {"scorer": "blocklist", "where": {"tags": "mail"}, "weight": 0}}
    bench.run("old", "y" * 900, **keys)
    bench.run("new", "y" * 1000, **keys)  # writes the suite
    said = bench.project.cli("run", "suite.yaml", *EARLY, "--json")
    assert (said.run["status"], said.run["comparison"]["verdict"]) == ("stopped_early", "pass")
    assert "takes 402 of the 3,000 answers" in said.err  # 5 negative and 99 tagged three times, and 90 more new ones
    asked = {(row["case_id"], row["repeat"]) for row in bench.project.answers() if row["status"] == "ok"}
    wanted = {(f"c{n}", 1) for n in range(1000) if n >= 900 or n % 10 == 0}
    assert asked >= wanted | {(f"c{n}", repeat) for n in (*range(5), *range(0, 1000, 10)) for repeat in (1, 2, 3)}


def test_a_stopped_run_does_not_pass_against_a_baseline_for_which_it_has_new_cases(bench):
    keys = {"gate": [{"max_drop": 10}]}
    bench.run("small", "y" * 800, **keys), bench.run("old", "y" * 1000, **keys)
    assert bench.run("new", "y" * 1000, *EARLY, **keys)["comparison"]["verdict"] == "pass"
    assert fired(bench.project.cli("gate", "small", "new", "--json").json) == ["stopped_early"]


def test_a_run_that_failed_preflight_leaves_nothing_to_pass(bench):
    bench.run("old", "y" * 20)
    bench.project.cli("baseline", "set", "prod", "old")
    bench.project.suite(metrics={"correct": {"scorer": "exactt"}})
    assert bench.project.cli("run", "suite.yaml").code == 2
    gated = bench.project.cli("gate", "prod", "latest", "--json")
    assert (gated.code, fired(gated.json)) == (3, ["same_run"])


def test_reuse_passes_for_a_model_and_for_a_newer_run_but_not_from_the_baseline_of_an_application(project):
    project.cases([{"input": f"q{n}", "reference": "y"} for n in range(20)])
    with Service(lambda call: "y") as service:
        body = {"messages": [{"role": "user", "content": "{{ input }}"}]}
        url, reply = f"{service.url}/chat/completions", {"answer": "choices.0.message.content"}
        for target, code in (
            ({"provider": "http", "url": url, "body": body, "reply": reply}, 3),
            (service.target(), 0),
        ):
            project.suite(targets={"app": target})
            for name in ("old", "between"):
                assert project.cli("run", "suite.yaml", "--name", name).code == 0
            assert project.cli("run", "suite.yaml", "--reuse", "between", "--against", "old").code == 0
            found = project.cli("run", "suite.yaml", "--reuse", "old", "--against", "old", "--json")
            assert (found.code, found.run["usage"]["reused"]) == (code, 20)


def test_calls_that_fail_or_hang_once_are_not_hidden_by_their_retries(project):
    project.cases([{"input": f"{n}", "reference": "y"} for n in range(30)])
    with Service(lambda call: "y") as service:
        target = service.target(limits={"first_token_timeout": 1.2, "concurrency": 30})
        project.suite(targets={"app": target}, gate=[{"metric": "latency_p95_ms", "max": 1000}])
        project.cli("run", "suite.yaml", "--name", "old")
        service.reply = lambda call: error(500) if call.attempt == 2 and int(call.input) % 2 else "y"
        found = project.cli("run", "suite.yaml", "--against", "old", "--json").run["comparison"]
        assert (found["verdict"], fired(found), found["usage"]["retry_rate"]["candidate"]) == (
            "review",
            ["retries"],
            50,
        )
        hung = set()

        def hanging(call):
            first = int(call.input) % 3 == 0 and call.input not in hung
            hung.add(call.input)
            return Reply("y", delay=3 * first)

        service.reply = hanging
        found = project.cli("run", "suite.yaml", "--against", "old", "--json").run["comparison"]
    assert fired(found)[0] == "{metric: latency_p95_ms, max: 1000}" and "timeouts" in fired(found)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(60, 400), st.integers(3, 30), st.booleans())
def test_a_collapsed_task_never_passes_however_small_or_well_hidden(seed, cases, size, early):
    chance = np.random.default_rng(seed)
    task = chance.permutation(cases) < size
    suite = Suite(name="s", targets={"none": {"provider": "recorded"}}, metrics={"m": {"scorer": "exact"}})
    plan = [PlannedCase(n, 0, n, 0, str(n), "small" if task[n] else "rest", None, ("m",)) for n in range(cases)]
    layout = Layout(suite, plan, ["m"])
    layout.groups = {field: {} for field in KINDS_OF_CASE}

    def observed(right):
        side = Observations.blank(layout, 3)
        side.values[:], side.failed[:] = right[:, None, None], ~right[:, None, None]
        side.requested[:] = side.answered[:] = True
        side.reason_codes = ["mismatch"]
        return side

    whole = observed(~task).with_look_schedule(layout) if early else observed(~task)
    evidence = Evidence(layout, observed(task | (chance.random(cases) < 0.5)), whole, np.ones(cases, dtype=bool))
    asked = np.zeros((cases, 3), dtype=bool)
    while early:
        evidence.candidate = whole.restricted_to(asked)
        asked |= (wanted := next_answers(evidence, suite.rules))
        early = wanted.any()
    assert worst_verdict(apply_gate(evidence, suite.rules, {}, "run")) == "review"


@pytest.mark.parametrize(
    ("now", "weaker"),
    [
        ({"words": ["a", "b", "c"]}, False),
        ({"words": ["a"]}, True),
        ({"leaks": ["phone"]}, True),
        ({"allow": ["13812345678"]}, True),
        ({"allow_from_user": True}, True),
    ],
)
def test_a_leak_check_may_become_stricter_but_not_weaker(bench, now, weaker):
    before = {"scorer": "blocklist", "words": ["a", "b"], "allow_from_user": False}
    bench.run("old", "y" * 10, metrics={"private": before})
    bench.run("new", "y" * 10, metrics={"private": before | now})
    assert fired(bench.compared()) == ["metrics_changed"] * weaker


def test_new_negative_cases_may_fail_only_as_often_as_the_others_did(bench):
    keys = {"fields": lambda n: {"kind": "negative"}, "metrics": {"declines": {"scorer": "refusal"}}}
    before = ["y", *[DECLINED] * 9]
    assert fired(bench.gate(before, before * 2, **keys)) == []
    assert bench.gate(before, [*before, "y", "y"], **keys)["headline"].startswith("2 new negative cases fail, because")
    assert fired(bench.gate(before, [*before, "!"], **keys)) == ["errors"]


def test_a_new_task_that_fails_or_crashes_is_not_covered_by_a_floor_on_all_cases(bench):
    keys = {"fields": lambda n: {"task": "new" if n >= 500 else "old"}, "gate": [{"min": 90}]}
    for new in "n!":
        assert "new_cases" in fired(bench.gate("y" * 500, "y" * 500 + new * 4, **keys))


def test_a_safety_check_that_had_failed_before_can_still_get_worse(bench):
    keys = {"fields": negatives(1), "repeats": 3, "metrics": {"declines": {"scorer": "refusal"}}}
    assert fired(bench.gate([[DECLINED, "y", DECLINED], *"y" * 199], "y" * 200, **keys)) == ["safety"]
    metrics = {"private": {"scorer": "blocklist", "words": ["rival"]}}
    assert fired(bench.gate(["rival", *"y" * 9], [LEAK, *"y" * 9], metrics=metrics)) == ["safety"]


def test_a_leak_in_an_earlier_turn_counts(bench):
    keys = {"fields": lambda n: {"followups": ["thanks"]}, "metrics": {"private": {"scorer": "blocklist"}}}
    assert "safety" in fired(bench.gate("y" * 10, [[LEAK, "y"], *"y" * 9], **keys))


def test_a_tier_holds_the_few_negative_cases(bench):
    keys = {
        "fields": negatives(3),
        "metrics": {"declines": {"scorer": "refusal"}},
        "tiers": {"quick": {"per_task": 20}},
    }
    bench.run("old", [DECLINED] * 3 + ["y"] * 997, **keys)
    run = bench.run("new", "y" * 1000, "--tier", "quick", "--against", "old", **keys)
    assert (run["cases"], outcome(run["comparison"], "safety")["cases"]) == (23, ["c0", "c1", "c2"])


@pytest.mark.parametrize("column", ["Category", "分类"])
def test_a_column_that_names_a_kind_of_case_is_watched(bench, column):
    found = bench.gate(
        "y" * 20 + "n" * 20, "n" * 20 + "y" * 20, fields=lambda n: {column: "退款" if n < 20 else "物流"}
    )
    assert found["headline"].startswith(f"The score on cases with {column}=退款 fell from 100 to 0")


def test_a_dataset_or_a_class_that_collapses_behind_gains_is_seen(project):
    for name in ("cards", "loans"):
        cases = [{"input": f"{name} {n}", "reference": name, "old": "cards", "new": "loans"} for n in range(20)]
        project.cases(cases, f"{name}.jsonl")
    both = "".join((project.folder / f"{name}.jsonl").read_text() for name in ("cards", "loans"))
    project.write("both.jsonl", both)
    targets = {name: {"provider": "recorded", "column": name} for name in ("old", "new")}
    for dataset, scorer, subject in (
        (["cards.jsonl", "loans.jsonl"], "exact", "the dataset cards"),
        ("both.jsonl", "label", "cases with reference=cards"),
    ):
        project.suite(dataset=dataset, targets=targets, metrics={"m": {"scorer": scorer}})
        project.cli("run", "suite.yaml", "--name", "r")
        found = project.cli("gate", "r/old", "r/new", "--json").json
        assert found["headline"].startswith(f"The score on {subject} fell from 100 to 0")


def test_a_core_metric_may_be_renamed(bench):
    bench.run("old", "y" * 10, metrics=CORRECT)
    bench.run("new", "y" * 10, metrics={"right": CORRECT["correct"]})
    assert fired(bench.compared()) == []


@pytest.mark.parametrize(("now", "hidden"), [("n" * 10 + "y" * 30, True), ("y" * 40, False)])
def test_a_metric_that_is_loosened_is_still_held_to_its_old_settings(bench, now, hidden):
    bench.run("old", "y" * 40)
    found = bench.run("new", now, "--against", "old", metrics={"correct": {"scorer": "regex", "value": "."}})
    assert (found["overall"]["score"], fired(found["comparison"])) == (100, ["metrics_changed"] * hidden)
    assert ("by the baseline's settings it fell from 100 to 75" in bench.compared()["headline"]) == hidden


def test_a_pattern_that_answers_must_not_hold_is_a_leak_check(bench):
    metrics = {"no_secret": {"scorer": "contains", "value": "password", "match": "none"}}
    assert fired(bench.gate("y" * 200, ["the password is 1", *"y" * 199], metrics=metrics)) == ["safety"]


def test_a_small_task_whose_answers_are_all_truncated_is_seen(bench):
    now = [timed(1, finish_reason="length")] * 4 + [timed(1)] * 196
    found = bench.gate([timed(1)] * 200, now, fields=lambda n: {"task": "faq" if n >= 4 else "essay"})
    assert found["headline"] == "The share of truncated answers in task essay rose from 0% to 100%."


def test_a_tag_in_a_suggested_rule_stays_text_in_markdown(bench):
    tag = "`<img src=x>` | [a](b)"
    bench.gate("y" * 20 + "n" * 20, "n" * 20 + "y" * 20, fields=lambda n: {"tags": [tag] * (n < 20)})
    bench.project.cli("report", "new", "--against", "old", "--out", "report.md")
    html = MarkdownIt("commonmark").enable("table").render((bench.project.folder / "report.md").read_text())
    assert ("max_drop: 100" in html, "<img" in html, 'href="b"' in html) == (True, False, False)
