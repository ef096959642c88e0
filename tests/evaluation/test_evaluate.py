"""`evaluate` and `aevaluate`, with cases and functions that are Python objects."""

import asyncio
import inspect
import math
import subprocess
import sys
import threading
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import aiohttp
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gaugeline
from gaugeline import Case, InputError, evaluate
from gaugeline.core.suite import Suite
from gaugeline.evaluation.options import RunOptions
from support.service import Service

pytestmark = pytest.mark.usefixtures("project")

CASES = [{"id": f"c{number}", "input": f"问题{number}", "reference": f"答案{number}号"} for number in range(60)]


def right(case):
    return case.input.replace("问题", "答案") + "号"


def half_wrong(case):
    return right(case) if int(case.id[1:]) % 2 else "不知道"


def short(case, answer):
    return len(answer.output) < 5


def stored_cases(project):
    return [(line["input"], line.get("reference")) for line in project.answers()]


@pytest.mark.both_databases
def test_a_run_is_stored_gated_and_used_as_a_baseline(project):
    first = evaluate(CASES, target=lambda case: right(case), metrics=["contains", short], name="first")
    scores = {name: metric.score for name, metric in first.run.metrics.items()}
    assert scores == {"contains": 100, "short": pytest.approx(100 / 6)}  # only 答案0号 to 答案9号 are short
    assert first.verdict is None

    gaugeline.set_baseline("prod", first)
    assert evaluate(CASES, right, ["contains", short], against="prod").verdict == "pass"
    worse = evaluate(CASES, half_wrong, ["contains"], against=first, name="worse")
    assert worse.verdict == "block"
    assert {case.case_id for case in worse.run.comparison.regressions} == {f"c{n}" for n in range(0, 60, 2)}
    assert project.cli("gate", "prod", "worse").code == 4
    assert project.cli("report", "worse", "--against", "prod", "--out", "report.html").code == 0


def test_the_baseline_is_scored_by_a_lambda_that_it_never_had():
    first = evaluate(CASES, right, "contains")
    second = evaluate(
        CASES, half_wrong, {"contains": "contains", "knows": lambda c, a: a.output != "不知道"}, against=first
    )
    assert second.run.comparison.metrics["knows"].delta == pytest.approx(-50)


@dataclass
class Row:
    question: str
    expected: str


PAIRS = [("一加一？", "2"), ("二加二？", "4")]
DICTS = [{"input": question, "reference": reference} for question, reference in PAIRS]


@pytest.mark.parametrize(
    "make",
    [
        lambda: tuple(DICTS),
        lambda: (each for each in DICTS),
        lambda: [Case(input=question, reference=reference) for question, reference in PAIRS],
        lambda: [Row(*pair) for pair in PAIRS],
        lambda: pd.DataFrame(PAIRS, columns=["问题", "标准答案"]),
        lambda: pd.DataFrame({"Question": ["一加一？", None, "二加二？"], "Reference": [2, math.nan, 4]}),
        lambda: pd.DataFrame(DICTS, index=pd.Index(["a", "b"], name="id")),
        lambda: pd.DataFrame(DICTS).itertuples(index=False),
        lambda: pa.Table.from_pylist(DICTS),
        lambda: "cases.jsonl",
        lambda: Path("cases.jsonl"),
        lambda: ["cases.jsonl"],
        lambda: {"file": "cases.jsonl"},
        lambda: gaugeline.import_dataset("cases.jsonl", name="sums") and "sums",
    ],
)
def test_every_form_of_cases_gives_the_same_run(project, make):
    project.cases(DICTS)
    assert evaluate(make(), lambda case: "2", "exact").run.overall.score == 50
    assert stored_cases(project) == PAIRS


def test_the_cells_of_a_frame_keep_their_meaning():
    frame = pd.DataFrame({"input": ["a", "b"], "day": [pd.Timestamp("2027-01-04"), pd.NaT], "tags": ["x; y", None]})
    frame["share"], frame["count"] = pd.Series([0.1, 2.5], dtype="float32"), pd.array([7, None], dtype="Int64")
    seen = {}
    evaluate(frame, lambda case: seen.setdefault(case.input, case.without("id").fields) and "ok", short)
    assert seen["a"] == {"input": "a", "day": "2027-01-04", "tags": ["x", "y"], "share": 0.1, "count": 7}
    assert seen["b"] == {"input": "b", "share": 2.5}


def test_questions_alone_and_mapped_columns(project):
    assert evaluate(["你好", "${HOME}"], lambda case: case.input, short).run.overall.score == 50
    assert stored_cases(project) == [("你好", None), ("${HOME}", None)]
    evaluate([{"甲": "问", "乙": "答"}], lambda case: "答", "exact", map={"input": "甲", "reference": "乙"})
    assert stored_cases(project) == [("问", "答")]


def test_a_column_that_the_function_reads_is_not_taken_for_the_reference():
    logged = [{"question": "a", "solution": "wrong"}]
    with pytest.raises(InputError, match="reference"):
        evaluate(logged, lambda case: case["solution"], "exact")
    with pytest.warns(UserWarning, match="'solution' was read as the reference"):
        assert evaluate(logged, lambda case: {"solution": "wrong"}["solution"], "exact").run.overall.score == 100


@settings(max_examples=15)
@given(
    st.lists(
        st.text(st.characters(codec="utf-8", categories=["L", "N", "P", "S"]), min_size=1), min_size=1, unique=True
    )
)
def test_any_question_reaches_the_function_unchanged(questions):
    seen = []
    evaluate([{"input": each} for each in questions], lambda case: seen.append(case.input) or "ok", short)
    assert sorted(seen) == sorted(questions)


class Bot:
    def __init__(self, suffix):
        self.suffix = suffix

    def answer(self, case):
        return case.input.replace("问题", "答案") + self.suffix

    async def __call__(self, case):
        await asyncio.sleep(0)
        return self.answer(case)


@pytest.mark.parametrize(
    "target",
    [Bot("号"), Bot("号").answer, partial(Bot.answer, Bot("号")), lambda case: Bot("号")(case), {"function": right}],
)
def test_every_form_of_function_is_a_target(target):
    assert evaluate(CASES[:5], target, "exact").run.overall.score == 100


def test_settings_and_several_targets():
    with Service(lambda call: call.input.removeprefix("请答").replace("问题", "答案") + "号") as service:
        keywords = {
            "metrics": {"scorer": "contains", "core": True},
            "prompt": {"user": "请答{{ input }}"},
            "repeats": 2,
        }
        first = evaluate(CASES, targets={"model": service.target(), "old": right}, name="both", **keywords)
        assert len(service.calls) == 120
        second = evaluate(CASES, targets={"model": service.target(), "old": half_wrong}, against=first, **keywords)
    assert {run.target: run.comparison.verdict for run in second.runs} == {"model": "pass", "old": "block"}


def test_run_takes_a_suite_as_a_dict(project, monkeypatch):
    monkeypatch.setenv("WANTED", "答案1号")
    suite = {
        "dataset": {"cases": CASES},
        "targets": {"bot": right},
        "metrics": [{"scorer": "contains", "value": "${WANTED}"}],
    }
    assert gaugeline.check(suite).cases == 60
    assert gaugeline.run(suite).run.overall.score == pytest.approx(100 / 60)


def test_cases_in_a_suite_file(project):
    text = """
        name: sums
        dataset:
          cases:
            - {input: "${PRICE} or 1.10?", reference: 1.10, answer: "1.10"}
            - {input: code?, reference: 007, answer: "7"%s}
        targets: {logged: {provider: recorded, column: answer}}
        metrics: {correct: {scorer: exact}}
        """
    project.write("suite.yaml", text % "")
    assert project.cli("run", "suite.yaml", "--json").run["overall"]["score"] == 50
    assert stored_cases(project) == [("${PRICE} or 1.10?", "1.10"), ("code?", "007")]
    assert project.cli("rescore", "latest", "--json").run["overall"]["score"] == 50
    project.write("suite.yaml", text % ", kind: sideways")
    assert "suite.yaml:5: " in project.cli("check", "suite.yaml").err


def takes_text(question: str):
    return question


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"cases": None}, "'cases' is required"),
        ({"cases": 5}, "cases: the cases should be a list"),
        ({"cases": []}, "cases: there are no cases"),
        ({"cases": {"train": DICTS}}, "several splits"),
        ({"cases": [DICTS[0], 7]}, "cases:item 2: a case should be a dict"),
        ({"cases": [{"input": "a", "client": object()}]}, "cases:item 1: a case should hold only text"),
        ({"cases": pd.DataFrame([[1, 2]], columns=["input", "input"])}, "2 columns are called 'input'"),
        ({"cases": "missing.jsonl"}, "missing.jsonl"),
        ({"target": None}, "'target' is required"),
        ({"target": 5}, "target should be a function"),
        ({"target": takes_text}, "lambda case: takes_text(case.input)"),
        ({"target": lambda: ""}, "targets: <lambda> cannot be called with (case)"),
        ({"target": {"provider": "openai", "modle": "m"}}, "Did you mean 'model'?"),
        ({"targets": {"a": right}}, "either `target` or `targets`"),
        ({"metrics": None}, "metrics"),
        ({"metrics": ["contians"]}, "metrics: there is no scorer 'contians'"),
        ({"metrics": ["exact", 5]}, "metrics[1] should be"),
        ({"metrics": [lambda answer: True]}, "metrics: <lambda> cannot be called with (case, answer)"),
        ({"metrics": [{"scorer": "json", "schema": object()}]}, "metrics.json.schema should be text"),
        ({"repeats": 0}, "repeats: should be greater than or equal to 1"),
        ({"repeat": 3}, "Did you mean 'repeats'?"),
        ({"dataset": DICTS}, "Did you mean 'cases'?"),
        ({"limit": "few"}, "limit: should be a valid integer"),
        ({"against": 5}, "against should be"),
        ({"stop_early": True}, "stop_early= needs against="),
        ({"gate": [{"max_dorp": 1}]}, "Did you mean 'max_drop'?"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_stored(keywords, words):
    with pytest.raises(InputError) as raised:
        evaluate(**{"cases": DICTS, "target": right, "metrics": "exact"} | keywords)
    assert words in str(raised.value)
    assert gaugeline.list_runs().runs == []


def test_every_suite_key_and_run_option_is_a_documented_keyword():
    keywords = inspect.signature(evaluate).parameters
    assert inspect.signature(gaugeline.aevaluate, follow_wrapped=False) == inspect.signature(evaluate)
    assert keywords.keys() >= {*Suite.model_fields, *(each.name for each in fields(RunOptions))} - {"dataset"}
    assert all(f"    {name}: " in evaluate.__doc__ for name in keywords if name != "unknown")


def test_async_functions_run_on_the_callers_loop():
    async def main(service):
        loop, ticks = asyncio.get_running_loop(), []
        async with aiohttp.ClientSession() as session:

            async def ask(case):
                body = {"messages": [{"role": "user", "content": case.input}]}
                async with session.post(service.target()["base_url"] + "/chat/completions", json=body) as reply:
                    return (await reply.json())["choices"][0]["message"]["content"]

            async def on_loop(case, answer):
                return asyncio.get_running_loop() is loop

            loop.call_soon(ticks.append, "not blocked")
            result = await gaugeline.aevaluate(CASES, ask, ["contains", on_loop])
            assert ticks
            with pytest.raises(gaugeline.Unfinished, match="aevaluate"):
                evaluate(CASES[:1], ask, "contains")
            return result

    with Service(lambda call: call.input.replace("问题", "答案") + "号") as service:
        assert asyncio.run(main(service)).run.overall.score == 100


def test_evaluate_keeps_one_loop_for_a_client_that_is_used_again():
    loops = set()

    async def ask(case):
        loops.add(asyncio.get_running_loop())
        return sys.exit(3) if case.id == "c1" else right(case)

    assert [evaluate(CASES[:3], ask, "exact").run.errors for _ in range(2)] == [1, 1]
    assert len(loops) == 1


def test_a_cancelled_evaluation_keeps_what_was_paid_for():
    paid = []

    async def slow(case):
        paid.append(case.id)
        await asyncio.sleep(0.1)
        return right(case)

    async def main():
        target = {"function": slow, "limits": {"concurrency": 2}}
        task = asyncio.create_task(gaugeline.aevaluate(CASES, target, "exact", name="cut"))
        while not paid:
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert len(paid) < len(CASES)
        return await gaugeline.aevaluate(CASES, slow, "exact", reuse="cut")

    assert asyncio.run(main()).run.overall.score == 100
    assert sorted(paid) == sorted(case["id"] for case in CASES)


def test_a_changed_closure_scores_the_baseline_again():
    def at_most(limit):
        return {"short": lambda case, answer: len(answer.output) <= limit}

    first = evaluate(CASES, right, at_most(9))
    comparison = evaluate(CASES, right, at_most(4), against=first).run.comparison
    assert (comparison.overall.base, comparison.overall.delta) == (pytest.approx(100 / 6), 0)


def test_answers_are_reused_only_from_the_same_version_of_a_function():
    calls, settings = [], {"suffix": "号"}

    def bot(case):
        calls.append(case.id)
        return case.input.replace("问题", "答案") + settings["suffix"]

    first = evaluate(CASES, bot, "exact")
    assert evaluate(CASES, bot, "exact", reuse=first).run.overall.score == 100
    assert len(calls) == 60
    settings["suffix"] = "楼"
    assert evaluate(CASES, bot, "exact", reuse=first).run.overall.score == 0


def test_resume_says_what_to_pass_and_refuses_another_version(project):
    outage = {"on": True}

    def version(suffix):
        return lambda case: 1 / 0 if outage["on"] and case.id < "c3" else Bot(suffix).answer(case)

    metrics = ["exact", lambda case, answer: True]
    broken = evaluate(CASES, version("号"), metrics)
    assert broken.run.errors == 23
    assert "test_evaluate.py:" in project.answers()[0]["error"]["message"]
    outage["on"] = False
    refused = project.cli("resume", broken.id)
    assert refused.code == 2 and "gaugeline.resume(run, target=…, metrics=…)" in refused.err
    with pytest.raises(InputError, match="has changed"):
        gaugeline.resume(broken, target=version("楼"), metrics=metrics)
    whole = gaugeline.resume(broken, target=version("号"), metrics=metrics).run
    assert (whole.id, whole.errors, whole.overall.score) == (broken.id, 0, 100)


def test_rescore_takes_functions_and_calls_no_target():
    calls = []
    first = evaluate(CASES, lambda case: calls.append(1) or right(case), lambda case, answer: True)
    with pytest.raises(InputError, match=r"gaugeline.rescore\(run, metrics=…\)"):
        gaugeline.rescore(first)
    again = gaugeline.rescore(first, metrics=["exact", short]).run
    assert {name: round(metric.score) for name, metric in again.metrics.items()} == {"exact": 100, "short": 17}
    assert len(calls) == 60


def test_a_function_of_a_module_is_loaded_again_by_the_command(project):
    bot = """
        from pathlib import Path
        def answer(case):
            return "up" if Path("up").exists() or case.input == "a" else 1 / 0
        def is_up(case, answer):
            return answer.output == "up"
        """
    project.write("mybot.py", bot)
    script = "import gaugeline, mybot; gaugeline.evaluate(['a', 'b'], mybot.answer, mybot.is_up)"
    subprocess.run([sys.executable, "-c", script], check=True)
    project.write("up", "")
    resumed = project.cli("resume", "latest", "--json").run
    assert (resumed["errors"], resumed["overall"]["score"]) == (0, 100)


def test_a_short_float_keeps_the_digits_that_it_was_written_with():
    table = pa.table({"input": ["a", "b"], "reference": pa.array([0.1, None], pa.float32())})
    assert [row["reference"] for row in evaluate(table, lambda case: "0.1", short).rows()] == ["0.1", None]


@pytest.mark.parametrize(
    "mistaken", [lambda case, answer: answer == case.reference, lambda output, expected: output != expected]
)
def test_an_answer_that_is_taken_for_its_text_gets_no_score(mistaken):
    with pytest.raises(gaugeline.Unfinished, match=r"text is `answer\.output`"):
        evaluate(CASES[:2], right, mistaken)


def test_cases_directly_under_dataset_get_advice():
    with pytest.raises(InputError, match="dataset: put the cases under the key `cases`"):
        gaugeline.run({"dataset": CASES, "targets": {"bot": right}, "metrics": "contains"})


def test_a_call_behind_a_blocked_loop_says_so_and_is_never_made():
    blocked, release, asked = threading.Event(), threading.Event(), []

    async def blocking(case):
        asked.append(case.id)
        blocked.set()
        release.wait(30)
        return right(case)

    target = {"function": blocking, "limits": {"timeout": 0.05}}
    try:
        while not blocked.is_set():
            with pytest.raises(gaugeline.Unfinished):
                evaluate(CASES[:1], target, "contains")
        with pytest.raises(gaugeline.Unfinished, match="never started, because other code blocks its event loop"):
            evaluate(CASES[1:2], target, "contains")
    finally:
        release.set()
    evaluate(CASES[2:3], blocking, "contains")
    assert asked == ["c0", "c2"]
