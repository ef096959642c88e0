import asyncio
import subprocess
import sys

import pytest

import gaugeline

APP = {"app": {"provider": "python", "function": "app.py:answer"}}


@pytest.fixture
def suite(project):
    project.cases([{"input": f"q{n}", "reference": f"Q{n}"} for n in range(30)])
    project.write("style.py", "def change(text): return text.upper()")
    project.write("app.py", "import style\nasync def answer(case): return style.change(case.input)")
    return project.suite(targets=APP)


def test_it_works_inside_a_running_loop_and_sees_edited_code(project, suite):
    async def notebook():
        loop, policy = asyncio.get_running_loop(), asyncio.get_event_loop_policy()
        first = gaugeline.run(suite)
        project.write("style.py", "def change(text): return text.lower()")
        second = gaugeline.run(suite, against=first)
        assert (asyncio.get_running_loop(), asyncio.get_event_loop_policy()) == (loop, policy)
        return first, second

    first, second = asyncio.run(notebook())
    assert (first.run.overall.score, first.verdict, second["app"].overall.score, second.verdict) == (
        100,
        None,
        0,
        "block",
    )
    assert gaugeline.gate(first, second).regressed == 30
    assert (
        second.model_dump(mode="json")["runs"][0]["comparison"]
        == project.cli("gate", first.id, second.id[:8], "--json").json
    )


def test_bad_input_and_an_unfinished_run_raise(project, suite):
    with pytest.raises(gaugeline.InputError, match="there is no run or baseline 'prod'"):
        gaugeline.run(suite, against="prod")
    project.write("app.py", "def answer(case): raise ValueError")
    with pytest.raises(gaugeline.Unfinished) as raised:
        gaugeline.run(suite)
    assert raised.value.result.run.errors == 30


def test_a_baseline_moves(project, suite):
    first = gaugeline.run(suite, name="first")
    gaugeline.set_baseline("main", "first")
    second = gaugeline.run(suite, name="second", against="main")
    assert second.run.comparison.base == gaugeline.show_run("main").id == first.id
    gaugeline.set_baseline("main", "latest")
    assert [(each.name, each.run) for each in gaugeline.list_baselines().baselines] == [("main", second.id)]
    assert second.id in project.cli("baseline", "list").out
    assert [run.id for run in gaugeline.list_runs().runs] == [second.id, first.id]


def test_init_never_overwrites(project, suite):
    before = suite.read_bytes()
    outcome = project.cli("init")
    assert outcome.code == 2 and "suite.yaml" in outcome.err and suite.read_bytes() == before


def test_help_imports_nothing_heavy():
    script = "import sys; from gaugeline.cli import main; main(['--help']); print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "cyclopts" in imported and not imported & {"sqlalchemy", "numpy", "aiohttp", "pydantic", "jinja2"}
