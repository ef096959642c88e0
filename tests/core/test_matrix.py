"""A target's `matrix`: one target for each combination of its settings."""

import re

import pytest

import gaugeline
from gaugeline import InputError, evaluate
from gaugeline.core.suite_file import load_suite
from gaugeline.targets.base import Provider, provider
from support.queue import register
from support.service import Service

pytestmark = pytest.mark.usefixtures("project")

CASES = [{"id": f"c{number}", "input": f"q{number}", "reference": f"q{number}"} for number in range(40)]


def names(project, matrix, **settings):
    return list(load_suite(project.suite(targets={"t": {"provider": "openai", "matrix": matrix} | settings})).targets)


def test_each_combination_is_called_ranked_selected_and_gated(project):
    project.cases(CASES)
    for system in ("Repeat.", "Refuse."):
        gaugeline.save_prompt(name="p", system=system)
    with Service(lambda call: call.input if call.messages[0]["content"] == "Repeat." else "no") as service:
        matrix = {"model": ["org/a", "b"], "prompt": ["p@1", "p@2"], "params.temperature": [0.5]}
        project.suite(targets={"bot": service.target(params={"seed": 1}, matrix=matrix), "other": service.target()})
        assert project.cli("check", "suite.yaml", "--json").json["targets"]["bot-b-p@2-temperature=0.5"]["calls"] == 40
        runs = project.cli("run", "suite.yaml", "--target", "bot", "--name", "v1", "--json").json["runs"]
        assert {run["name"]: run["overall"]["score"] for run in runs} == {
            "v1/bot-a-p@1-temperature=0.5": 100,
            "v1/bot-a-p@2-temperature=0.5": 0,
            "v1/bot-b-p@1-temperature=0.5": 100,
            "v1/bot-b-p@2-temperature=0.5": 0,
        }
        sent = {(call.body["model"], call.body["temperature"], call.body["seed"]) for call in service.calls}
        assert sent == {("org/a", 0.5, 1), ("b", 0.5, 1)}
        assert "bot-b-p@2-temperature=0.5" in project.cli("compare", "v1").out
        assert project.cli("run", "suite.yaml", "--target", "bot", "--against", "v1").code in (0, 3)
        one = ("--target", "bot-b-p@2-temperature=0.5", "--against", "v1/bot-a-p@1-temperature=0.5")
        assert project.cli("run", "suite.yaml", *one).code == 4


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ({"model": ["Qwen/Qwen2.5-7B", "llama3:8b", "通义 千问"]}, ["t-Qwen2.5-7B", "t-llama3_8b", "t-通义_千问"]),
        ({"model": ["a/m", "b/m"]}, [r"t-m_\w{6}"] * 2),
        ({"model": ["x" * 300]}, [r"t-x{33}_\w{6}"]),
        ({"params": {"seed": [1, None]}, "stream": [False]}, ["t-seed=1-stream=false", "t-seed=none-stream=false"]),
        ({"params": [{"seed": 1}, {"seed": 1, "top_p": 1}]}, ["t-seed=1", r"t-params=\w{6}"]),
        ({"prompt": [{"system": "Be brief."}, "p@1"]}, [r"t-Be_brief_\w{6}", "t-p@1"]),
        ({"prompt": {"brief": {"system": "Be brief."}, "no/ne": None}}, ["t-brief", "t-no_ne"]),
        ({"base_url": ["http://user:secret@127.0.0.1:81/v1?key=secret"]}, ["t-127.0.0.1_81"]),
    ],
)
def test_names(project, matrix, expected):
    found = names(project, matrix)
    assert len(found) == len(expected)
    assert all(map(re.fullmatch, expected, found)), found


def test_a_name_stays_when_values_are_added_or_moved(project):
    brief, kind = {"system": "Be brief.", "user": "{{ input }}!"}, {"system": "Be kind."}
    assert names(project, {"prompt": [brief]}) == names(project, {"prompt": [kind, brief]})[1:]


def test_a_key_reaches_neither_a_name_nor_the_suite(project, monkeypatch):
    monkeypatch.setenv("TENANT", "hidden-value")
    matrix = {
        "headers.x-tenant": ["${TENANT}"],
        "base_url": {"first": "http://127.0.0.1:1/v1?t=${TENANT}"},
        "params": {"token": ["${TENANT}"]},
        "api_key_env": ["sk-pasted-by-mistake"],
    }
    [name] = names(project, matrix)
    assert "pasted" not in name
    assert "hidden-value" not in load_suite(project.folder / "suite.yaml").model_dump_json()
    with pytest.raises(InputError, match="keys may be used only in a target's own settings"):
        names(project, {"prompt.system": ["${BOT_KEY}"]})


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ("modle: [a, b]", "8: target 'bot' has no key 'modle'"),
        ("stream:\n        - true\n        - maybe", "10: target 'bot': stream: should be a valid boolean"),
        ("prompt:\n        - {system: a}\n        - {sytem: b}", "10: the suite: targets.bot.prompt has no key"),
        ("prompt.user:\n        - a\n        - '{{ town }}'", "10: the prompt reads 'town'"),
        ("prompt: [gone@1]", "8: there is no saved prompt 'gone'"),
        ("model: a", "8: target 'bot': the matrix needs a list"),
        ("model: []", "8: target 'bot': the matrix needs a list"),
        ("model: [a, a]", "8: target 'bot': the matrix gives 'model' the same value twice"),
        ("anchor: [true]", "8: target 'bot': the matrix cannot vary 'anchor'"),
        (f"params.top_k: {list(range(51))}", "6: target 'bot': the matrix has 102 combinations, and the limit is 100"),
    ],
)
def test_an_error_is_reported_once_at_its_line(project, lines, error):
    project.cases(CASES)
    target = "  bot:\n    provider: openai\n    <<: {model: m, base_url: 'http://127.0.0.1:1/v1'}\n"
    matrix = f"    matrix:\n      params.seed: [1, 2]\n      {lines}\n"
    project.write("suite.yaml", f"dataset: cases.jsonl\ntargets:\n{target}{matrix}metrics: {{m: {{scorer: exact}}}}")
    outcome = project.cli("run", "suite.yaml")
    assert (outcome.code, outcome.err.count("suite.yaml:")) == (2, 1), outcome.err
    assert f"suite.yaml:{error}" in outcome.err


def test_a_combination_cannot_take_another_target_s_name(project):
    targets = {"t": {"provider": "recorded", "matrix": {"column": ["a"]}}, "t-a": {"provider": "recorded"}}
    with pytest.raises(InputError, match="makes the name 't-a', which another target has"):
        load_suite(project.suite(targets=targets))


def test_a_plug_in_s_own_option_is_no_matrix(project, monkeypatch):
    class Grid(Provider):
        matrix: dict

    monkeypatch.setitem(provider._plugins, "grid", Grid)
    assert names(project, {"rows": [1, 2]}, provider="grid") == ["t"]


def test_functions_are_evaluated_and_resumed():
    class Flaky:
        down = True

        def __call__(self, case):
            if self.down and case.id == "c1":
                raise ValueError("down")
            return case.input

    flaky = Flaky()
    target = {"matrix": {"function": [lambda case: "no", lambda case: case.input, flaky]}}
    runs = evaluate(CASES, target, ["exact"], name="all").runs
    assert [(run.target, run.overall.score, run.errors) for run in runs][:2] == [
        ("target-lambda_1", 0, 0),
        ("target-lambda_2", 100, 0),
    ]
    assert (runs[2].target, runs[2].errors) == ("target-Flaky", 1)
    flaky.down = False
    assert [run.errors for run in gaugeline.resume("all", target=target).runs] == [0, 0, 0]


def test_a_submitted_matrix_varies_a_registered_target(project):
    project.cases(CASES)
    register(project, "app", {"provider": "openai", "base_url": "http://127.0.0.1:1/v1", "model": "m"})
    app = {"provider": "registered", "matrix": {"params.temperature": [0, 1]}}
    project.suite(targets={"app": app, "other": {"provider": "registered", "name": "app"}})
    outcome = project.cli("submit", "suite.yaml", "--target", "app", "--name", "job")
    assert outcome.code == 0, outcome.err
    assert {run.name for run in gaugeline.list_runs().runs} == {"job/app-temperature=0", "job/app-temperature=1"}
