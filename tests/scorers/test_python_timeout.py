import threading

import pytest

from gaugeline.scorers.guards import MAX_STUCK, Deadline, DeadlineExceededError
from support.scoring import scored

SLOW = """
import asyncio, time

def blocking(case, answer):
    time.sleep(3 if answer.output == "slow" else 0)
    return True

async def waiting(case, answer):
    await asyncio.sleep(3 if answer.output == "slow" else 0)
    return True
"""


def reasons(project, function, answers):
    project.write("checks.py", SLOW)
    metric = {"scorer": "python", "function": f"checks.py:{function}", "timeout": 0.3}
    return [score["reason"] for score in scored(project, metric, [{"answer": each} for each in answers])[1]]


@pytest.mark.parametrize("function", ["blocking", "waiting"])
def test_an_overdue_call_leaves_its_answer_unscored_and_the_run_alive(project, function):
    assert reasons(project, function, ["a", "slow", "b"]) == ["passed", "timeout", "passed"]


def test_a_function_that_never_returns_is_not_waited_for_again_and_again():
    released, calls, deadline = threading.Event(), [], Deadline(0.05)
    for _ in range(10):
        with pytest.raises(DeadlineExceededError):
            deadline.call(lambda: calls.append(1) or released.wait())
    released.set()
    assert len(calls) == MAX_STUCK
