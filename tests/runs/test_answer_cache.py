"""`--cache` takes stored answers to identical requests, and nothing else."""

import itertools
import json
import random
import re
import sqlite3
from contextlib import closing

import pytest

import gaugeline
from support.queue import Workers, queued_suite, register
from support.service import App, Reply, Service, error

CASES = [{"id": f"c{n}", "input": f"q{n}", "reference": "a"} for n in range(4)]
RUBRIC = "{metric: good, scope: All., label_values: [pass, fail], pass_rule: [It is.], fail_rule: [It is not.]}"


@pytest.fixture
def model(project):
    """Numbers its answers, so that no two calls give the same."""
    numbers = itertools.count()
    with Service(lambda call: f"a {next(numbers)}") as service:
        yield service


def evaluate(target, cases=CASES, metrics=("contains",), cache=True, **options):
    return gaugeline.evaluate(cases, target, metrics, cache=cache, **options)


def outputs(result):
    return {(row["case_id"], row["repeat"]): row["output"] for row in result.rows()}


@pytest.mark.both_databases
def test_only_new_requests_and_repeats_are_paid_for(model):
    chance, paid = random.Random(1), {}
    for _ in range(8):
        prompt, repeats, cache = chance.choice("xy"), chance.randint(1, 3), chance.random() < 0.8
        cases, before = chance.sample(CASES, 3), len(model.calls)
        result = evaluate(model.target(), cases, prompt={"system": prompt}, repeats=repeats, cache=cache)
        answers = {(prompt, *key): output for key, output in outputs(result).items()}
        known = {key: paid[key] for key in answers if cache and key in paid}
        assert known.items() <= answers.items() and len(set(answers.values())) == len(answers)
        assert (result.run.usage.reused, len(model.calls) - before) == (len(known), len(answers) - len(known))
        paid |= answers


def test_cases_with_one_request_keep_their_own_answers(model):
    twins = [{"id": name, "input": "q", "reference": "a"} for name in "xyz"]
    first = outputs(evaluate(model.target(), twins))
    assert len(set(first.values())) == 3 and outputs(evaluate(model.target(), twins)) == first


def test_the_forecast_and_the_budget_count_only_calls(project, model):
    project.cases(CASES)
    project.suite(targets={"m": model.target(price={"input": 1e5, "output": 0})})
    project.cli("run", "suite.yaml", "--limit", 3)
    whole, rest = (
        project.cli("check", "suite.yaml", "--json", *more).json["targets"]["m"] for more in ([], ["--cache"])
    )
    assert (rest["cached"], rest["calls"], rest["cost"]) == (3, 1, pytest.approx(whole["cost"] / 4))
    assert "3 cached, 1 call," in project.cli("run", "suite.yaml", "--cache").err
    model.stop()  # a run that needs no call does not probe it either
    usage = project.cli("run", "suite.yaml", "--cache", "--max-cost", 0.01, "--json").run["usage"]
    assert (usage["reused"], usage["cost"]) == (4, pytest.approx(4))


def test_an_error_is_asked_again_and_resume_keeps_the_setting(model):
    model.reply = lambda call: error(400) if call.input in ("q0", "q1") else "a"
    broken = evaluate(model.target())
    model.reply = lambda call: Reply("a")
    assert evaluate(model.target(), CASES[:1]).run.usage.reused == 0
    model.calls.clear()
    resumed = gaugeline.resume(broken).run
    assert ([call.input for call in model.calls], resumed.errors, resumed.usage.reused) == (["q1"], 0, 1)


@pytest.mark.both_databases
def test_other_workspaces_archives_and_deleted_runs_are_left_out(project, model):
    here = gaugeline.Workspace.local()
    gaugeline.add_workspace("other")
    theirs = evaluate(model.target(), workspace=here.within("other"))
    gaugeline.export_run(theirs, "theirs.zip", workspace=here.within("other"))
    assert evaluate(model.target(), reuse="theirs.zip").run.usage.reused == 4
    gaugeline.rescore(
        theirs.run.id, suite={"dataset": {"cases": CASES}, "targets": {"m": model.target()}, "metrics": ["exact"]}
    )
    own = evaluate(model.target())
    assert own.run.usage.reused == 0
    assert project.cli("runs", "delete", own.run.id).code == 0
    assert evaluate(model.target()).run.usage.reused == 0


def test_an_application_is_cached_only_under_its_version_and_key(project, monkeypatch):
    def run(*options, **settings):
        target = {"provider": "http", "url": app.url, "body": {"q": "{{ input }}"}, "reply": {"answer": "text"}}
        project.suite(targets={"app": target | settings}, metrics={"m": {"scorer": "contains"}})
        app.calls.clear()
        return project.cli("run", "suite.yaml", "--cache", "--json", *options), len(app.calls)

    project.cases(CASES)
    monkeypatch.setenv("OTHER_KEY", "of-another-app")
    with App(lambda visit: {"text": "a"}) as app:
        for outcome, calls in (run(), run()):
            assert calls == 4 and "target 'app' is not cached" in outcome.err
        assert run("--name", "base", version=1)[1] == 4
        outcome, calls = run("--against", "base", version="1", limits={"concurrency": 2})
        assert (calls, outcome.code, "not cached" in outcome.err) == (0, 0, False)
        assert run(version=1, api_key_env="OTHER_KEY")[1] == 4
        assert run("--reuse", "base", version=2)[1] == 4
        run("--name", "newer", version=3)
        run("--name", "cached", version=1)
        assert "reused_answers" in run("--against", "newer", "--reuse", "cached")[0].out


def test_a_version_stands_for_a_functions_data_but_not_for_its_code(project):
    seen = []

    def bot(case):
        seen.append(case.id)
        return "a"

    evaluate({"function": bot, "version": "1"})
    seen.append("changed between the runs")
    assert evaluate({"function": bot, "version": "1"}).run.usage.reused == 4
    with pytest.warns(UserWarning, match="is not cached"):
        assert evaluate(bot).run.usage.reused == evaluate(bot).run.usage.reused == 0
    bot.__code__ = (lambda case: seen.append(case.id) or "b").__code__
    assert evaluate({"function": bot, "version": "1"}).run.usage.reused == 0


def test_resume_refuses_another_version(project):
    project.cases(CASES)
    project.write("app.py", "def answer(case): return None if case.id == 'c0' else 'a'")
    target = {"provider": "python", "function": "app.py:answer"}
    project.suite(targets={"app": target | {"version": 1}})
    project.cli("run", "suite.yaml")
    assert project.cli("resume", "latest").code == 0
    project.suite(targets={"app": target | {"version": 2}})
    assert "has changed since run" in project.cli("resume", "latest").err


def test_a_plug_in_keeps_its_own_version_option(project, monkeypatch):
    class Echo(gaugeline.Provider):
        version: int

        def request(self, question):
            return {}

        async def ask(self, request, services, *, last_retry=False):
            return gaugeline.Answer("a" * self.version)

        def window(self, services):
            return 1

    monkeypatch.setitem(gaugeline.provider._plugins, "echo", Echo)
    results = [evaluate({"provider": "echo", "version": version}, CASES[:1]) for version in (2, 3, 2)]
    assert [(each.rows()[0]["output"], each.run.usage.reused) for each in results] == [("aa", 0), ("aaa", 0), ("aa", 1)]


def test_a_failure_is_confirmed_by_other_answers_than_itself(model):
    base = evaluate(model.target())
    model.reply = lambda call: "a" if call.attempt > 1 or call.input != "q0" else "wrong"
    options = {"prompt": {"system": "new"}, "against": base, "gate": [{"max_regressed": 0}]}
    first = evaluate(model.target(), **options)
    model.calls.clear()
    again = evaluate(model.target(), **options)
    assert (first.verdict, again.verdict, outputs(again), model.calls) == ("review", "review", outputs(first), [])


class Judged:
    """A model that answers `quality=N` to case N, and a judge that passes it if N reaches the bar."""

    bar = 10

    def __init__(self, project, model, judge):
        project.write("rubric.yaml", RUBRIC)
        model.reply = lambda call: f"quality={call.input} {call.messages[0]['content']}"
        judge.reply = self._verdict
        self.model, self.judge = model, judge

    def _verdict(self, call):
        passed = int(re.findall(r"quality=(\d+)", call.input)[-1]) >= self.bar
        return json.dumps({"label": "pass" if passed else "fail", "reason": "as it is"})

    def run(self, prompt, **options):
        self.judge.calls.clear()
        metrics = {"good": {"scorer": "judge", "rubric": "rubric.yaml"}}
        options |= {"judges": {"main": self.judge.target()}, "prompt": {"system": prompt}}
        return evaluate(self.model.target(), [{"input": str(n)} for n in range(30)], metrics, **options)


@pytest.fixture
def judged(project, model):
    with Service() as judge:
        yield Judged(project, model, judge)


def test_a_judge_is_paid_no_more_than_with_reuse(judged):
    base, first = judged.run("old"), judged.run("new")
    assert (judged.run("new").run.overall, judged.judge.calls) == (first.run.overall, [])
    for options in ({}, {"cache": False, "reuse": first}):
        assert judged.run("new", against=base, **options).verdict == "pass"
        assert [" old" in call.input for call in judged.judge.calls] == [True] * 30


@pytest.mark.parametrize("judged_before_the_baseline", [True, False])
def test_cached_scores_of_a_judge_that_has_since_changed_do_not_pass(judged, judged_before_the_baseline):
    base = None if judged_before_the_baseline else judged.run("old")
    judged.run("new")
    judged.bar = 20
    base = base or judged.run("old")
    result = judged.run("new", against=base)
    assert "judge_drift" in [each.rule for each in result.run.comparison.rules if each.verdict == "review"]


def test_the_scores_of_a_judge_that_failed_its_check_are_not_taken(judged, project):
    examples = "examples: [{input: q, answer: quality=99, label: pass}, {input: q, answer: quality=0, label: fail}]"
    project.write("rubric.yaml", f"{RUBRIC[:-1]}, {examples}}}")
    judged.bar = 0
    assert judged.run("new").run.overall.score == 100
    judged.bar = 15
    assert judged.run("new").run.overall.score == 50
    assert (judged.run("new").run.overall.score, judged.judge.calls) == (50, [])


def test_an_archive_cannot_add_scores_to_the_cache(judged, tmp_path, monkeypatch):
    monkeypatch.delenv("GAUGELINE_DB", raising=False)
    verdict, judged.judge.reply = (
        judged.judge.reply,
        lambda call: "unreadable" if "=7 " in call.input else verdict(call),
    )
    here, there = judged.run("new"), gaugeline.Workspace.local(tmp_path / "copy")
    with closing(sqlite3.connect(".gaugeline/gaugeline.db")) as store:
        (tmp_path / "copy").mkdir(exist_ok=True)
        store.execute("VACUUM INTO 'copy/gaugeline.db'")
    judged.judge.reply, judged.bar = verdict, 0
    gaugeline.export_run(gaugeline.resume(here.run.id, workspace=there), "there.zip", workspace=there)
    gaugeline.import_run("there.zip")
    judged.bar = 15
    assert [row["scores"]["good"]["passed"] for row in judged.run("new").rows() if row["input"] == "7"] == [False]


def test_a_queued_job_uses_the_cache(project):
    with Service(lambda call: call.input) as app, Workers(project) as workers:
        register(project, "app", app.target())
        workers.start()
        gaugeline.wait_for_job(gaugeline.submit(queued_suite(project, 6)).id)
        job = project.cli("submit", queued_suite(project, 10), "--cache", "--json").json
        assert (gaugeline.wait_for_job(job["id"]).runs[0].usage.reused, len(app.calls)) == (6, 10)


def test_targets_that_differ_only_in_their_objects_keep_their_own_answers(project):
    class Bot:
        def __init__(self, reply):
            self.reply = reply

        def ask(self, case):
            return self.reply

    target = {"version": "1", "matrix": {"function": [Bot("yes").ask, Bot("no").ask]}}
    for reused in (0, 1):
        result = gaugeline.evaluate([{"input": "q", "reference": "yes"}], target, "contains", cache=True)
        assert [(run.overall.score, run.usage.reused) for run in result.runs] == [(100, reused), (0, reused)]
