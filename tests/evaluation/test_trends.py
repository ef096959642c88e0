"""A suite's scores over time."""

import re

import pytest

from support.server import server, serving, shared_project
from support.service import Service

pytestmark = pytest.mark.both_databases

__all__ = ["server"]

RUBRIC = "{metric: fair, scope: s, label_values: [pass, fail], pass_rule: [good], fail_rule: [bad]}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with shared_project(tmp_path_factory) as project, Service(lambda _: '{"label": "pass", "reason": "ok"}') as judge:

        def run(name, right, model="one", *options, **scorer):
            project.cases(
                {
                    "id": n,
                    "task": "ab"[n % 2],
                    "input": f"q{n}",
                    "reference": "y",
                    "then": "y",
                    "answer": "yn"[n >= right],
                }
                for n in range(10)
            )
            targets = {"app": {"provider": "recorded", "column": "answer"}}
            targets["anchor"] = {"provider": "recorded", "column": "then"}
            metrics = {"correct": {"scorer": "exact", **scorer}, "fair": {"scorer": "judge", "rubric": "rubric.yaml"}}
            project.suite(targets=targets, metrics=metrics, judges={"main": judge.target(model=model)})
            outcome = project.cli("run", "suite.yaml", "--name", name, *options)
            assert outcome.code == 0, outcome.err

        project.write("rubric.yaml", RUBRIC)
        run("first", 8)
        run("fewer", 5)
        run("judged", 5, "two")
        run("part", 5, "two", "--where", "task=a", ignore_case=True)
        project.cli("baseline", "set", "main", "first")
        with serving(project) as server:
            yield server


def pen_moves(page):
    """M where the first target's line starts anew, and L where it goes on."""
    return re.sub("[^ML]", "", re.search(r'<g class="colour-0">.*?<path d="(.*?)"', page, re.DOTALL)[1])


def test_scores_and_what_changed(site):
    points = site.get("/api/v1/trends?target=app&metric=correct").json["points"]
    assert [(each["name"], each["score"], each["marks"], each["partial"]) for each in points] == [
        ("first", 80, ["baseline"], False),
        ("fewer", 50, ["dataset"], False),
        ("judged", 50, [], False),
        ("part", 60, ["scorer"], True),
    ]
    assert (points[0]["low"], points[0]["high"]) == pytest.approx((44.39, 97.48), abs=0.01)  # Clopper–Pearson, 8 of 10
    assert points[1]["calibrated"]["score"] == 50
    assert points[1]["calibrated"]["high"] > points[1]["high"]


def test_a_window_knows_the_run_before_it(site):
    found = site.get("/api/v1/trends?target=app&task=b&metric=correct&limit=1&offset=2").json
    assert (found["total"], [(each["score"], each["marks"]) for each in found["points"]]) == (4, [(40, ["dataset"])])


def test_a_run_without_the_figure_is_no_zero(site):
    assert site.get("/api/v1/trends?target=app&task=b").json["points"][-1]["score"] is None
    assert site.get("/trends?target=app&task=b").text.count("<circle cx=") == 3 + 1  # and the logo


def test_the_drawing_has_its_marks_and_calibrated_line(site):
    shown = site.get("/trends?target=app").text
    assert re.findall(r'class="across flag"[^>]*>(\w+)<', shown) == ["B", "D", "J", "S"]
    assert '<path class="calibrated"' in shown
    assert pen_moves(shown) == "MLM"


APP = """
from pathlib import Path

def answer(case):
    if case.task == "hard" and Path(__file__).with_name("down").exists():
        raise RuntimeError("down")
    return "y" if case.task == "easy" else "n"
"""


def test_runs_that_cannot_be_compared_are_marked_and_break_the_line(project, server):
    def run(name, *options, easy=1, hard=1, tree=True, **metrics):
        project.suite(
            targets={"app": {"provider": "python", "function": "app.py:answer"}},
            metrics={"correct": {"scorer": "exact"}} | metrics,
            task_tree={"easy": {"weight": easy}, "hard": {"weight": hard}} if tree else None,
        )
        project.cli("run", "suite.yaml", "--name", name, *options)

    project.write("app.py", APP)
    project.cases({"input": f"q{n}", "task": ("easy", "hard")[n % 2], "reference": "y"} for n in range(10))
    run("first")
    run("doubled", easy=2, hard=2)
    run("reweighted", easy=3)
    run("untreed", tree=False)
    down = project.write("down", "")
    run("failing", tree=False)
    down.unlink()
    run("recovered", tree=False)
    run("limited", "--limit", "4", tree=False)
    run("whole", tree=False)
    run("added", tree=False, short={"scorer": "length", "max": 5})
    run("lighter", tree=False, short={"scorer": "length", "max": 5, "weight": 0.25})

    def marks(query=""):
        return {
            each["name"]: each["marks"] for each in server.get(f"/api/v1/trends{query}").json["points"] if each["marks"]
        }

    weights, errors = ["weights"], {"failing": ["errors"]}
    assert marks() == {"reweighted": weights, "untreed": weights, "added": ["metrics"], "lighter": weights} | errors
    assert marks("?task=easy") == {"added": ["metrics"], "lighter": weights} | errors
    assert marks("?metric=correct") == errors
    points = server.get("/api/v1/trends").json["points"]
    assert [(each["name"], each["score"]) for each in points if not each["comparable"]] == [
        ("failing", 100),
        ("limited", 50),
    ]
    page = server.get("/trends").text
    assert pen_moves(page) == "MLMMMMMM"
    assert page.count(' partial"><title>') == 2 and "<b>100.0</b>" not in page
