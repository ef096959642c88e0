"""Every view shows a raw metric in its own unit, and calls a change better or worse by `better`."""

import re
from xml.etree import ElementTree

import openpyxl
import pytest

import gaugeline
from gaugeline import evaluate
from support.server import serving, shared_project

CASES = [{"id": f"c{n}", "input": str(n), "reference": "ok", "task": "ab"[n % 2]} for n in range(10)]


def steps(case, answer):
    return int(answer.output.split()[-1])


STEPS = {"function": steps, "scale": "raw", "better": "lower"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Every answer is right. It takes 250 steps in `old`, and 1,250 in `new`."""
    with shared_project(tmp_path_factory) as project:
        metrics = {"correct": "contains", "steps": STEPS}
        evaluate(CASES, target=lambda case: "ok 250", metrics=metrics, name="old")
        yield project, evaluate(CASES, target=lambda case: "ok 1250", metrics=metrics, name="new", against="old")


def report(project, file, *options):
    outcome = project.cli("report", "new", "--against", "old", "--out", file, *options)
    assert outcome.code == 0, outcome.err
    return project.folder / file


def test_the_terminal_and_python(runs):
    _, result = runs
    assert re.search(r"metric steps \(lower is better\) +250 +1,250 +\+1,000 ", str(result))
    assert result.run.comparison.metrics["steps"].trend == "worse"
    assert list(result.to_pandas()["steps"]) == [1250] * 10


def test_the_files(runs):
    project, _ = runs
    assert "| `steps` (lower is better) | 250 | 1,250 | +1,000 (worse) |" in report(project, "r.md").read_text("utf-8")
    page = report(project, "r.html", "--language", "zh").read_text("utf-8")
    assert "steps（越低越好）" in page
    assert '<b class="change worse">▲ +1,000</b>' in page

    gate, cases = ElementTree.parse(report(project, "r.xml")).getroot()
    assert "steps (lower is better): 250 → 1,250 (+1,000, worse)" in gate.findtext("system-out")
    assert (cases.get("failures"), cases.get("errors")) == ("0", "0")

    book = openpyxl.load_workbook(report(project, "r.xlsx"))
    header, *rows = book["tasks"].values
    row = dict(zip(header, next(row for row in rows if row[1] == "steps"), strict=True))
    assert (row["delta"], row["better"]) == (1000, "lower")
    answer = dict(zip(*list(book["answers"].values)[:2], strict=True))
    assert (answer["steps.value"], answer["steps.passed"]) == (1250, None)


def test_the_dashboard(runs):
    project, result = runs
    base, new = result.run.comparison.base, result.run.id
    with serving(project) as server:
        assert '<b class="change worse">▲ +1,000</b>' in server.get(f"/compare?run={base}&run={new}").text
        cases = server.get(f"/runs/{new}/cases?show=all").text
        assert "steps <b>1,250</b>" in cases
        assert "error or unscored" not in cases
        assert "<b>1,250</b>" in server.get("/trends?metric=steps").text


def test_a_ranking_marks_the_lowest_as_best(project):
    targets = {"a": lambda case: "ok 7", "b": lambda case: "ok 2", "c": lambda case: "ok 300"}
    evaluate(CASES, targets=targets, metrics={"steps": STEPS}, name="all")
    assert re.search(r"steps \(lower is better\) +7 +2 +300", str(gaugeline.compare("all/a", "all/b", "all/c")))
    assert project.cli("report", "all", "--out", "r.html").code == 0
    assert re.findall(r'class="number best">(\d+)', (project.folder / "r.html").read_text("utf-8")) == ["2"]
