"""A scoring function's `judge` parameter."""

import asyncio

import pytest

import gaugeline
from gaugeline import evaluate
from support.service import Raw, Reply, Service

pytestmark = pytest.mark.usefixtures("project")

CASES = [f"question {number}" for number in range(10)]


def echo(case):
    return case.input


def even(call):
    return "yes" if int(call.input[-1]) % 2 == 0 else "no"


def polite(case, answer, judge):
    return judge(f"Is this polite? {answer.output}", system="Say yes or no.") == "yes"


async def polite_async(case, answer, judge):
    prompt = f"Is this polite? {answer.output}"
    return await asyncio.gather(*(judge(prompt, system="Say yes or no.") for _ in range(2))) == ["yes", "yes"]


@pytest.mark.parametrize("metric", [polite, polite_async])
def test_the_judge_is_asked_once_a_prompt_counted_and_not_paid_twice(project, metric):
    with Service(even) as judge:
        judges = {"main": judge.target(limits={"concurrency": 1})}
        first = evaluate(CASES, echo, metric, judges=judges)
        assert first.run.overall.score == 50
        assert (len(judge.calls), first.run.judge_usage.calls, first.run.judge_usage.input_tokens) == (10, 10, 100)
        assert judge.calls[0].messages[0] == {"role": "system", "content": "Say yes or no."}
        assert evaluate(CASES, echo, metric, judges=judges, reuse=first).run.overall.score == 50
        assert gaugeline.rescore(first, metrics=metric).run.overall.score == 50
        assert len(judge.calls) == 10


def test_a_failed_call_is_no_score_even_if_the_function_catches_it(project):
    def careless(case, answer, judge):
        try:
            return judge(answer.output) == "yes"
        except Exception:
            return False

    replies = {"0": Raw({"error": {"message": "bad"}}, status=400), "1": Reply("ye", finish_reason="length")}
    with Service(lambda call: replies.get(call.input[-1], "yes")) as judge:
        run = evaluate(CASES, echo, careless, judges={"main": judge.target()}).run
    assert (run.overall.score, run.unscored) == (100, 2)
    assert [line["scores"]["careless"]["reason"] for line in project.answers()[:2]] == ["judge_error", "judge_cut_off"]


def test_the_budget_stops_a_function_that_catches_everything():
    def stubborn(case, answer, judge):
        try:
            return judge(answer.output) == "yes"
        except Exception:
            return True

    with Service(even) as judge, pytest.raises(gaugeline.Unfinished, match="budget"):
        cases = [f"question {number}" for number in range(200)]
        evaluate(cases, echo, stubborn, judges={"main": judge.target(limits={"concurrency": 1})}, max_tokens=2000)
    assert len(judge.calls) < 200


def test_waiting_for_the_judge_is_not_the_functions_time():
    with Service(lambda call: Reply("yes", delay=0.7)) as judge:
        metric = {"function": polite, "timeout": 0.5}
        assert evaluate(CASES[:2], echo, metric, judges={"main": judge.target()}).run.unscored == 0


def test_another_judge_is_another_signature_and_can_be_chosen():
    with Service(lambda call: "yes") as kind, Service(lambda call: "no") as strict:
        judges = {"kind": kind.target(), "strict": strict.target(model="strict")}
        first = evaluate(CASES, echo, polite, judges=judges)
        second = evaluate(CASES, echo, {"function": polite, "judge": "strict"}, judges=judges, against=first)
    assert (first.run.overall.score, second.run.comparison.overall.base) == (100, 0)


def test_a_users_own_option_or_default_wins_and_a_missing_judge_is_an_error():
    def by_option(case, answer, judge):
        return judge == "mine"

    def by_default(case, answer, judge="mine"):
        return judge == "mine"

    assert (
        evaluate(CASES, echo, [{"function": by_option, "options": {"judge": "mine"}}, by_default]).run.overall.score
        == 100
    )
    with pytest.raises(gaugeline.InputError, match="by_option takes a `judge`, and the suite has none"):
        evaluate(CASES, echo, by_option)


def test_a_function_in_a_file_asks_the_judge_from_the_command_line(project):
    project.write("checks.py", "def polite(case, answer, judge):\n    return judge(answer.output) == 'yes'\n")
    project.cases([{"input": each, "answer": each} for each in CASES])
    with Service(even) as judge:
        project.suite(
            judges={"main": judge.target()}, metrics={"polite": {"scorer": "python", "function": "checks.py:polite"}}
        )
        assert "judge main: up to 10 calls" in project.cli("check", "suite.yaml").out
        assert project.cli("run", "suite.yaml", "--json").run["overall"]["score"] == 50
