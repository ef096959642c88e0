"""One metric, run on cases with recorded answers."""

from gaugeline.scorers.reasons import explain_reason


def attempt(project, metric, cases, **keys):
    project.cases([{"input": f"q{number}"} | case for number, case in enumerate(cases)])
    project.suite(metrics={"m": metric}, **keys)
    return project.cli("run", "suite.yaml", "--json")


def scored(project, metric, cases, **keys):
    """The metric's figure, and each answer's score."""
    outcome = attempt(project, metric, cases, **keys)
    assert outcome.code == 0, outcome.err
    return outcome.run["metrics"]["m"], [line["scores"].get("m") for line in project.answers()]


def assert_reasons(project, metric, table, field="reference", **shared):
    """`table` lists answers by the reason that they must get; a pair is the case's `field`, then the answer."""
    rows = [(reason, row) for reason, rows in table.items() for row in rows]
    cases = [
        shared | ({"answer": row} if isinstance(row, str) else {field: row[0], "answer": row[1]}) for _, row in rows
    ]
    figure, scores = scored(project, metric, cases)
    wrong = [(row, score) for (reason, row), score in zip(rows, scores, strict=True) if score["reason"] != reason]
    assert not wrong, "\n".join(map(str, wrong))
    assert metric["scorer"] == "python" or all(map(explain_reason, table)), "explain it in reasons.toml"
    return figure


def refused(project, metric, cases):
    outcome = attempt(project, metric, cases)
    assert outcome.code == 2
    return outcome.err


def replied(project, metric, cases):
    """As `scored`, with each case's column `reply` giving all the parts of its answer."""
    project.write("app.py", "from gaugeline.core.answer import Answer\ndef f(case): return Answer(**case.reply)")
    return scored(project, metric, cases, targets={"app": {"provider": "python", "function": "app.py:f"}})
