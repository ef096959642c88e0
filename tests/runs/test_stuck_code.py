"""Users' code that never returns, or writes where it should not."""

import json
import signal
import time

from gaugeline.runs import execution

CASES = [{"id": f"c{n}", "input": "q", "reference": "a", "answer": "a"} for n in range(20)]
STUCK_SCORER = """
import pathlib, time
def score(case, answer):
    pathlib.Path("entered").touch()
    while not pathlib.Path("released").exists():
        time.sleep(0.05)
    return True
"""


def with_a_stuck_scorer(project):
    project.cases(CASES[:1])
    project.write("scorer.py", STUCK_SCORER)
    project.suite(metrics={"slow": {"scorer": "python", "function": "scorer.py:score"}})


def ended(process):
    try:
        return process.communicate(timeout=60)
    finally:
        process.kill()


def test_one_interrupt_ends_a_run_whose_scorer_is_stuck(project):
    with_a_stuck_scorer(project)
    process = project.spawn("run", "suite.yaml")
    while not (project.folder / "entered").exists():
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    _, said = ended(process)
    assert process.returncode == 1 and "gaugeline resume" in said and "Traceback" not in said


def test_a_stuck_scorer_stops_the_run_and_is_named(project, monkeypatch):
    with_a_stuck_scorer(project)
    monkeypatch.setattr(execution, "STUCK_SECONDS", 0.5)
    outcome = project.cli("run", "suite.yaml")
    project.write("released", "")
    assert outcome.code == 1 and "metric 'slow' did not score case 'c0' within" in outcome.err
    assert project.cli("resume", "latest", "--json").run["overall"]["score"] == 100


def test_threads_that_a_function_leaves_stuck_hold_up_neither_the_store_nor_exit(project):
    project.cases([*CASES, *({"id": f"stuck{n}", "input": "q", "reference": "a"} for n in range(40))])
    project.write(
        "app.py",
        """
        import asyncio, time
        async def answer(case):
            await asyncio.to_thread(time.sleep, 999 if "stuck" in case.id else 0)
            return "a"
        """,
    )
    limits = {"concurrency": 60, "timeout": 2}
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer", "limits": limits}})
    [run] = json.loads(ended(project.spawn("run", "suite.yaml", "--json"))[0])["runs"]
    assert (run["errors"], run["scored"]) == (40, 20)


def test_what_a_child_process_prints_does_not_spoil_the_json(project):
    project.cases(CASES[:1])
    project.write("app.py", "import os\ndef answer(case):\n    os.system('echo noise')\n    return 'a'")
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer"}})
    out, said = ended(project.spawn("run", "suite.yaml", "--json"))
    assert json.loads(out)["runs"][0]["scored"] == 1 and "noise" in said
