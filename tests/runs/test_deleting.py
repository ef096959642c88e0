import time
from contextlib import closing

import pytest
from sqlalchemy import select

import gaugeline
from gaugeline.db.schema import metadata
from gaugeline.db.store import Store
from support.server import old_and_new

pytestmark = pytest.mark.both_databases


def contents():
    with closing(gaugeline.Workspace.local()) as place, place.store.database.reading() as connection:
        return {table.name: sorted(connection.execute(select(table)), key=repr) for table in metadata.sorted_tables}


def names(runs):
    return sorted(run["name"] for run in runs)


def run_with_blobs(project, name, **options):
    """Its requests are large, and its scorer reads a file. Both depend on the first letter of its name."""
    project.cases(
        [{"id": n + group, "input": n + group + "长" * 3000, "group": group} for n in "012" for group in "ab"]
    )
    project.write("app.py", "def answer(case): return '{}'")
    project.write("form.json", f'{{"title": "{name[0]}"}}')
    targets = {"app": {"provider": "python", "function": "app.py:answer"}}
    metrics = {"valid": {"scorer": "json", "schema": "form.json"}}
    suite = project.suite(targets=targets, metrics=metrics)
    return gaugeline.run(suite, name=name, where={"group": name[0]}, **options)


def test_deleting_leaves_the_store_as_it_was_before_the_runs(project, database):
    run_with_blobs(project, "a1")
    with closing(gaugeline.Workspace.local()) as place:
        run_with_blobs(project, "b0", workspace=gaugeline.Workspace(Store(place.store.database, "theirs"), "them"))
    before = contents()
    for name in ("a2", "b1"):
        run_with_blobs(project, name)
    project.write("labels.csv", "case_id,metric,annotator,label\n0b,valid,ann,pass\n")
    assert project.cli("review", "import", "b1", "labels.csv").code == 0
    assert len(contents()["blobs"]) == len(before["blobs"]) + 4
    assert "people have labelled its answers" in project.cli("runs", "delete", "a2", "b1").err
    assert names(project.cli("runs", "delete", "a2", "b1", "--force", "--json").json["deleted"]) == ["a2", "b1"]
    after = contents()
    assert [table for table in before if after[table] != before[table] and table != "audit"] == []
    [event] = (row for row in after["audit"] if row.action == "run.delete")
    assert event.subject.count("run ") == 2


def test_what_releases_rest_on_is_spared_unless_asked(project, database):
    old_and_new(project)
    for name in ("ancient", "signed", "earlier", "current", "idle"):
        project.cli("run", "suite.yaml", "--target", "old", "--name", name)
    project.cli("baseline", "set", "prod", "ancient")
    project.cli("baseline", "set", "prod", "old")
    project.cli("gate", "old", "new")
    project.cli("signoff", "old", "new", "--by", "Li", "--reason", "known", "--rollback", "revert")
    for name in ("new", "earlier", "current"):
        project.cli("baseline", "set", "prod", name)
    before = contents()

    refused = project.cli("runs", "delete", "idle", "prod")
    assert refused.code == 2 and "it is the baseline prod" in refused.err
    assert project.cli("runs", "delete", "--older-than", 1).out == "Nothing to delete\n"
    assert project.cli("runs", "delete", "--older-than", 0, "--dry-run").out.count("Would delete") == 3
    assert contents()["runs"] == before["runs"]

    swept = project.cli("runs", "delete", "--older-than", 0, "--suite", "shop", "--json").json
    assert names(swept["deleted"]) == ["ancient", "idle", "signed"]
    assert {run["name"]: run["why"] for run in swept["kept"]} == {
        "current": "it is the baseline prod",
        "earlier": "it has been the baseline prod since the last sign-off",
        "new": "it has been the baseline prod since the last sign-off",
        "old": "Li signed off a release with it",
    }
    assert "Baseline prod is now run" in project.cli("runs", "delete", "prod", "--force").out
    assert "Baseline prod is now unset" in project.cli("runs", "delete", "earlier", "new", "old", "--force").out
    after = contents()
    assert (after["runs"], after["decisions"], after["baselines"]) == ([], before["decisions"], before["baselines"])
    [release] = project.cli("releases", "list", "--json").json["releases"]
    assert project.cli("releases", "show", release["id"]).code == 0


def test_a_run_in_progress_stays_until_its_process_is_dead(project):
    project.cases([{"input": "q", "reference": "a"}])
    project.write(
        "app.py", "import pathlib, time\ndef answer(case):\n pathlib.Path('asked').touch()\n time.sleep(60)\n"
    )
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer"}})
    with project.spawn("run", "suite.yaml") as process:
        try:
            while not (project.folder / "asked").exists():
                assert process.poll() is None
                time.sleep(0.05)
            refused = project.cli("runs", "delete", "latest", "--force")
            assert refused.code == 2 and "it is in progress" in refused.err
        finally:
            process.kill()
    assert project.cli("runs", "delete", "latest").out.startswith("Deleted")


def test_the_anchors_of_a_run_that_stays_stay_too(project):
    project.cases([{"input": f"q{n}", "reference": "a", "answer": "a"} for n in range(5)])
    recorded = {"provider": "recorded", "column": "answer"}
    project.suite(targets={"app": recorded, "fixed": recorded | {"anchor": True}})
    for name in ("first", "second", "third"):
        assert project.cli("run", "suite.yaml", "--name", name).code == 0
    project.cli("baseline", "set", "prod", "third")
    kept = project.cli("runs", "delete", "--older-than", 0, "--json").json["kept"]
    assert names(kept) == ["first/fixed", "third", "third/fixed"]


def test_a_run_can_come_back_and_its_archives_code_never_runs(project):
    run_with_blobs(project, "a")
    project.cli("runs", "export", "a", "--out", "a.zip")
    with closing(gaugeline.Workspace.local()) as server:
        assert gaugeline.export_run("a", "again.zip", workspace=server)
        project.cli("runs", "delete", "a")
        assert project.cli("runs", "delete", "a.zip").code == 2
        run_with_blobs(project, "b")
        project.cli("runs", "import", "a.zip")
        gaugeline.report("a", "a.jsonl", workspace=server)
        assert len((project.folder / "a.jsonl").read_text().splitlines()) == 3
    rescored = project.cli("rescore", "a", "--suite", "suite.yaml", "--json").run["id"]
    assert project.cli("runs", "delete", "a").code == 0
    assert "came from an archive" in project.cli("resume", rescored).err


@pytest.mark.parametrize(
    "arguments",
    [(), ("old", "--older-than", 0), ("--older-than", 0, "--force"), ("--older-than=-1",), ("old", "--suite", "shop")],
)
def test_an_unclear_order_deletes_nothing(project, arguments):
    assert "--older-than" in project.cli("runs", "delete", *arguments).err
