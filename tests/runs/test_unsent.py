import pytest

from support.service import Service

ROW = {"stem": "Which is a fruit?", "options": ["Leek", "Pear"], "passage": "Pears grow on trees.", "reference": "B"}


def warnings(project, row=ROW, target=None, **keys):
    dataset = {"file": project.cases([row]).name, "map": {"input": "stem"}}
    with Service() as service:
        outcome = project.cli(
            "check", project.suite(dataset=dataset, targets={"bot": target or service.target()}, **keys)
        )
    assert outcome.code == 0, outcome.err
    return " ".join(outcome.err.split())


def test_options_and_a_passage_that_are_not_sent_are_named(project):
    assert "target 'bot' is not sent 'options', 'passage', which may be part of the question" in warnings(project)


def test_a_column_that_the_prompt_names_is_sent(project):
    assert "is not sent 'passage'," in warnings(project, prompt={"user": "{{ input }} {{ options }}"})
    assert not warnings(project, prompt={"system": "{{ passage }}", "user": "{{ input }} {{ options }}"})


def test_options_in_columns_of_their_own(project):
    row = {"stem": "哪个是水果？", "选项A": "韭菜", "选项B": "梨", "reference": "B", "city": "上海"}
    assert "is not sent '选项A', '选项B', which" in warnings(project, row)


def test_options_that_the_input_holds_are_sent_once(project):
    row = {"stem": "Which is a fruit? A. Leek B. Pear", "options": "['Leek', 'Pear']", "reference": "B"}
    assert not warnings(project, row)
    assert "sent the options twice" in warnings(project, row, prompt={"user": "{{ input }} {{ options }}"})


@pytest.mark.parametrize("target", [{"provider": "recorded"}, {"provider": "python", "function": "app.py:answer"}])
def test_targets_that_get_no_prompt_raise_no_warning(project, target):
    project.write("app.py", "def answer(case):\n    return 'B'\n")
    assert not warnings(project, ROW | {"answer": "B"}, target)
