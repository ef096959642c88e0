"""When `answer` is the right answer, and how a suite keeps the columns that it reads."""

import pytest

import gaugeline
from gaugeline.datasets.sources import open_reference

QUIZ = {"question": "Fruit?", "options": ["Leek", "Pear"], "passage": "Pears are fruit.", "reference": "B"}
EXACT = {"correct": {"scorer": "exact"}}


def stored(store):
    with open_reference("cases", store) as dataset:
        return next(dataset.cases()).fields


def python_target(project, body):
    project.write("helper.py", f"def reply(row):\n    return {body}\n")
    project.write("app.py", "from helper import reply\ndef ask(case):\n    return reply(case)\n")
    return {"app": {"provider": "python", "function": "app.py:ask"}}


@pytest.mark.parametrize("header", ["question,answer,category", "问题,答案,难度", "Prompt,Final Answer,qid"])
def test_an_answer_beside_a_question_is_the_reference(opened, header):
    with opened(f"{header}\nq,a,x\n") as dataset:
        assert next(dataset.cases()).reference == "a"
        assert "was read as the reference" in dataset.warnings[0]


@pytest.mark.parametrize(
    "header",
    [f"{asked},answer,topic" for asked in ("input", "user_query", "用户问题")]
    + [f"question,answer,{sign}" for sign in ("status", "latency_ms", "Model", "time", "user_id", "rating", "耗时")],
)
def test_an_answer_in_a_log_is_not(read, header):
    [case] = read(f"{header}\nq,a,x\n")
    assert case["answer"] == "a" and "reference" not in case


@pytest.mark.parametrize("column", ["answer", "final_answer", "答案"])
def test_a_recorded_answer_is_never_scored_against_itself(project, column):
    file = project.cases([{"question": "q", column: "a", "solution_type": "x"}])
    settings = {"targets": {"log": {"provider": "recorded", "column": column}}, "metrics": EXACT}
    assert "applies to no case" in project.cli("run", project.suite(**settings)).err
    gaugeline.import_dataset(file, name="kept")
    outcome = project.cli("run", project.suite(dataset="kept", **settings))
    assert outcome.code == 2 and "import the file again with `--map reference=`" in outcome.err


def test_nothing_is_added_to_questions_whose_answers_are_recorded(project, store):
    project.cases([QUIZ | {"answer": "B"}])
    assert project.cli("run", project.suite(metrics=EXACT), "--json").run["overall"]["score"] == 100
    assert stored(store)["input"] == "Fruit?" and "context" not in stored(store)


@pytest.mark.parametrize(
    ("body", "asked"),
    [("row['options'][1]", "Fruit?"), ("row.options[1]", "Fruit?"), ("row.input", "Fruit?\nA. Leek\nB. Pear")],
)
def test_options_are_added_unless_the_function_reads_them(project, store, body, asked):
    project.cases([QUIZ])
    project.cli("run", project.suite(targets=python_target(project, body), metrics=EXACT))
    assert stored(store)["input"] == asked and "context" not in stored(store)


def test_a_scoring_function_still_finds_its_column(project):
    project.cases([{"question": "q", "answer": "q", "topic": "t"}])
    project.write("same.py", "def same(case, answer):\n    return answer.output == case.get('answer')\n")
    metrics = {"same": {"scorer": "python", "function": "same.py:same"}}
    suite = project.suite(targets=python_target(project, "row.input"), metrics=metrics)
    assert project.cli("run", suite, "--json").run["overall"]["score"] == 100


def test_a_name_in_code_does_not_undo_a_format(project):
    project.cases([{"instruction": "q", "output": "q"}])
    suite = project.suite(targets=python_target(project, "row.get('output', 'q')"), metrics=EXACT)
    assert project.cli("run", suite, "--json").run["overall"]["score"] == 100


@pytest.mark.parametrize("metric", [{"scorer": "json"}, {"scorer": "regex", "value": "a"}])
def test_no_reference_is_inferred_for_a_suite_that_reads_none(project, store, metric):
    project.cases([{"input": "q", "answer": "{}", "target": "web"}])
    project.cli("run", project.suite(metrics={"valid": metric}))
    assert "reference" not in stored(store)
