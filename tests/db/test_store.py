import sqlite3
from contextlib import closing, nullcontext

import pytest

import gaugeline
from gaugeline.db.store import Store
from support.postgres import empty_database

pytestmark = pytest.mark.both_databases


def test_the_main_job_on_either_database(project, database):
    odd = "'; DROP TABLE runs; -- %s :name 好"
    project.cases([{"input": f"{n} {odd}", "reference": "yes", "big": 2**70, "notes": "x" * 3000} for n in range(250)])
    project.write(
        "app.py",
        """
        def old(case): return "yes"
        def new(case): return "yes" if int(case.input.split()[0]) >= 20 else f"{case.big}\\0\\ud800{case.input}"
        """,
    )
    project.suite(targets={name: {"provider": "python", "function": f"app.py:{name}"} for name in ("old", "new")})
    assert project.cli("run", "suite.yaml", "--name", odd).code == 0
    assert project.cli("baseline", "set", "prod", f"{odd}/old").code == 0
    outcome = project.cli("run", "suite.yaml", "--target", "new", "--against", "prod", "--reuse", odd, "--json")
    assert (outcome.code, outcome.run["comparison"]["regressed"]) == (4, 20)
    assert project.cli("rescore", "latest", "--json").run["overall"]["score"] == 92
    assert project.answers()[0]["output"].startswith(str(2**70))
    assert project.answers()[0]["output"].endswith(f"\ufffd0 {odd}")


def test_a_workspace_sees_only_its_own(project, database):
    project.cases([{"input": "q", "reference": "a", "answer": "a"}])
    with closing(gaugeline.Workspace.local()) as ours:
        theirs = gaugeline.Workspace(Store(ours.store.database, "theirs"), "them")
        run = gaugeline.run(project.suite(), name="first", workspace=ours)
        gaugeline.set_baseline("prod", run, workspace=ours)
        for reference in (run.id, "first", "prod", "latest"):
            with pytest.raises(gaugeline.InputError):
                gaugeline.show_run(reference, workspace=theirs)
        with pytest.raises(gaugeline.InputError):
            gaugeline.run(project.suite(dataset="cases@1"), workspace=theirs)


@pytest.fixture
def no_store_yet(database, monkeypatch):
    with empty_database() if database == "postgresql" else nullcontext("") as url:
        monkeypatch.setenv("GAUGELINE_DB", url)
        yield


def test_processes_that_start_together_on_a_new_store_all_finish(project, no_store_yet):
    project.cases([{"input": f"q{n}", "reference": "a", "answer": "a"} for n in range(1000)])
    project.suite()
    processes = [project.spawn("run", "suite.yaml") for _ in range(3)]
    assert [(process.communicate()[1].count("Traceback"), process.returncode) for process in processes] == [(0, 0)] * 3
    runs = project.cli("runs", "list", "--json").json["runs"]
    assert [(run["answers"], run["datasets"]) for run in runs] == [(1000, ["cases@1"])] * 3


@pytest.mark.sqlite_only
def test_a_newer_or_broken_store_is_refused_untouched(project):
    project.cli("runs", "list")
    file = project.folder / ".gaugeline/gaugeline.db"
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    for content, cause in [(file.read_bytes(), "a newer Gaugeline"), (b"not a database" * 99, "not a database")]:
        file.write_bytes(content)
        outcome = project.cli("runs", "list")
        assert outcome.code != 0 and cause in outcome.err and file.read_bytes() == content
