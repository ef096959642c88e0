import pytest

LOGGED = {"provider": "recorded", "column": "answer"}


def test_cells_are_answers_whatever_they_hold(ask):
    cells = ["ok", "", None, 0, False, {"城市": "北京"}, "<think>hm</think>ok"]
    answers = ask(LOGGED, [{"input": "q", "answer": cell} for cell in cells])
    assert [answer["output"] for answer in answers] == ["ok", "", "", "0", "false", '{"城市":"北京"}', "ok"]
    assert {answer["status"] for answer in answers} == {"ok"}


def test_a_missing_column_names_the_nearest(run):
    outcome = run(LOGGED, [{"input": "q", "answer_v2": "ok"}])
    assert outcome.code == 2 and "Did you mean 'answer_v2'?" in outcome.err


def test_letter_case_does_not_matter_unless_it_tells_columns_apart(ask, run):
    assert ask(LOGGED | {"column": "BOT"}, [{"input": "q", "Bot": "ok"}])[0]["output"] == "ok"
    cases = [{"input": "q", "Bot": "a", "bot": "b"}, {"input": "r", "Bot": "c"}]
    assert [answer["output"] for answer in ask(LOGGED | {"column": "bot"}, cases)] == ["b", ""]
    assert run(LOGGED | {"column": "BOT"}, cases).code == 2


def test_documents_and_latency_come_from_a_spreadsheet(project):
    project.write(
        "cases.csv",
        """
        input,reference,answer,found,took
        a,ok,ok,"[{""id"": ""d7"", ""text"": ""退货""}]",120
        b,ok,ok,[1] 七天退货,80.5 ms
        c,ok,ok,,
        """,
    )
    target = LOGGED | {"documents_column": "found", "latency_column": "took"}
    project.suite(dataset="cases.csv", targets={"logged": target})
    assert project.cli("run", "suite.yaml").code == 0
    assert [(answer["documents"], answer["latency_ms"]) for answer in project.answers()] == [
        ([{"id": "d7", "text": "退货"}], 120),
        ([{"id": "1", "text": "[1] 七天退货"}], 80.5),
        ([], None),
    ]


@pytest.mark.parametrize("cell", ["fast", "-1", "nan", "1.2 s"])
def test_a_latency_that_is_no_number_of_milliseconds_names_its_row(run, cell):
    outcome = run(LOGGED | {"latency_column": "took"}, [{"input": "q", "answer": "ok", "took": cell}])
    assert outcome.code == 2 and "cases.jsonl:1" in outcome.err and "milliseconds" in outcome.err


def test_a_status_column_explains_an_empty_answer_unasked_and_any_answer_if_named(ask):
    rows = [("fail", ""), ("失败", " "), ("failed", "ok"), ("shipped", ""), ("success", "")]
    cases = [{"input": f"q{at}", "Status": status, "answer": answer} for at, (status, answer) in enumerate(rows)]
    assert [answer["status"] for answer in ask(LOGGED, cases)] == ["error", "error", "ok", "ok", "ok"]
    assert [answer["status"] for answer in ask(LOGGED | {"status_column": "status"}, cases)] == ["error"] * 4 + ["ok"]
