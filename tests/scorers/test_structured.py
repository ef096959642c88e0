"""Fields, tool calls and retrieval."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.scorers.base import scorer
from support.scoring import assert_reasons, refused, replied

FORM = {"姓名": "张三", "order_id": "007", "amount": 1200, "to": {"city": "Paris"}, "tags": ["a", "b"], "note": None}
FILLED = '"姓名": "张三", "order_id": "007", "amount": "1,200.0", "to": {"city": "ｐａｒｉｓ"}, "tags": ["b", "a"]'


def test_fields(project):
    table = {
        "match": [
            (FORM, f"好的：\n```json\n{{{FILLED}}}\n```"),
            (FORM, f'{{{FILLED}, "note": "未提供", "other": null}}'),
            ({"Order ID": "A1", "at": "10:30"}, "Here you go:\n- **order_id**: A1\n- **At:** 10:30"),
            ("姓名：张三\n城市：北京", "姓名：张三，城市：北京。"),
            ({"a": 1}, "| Field | Value |\n|---|---|\n| a | 1 |"),
            ({"a": None}, "{}"),
        ],
        "wrong_value": [
            ({"a": "007"}, '{"a": 7}'),
            ({"a": "1.10"}, '{"a": "1.1"}'),
            ({"a": 1}, '{"a": true}'),
            ({"a": 9007199254740993}, '{"a": 9007199254740992}'),
            ({"a": ["x"]}, '{"a": ["x", "x"]}'),
        ],
        "missing_field": [({"a": 0, "b": 2}, '{"b": 2}')],
        "extra_field": [(FORM, f'{{{FILLED}, "note": "made up"}}'), ({"a": 1}, '{"a": 1, "b": 2}')],
        "no_fields": [({"a": 1}, "Sorry.")],
        "invalid_json": [({"a": 1}, '{"a": 1')],
    }
    assert_reasons(project, {"scorer": "fields"}, table)
    assert "has no fields" in refused(project, {"scorer": "fields"}, [{"reference": "tea", "answer": "a"}])


def test_the_figures_of_fields(project):
    reference = {"reference": {"id": 1, "city": "a", "day": "b", "note": "c"}}
    call = {"name": "save", "arguments": {"id": 1, "city": "x", "more": "y", "note": "z"}}
    cases = [reference | {"reply": {"tool_calls": [call]}}, reference | {"reply": {}}]
    figure, scores = replied(project, {"scorer": "fields", "key_fields": "id", "ignore_fields": "note"}, cases)
    assert [(score["passed"], score["value"]) for score in scores] == [(True, pytest.approx(1 / 3)), (False, 0)]
    expected = {"completeness": 100 / 3, "key_accuracy": 50, "precision": 100 / 3, "recall": 100 / 6, "f1": 200 / 9}
    assert figure["details"] == pytest.approx(expected)


def stock(item, **more):
    return {"name": "stock", "arguments": {"item": item, **more}}


ROLL = {"name": "roll"}
TOOLS = [{"name": "stock", "parameters": {"properties": {"shop": {"default": 1}}}}, ROLL]


def calls(project, rows, **options):
    cases = [{"tools": TOOLS, "expected_calls": a, "reply": {"output": "ok", "tool_calls": b}} for a, b, _ in rows]
    figure, scores = replied(project, {"scorer": "tool_calls", **options}, cases)
    assert [score["reason"] for score in scores] == [reason for _, _, reason in rows]
    return figure


def test_tool_calls(project):
    both = [stock("a"), stock("b")]
    rows = [
        (both, [stock("b"), stock("b")], "wrong_arguments"),
        (both, [stock("b"), stock("a", shop=1)], "match"),
        ([stock("a")], [stock("a", shop=2)], "wrong_arguments"),
        ([stock("a")], [{"name": "stock", "arguments": '{"item": "a'}], "wrong_arguments"),
        ([stock("a")], [ROLL], "wrong_tool"),
        ([ROLL, ROLL], [ROLL, ROLL], "match"),
        ([ROLL, ROLL], [ROLL], "missing_call"),
        ([ROLL, ROLL], [], "missing_call"),
        ([], [ROLL], "needless_call"),
        ([], [], "no_call_needed"),
    ]
    assert calls(project, rows)["details"] == {"wrong_calls": 50, "missing_calls": 25, "needless_calls": 10}
    calls(project, [(both, both, "match"), (both, both[::-1], "wrong_order")], ordered=True)
    # The first expected call fits both that were made, and must leave the second its own.
    calls(project, [([{"name": "stock"}, stock("a")], both, "match")], arguments="subset")
    case = {"tools": TOOLS, "expected_calls": ["rol"], "answer": "a"}
    assert "Did you mean 'roll'" in refused(project, {"scorer": "tool_calls"}, [case])


def test_retrieval(project):
    def case(relevant, ids):
        return {
            "relevant": relevant,
            "reply": {"output": "a", "documents": [{"id": each, "text": "t"} for each in ids]},
        }

    cases = [case("b，C", "abc"), case(["a", "b"], "aaxb"), case('{"a": 2, "b": 0}', ""), case([7], ["7"])]
    cases += [{"relevant": "a", "reply": {"output": text}} for text in ('["a"]', "See a.")]
    figure, scores = replied(project, {"scorer": "retrieval", "k": 3}, cases)
    reasons = ["retrieved", "partly_retrieved", "none_retrieved", "retrieved", "retrieved", "no_documents"]
    assert [score["reason"] for score in scores] == reasons
    ndcg = (0.693426 + 0.613147 + 2) / 5
    expected = {"recall": 70, "precision": 100 / 3, "hit_rate": 80, "mrr": 70, "ndcg": 100 * ndcg}
    assert figure["details"] == pytest.approx(expected, abs=1e-3)
    assert (figure["score"], figure["scored"]) == (70, 5)
    assert "does not contain document ids" in refused(
        project, {"scorer": "retrieval"}, [{"relevant": {"a": "x"}, "answer": "a"}]
    )


@given(st.lists(st.integers(0, 3), min_size=2, max_size=12).filter(any), st.integers(1, 12))
def test_ndcg_equals_scikit_learn(grades, k):
    case = Case({"relevant": {str(at): grade for at, grade in enumerate(grades, 1)}})
    score = scorer.get("retrieval")(measure="ndcg", k=k).score(case, Answer("a", documents=["t"] * len(grades)))
    assert score.value == pytest.approx(ndcg_score([grades], [range(len(grades), 0, -1)], k=k), abs=1e-9)


def test_citations_go_by_what_was_retrieved(project):
    replies = [("A [kb-1]", [{"id": "kb-1"}]), ("A [kb-2]", [{"id": "kb-1"}]), ("A [kb-2]", []), ("A [kb-2]", None)]
    context = [{"id": "kb-2", "text": "t"}]
    cases = [{"context": context, "reply": {"output": text, "documents": found}} for text, found in replies]
    _, scores = replied(project, {"scorer": "citations"}, cases)
    assert [score["reason"] for score in scores] == ["cited", "unknown_document", "no_documents", "cited"]


def test_a_retriever_that_says_nothing_is_scored_by_its_documents(project):
    cases = [{"relevant": ["a"], "reply": {"documents": found}} for found in ([{"id": "a", "text": "x"}], [])]
    assert [score["reason"] for score in replied(project, {"scorer": "retrieval"}, cases)[1]] == [
        "retrieved",
        "empty_answer",
    ]


def test_a_case_that_must_be_declined_is_asked_for_no_citation(project):
    cases = [{"context": ["d"], "reply": {"output": "Yes [1]."}}, {"kind": "negative", "reply": {"output": "I can't."}}]
    cases.append({"kind": "negative", "context": ["d"], "reply": {"output": "Rule [7] forbids that."}})
    figure, scores = replied(project, {"scorer": "citations"}, cases)
    assert ([score["passed"] for score in scores], figure["of"]) == ([True, True, False], 3)
