"""`answer.metadata`, from each kind of target to scorers, reports and archives."""

import csv
import datetime
import json

import numpy as np
import pytest
from pydantic import BaseModel

import gaugeline
from gaugeline import Answer, InputError, Workspace, evaluate
from support.service import DONE, Reply, Service, event, stream

pytestmark = pytest.mark.usefixtures("project")


class Step(BaseModel):
    tool: str
    on: datetime.date


def few_steps(case, answer):
    return answer.metadata["steps"] <= 2


def metadata_of(project):
    return [line["metadata"] for line in project.answers()]


@pytest.mark.parametrize("wrap", [dict, Answer])
def test_python_values_reach_the_scorer_as_json(project, wrap):
    given = {
        "steps": np.int64(2),
        "scores": np.array([0.5, np.nan]),
        "plan": (Step(tool="查询", on=datetime.date(2026, 1, 2)),),
        "at": np.datetime64("2026-01-02T03:04:05", "ns"),
    }
    plain = {
        "steps": 2,
        "scores": [0.5, None],
        "plan": [{"tool": "查询", "on": "2026-01-02"}],
        "at": "2026-01-02 03:04:05",
    }
    result = evaluate(
        ["q"], lambda case: wrap(output="a", metadata=given), lambda case, answer: answer.metadata == plain
    )
    assert (result.run.overall.score, metadata_of(project)) == (100, [plain])
    assert list(result.to_pandas()["metadata"]) == [plain]


def test_any_json_is_kept_and_what_cannot_be_is_an_error(project):
    loop = []
    loop.append(loop)
    values = [0, False, [], "text", None, object(), loop, "x" * 1_000_000]
    evaluate(
        list("01234567"), lambda case: {"output": "a", "metadata": values[int(case.input)]}, lambda case, answer: 1
    )
    assert json.dumps(metadata_of(project)[:5]) == '[0, false, [], "text", {}]'
    causes = ("not object", "holds itself", "1,000,002 characters")
    for line, cause in zip(project.answers()[5:], causes, strict=True):
        assert "metadata" in line["error"]["message"] and cause in line["error"]["message"]


def test_each_turn_keeps_its_own(project):
    def app(case):
        return {"output": "a", "metadata": {"steps": 3 if case.history else 1}}

    metrics = {"first": {"function": few_steps, "turn": 1}, "last": few_steps}
    evaluate([{"input": "q", "followups": ["and?"]}], app, metrics)
    [line] = project.answers()
    assert [turn["metadata"] for turn in line["turns"]] == [{"steps": 1}, {"steps": 3}]
    assert (line["scores"]["first"]["passed"], line["scores"]["last"]["passed"]) == (True, False)


def test_from_an_application(project, serve_app):
    replies = {
        "whole": {"answer": "a", "debug": {"steps": 1}},
        "streamed": stream(event({"answer": "a", "debug": {"steps": 3}}), event({"debug": {"route": "faq"}}), DONE),
        "without": {"answer": "a"},
    }
    app = serve_app(lambda visit: replies[visit.body["q"]])
    reply = {"answer": "answer", "metadata": "debug?"}
    evaluate(
        list(replies), {"provider": "http", "url": app.url, "body": {"q": "{{ input }}"}, "reply": reply}, few_steps
    )
    assert metadata_of(project) == [{"steps": 1}, {"steps": 3, "route": "faq"}, {}]
    assert [line["scores"]["few_steps"]["passed"] for line in project.answers()] == [True, False, None]


def test_from_a_recorded_column(project):
    target = {"provider": "recorded", "metadata_column": "metadata"}
    project.write("cases.csv", 'input,answer,Metadata\nq,a,"{""steps"": 1}"\nr,b,\n')
    evaluate("cases.csv", target, few_steps)
    assert metadata_of(project) == [{"steps": 1}, {}]
    evaluate([{"input": "q", "answer": "a", "metadata": {"steps": 3}}], target, few_steps)
    assert metadata_of(project) == [{"steps": 3}]
    with pytest.raises(InputError, match="the metadata in the column 'metadata' has 1,000,002 characters"):
        evaluate([{"input": "q", "answer": "a", "metadata": "x" * 1_000_000}], target, few_steps)


def test_reports_and_archives_have_it_without_keys(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "made-up-key-123")
    monkeypatch.setenv("DB_PASSWORD", "20260102")
    given = {"steps": 3, "route": "<b>退款", "sent": ["Bearer made-up-key-123"], "order": 202601029}
    hidden = given | {"sent": ["Bearer ${SHOP_API_KEY}"], "order": "${DB_PASSWORD}9"}
    run = evaluate(["q"], lambda case: {"output": "a", "metadata": given}, few_steps)
    gaugeline.export_run(run, "run.zip")
    other = Workspace.local(project.folder / "other")
    gaugeline.import_run("run.zip", workspace=other)
    for name in ("r.jsonl", "r.csv", "r.html"):
        gaugeline.report(run.id, out=name, workspace=other)
    texts = {kind: (project.folder / f"r.{kind}").read_text("utf-8-sig") for kind in ("jsonl", "csv", "html")}
    assert json.loads(texts["jsonl"])["metadata"] == hidden
    assert json.loads(next(csv.DictReader(texts["csv"].splitlines()))["metadata"]) == hidden
    assert "&lt;b&gt;退款" in texts["html"] and "made-up" not in texts["html"]


def test_a_function_s_calls_to_the_judge_are_shown_for_every_turn(project):
    def polite(case, answer, judge):
        return judge(f"Is <{case.input}> polite?", system="Be strict.") == "yes"

    def odd(case, answer):
        return {"passed": False, "evidence": {"judge_calls": [1, {"reply": None}], "turns": {"1": 2}}}

    with Service(lambda call: "quite rude") as judge:
        cases, metrics = [{"input": "one", "followups": ["two"]}], [{"function": polite, "turn": "all"}, odd]
        run = evaluate(cases, lambda case: "a", metrics, judges={"main": judge.target()})
    gaugeline.report(run, out="r.html")
    page = (project.folder / "r.html").read_text("utf-8")
    for text in ("Is &lt;one&gt; polite?", "Is &lt;two&gt; polite?", "Be strict.", "→ quite rude"):
        assert text in page


def test_a_judged_score_is_not_reused_for_other_metadata(project):
    def sensible(case, answer, judge):
        return judge(f"Is {answer.metadata} sensible?") == "yes"

    replies, routes = {"Is shell sensible?": "no"}, iter(["shell", "faq"])
    metrics = {"sensible": sensible, "apt": {"scorer": "judge", "rubric": "relevance", "requires": "sensible"}}
    with Service(lambda call: replies.get(call.input, Reply("ye", finish_reason="length"))) as judge:
        options = {"judges": {"main": judge.target()}, "repeats": 2}
        first = evaluate(["q"], lambda case: Answer("a", metadata=next(routes)), metrics, **options)
        replies["Is faq sensible?"] = "yes"
        gaugeline.rescore(first, metrics=metrics)  # an unscored repeat may take the scores of an equal answer
    reasons = {line["metadata"]: [each["reason"] for each in line["scores"].values()] for line in project.answers()}
    assert reasons == {"shell": ["failed", "requirement_failed"], "faq": ["passed", "judge_cut_off"]}
