import json
import re

import pytest

from gaugeline.auth.workspace import authorize
from gaugeline.runs.lookup import find_run
from gaugeline.runs.queries.results import ResultQueries
from support.service import Service

RUBRIC = """
metric: polite
scope: Whether the answer is polite.
label_values: [pass, fail]
pass_rule: [It is friendly.]
fail_rule: [It insults the user.]
reasons: {rude: it insults, curt: it is too abrupt}
"""


class Judged:
    """A suite of recorded answers, with one metric that a mock service judges."""

    rubric = RUBRIC

    def __init__(self, project, service):
        self.project, self.service = project, service
        project.write("rubric.yaml", RUBRIC)

    @staticmethod
    def verdict(label, reason="as the rubric says", **more):
        return json.dumps({"reason": reason, "label": label, **more}, ensure_ascii=False)

    @staticmethod
    def shown(call, tag="answer"):
        found = re.search(rf"<({tag}-[0-9a-f]{{16}})>\n(.*?)\n</\1>", call.input, re.S)
        return found and found[2]

    def run(self, cases, reply, *options, metric=None, judge=None, **keys):
        self.service.reply = reply if callable(reply) else lambda call: reply
        cases = [{"answer": each} if isinstance(each, str) else each for each in cases]
        self.project.cases([{"id": f"c{index}", "input": f"q{index}"} | each for index, each in enumerate(cases)])
        suite = {
            "judges": {"main": self.service.target(**judge or {})},
            "metrics": {"m": {"scorer": "judge", "rubric": "rubric.yaml"} | (metric or {})},
        }
        self.project.suite(**suite | keys)
        return self.project.cli("run", "suite.yaml", "--json", *options)

    def latest(self):
        with authorize(None) as workspace:
            return find_run(workspace.store, "latest")

    def scores(self, metric="m"):
        """Of the latest run, by case id and then repeat."""
        with authorize(None) as workspace:
            store = workspace.store
            run = find_run(store, "latest")
            records = sorted(ResultQueries.of(store).records(run, range(run.cases)), key=lambda record: record.case.id)
        return [scores[metric] for record in records for _, scores in sorted(record.scores.items()) if metric in scores]


@pytest.fixture
def judged(project):
    with Service() as service:
        yield Judged(project, service)
