"""Runs to label, and the labels that people would give them."""

import csv
import io
from contextlib import closing, contextmanager

from gaugeline.auth.workspace import Workspace
from gaugeline.runs.lookup import find_run
from gaugeline.runs.queries.labels import LabelQueries

HEADER = ("case_id", "metric", "annotator", "label")


def recorded(project, size=40, name="first", wrong=(), tasks=1, **suite):
    """Cases c0, c1, … whose answers are right unless their number is in `wrong`."""
    project.cases(
        {"id": f"c{n}", "input": f"question {n}", "reference": "yes", "answer": "no" if n in wrong else "yes"}
        | ({"task": f"t{n % tasks}"} if tasks > 1 else {})
        for n in range(size)
    )
    project.suite(**suite)
    return project.cli("run", "suite.yaml", "--name", name, "--json").run


def label(project, run, rows, *options, header=HEADER):
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    project.write("labels.csv", text.getvalue().encode())
    return project.cli("review", "import", run, "labels.csv", "--json", *options)


def label_all(project, run, items, verdict="pass", by="ann"):
    outcome = label(project, run, [(item["case_id"], item["metric"], by, verdict) for item in items])
    assert outcome.code == 0, outcome.err


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def sit_down(page, address, name):
    page.goto(address)
    page.fill("[name=reviewer]", name)
    press(page, "Enter")


@contextmanager
def stored(run):
    with closing(Workspace.local()) as place:
        yield LabelQueries.of(place.store), find_run(place.store, run)


def settled(run):
    """By case id, for runs with one metric and one repeat."""
    with stored(run) as (labels, found):
        return {verdict.labels[0].case_id: verdict for verdict in labels.consensus(found).values()}


def history(run):
    with stored(run) as (labels, found):
        return labels.all(found)
