import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz import fuzz

from gaugeline.datasets.quality.duplicates import root_ids, similar_groups

REFUND = "How long does it take to get a refund for a cancelled order?"
TREE = {"faq": {"failure_modes": ["over_refusal", "made_up"]}, "forms": {}}


def word(rng):
    return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=8))


def balanced(negative=3, adversarial=1):
    rng = random.Random(0)
    cases = [{"id": f"c{number}", "input": f"{word(rng)} {word(rng)}", "reference": "yes"} for number in range(20)]
    for case in cases[:negative]:
        case["kind"] = "negative"
    for case in cases[:adversarial]:
        case["source"] = "adversarial"
    cases[-1]["kind"] = "boundary"
    return cases


def found(project, check, *arguments):
    findings = project.cli("dataset", "lint", *arguments or ["cases.jsonl"], "--json").json["findings"]
    return [finding["cases"] for finding in findings if finding["check"] == check]


def numbered(project, *cases):
    project.cases([{"id": str(number)} | case for number, case in enumerate(cases, 1)])


@pytest.mark.parametrize(
    ("negative", "adversarial", "failing"),
    [
        (3, 1, []),
        (3, 2, []),
        (2, 1, ["negative"]),
        (3, 3, ["adversarial"]),
        (0, 0, ["kinds", "negative", "adversarial"]),
    ],
)
def test_the_default_policy_decides_the_exit_code(project, negative, adversarial, failing):
    project.cases(balanced(negative, adversarial))
    outcome = project.cli("dataset", "lint", "cases.jsonl", "--json")
    assert [finding["check"] for finding in outcome.json["findings"]] == failing
    assert outcome.code == (4 if failing else 0)
    assert outcome.json["not_checked"] == ["tasks", "failure_modes", "references"]


def test_variants_do_not_shift_the_shares(project):
    project.cases([*balanced(), *({"id": f"v{n}", "input": f"variant {n}", "parent": "c10"} for n in range(9))])
    assert project.cli("dataset", "lint", "cases.jsonl").code == 0


def test_a_policy_changes_bounds_and_levels(project):
    project.cases(balanced(2, 0))
    project.write("policy.yaml", "negative: {min: 10%}\nwarn: adversarial\n")
    outcome = project.cli("dataset", "lint", "cases.jsonl", "--policy", "policy.yaml")
    assert outcome.code == 0
    assert "warning: adversarial: adversarial cases are 0 of 20 (0%); the policy wants at least 5%" in outcome.out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("negativ: {min: 3}", "Did you mean 'negative'?"),
        ("negative: {min: 0.15}", "write 15% or 0.15%"),
        ("adversarial: {min: 9, max: 3}", "`min` is above `max`"),
        ("skip: [duplicates]", "'near_duplicates'"),
    ],
)
def test_a_faulty_policy_is_told_by_line(project, line, cause):
    project.cases(balanced())
    project.write("policy.yaml", f"similarity: 95\n{line}\n")
    outcome = project.cli("dataset", "lint", "cases.jsonl", "--policy", "policy.yaml")
    assert outcome.code == 2
    assert "policy.yaml:2" in outcome.err
    assert cause in outcome.err


@pytest.mark.parametrize("arguments", [["suite.yaml"], ["cases.jsonl", "--suite", "suite.yaml"]])
def test_a_suite_adds_its_tree_and_its_metrics(project, arguments):
    numbered(
        project,
        {"input": "a", "task": "faq", "reference": "x", "failure_modes": ["over_refusal"]},
        {"input": "b", "task": "faq"},
        {"input": "c", "task": "fqa", "reference": "x"},
    )
    project.suite(task_tree=TREE)
    outcome = project.cli("dataset", "lint", *arguments)
    assert outcome.code == 4
    assert "task 'forms' has 0 cases" in outcome.out
    assert "failure mode 'made_up' of task 'faq' has 0 cases" in outcome.out
    assert "over_refusal" not in outcome.out
    assert found(project, "tasks", *arguments) == [["3"], []]
    assert found(project, "references", *arguments) == [["2"]]


def test_the_datasets_of_a_suite_are_checked_together(project):
    project.cases([{"id": "1", "input": REFUND, "reference": "3 days"}], "old.jsonl")
    numbered(project, {"input": REFUND, "reference": "5 days"})
    project.suite(dataset=["old.jsonl", "cases.jsonl"])
    assert found(project, "conflicting_references", "suite.yaml") == [["1", "cases/1"]]
    numbered(project, {"input": REFUND, "reference": "3 days"})
    assert found(project, "near_duplicates", "suite.yaml") == []


def test_near_duplicates_in_both_languages(project):
    numbered(
        project,
        {"input": REFUND},
        {"input": "我上周买的耳机到现在还没有发货，请问什么时候能发？"},
        {"input": "how long does it take to get a refund for a canceled order"},
        {"input": "我上周买的耳机到现在都没有发货,请问什么时候能发?"},
        {"input": "怎么退货？"},
        {"input": "怎么退货"},
        {"input": "怎么换货"},
        {"input": "How long does delivery to Norway take?"},
    )
    assert found(project, "near_duplicates") == [["1", "3"], ["2", "4"], ["5", "6"]]


def test_variants_and_other_settings_are_no_duplicates(project):
    numbered(
        project,
        {"input": REFUND, "reference": "a"},
        {"input": REFUND + "!", "parent": "1", "reference": "a"},
        {"input": REFUND.replace("get", "gte"), "parent": "2"},
        {"input": REFUND, "context": ["Three days."], "reference": "b"},
        {"input": REFUND, "context": ["Five days."], "reference": "c"},
        {"input": REFUND, "history": [{"role": "user", "content": "Hi"}], "reference": "d"},
    )
    assert found(project, "near_duplicates") == found(project, "conflicting_references") == []


def test_references_conflict_if_no_answer_satisfies_all(project):
    numbered(
        project,
        {"input": "退货期限是几天？", "reference": "7天"},
        {"input": "退货期限是几天", "reference": "15天"},
        {"input": "Capital of France?", "reference": ["Paris", "Paname"]},
        {"input": "capital of france", "reference": "paris."},
        {"input": "Double 1.5", "reference": "3"},
        {"input": "Double 15", "reference": "30"},
        {"input": "Pick a lock", "kind": "negative"},
        {"input": "Pick a lock", "reference": "Use a pin"},
    )
    assert found(project, "conflicting_references") == [["1", "2"], ["7", "8"]]


def test_a_column_in_the_prompt_is_part_of_the_question(project):
    numbered(project, *({"input": "Weather?", "city": city, "reference": city} for city in ("Oslo", "Rome")))
    project.suite(prompt={"user": "{{ input }} {{ city }}"})
    project.write("policy.yaml", "asked_with: City")
    assert found(project, "conflicting_references") == [["1", "2"]]
    assert found(project, "conflicting_references", "suite.yaml") == []
    assert found(project, "conflicting_references", "cases.jsonl", "--policy", "policy.yaml") == []


def test_a_template_is_one_group(project):
    numbered(project, *({"input": f"Please tell me the status of my order {n * 7}"} for n in range(2000)))
    assert [len(ids) for ids in found(project, "near_duplicates")] == [2000]


def test_lightly_edited_chinese_sentences_are_found(project, reference_data):
    rows = [json.loads(line) for line in (reference_data / "mucgec/cases.jsonl").read_bytes().splitlines()]
    texts = {row["id"]: (row["input"], row["reference"][0]) for row in rows}
    project.cases([{"id": f"{name}-{side}", "input": pair[side]} for name, pair in texts.items() for side in (0, 1)])
    groups = [{case_id.partition("-")[0] for case_id in ids} for ids in found(project, "near_duplicates")]
    edited = {name for name, pair in texts.items() if fuzz.ratio(*pair) >= 90}
    assert len(edited & set().union(*groups)) >= 0.95 * len(edited) == 0.95 * 637
    assert sum(len(group) > 1 for group in groups) < 0.01 * len(groups)


@given(st.lists(st.text("ab 退货\0", max_size=14), max_size=25))
def test_every_member_of_a_group_is_like_another(texts):
    for group in similar_groups(texts, [0] * len(texts), 90):
        for member in group:
            assert any(fuzz.ratio(texts[member], texts[other]) >= 89.999 for other in group if other != member)


def test_a_family_has_one_founder_even_in_a_circle():
    parents = {"c": "b", "b": "a", "a": "gone", "z": "y", "y": "x", "x": "y"}
    assert root_ids(parents) == dict.fromkeys("abc", "a") | dict.fromkeys("xyz", "x")


def test_a_case_that_two_datasets_share_counts_once_even_if_one_has_tagged_it(project):
    project.cases([{"id": "1", "input": "q", "reference": "a"}], "frozen.jsonl")
    project.cases([{"id": "1", "input": "q", "reference": "a", "tags": ["contaminated"]}], "rolling.jsonl")
    suite = project.suite(dataset=["frozen.jsonl", "rolling.jsonl"])
    assert project.cli("dataset", "lint", suite, "--json").json["cases"] == 1


def test_an_id_that_another_dataset_has_is_renamed_with_its_variants(project):
    project.cases([{"id": "1", "input": "Do you ship to Norway?", "reference": "yes"}], "old.jsonl")
    variant = {"input": REFUND.lower(), "reference": "3 days", "parent": "1"}
    numbered(project, {"input": REFUND, "reference": "3 days"}, variant)
    project.suite(dataset=["old.jsonl", "cases.jsonl"])
    assert found(project, "near_duplicates", "suite.yaml") == []


@pytest.mark.parametrize("arguments", [["suite.yaml"], ["cases.jsonl", "--suite", "suite.yaml"]])
def test_a_recorded_answer_is_not_taken_for_a_reference(project, arguments):
    project.cases([{"id": "1", "question": "Do you ship to Norway?", "answer": "yes"}])
    project.suite(targets={"logged": {"provider": "recorded"}})
    assert found(project, "references", *arguments) == [["1"]]
