"""Preflight warns when a target's template is sent in place of a task's."""

import pytest

import gaugeline
from support.service import Service


@pytest.mark.parametrize(
    ("prompt", "hidden"),
    [
        ({"system": "Be brief."}, "`system` template of target 'm' replaces that of the tasks refund, ship."),
        ({"system": "Refunds."}, "`system` template of target 'm' replaces that of the task ship."),
        ({"user": "Q: {{ input }}"}, None),
        (None, None),
    ],
)
def test_a_hidden_template_is_named(project, prompt, hidden):
    tree = {"refund": {"prompt": {"system": "Refunds."}}, "ship": {"prompt": {"system": "Parcels."}}, "other": {}}
    project.cases({"input": task, "reference": "ok", "task": task} for task in tree)
    with Service() as service:
        warnings = gaugeline.check(project.suite(targets={"m": service.target(prompt=prompt)}, task_tree=tree)).warnings
    assert [hidden in each for each in warnings] == [True] * bool(hidden)


def test_a_matrix_is_warned_of_once(project):
    project.cases([{"input": "q", "reference": "a", "task": "refund"}])
    matrix = {"model": ["a", "b"], "prompt.system": ["Be brief.", "Be kind."]}
    tree = {"refund": {"prompt": {"system": "Refunds only."}}}
    with Service() as service:
        suite = project.suite(targets={"bot": service.target(matrix=matrix)}, task_tree=tree)
        [warning] = gaugeline.check(suite).warnings
    assert "template of target 'bot' replaces" in warning
