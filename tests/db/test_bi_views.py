import re
import secrets
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import gaugeline
from support.postgres import administer, empty_store

pytestmark = pytest.mark.both_databases

PAGE = (Path(__file__).parents[2] / "docs/sql.md").read_text()
ODD = 'a\0b \\u0000 \\\\ "好"'


def query(sql):
    with closing(gaugeline.Workspace.local()) as place, place.store.database.reading() as connection:
        return [dict(row) for row in connection.exec_driver_sql(sql).mappings()]


def release(project):
    """`new` gets the first 12 of 40 wrong, all in the first of two tasks, and is signed off."""
    project.cases(
        {"id": f"c{n:02}", "input": f"问题 {n}", "reference": "yes", "task": "退款" if n < 20 else "a.b"}
        | {"old": "yes", "new": ODD if n < 12 else "yes"}
        for n in range(40)
    )
    project.suite(name="shop", targets={name: {"provider": "recorded", "column": name} for name in ("old", "new")})
    project.cli("run", "suite.yaml", "--target", "old", "--name", "old")
    run = project.cli("run", "suite.yaml", "--target", "new", "--name", "new", "--against", "old", "--json").run
    assert [row["signed_off_by"] for row in query("SELECT * FROM bi_verdicts")] == [None]
    assert project.cli("signoff", "old", "new", "--by", "李雷", "--reason", "known", "--rollback", "revert").code == 0
    return run


def test_the_documented_columns_and_examples(project, database):
    run = release(project)
    of_the_run = ["workspace", "run_id", "run_name", "suite", "target", "created_at"]
    documented = re.findall(r"^\| `(bi_\w+)` \|.*\|(.*)\|$", PAGE, re.MULTILINE)
    assert len(documented) == 7
    for view, columns in documented:
        expected = (of_the_run if view != "bi_verdicts" else []) + re.findall(r"`(\w+)`", columns)
        assert list(query(f"SELECT * FROM {view}")[0]) == expected

    examples = ([tuple(row.values()) for row in query(sql)] for sql in re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL))
    trend, weakest, reasons, failures, overridden = examples
    assert [row[1:3] for row in trend] == [("old", 100), ("new", 70)]
    assert trend[1][3:] == pytest.approx((run["overall"]["low"], run["overall"]["high"]))
    assert weakest == [("退款", "correct", 40, 20), ("a.b", "correct", 100, 20)]
    assert reasons == [("correct", *run["metrics"]["correct"]["reasons"], 12)]
    assert failures == [(f"c{n:02}", f"问题 {n}", ODD.replace("\0", "\ufffd"), "correct") for n in range(12)]
    assert overridden == [("new", "block", pytest.approx(-30), "李雷")]
    assert query("SELECT cases, scored, answers, errors FROM bi_runs")[0] == {
        "cases": 40,
        "scored": 40,
        "answers": 40,
        "errors": 0,
    }
    tasks = query("SELECT task, weight, score FROM bi_task_scores WHERE run_name = 'new' ORDER BY score")
    assert tasks == [{"task": "退款", "weight": 0.5, "score": 40}, {"task": "a.b", "weight": 0.5, "score": 100}]

    # Gating under another scorer gives both runs a second score for each answer, which is not their own.
    targets = {"new": {"provider": "recorded", "column": "new"}}
    project.suite(name="shop", targets=targets, metrics={"correct": {"scorer": "contains"}})
    project.cli("run", "suite.yaml", "--against", "old")
    assert query("SELECT count(*) AS n FROM scores") == [{"n": 200}]
    assert query("SELECT count(*) AS n FROM bi_answer_scores") == [{"n": 120}]


def test_the_documented_role_reads_figures_and_no_text(project, postgres_url, monkeypatch):
    role = f"grafana_{secrets.token_hex(4)}"
    try:
        with empty_store() as url, psycopg.connect(url, autocommit=True) as connection:
            monkeypatch.setenv("GAUGELINE_DB", url)
            release(project)
            connection.execute(re.search(r"```pgsql\n(.*?)```", PAGE, re.DOTALL)[1].replace("grafana", role))
            connection.execute(f"SET ROLE {role}")
            assert connection.execute("SELECT score FROM bi_metric_scores ORDER BY 1").fetchall() == [(70,), (100,)]
            for closed in ("bi_answers", "answers"):
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(f"SELECT * FROM {closed}")
    finally:
        administer(f"DROP ROLE IF EXISTS {role}")
