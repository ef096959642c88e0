"""`resume` and `rescore` in their corners."""

import re
import signal
import time

import pytest

from support.service import Reply, Service, error

CASES = [{"id": f"c{n}", "input": f"q{n}", "reference": "a", "answer": "a", "city": "Oslo"} for n in range(6)]
LOGGED = {"provider": "recorded", "column": "answer"}
PASS = '{"label": "pass", "reason": "fine"}'


def judged(project, judge, file="suite.yaml", **options):
    project.cases(CASES)
    project.write("rubric.yaml", "{metric: ok, scope: all, label_values: [pass, fail], pass_rule: [a], fail_rule: [b]}")
    metrics = {"ok": {"scorer": "judge", "judge": "main", "rubric": "rubric.yaml"}}
    project.suite(file, judges={"main": judge.target(**options)}, metrics=metrics)


def test_the_command_that_a_stopped_gate_suggests_gives_the_verdict(project):
    project.cases(CASES)
    project.suite()
    project.cli("run", "suite.yaml", "--name", "base")
    with Service(lambda call: error(400) if call.attempt == 1 else "wrong") as service:
        project.suite(targets={"m": service.target()})
        stopped = project.cli("run", "suite.yaml", "--against", "latest")
        itself = project.cli("resume", "latest", "--against", "latest")
        [command] = re.findall(r"`gaugeline (resume .*?)`", stopped.err)
        assert project.cli(*command.split()).code == 4
    assert itself.code == 2 and "cannot be its own baseline" in itself.err


def test_resuming_a_finished_run_needs_no_judge(project):
    with Service(lambda call: PASS) as judge:
        judged(project, judge, limits={"retries": 0})
        project.cli("run", "suite.yaml")
    outcome = project.cli("resume", "latest", "--json")
    assert (outcome.code, outcome.run["status"]) == (0, "complete")


def test_resume_takes_a_judges_mended_limits(project):
    with Service(lambda call: Reply(PASS, delay=1.5 if call.input.count("q0") else 0)) as judge:
        judged(project, judge, limits={"timeout": 0.7, "retries": 0, "concurrency": 6})
        assert project.cli("run", "suite.yaml", "--json").run["scored"] < 6
        judged(project, judge)
        assert project.cli("resume", "latest", "--json").run["scored"] == 6


def test_rescore_says_what_judges_will_cost_and_keeps_a_budget(project):
    project.cases(CASES)
    project.suite()
    project.cli("run", "suite.yaml", "--name", "first")
    with Service(lambda call: Reply(PASS, usage=(600, 400))) as judge:
        judged(project, judge, "judged.yaml", limits={"concurrency": 1})
        refused = project.cli("rescore", "first", "--suite", "judged.yaml", "--max-cost", "1")
        assert refused.code == 2 and len(project.cli("runs", "list", "--json").json["runs"]) == 1
        outcome = project.cli("rescore", "first", "--suite", "judged.yaml", "--max-tokens", "1500")
    assert outcome.code == 1 and "judge main: up to 6 calls" in outcome.err and len(judge.calls) < 6


def test_rescore_takes_every_run_of_a_name(project):
    project.cases(CASES)
    project.suite(targets={"a": LOGGED, "b": LOGGED})
    project.cli("run", "suite.yaml", "--name", "first")
    project.cli("rescore", "first", "--name", "second")
    runs = project.cli("runs", "show", "second", "--json").json["runs"]
    assert {run["name"]: run["scored"] for run in runs} == {"second/a": 6, "second/b": 6}


def test_rescore_leaves_out_an_answer_to_another_question(project):
    project.cases(CASES)
    with Service(lambda call: "a") as service:
        project.suite(targets={"m": service.target()}, prompt={"user": "{{ input }} in {{ city }}"})
        project.cli("run", "suite.yaml")
    project.cases([CASES[0] | {"city": "Rome", "reference": "b"}, *CASES[1:], CASES[0] | {"id": "new"}])
    outcome = project.cli("rescore", "latest", "--suite", "suite.yaml", "--json")
    assert (outcome.run["cases"], outcome.run["overall"]["score"]) == (5, 100)
    assert "1 case of" in outcome.err and "did not run" in outcome.err


def test_rescore_keeps_apart_like_cases_of_two_datasets(project):
    for name in "ab":
        project.cases([{"id": "1", "input": "q", "reference": name, "answer": name}], f"{name}.jsonl")
    tree = {name: {"dataset": f"{name}.jsonl", "capabilities": {"correct": 1}} for name in "ab"}
    project.suite(dataset=None, task_tree=tree)
    project.cli("run", "suite.yaml")
    run = project.cli("rescore", "latest", "--json").run
    assert (run["scored"], run["overall"]["score"]) == (2, 100)


def test_rescore_stores_no_key_typed_into_an_unused_judge(project):
    project.cases(CASES)
    project.suite(judges={"spare": {"provider": "openai", "model": "m", "api_key": "sk-typed-0123456789"}})
    project.cli("run", "suite.yaml")
    assert project.cli("rescore", "latest", "--suite", "suite.yaml").code == 0
    stored = [file.read_bytes() for file in project.folder.rglob("*") if file.is_file() and file.suffix != ".yaml"]
    assert any(b"q5" in each and b"SQLite" in each for each in stored)
    assert not any(b"sk-typed" in each for each in stored)


@pytest.mark.parametrize(("value", "shown"), [("password", "password"), ("s3cr3t-Value9", "${DB_PASSWORD}")])
def test_a_plain_word_in_the_environment_does_not_rewrite_answers(project, monkeypatch, value, shown):
    monkeypatch.setenv("DB_PASSWORD", value)
    project.cases([{"input": "q", "reference": "x"}])
    with Service(lambda call: f"Reset your {value}") as service:
        project.suite(targets={"m": service.target()})
        project.cli("run", "suite.yaml")
    assert project.answers()[0]["output"] == f"Reset your {shown}"


def test_an_interrupted_rescore_asks_the_judge_no_more_and_says_how_to_go_on(project):
    project.cases(CASES)
    with Service(lambda call: Reply(PASS, delay=0.05)) as judge:
        judged(project, judge, "judged.yaml", limits={"concurrency": 2})
        project.cases([CASES[0] | {"id": str(n), "input": f"q{n}"} for n in range(200)])
        project.suite()
        project.cli("run", "suite.yaml")
        process = project.spawn("rescore", "latest", "--suite", "judged.yaml")
        while len(judge.calls) < 4:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        asked = len(judge.calls)
        _, said = process.communicate()
    assert process.returncode == 1 and "gaugeline resume" in said
    assert len(judge.calls) <= asked + 30  # those under way; two seconds more would be 80
    assert project.cli("runs", "show", "latest", "--json").run["scored"] == len(judge.calls)


def test_a_recorded_column_is_never_the_reference_whichever_target_is_asked(project):
    project.cases([{"question": "q", "answer": "logged"}])
    project.write("app.py", "def answer(case): return 'new'")
    targets = {"logged": {"provider": "recorded"}, "app": {"provider": "python", "function": "app.py:answer"}}
    project.suite(targets=targets, metrics={"polite": {"scorer": "refusal"}})
    runs = [project.cli("run", "suite.yaml", "--target", name, "--json").run for name in targets]
    runs.append(project.cli("rescore", "latest", "--suite", "suite.yaml", "--json").run)
    assert [(run["datasets"], run["scored"]) for run in runs] == [(["cases@1"], 1)] * 3


def test_a_run_that_scores_nothing_names_a_cause(project):
    project.cases(CASES[:1])
    project.write("scorer.py", "def score(case, answer): return {}['grade']")
    project.suite(metrics={"own": {"scorer": "python", "function": "scorer.py:score"}})
    assert re.search(r"case 'c0', metric 'own': .*KeyError", project.cli("run", "suite.yaml").err)
    with Service(lambda call: error(400, "too long")) as service:
        project.suite(targets={"m": service.target()})
        assert re.search(r"case 'c0': .*too long", project.cli("run", "suite.yaml").err)


def test_progress_says_how_many_answers_were_reused(project):
    project.cases(CASES[:4])
    with Service() as service:
        project.suite(targets={"m": service.target()})
        project.cli("run", "suite.yaml")
        project.cases(CASES)
        assert "4 reused" in project.cli("run", "suite.yaml", "--reuse", "latest").err
    assert len(service.calls) == 6
