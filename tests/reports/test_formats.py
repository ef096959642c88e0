import csv
import json
from xml.etree import ElementTree

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gaugeline.lib.tables.delimited import FORMULA_GUARD
from gaugeline.reports import markdown, sheets

NASTY = "=1+1 @team #12 ![x](x.png) <img src=x> `` | \\| ]]> \x01\ufffe\n\n# 已退款"
CASES = [
    {"old": "yes", "new": NASTY, "task": "@faq | <b>"},
    {"old": "no", "new": "yes", "id": "007"},
    {"old": "yes", "new": "crash"},
    {"old": "no", "new": "😀" * 20_000},
    {"old": "no", "new": "<r><t>x</r>"},
]


@pytest.fixture
def report(project, two_runs):
    two_runs(CASES, gate=[{"max_regressed": 0}])

    def write(suffix, *options):
        outcome = project.cli("report", "new", "--out", f"r{suffix}", *options)
        assert outcome.code == 0, outcome.err
        return project.folder / f"r{suffix}"

    return write


def inline_tokens(text):
    return [child for token in MarkdownIt().enable("table").parse(text) for child in token.children or ()]


@pytest.mark.parametrize("options", [(), ("--against", "old"), ("--against", "old", "--language", "zh")])
def test_users_text_stands_only_in_code_spans(report, options):
    tokens = inline_tokens(report(".md", *options).read_text())
    assert {token.type for token in tokens} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not any("@" in token.content for token in tokens if token.type == "text")
    assert any("@team" in token.content for token in tokens)


@given(st.text("`|\\ \n\r*<>@a![]()", min_size=1).filter(str.strip))
def test_any_text_is_one_code_span_in_one_cell(text):
    tokens = inline_tokens(f"| a | b |\n|---|---|\n| {markdown.code(text)} | end |")
    assert [token.type for token in tokens] == ["text", "text", "code_inline", "text"]


def test_markdown_leads_with_the_verdict_and_stays_short(project, two_runs):
    two_runs([{"old": "yes", "new": "错" * 500, "task": f"{n}{'务' * 200}"} for n in range(150)])
    project.cli("report", "new", "--against", "old", "--out", "r.md")
    text = (project.folder / "r.md").read_text()
    assert text.startswith("## ⛔ Block")
    assert "| **Overall** | 100.0 | 0.0 | -100.0 ▼ |" in text and "and 140 more" in text
    assert len(text.encode()) < 15_000


def test_junit_has_rules_and_cases(project, report):
    gate, cases = ElementTree.parse(report(".xml", "--against", "old")).getroot()
    assert [(test.get("name"), test[0].tag) for test in gate][:2] == [
        ("verdict", "failure"),
        ("{metric: overall, max_regressed: 0}", "failure"),
    ]
    assert [cases.get(name) for name in ("tests", "failures", "errors")] == ["5", "3", "1"]
    assert [[child.tag for child in case] for case in cases][:3] == [["failure"], [], ["error"]]
    assert cases[0][0].get("message").startswith("regressed") and "已退款" in cases[0][0].text
    project.cli("signoff", "old", "new", "--by", "@me", "--reason", "<ok>", "--rollback", "undo")
    assert ElementTree.parse(report(".xml", "--against", "old")).getroot()[0].get("failures") == "0"
    assert "&lt;ok&gt;" in report(".html", "--against", "old").read_text()
    assert "Signed off by `@me`" in report(".md", "--against", "old").read_text()


def test_csv_opens_in_excel_and_holds_no_formula(report):
    path = report(".csv", "--against", "old")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfcase_id,")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [rows[0][name] for name in ("output", "base_output", "change")] == [
        FORMULA_GUARD + NASTY,
        "yes",
        "regressed",
    ]
    assert [row["correct.passed"] for row in rows] == ["fail", "pass", "", "fail", "fail"]
    assert rows[3]["output"] == "😀" * 20_000


def test_the_workbook_keeps_text_as_text_and_marks_what_it_cuts(report):
    book = openpyxl.load_workbook(report(".xlsx", "--against", "old"))
    assert book.sheetnames == ["summary", "tasks", "answers"]
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    header, *rows = book["answers"].values
    outputs = [row[header.index("output")] for row in rows]
    assert rows[1][0] == "007" and outputs[0].startswith("=1+1") and outputs[4].strip() == "<r><t>x</r>"
    assert "3,667 characters left out" in outputs[3] and len(outputs[3].encode("utf-16-le")) <= 2 * 32_767
    assert list(book["tasks"].values)[1][:5] == (None, "overall", 25, 25, 0)


def test_answers_go_on_in_another_sheet(report, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 4)
    book = openpyxl.load_workbook(report(".xlsx"))
    assert [book[name].max_row for name in ("answers", "answers 2")] == [4, 3]


def test_the_json_report_of_several_targets_is_their_ranking(project, two_runs):
    two_runs(CASES[:2])
    project.cli("run", "suite.yaml", "--name", "both")
    project.cli("report", "both", "--out", "r.json")
    assert json.loads((project.folder / "r.json").read_bytes()) == project.cli("compare", "both", "--json").json


def test_markdown_says_why_it_moved_and_leaves_out_contaminated_cases(project):
    def written(*options):
        assert project.cli("report", "r/new", "--out", "pr.md", *options).code == 0
        return (project.folder / "pr.md").read_text()

    cases = [{"input": f"q{n}", "task": f"t{n}", "reference": "y", "old": "y", "new": "ny"[n > 7]} for n in range(10)]
    project.cases(case | {"tags": ["contaminated"] * (case["new"] == "y")} for case in cases)
    project.suite(targets={name: {"provider": "recorded", "column": name} for name in ("old", "new")})
    project.cli("run", "suite.yaml", "--name", "r")
    assert "| Without contaminated cases | 0.0 | [0.0, 36.9] | 8 |" in written()
    compared = written("--against", "r/old")
    assert "| Without contaminated cases | 100.0 | 0.0 | -100.0" in compared
    assert "`t4` -10.0 · and 3 more -30.0\n- **By failure reason** `mismatch` -80.0" in compared
    assert "### 变化归因" in written("--against", "r/old", "--language", "zh")
