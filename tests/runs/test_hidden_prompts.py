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
