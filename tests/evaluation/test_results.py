"""What Python does with a result: rows, data frames, printing and assertions."""

import copy
import pickle
import shutil
import sys
from html.parser import HTMLParser

import pandas as pd
import pytest

import gaugeline
from gaugeline import InputError, NotFound, Runs, Score, Unfinished, Workspace, evaluate

pytestmark = pytest.mark.usefixtures("project")

CASES = [{"id": f"c{number}", "input": f"问题{number}", "reference": f"答案{number}号"} for number in range(30)]
SIGNED = {"by": "Li", "reason": "Expected", "rollback": "Revert"}


def right(case):
    return f"答案{case.id[1:]}号"


def wrong_on(count):
    return lambda case: "不知道" if int(case.id[1:]) < count else right(case)


def fails_once(case):
    if case.id == "c2":
        raise ValueError("坏了")
    return wrong_on(1)(case)


@pytest.fixture
def first(project):
    return evaluate(CASES, right, "contains", name="first")


@pytest.fixture
def blocked(first):
    return evaluate(CASES, wrong_on(15), "contains", name="blocked", against=first)


@pytest.mark.both_databases
def test_rows_are_the_lines_of_the_jsonl_report(project):
    result = evaluate(CASES[:4], fails_once, "contains", repeats=2)
    assert [(row["case_id"], row["repeat"]) for row in result.rows()][:3] == [("c0", 1), ("c0", 2), ("c1", 1)]
    assert result.rows() == gaugeline.show_run(result).rows() == project.answers()


def test_a_frame_has_a_row_for_each_answer_and_no_score_for_a_failure():
    def unsure(case, answer):
        return Score.unscored("unsure") if case.id == "c3" else 1

    frame = evaluate(CASES[:4], fails_once, ["contains", unsure]).to_pandas()
    assert list(frame.columns[:6]) == ["case_id", "input", "output", "reference", "contains", "unsure"]
    assert list(frame.output) == ["不知道", "答案1号", "", "答案3号"]
    assert list(frame.contains.fillna(-1)) == [0, 1, -1, 1]
    assert list(frame.unsure.fillna(-1)) == [1, 1, -1, -1]
    assert frame.passed.equals(pd.Series([False, True, None, None], dtype="boolean"))
    assert frame.reasons[0].startswith("contains: not_found")
    assert frame.reasons[3] == "unsure: unsure"
    assert list(frame.error.notna()) == [False, False, True, False]
    assert "坏了" in frame.error[2]


def test_a_metric_never_overwrites_a_column():
    metrics = {"output": "contains", "passed": lambda case, answer: 0.25}
    [row] = evaluate(CASES[:1], right, metrics).to_pandas().to_dict("records")
    assert (row["output"], row["score.output"], row["score.passed"]) == ("答案0号", 1, 0.25)


def test_several_targets_are_told_apart():
    result = evaluate(CASES[:2], targets={"v1": right, "v2": wrong_on(1)}, metrics="contains")
    assert result.to_pandas().groupby("target").contains.mean().to_dict() == {"v1": 1, "v2": 0.5}
    assert result.rows()[2] == {"target": "v2", "run": result["v2"].id} | gaugeline.show_run(result["v2"]).rows()[0]


def test_without_pandas_the_error_says_what_to_install(first, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(InputError, match="pip install pandas"):
        first.to_pandas()
    assert len(first.rows()) == 30


@pytest.mark.sqlite_only
@pytest.mark.parametrize("store", ["default", "workspace", "url"])
def test_a_result_finds_its_store_from_another_folder(store, tmp_path, monkeypatch):
    monkeypatch.delenv("GAUGELINE_HOME")
    if store == "url":
        monkeypatch.setenv("GAUGELINE_DB", "sqlite:///runs.db")
    workspace = Workspace.local("experiments") if store == "workspace" else None
    result = evaluate(CASES[:2], right, "contains", workspace=workspace)
    if workspace:
        workspace.close()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    for each in (result, pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert [row["output"] for row in each.rows()] == ["答案0号", "答案1号"]
    assert list(elsewhere.iterdir()) == []


@pytest.mark.sqlite_only
def test_a_result_whose_store_has_moved_is_read_from_a_given_workspace():
    workspace = Workspace.local("before")
    result = evaluate(CASES[:2], right, "contains", workspace=workspace)
    workspace.close()
    shutil.move("before", "after")
    with pytest.raises(NotFound, match=result.id):
        result.rows()
    assert len(result.rows(workspace=Workspace.local("after"))) == 2


def test_where_a_result_is_stored_is_not_part_of_it(database):
    result = evaluate(CASES[:2], right, "contains")
    assert result.model_dump().keys() == {"runs"}
    assert Runs.model_validate_json(result.model_dump_json()) == result != evaluate(CASES[:2], right, "contains")
    assert b"postgres" not in pickle.dumps(result)  # its URL may hold a password
    assert pickle.loads(pickle.dumps(result)).rows() == result.rows()


def test_a_result_prints_what_its_command_prints(project, first, blocked):
    def lines(text):
        return [line.rstrip() for line in text.strip().splitlines()]

    assert lines(str(first)) == lines(str(first.run)) == lines(project.cli("runs", "show", "first").out)
    assert lines(str(gaugeline.compare(first, blocked))) == lines(project.cli("compare", "first", "blocked").out)
    assert str(blocked).startswith("Verdict: BLOCK")
    assert str(gaugeline.compare(first, blocked, evaluate(CASES, right, "contains"))).startswith("3 runs on 30 shared")
    assert str(Runs(runs=[])) == "No runs."


def test_repr_is_one_line_except_at_a_prompt(first, blocked, monkeypatch):
    assert repr(first) == "<Runs first: overall 100.0 (contains 100.0) on 30 cases, no verdict>"
    assert repr(blocked).startswith("<Runs blocked: BLOCK. ")
    assert len(repr(blocked)) < 240  # pytest cuts a longer one
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    assert repr(blocked) == str(blocked)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_users_text_stays_text_in_html():
    markup = "<img src=x>[red]"
    cases = [case | {"input": markup + case["input"], "task": markup} for case in CASES]
    base = evaluate(cases, right, "contains", name=markup)
    worse = evaluate(cases, lambda case: markup, "contains", against=base)
    ranking = gaugeline.compare(base, worse, evaluate(cases, right, "contains"))
    for result in (base, base.run, worse, worse.run.comparison, ranking):
        page = Page(result._repr_html_())
        assert page.tags == {"div", "span", "table", "thead", "tbody", "tr", "th", "td"}
        assert markup in "".join(page.texts)
    assert f"{markup}问题0" in Page(worse._repr_html_()).texts


def test_only_a_pass_or_a_signoff_passes_the_assertion(first, blocked):
    evaluate(CASES, right, "contains", against=first).assert_passes()
    review = evaluate(CASES, wrong_on(1), "contains", against=first)
    for result, words in ((review, "^REVIEW"), (blocked, "^BLOCK"), (first, "^Nothing was compared")):
        for each in filter(lambda each: each is not None, (result, result.run, result.run.comparison)):
            with pytest.raises(AssertionError, match=words):
                each.assert_passes()
    with pytest.raises(AssertionError, match="Nothing was compared"):
        Runs(runs=[]).assert_passes()
    gaugeline.signoff(first, blocked, **SIGNED).assert_passes()
    assert gaugeline.gate(first, blocked)


def test_a_baseline_with_other_cases_fails_the_assertion(first):
    others = [case | {"id": f"d{number}", "input": "新" + case["input"]} for number, case in enumerate(CASES)]
    with pytest.raises(AssertionError):
        evaluate(others, right, "contains", against=first, gate=[{"metric": "overall", "min": 90}]).assert_passes()


def test_one_target_without_a_verdict_fails_the_assertion(first):
    with pytest.raises(Unfinished) as stop:
        evaluate(CASES, targets={"good": right, "broken": lambda case: 1 / 0}, metrics="contains", against=first)
    stop.value.result["good"].assert_passes()
    with pytest.raises(AssertionError):
        stop.value.result.assert_passes()


def test_the_failure_names_the_reason_and_the_cases_and_points_at_the_test(blocked):
    with pytest.raises(AssertionError) as failure:
        blocked.assert_passes()
    message = str(failure.value)
    assert message.startswith(f"BLOCK: {blocked.run.comparison.headline}\n")
    assert "block: Overall score may drop at most 1 point: Fell by 50" in message
    listed = {line.strip() for line in message.partition("Cases that got worse:\n")[2].splitlines()}
    assert listed == {f"c{number}  问题{number}  [contains: not_found]" for number in range(15)}
    assert [entry.path.name for entry in failure.traceback.filter(failure)] == ["test_results.py"]
