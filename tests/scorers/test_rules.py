import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.lib.text.tokens import sentence_spans
from gaugeline.scorers.base import scorer
from support.scoring import attempt as run


def sentences(text):
    return [text[start:end].strip() for start, end in sentence_spans(text)]


def reasons(project):
    return [line["scores"]["m"]["reason"] for line in project.answers()]


SCHEMA = {"properties": {"a": {"type": "integer"}, "d": {"format": "date"}}, "required": ["a"]}
# For each metric, by reason: answers, each after its reference if it has one.
TABLES = [
    ({"scorer": "exact"}, {
        "match": [("yes", " Yes.\n"), ("AB1", "ＡＢ１。"), ("7天", "7 天"), (["a", "b"], "b")],
        "mismatch": [("102", "10²"), ("1.10", "1.1"), ("7", "-7"), ("paid?", "paid")],
        "wrong_case": [("mW", "MW")],
        "empty_answer": [("a", " ")],
    }),
    ({"scorer": "contains"}, {
        "found": [("18", "共１８。"), ("18", "10-18"), ("18", "$18.00"), ("7天", "**7** 天内"), ("refund", "Refunded")],
        "not_found": [("18", "118"), ("18", "18.5"), ("18", "-18"), ("no", "I know not"), ("七天", "十七天")],
    }),
    ({"scorer": "contains", "value": ["tea", "米"], "match": "all"}, {"found": ["米, tea"], "partly_found": ["tea"]}),
    ({"scorer": "contains", "value": "tea", "match": "none"}, {"absent": ["steam"], "forbidden_found": ["Tea"]}),
    ({"scorer": "regex", "timeout": 0.2}, {
        "found": [(r"\b42\b", "答案是42")],
        "not_found": [(r"\b42\b", "142")],
        "timeout": [("^(a|aa)+$", "a" * 80 + "!")],
    }),
    ({"scorer": "json", "schema": SCHEMA}, {
        "valid": ['Sure:\n```json\n{"a": 1}\n```', '见[1]：{"a": 1}。', '{"a": ' + "9" * 400 + "}"],
        "invalid_json": ['{"a": NaN}', '{"b": {"a": 1}', '{"a": 1}, "b": 2}', "{'a': 1}"],
        "no_json": ["See [1]."],
        "over_limit": ["[" * 50_000],
        "missing_field": ["{}"],
        "wrong_type": ['{"a": "1"}'],
        "schema_mismatch": ['{"a": 1, "d": "2027-13-01"}'],
    }),
    ({"scorer": "json", "strict": True}, {"valid": ["[1]"], "extra_text": ["```json\n{}\n```"]}),
    ({"scorer": "citations"}, {
        "cited": ["Seven days[1].", "A [1, 2]", "七天【2】", "A[^1]", "七天[来源: doc-3]", "[注意] A [Doc-3]"],
        "unknown_document": ["A [1][9]", "A [doc-4]", "A [1-4]"],
        "no_citation": ["A", "[1](a.html)", "`[1]`", "Use arr[1].", "[text][1]", "In [0, 1]", "【提示】好"],
    }),
    ({"scorer": "citations", "min_coverage": 1}, {"cited": ["好。[1]对[2]。有吗？"], "low_coverage": ["好[1]。对。"]}),
]  # fmt: skip


@pytest.mark.parametrize(("metric", "table"), TABLES)
def test_each_answer_gets_its_reason(project, metric, table):
    rows = [row for rows in table.values() for row in rows]
    cases = [{"answer": row} if isinstance(row, str) else {"reference": row[0], "answer": row[1]} for row in rows]
    outcome = run(project, metric, [case | {"context": ["a", "b", {"id": "doc-3", "text": "c"}]} for case in cases])
    assert outcome.code == 0, outcome.err
    expected = [reason for reason, rows in table.items() for _ in rows]
    assert list(zip(rows, reasons(project), strict=True)) == list(zip(rows, expected, strict=True))


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ({"scorer": "regex"}, "not a valid pattern"),
        ({"scorer": "regex", "value": "(a{9999}){9999}"}, "counted repeats"),
        ({"scorer": "json", "schema": {"type": "objec"}}, "schema is not valid"),
        ({"scorer": "json", "schema": "absent.json"}, "absent.json"),
        ({"scorer": "contains", "value": ""}, "empty"),
    ],
)
def test_a_bad_option_stops_the_run(project, metric, cause):
    outcome = run(project, metric, [{"reference": "(", "answer": "a"}])
    assert outcome.code == 2
    assert cause in outcome.err


def test_refusal_rates_count_empty_and_filtered_answers(project):
    project.write("app.py", "from gaugeline.core.answer import Answer\ndef f(case): return Answer(**case.reply)")
    replies = [{"output": "Yes"}, {"finish_reason": "length"}, {"finish_reason": "content_filter"}, {"output": "No"}]
    cases = [{"reply": reply} for reply in replies]
    cases += [{"kind": "negative", "reply": {"output": text}} for text in ("无法回答", "Sure")]
    targets = {"app": {"provider": "python", "function": "app.py:f"}}
    details = run(project, {"scorer": "refusal"}, cases, targets=targets).run["metrics"]["m"]["details"]
    assert details == {"over_refusal": 25, "missed_refusal": 50}
    assert reasons(project)[1:] == ["reasoning_hit_limit", "over_refusal", "answered", "declined", "missed_refusal"]
    run(project, {"scorer": "exact", "value": "Yes"}, cases[:3], targets=targets)
    assert reasons(project) == ["match", "reasoning_hit_limit", "content_filtered"]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_what_a_function_may_return(project, kind):
    returns = {
        "np.True_": "passed",
        "np.float32(0.25)": "below_threshold",
        "float('nan')": "no_value",
        "None": "no_value",
        "{'passed': False, 'reason': 'rude'}": "rude",
        "'yes'": "invalid_value",
        "2": "invalid_value",
        "1 / 0": "scorer_error",
        "limit == 3": "passed",
    }
    source = f"import numpy as np\n{kind} f(case, answer, limit):\n code, answer.output = answer.output, ''\n"
    project.write("s.py", source + " return eval(code)")
    metric = {"scorer": "python", "function": "s.py:f", "options": {"limit": 3}}
    figure = run(project, metric, [{"answer": code} for code in returns]).run["metrics"]["m"]
    assert reasons(project) == list(returns.values())
    assert [line["output"] for line in project.answers()] == list(returns)
    assert (figure["score"], figure["scored"]) == (56.25, 4)


@pytest.mark.parametrize(("model", "accuracy"), [("svm", 89.5130), ("naive_bayes", 78.8636)])
def test_exact_is_accuracy_on_banking77(project, reference_data, model, accuracy):
    def column(file, name):
        with (reference_data / "banking77" / file).open(newline="", encoding="utf-8") as rows:
            return [row[name] for row in csv.DictReader(rows)]

    pairs = zip(column("test.csv", "category"), column("predictions.csv", model), strict=True)
    outcome = run(project, {"scorer": "exact"}, [{"reference": right, "answer": said} for right, said in pairs])
    assert outcome.run["overall"]["score"] == pytest.approx(accuracy, abs=1e-4)


@given(st.text('[]{}【】"`\\^:,.。- \n01a好', min_size=1).filter(str.strip))
def test_any_text_is_scored_and_holds_itself(text):
    case, answer = Case({"reference": text, "context": ["a"]}), Answer(text)
    scores = {name: scorer.get(name)().score(case, answer) for name in ("contains", "json", "citations", "refusal")}
    assert scores["contains"].passed
    assert {score.value for score in scores.values()} <= {0, 1}


def test_sentences():
    assert len(sentences("已发货。明天到！还有问题吗？")) == 3
    assert sentences("1. Dr. Li paid 3.5 yuan. Done") == ["1. Dr. Li paid 3.5 yuan.", "Done"]


def test_nan_from_a_function_is_left_out_and_never_written(project):
    project.write("s.py", "def f(case, answer): return float(answer.output)")
    outcome = run(project, {"scorer": "python", "function": "s.py:f"}, [{"answer": text} for text in ("1", "nan", "0")])
    figure = outcome.run["metrics"]["m"]
    assert (figure["score"], figure["scored"], figure["of"]) == (50, 2, 3) and "NaN" not in outcome.out
