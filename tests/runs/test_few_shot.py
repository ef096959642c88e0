"""`prompt.examples`: few-shot examples that are sent as earlier turns."""

import random
from zipfile import ZipFile

import pytest

import gaugeline
from gaugeline import InputError, evaluate
from gaugeline.playground.service import try_prompt
from support.queue import register
from support.service import Service, error

pytestmark = pytest.mark.usefixtures("project")


def rows(prefix, count, **fields):
    return [
        {"id": f"{prefix}{n}", "input": f"{prefix}{n}", "reference": f"={prefix}{n}"} | fields for n in range(count)
    ]


@pytest.fixture
def service():
    with Service(lambda call: f"={call.input}") as service:
        yield service


def shown(service):
    """The questions of the examples in each call since the last look, by the call's own question."""
    calls, service.calls = service.calls, []
    return {call.input: [each["content"] for each in call.messages[:-1] if each["role"] == "user"] for call in calls}


def ask(service, cases, examples, count, user=None, **keywords):
    prompt = {"user": user, "examples": {"dataset": {"cases": examples}, "count": count}}
    evaluate(cases, service.target(), ["exact"], prompt=prompt, **keywords)
    return shown(service)


def test_examples_are_earlier_turns_of_a_saved_prompt(project, service):
    gaugeline.save_prompt(name="p", system="Be brief.", user="Q: {{ input }}")
    project.cases([{"input": "now", "reference": "x", "history": [{"role": "user", "content": "before"}]}])
    examples = [{"input": "贵吗 ${UNSET} {{ x }}", "reference": ["不贵", "便宜"]}, {"input": "b", "reference": "B"}]
    prompt = {"saved": "p", "examples": {"dataset": {"cases": [*examples, {"input": "no reference"}]}, "count": 2}}
    project.suite(targets={"bot": service.target()}, prompt=prompt)
    assert project.cli("run", "suite.yaml").code == 0
    assert [(each["role"], each["content"]) for each in service.calls[0].messages] == [
        ("system", "Be brief."),
        *[("user", "Q: 贵吗 ${UNSET} {{ x }}"), ("assistant", "不贵"), ("user", "Q: b"), ("assistant", "B")],
        *[("user", "before"), ("user", "Q: now")],
    ]


def test_the_choice_is_of_the_own_task_and_ignores_seed_order_and_selection(service):
    cases, examples = (
        rows("a", 4, task="a") + rows("b", 4, task="b"),
        rows("xa", 20, task="a") + rows("xb", 20, task="b"),
    )
    first = ask(service, cases, examples, 3, seed=1)
    assert all([each[:2] for each in given] == [f"x{asked[0]}"] * 3 for asked, given in first.items())
    assert len(set(map(tuple, first.values()))) == 2
    random.Random(0).shuffle(examples)
    again = ask(service, cases, examples, 3, seed=2, where={"task": "b"})
    assert sorted(again["b0"]) == sorted(first["b0"])


@pytest.mark.parametrize("seed", range(3))
def test_no_case_is_shown_its_own_family(service, seed):
    chance, cases = random.Random(seed), rows("q", 8)
    for number in range(12):
        parent = chance.choice(cases)
        cases.append(parent | {"id": f"v{number}", "input": f"{parent['input']}~{number}", "parent": parent["id"]})
    originals = [case | {"id": f"other{case['id']}", "input": f" {case['input'].upper()}？"} for case in cases[:8]]
    for asked, examples in ((cases, cases), (cases, originals), (originals, cases)):
        for question, given in ask(service, asked, examples, 7).items():
            assert len(given) == 7
            assert question.strip()[:2].lower() not in {each.strip()[:2].lower() for each in given}


def test_a_shared_instruction_or_id_is_not_the_same_question(service):
    cases = [{"id": n, "input": "Classify", "note": f"text {n}", "reference": "yes"} for n in range(3)]
    given = ask(service, cases, [case | {"by": "ann"} for case in cases], 2, user="{{ note }}")
    assert given["text 1"] == ["text 0", "text 2"]
    numbered = [case | {"id": n} for n, case in enumerate(rows("x", 2))]
    assert ask(service, cases[:1], numbered, 2) == {"Classify": ["x0", "x1"]}
    assert ask(service, cases[:2], numbered, 1, user="{{ id }}{{ input }}") == {
        "0Classify": ["1x1"],
        "1Classify": ["0x0"],
    }


def test_a_target_s_examples_replace_a_task_s_which_replace_the_suite_s(project, service):
    project.cases(rows("a", 1, task="a") + rows("b", 1, task="b"))
    project.cases(rows("file", 1), "dev.jsonl")
    gaugeline.import_dataset(project.cases(rows("stored", 1), "kept.jsonl"), name="kept")
    own = {"examples": {"dataset": {"cases": rows("own", 1)}, "count": 1}}
    project.suite(
        prompt={"examples": {"dataset": "dev.jsonl", "count": 1}},
        task_tree={"a": {}, "b": {"prompt": {"examples": {"dataset": "kept@1", "count": 1}}}},
        targets={"t": service.target(matrix={"prompt": {"same": {}, "own": own, "none": {"examples": None}}})},
    )
    for target, a, b in (("t-same", ["file0"], ["stored0"]), ("t-own", ["own0"], ["own0"]), ("t-none", [], [])):
        assert project.cli("run", "suite.yaml", "--target", target).code == 0
        assert shown(service) == {"a0": a, "b0": b}


def test_a_run_pins_the_examples_that_it_uses(project, service):
    project.cases(rows("q", 30))
    project.cases(rows("q", 300), "dev.jsonl")
    project.suite(targets={"bot": service.target()}, prompt={"examples": {"dataset": "dev.jsonl"}})
    assert project.cli("run", "suite.yaml", "--name", "whole").code == 0
    expected, reply = shown(service), service.reply
    assert project.cli("run", "suite.yaml", "--reuse", "whole").code == 0
    assert not service.calls
    service.reply = lambda call: error(400) if int(call.input[1:]) % 3 == 0 else reply(call)
    project.cli("run", "suite.yaml", "--name", "first")

    project.cases(rows("new", 5), "dev.jsonl")
    service.reply, service.calls = reply, []
    assert project.cli("resume", "first", "--json").run["errors"] == 0
    assert shown(service) == {f"q{n}": expected[f"q{n}"] for n in range(0, 30, 3)}
    assert project.cli("run", "suite.yaml", "--name", "second").code == 0
    assert "5 from dev.jsonl" in project.cli("compare", "first", "second").out
    assert "5 from dev.jsonl" not in project.cli("compare", "first", "whole").out
    (project.folder / "dev.jsonl").unlink()
    assert project.cli("rescore", "first").code == 0
    service.calls.clear()
    try_prompt("first", cases=["q0"], user="{{ input }}!")
    assert shown(service) == {"q0!": [f"{example}!" for example in expected["q0"]]}

    assert project.cli("runs", "export", "first", "--out", "run.zip").code == 0
    with ZipFile("run.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist())).decode(errors="replace")
    assert content.count('"related"') in (5, 6)  # five, and one in place of a case that is among them
    assert all(f'"={example}"' in content for example in expected["q0"])


def test_the_forecast_counts_their_tokens(project, service):
    project.cases(rows("q", 10))
    project.cases(rows("x", 4, reference="word " * 100), "dev.jsonl")
    target = service.target(prompt={"examples": {"dataset": "dev.jsonl"}}, matrix={"prompt.examples.count": [0, 4]})
    forecast = gaugeline.check(project.suite(targets={"t": target})).targets
    assert forecast["t-count=0"].input_tokens < 200
    assert 4_000 < forecast["t-count=4"].input_tokens < 8_000  # 10 cases, with 4 examples of 100 words


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        (rows("q", 3), "needs 3 examples, but .* has 2 for this case"),
        (rows("x", 3, task="other"), "has 0 for this case"),
        (rows("x", 3), "example 'x.'.*town"),
        ([], "the examples"),
    ],
)
def test_unusable_examples_are_refused_before_any_call(service, examples, message):
    examples = [case | {"town": "Bonn"} if case["id"][0] == "q" else case for case in examples]
    with pytest.raises(InputError, match=message):
        ask(service, rows("q", 2, town="Ulm"), examples, 3, user="{{ input }} {{ town }}")
    assert not service.calls


def test_a_target_that_cannot_take_examples_is_refused(service):
    prompt = {"examples": {"dataset": {"cases": rows("x", 5)}}}
    application = {"provider": "http", "url": service.url, "body": {"q": "{{ input }}"}}
    for target in (lambda case: "", application):
        with pytest.raises(InputError, match="cannot be sent examples"):
            evaluate(rows("q", 1), target, ["exact"], prompt=prompt)
    assert evaluate(rows("q", 1), {"function": str, "prompt": {"examples": None}}, ["exact"], prompt=prompt)


def test_a_submitted_suite_carries_its_examples(project, service):
    project.cases(rows("q", 2))
    project.write("data/dev.csv", "question,reference\nx,X\n")
    register(project, "app", service.target())
    project.suite(
        targets={"app": {"provider": "registered"}}, prompt={"examples": {"dataset": "data/dev.csv", "count": 1}}
    )
    job = gaugeline.submit("suite.yaml")
    (project.folder / "data/dev.csv").unlink()
    gaugeline.cancel_job(job.id)
    gaugeline.resume("latest")
    assert shown(service) == {"q0": ["x"], "q1": ["x"]}
