import zipfile

import openpyxl
import pytest

from support.reviewing import HEADER, history, label, label_all, recorded, settled


def exported(project, run="first", *options, name="review.xlsx"):
    outcome = project.cli("review", "export", run, "--out", name, *options)
    assert outcome.code == 0, outcome.err
    book = openpyxl.load_workbook(name)
    header, *rows = book.worksheets[0].rows
    return book, [dict(zip((cell.value for cell in header), row, strict=True)) for row in rows]


def test_a_workbook_is_blind_and_comes_back_filled(project):
    tree = {"t0": {"capabilities": ["correct"], "failure_modes": ["made_up"]}, "t1": {"capabilities": ["correct"]}}
    recorded(project, 6, wrong=[0], tasks=2, task_tree=tree)
    project.cli("review", "queue", "first", "--double", 1)
    label(project, "first", [("c0", "correct", "zelda", "fail")])
    book, rows = exported(project, "first", "--by", "ann")
    with zipfile.ZipFile("review.xlsx") as archive:
        text = b"".join(archive.read(name) for name in archive.namelist() if "theme" not in name).decode()
    assert [word for word in ("logged", "first", "zelda", "low_score", "random", "mismatch") if word in text] == []
    lists = {each.formula1 for each in book.worksheets[0].data_validations.dataValidation}
    assert '"pass,fail"' in lists and len(lists) == 3
    typed = {"c0": "不通过", "c1": " PASS ", "c2": "Fail", "c3": "通过", "c4": 1}
    for row in rows:
        row["label"].value = typed.get(row["case_id"].value)
        row["reason"].value = {"c0": "Made_Up", "c2": "too vague"}.get(row["case_id"].value)
    book.worksheets[0].insert_rows(3, 2)
    book.save("review.xlsx")
    result = project.cli("review", "import", "first", "review.xlsx", "--json").json
    assert (result["added"], result["blank"], result["reviewers"]) == (5, 1, ["ann"])
    assert {each.case_id: (each.passed, each.reason, each.comment) for each in history("first")[1:]} == {
        "c0": (False, "made_up", ""),
        "c1": (True, "", ""),
        "c2": (False, "other", "too vague"),
        "c3": (True, "", ""),
        "c4": (True, "", ""),
    }
    assert project.cli("review", "import", "first", "review.xlsx", "--json").json["unchanged"] == 5
    assert "may hold labels" in project.cli("review", "export", "first", "--out", "review.xlsx").err
    assert [row["case_id"].value for row in exported(project, "first", "--by", "Ann", name="rest.xlsx")[1]] == ["c5"]


def test_a_chinese_workbook_keeps_text_as_text(project):
    project.cases([{"id": "007", "input": "订单什么时候发货？", "reference": "明天", "answer": "=1+1"}])
    project.suite()
    project.cli("run", "suite.yaml", "--name", "first")
    project.cli("review", "queue", "first")
    book, [row] = exported(project)
    assert (row["回答"].value, row["回答"].data_type, row["依据"].value) == ("=1+1", "s", "[参考答案] 明天")
    row["标注"].value, row["标注人"].value = "不通过", "小王"
    book.save("review.xlsx")
    assert project.cli("review", "import", "first", "review.xlsx").code == 0
    assert settled("first")["007"].authors == ["小王"]
    project.cli("run", "suite.yaml", "--name", "second")
    project.cli("review", "queue", "second")
    assert "another run" in project.cli("review", "import", "second", "review.xlsx").err


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("c1", "correct", "ann", "maybe"), "'maybe' is not a label"),
        (("c99", "correct", "ann", "pass"), "no case 'c99'"),
        (("c1", "corect", "ann", "pass"), "Did you mean 'correct'?"),
        (("c1", "correct", "", "pass"), "names no annotator"),
        (("c0", "correct", "ANN", "fail"), "the opposite label at labels.csv:2"),
    ],
)
def test_one_bad_row_keeps_the_whole_file_out(project, row, message):
    recorded(project, 3)
    outcome = label(project, "first", [("c0", "correct", "ann", "pass"), row])
    assert outcome.code == 2 and "labels.csv:3" in outcome.err and message in outcome.err
    assert history("first") == []


def test_other_headings_and_a_title(project):
    recorded(project, 3)
    project.write("l.csv", "三月标注\n\nSample ID;Label (pass/fail);备注\nc0;通过;好\n;;\nc1;✗;\n".encode("gb18030"))
    assert "no column `annotator`" in project.cli("review", "import", "first", "l.csv").err
    assert project.cli("review", "import", "first", "l.csv", "--by", "ann").code == 0
    assert {case: verdict.passed for case, verdict in settled("first").items()} == {"c0": True, "c1": False}


def test_a_correction_is_added_and_the_first_label_stays_on_record(project):
    recorded(project, 3)
    label(project, "first", [("c0", "correct", "ann", "pass")])
    assert label(project, "first", [("c0", "correct", "ann", "fail")]).json["changed"] == 1
    assert ([each.passed for each in history("first")], settled("first")["c0"].passed) == ([True, False], False)


def test_repeats_that_differ_must_be_told_apart(project):
    project.write(
        "app.py", "import itertools\ncalls = itertools.count()\ndef answer(case):\n    return str(next(calls))"
    )
    recorded(project, 1, repeats=2, targets={"app": {"provider": "python", "function": "app.py:answer"}})
    assert "column `repeat`" in label(project, "first", [("c0", "correct", "ann", "pass")]).err
    assert label(project, "first", [("c0", "correct", "ann", "pass", "2.0")], header=(*HEADER, "repeat")).code == 0
    assert [each.repeat for each in history("first")] == [2]


def test_old_answers_are_mixed_in_and_show_a_stricter_standard(project):
    recorded(project, 20)
    label_all(project, "first", project.cli("review", "queue", "first", "--json").json["items"])
    recorded(project, 20, "second", wrong=range(20))
    assert project.cli("review", "queue", "second", "--recheck", 0.5, "--json").json["rechecks"] == 10
    book, rows = exported(project, "second", "--by", "ann")
    assert sorted(row["answer"].value for row in rows) == ["no"] * 20 + ["yes"] * 10
    for row in rows:
        row["label"].value = "fail"
    book.save("review.xlsx")
    project.cli("review", "import", "second", "review.xlsx")
    drift = project.cli("review", "agreement", "second", "--json").json["metrics"]["correct"]["drift"]
    assert (drift["answers"], drift["stricter"], drift["delta"], drift["p"]) == pytest.approx((10, 10, -100, 2 / 2**10))
    assert "The standard has become stricter." in project.cli("review", "agreement", "second").out
    assert {verdict.passed for verdict in settled("first").values()} == {True}
    assert len(settled("second")) == 20
