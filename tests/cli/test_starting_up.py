"""What a command loads, and what must hold although it loads little."""

import subprocess
import sys

import pytest

import gaugeline


def script(text):
    return subprocess.run([sys.executable, "-c", text], capture_output=True, text=True, timeout=60, check=True).stdout


def test_lists_load_no_statistics(project):
    project.cases([{"input": "a", "reference": "b", "answer": "b"}])
    gaugeline.run(project.suite(), name="first")
    said = script(
        "import sys; from gaugeline.cli import main\n"
        "main(['runs', 'list']), main(['dataset', 'list']), main(['baseline', 'list'])\n"
        "print('loaded:', sorted({'numpy', 'scipy'} & set(sys.modules)))"
    )
    assert "first" in said
    assert "loaded: []" in said


def test_the_schema_describes_own_and_inherited_options(project):
    options = project.cli("schema").json["$defs"]["OpenAI"]["properties"]
    assert options["stream"]["description"] == "Only a stream shows the time to the first token."
    assert options["price"]["description"].startswith("Per million tokens.")


def test_a_forked_process_can_read_an_audited_store(project):
    gaugeline.add_person("ada", password=None)
    said = script(
        "import gaugeline, os, signal\n"
        "gaugeline.search_audit()\n"
        "if os.fork(): print('exit', os.wait()[1])\n"
        "else: signal.alarm(30), gaugeline.search_audit()"
    )
    assert said.strip() == "exit 0"


def test_a_command_loads_no_other_command(project):
    said = script("import sys; from gaugeline.cli import main; main(['prompt', 'list']); print(*sys.modules)").split()
    assert "gaugeline.playground.commands" in said and "gaugeline.auth.commands" not in said


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("loading", ["cyclopts", "gaugeline.evaluation.commands", "sqlalchemy"])
def test_an_interruption_while_it_loads_shows_no_traceback(project, stop, loading):
    program = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Interrupting:
    def find_spec(self, name, *others):
        if name == {loading!r}:
            try:
                signal.raise_signal(signal.{stop})
            except KeyboardInterrupt:
                raise ImportError("what a compiled library makes of it") from None
sys.meta_path.insert(0, Interrupting())
from gaugeline.cli import program
sys.exit(program())
"""
    ended = subprocess.run([sys.executable, "-c", program, "runs", "list"], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (1, "error: interrupted\n")


def test_help_loads_neither_pydantic_nor_the_database(project):
    said = script("import sys; from gaugeline.cli import main; main(['--help']); print(*sys.modules)").split()
    assert "gaugeline.generation.commands" in said and not {"pydantic", "sqlalchemy"} & set(said)
