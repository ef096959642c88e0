from contextlib import closing

import pytest

import gaugeline
from support.team import PICTURE, admin, events

pytestmark = pytest.mark.both_databases


def add_version(project, size, *options):
    project.cases({"input": f"问题 {n}", "reference": "是", "answer": "是", "images": [PICTURE]} for n in range(size))
    return project.cli("dataset", "import", "cases.jsonl", "--name", *options)


@pytest.mark.usefixtures("database")
def test_a_dataset_is_private_until_it_is_published(project, monkeypatch):
    def enter(name):
        monkeypatch.setenv("GAUGELINE_WORKSPACE", name)

    def shown(name):
        outcome = project.cli("dataset", "show", name, "--json")
        return (outcome.json["dataset"], outcome.json["cases"]) if outcome.code == 0 else None

    for name in ("core", "shop"):
        enter(name)
        assert "there is no workspace" in project.cli("runs", "list").err
        assert admin(project, "workspace", "add", name).code == 0
    enter("core")
    for size, options in ((2, ("--tag", "frozen")), (3, ()), (4, ())):
        assert add_version(project, size, "golden", *options).code == 0
    enter("shop")
    assert (shown("golden"), shown("core:golden")) == (None, None)

    assert admin(project, "dataset", "publish", "golden", "--workspace", "core").code == 0
    assert [shown(f"core:golden{pin}") for pin in ("", "@frozen")] == [("core:golden@3", 4), ("core:golden@1", 2)]
    project.suite(dataset="core:golden")
    assert project.cli("run", "suite.yaml").code == 0
    assert "read-only" in add_version(project, 9, "core:golden").err
    assert "read-only" in project.cli("dataset", "tag", "core:golden", "mine").err
    assert "another workspace" in admin(project, "dataset", "publish", "core:golden").err

    enter("core")
    assert project.cli("runs", "list", "--json").json["runs"] == []
    add_version(project, 5, "golden")
    enter("shop")
    assert shown("core:golden") == ("core:golden@4", 5)

    assert admin(project, "dataset", "withdraw", "golden", "--workspace", "core").code == 0
    assert (shown("core:golden@2"), shown("core:golden@3")) == (None, ("core:golden@3", 4))
    assert project.cli("runs", "export", "latest", "--out", "run.zip").code == 0  # which needs the pictures


@pytest.mark.usefixtures("database")
def test_the_database_refuses_to_change_the_audit(project):
    gaugeline.add_workspace("core")
    before = events(project)
    with closing(gaugeline.Workspace.local()) as place:
        with place.store.database.reading() as connection:
            sqlite = connection.dialect.name == "sqlite"
        other = "REPLACE INTO audit SELECT * FROM audit" if sqlite else "TRUNCATE audit"
        for statement in ("UPDATE audit SET actor = 'x'", "DELETE FROM audit", other):
            with pytest.raises(gaugeline.Stopped, match="only ever added to"), place.store.database.writing() as it:
                it.exec_driver_sql(statement)
    assert events(project) == before != []


def test_someone_alone_has_only_their_changes_recorded(project):
    project.cases([{"input": "a", "reference": "b", "answer": "b"}])
    project.suite()
    run = project.cli("run", "suite.yaml", "--json").run
    assert project.cli("runs", "show", "latest").code == 0
    assert [(each["action"], each["subject"]) for each in events(project)] == [("run.start", f"run {run['id']}")]


def test_a_verb_that_states_no_need_is_for_admins(project):
    from gaugeline.auth.models import ROLES
    from gaugeline.auth.workspace import authorize

    with closing(gaugeline.Workspace.local()) as owner:
        with pytest.raises(gaugeline.Forbidden), authorize(gaugeline.Workspace(owner.store, "a", ROLES["editor"])):
            pass
        with authorize(gaugeline.Workspace(owner.store, "a", ROLES["admin"])) as place:
            assert place.actor == "a"


def test_a_blank_name_is_not_the_default_workspace(project):
    assert "there is no workspace" in project.cli("admin", "member", "list", "--workspace", " ").err
