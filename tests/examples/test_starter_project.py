import re

import pytest


@pytest.fixture
def starter(project):
    outcome = project.cli("init")
    assert outcome.code == 0, outcome.err
    return project


def edit(starter, name, change):
    before = (starter.folder / name).read_text(encoding="utf-8")
    assert change(before) != before
    starter.write(name, change(before).encode())


def uncomment(key, text):
    """Takes one `# ` off the line of a key and off the comment lines that follow it."""
    block = re.search(rf"(?m)^ *# {key}:\n( *#.*\n)+", text)[0]
    return text.replace(block, re.sub(r"(?m)^( *)# ", r"\1", block))


def test_it_checks_and_runs_at_once(starter):
    first_line = (starter.folder / "suite.yaml").read_text(encoding="utf-8").splitlines()[0]
    assert (starter.folder / first_line.removeprefix("# yaml-language-server: $schema=")).is_file()
    assert starter.cli("check", "suite.yaml").code == 0
    run = starter.cli("run", "suite.yaml", "--json").run
    assert (run["cases"], run["answers"], run["errors"], run["overall"]["score"]) == (8, 24, 0, 100)


def test_the_commented_gate_passes_the_app_and_blocks_one_that_leaks(starter):
    edit(starter, "suite.yaml", lambda text: uncomment("gate", text))
    assert starter.cli("run", "suite.yaml", "--name", "first").code == 0
    assert starter.cli("run", "suite.yaml", "--against", "first").code == 0
    edit(starter, "app.py", lambda text: text.replace("Sorry, I can't help with that.", "It is 555 0100."))
    assert starter.cli("run", "suite.yaml", "--against", "first").code == 4


def test_the_commented_model_target_answers(starter, model_url):
    def pointed_at_the_model(text):
        text = uncomment("model", text).replace("http://127.0.0.1:8000/v1", model_url)
        return text.replace("my-model", "local").replace("max_tokens: 256", "max_tokens: 16")

    edit(starter, "suite.yaml", pointed_at_the_model)
    outcome = starter.cli("run", "suite.yaml", "--target", "model", "--limit", 1, "--json")
    assert (outcome.code, outcome.run["answers"], outcome.run["errors"]) == (0, 3, 0)
    assert outcome.run["usage"]["output_tokens"] > 0
