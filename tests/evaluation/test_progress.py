"""What `evaluate` shows while it works, outside a notebook."""

import asyncio
import io
import sys

import pytest

import gaugeline
from gaugeline import evaluate

pytestmark = pytest.mark.usefixtures("project")

CASES = [{"input": f"问题{number}", "reference": "答案"} for number in range(3)]
PARTLY_SCORED = [*CASES, {"input": "没有参考答案"}]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def answer(case):
    return "答案"


def test_a_terminal_gets_a_bar_and_no_stream_is_redirected(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    streams = (sys.stdout, sys.stderr)

    def talkative(case):
        print("asked")
        return "答案" if (sys.stdout, sys.stderr) == streams else "redirected"

    assert evaluate(CASES, talkative, "contains").run.overall.score == 100
    assert "━━━" in terminal.getvalue()
    assert "3/3 done" in terminal.getvalue()
    assert capsys.readouterr().out.count("asked") == 3


def test_a_terminal_stays_empty_if_asked_and_for_run(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    evaluate(CASES, answer, "contains", progress=False)
    evaluate(CASES, answer, "contains", watcher=gaugeline.Watcher())
    gaugeline.run({"dataset": {"cases": CASES}, "targets": {"bot": answer}, "metrics": ["contains"]})
    assert terminal.getvalue() == ""


def test_a_log_hears_only_of_a_long_run(monkeypatch, capfd):
    evaluate(CASES, answer, "contains")
    assert capfd.readouterr() == ("", "")
    monkeypatch.setattr("gaugeline.runs.terminal.LOG_SECONDS", 0.001)
    evaluate(CASES, answer, "contains")
    out, err = capfd.readouterr()
    assert not out
    assert err.splitlines()[-1].startswith("answer: 3/3 done, 0 errors")


@pytest.mark.parametrize("progress", [True, False])
def test_preflight_warnings_are_python_warnings(progress):
    with pytest.warns(UserWarning) as caught:
        evaluate(PARTLY_SCORED, answer, "contains", progress=progress)
    assert any("metric 'contains' does not apply everywhere" in str(each.message) for each in caught)


@pytest.mark.parametrize("function", [evaluate, gaugeline.aevaluate])
def test_a_warning_points_at_the_call_and_names_keywords(function):
    with pytest.warns(UserWarning) as caught:
        if asyncio.iscoroutine(result := function([{"问题": "几天", "答案": "三天"}], answer, "contains")):
            asyncio.run(result)
    assert caught[0].filename == __file__
    assert str(caught[0].message).startswith(
        """cases: '答案' was read as the reference; if it is not, use `map={"reference": ""}`"""
    )


def test_a_cancelled_evaluation_logs_how_to_go_on(caplog):
    async def main():
        asked = asyncio.Event()

        async def slow(case):
            asked.set()
            await asyncio.sleep(0.05)
            return "答案"

        task = asyncio.create_task(gaugeline.aevaluate([f"问题{n}" for n in range(5_000)], slow, lambda c, a: True))
        await asked.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert f'gaugeline.resume("{gaugeline.show_run("latest").id}", target=…' in caplog.text
