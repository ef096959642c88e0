import json
import re
from contextlib import closing
from zipfile import ZipFile

import pytest

from gaugeline import InputError, NotFound, Workspace, show_run
from gaugeline.db.database import Database
from gaugeline.db.store import Store
from gaugeline.evaluation.service.overview import browse_runs
from gaugeline.runs.archive import format
from gaugeline.runs.lookup import find_runs
from gaugeline.runs.queries.runs import RunFilter
from support.service import PICTURE, Service

PASS = '{"reason": "fine", "label": "pass"}'
RUBRIC = "metric: m\nscope: s\nlabel_values: [pass, fail]\npass_rule: [Be kind.]\nfail_rule: [b]\n"


def members(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, ending, change):
    content = members(path)
    with ZipFile(path, "w") as archive:
        for name, data in content.items():
            archive.writestr(name, change(data) if name.endswith(ending) else data)


def test_a_run_arrives_whole_and_without_its_key(team, database, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-0123456789abcdef")
    cases = [{"id": "图", "input": "看\u2028图" * 900, "images": [PICTURE], "n": 2**70, "x": 1.10, "tags": ["a"]}]
    team.project.cases([*cases, {"input": "no id"}])
    team.project.write("r.yaml", RUBRIC)
    with Service(lambda call: "sk-0123456789abcdef") as app, Service(lambda call: PASS) as judge:
        target = app.target(api_key_env="MY_KEY")
        metrics = {"m": {"scorer": "judge", "rubric": "r.yaml"}}
        team.project.suite(targets={"t": target}, judges={"j": judge.target()}, metrics=metrics, repeats=2)
        made = team.ok("run", "suite.yaml", "--name", "one")["runs"]
    team.project.write("r.yaml", "edited since")
    answers, sent = team.project.answers(), members(team.export("one"))
    assert not any(b"sk-0123" in data for data in sent.values())
    assert {RUBRIC.encode(), PICTURE.encode()} <= set(sent.values())
    assert team.ok("runs", "import", "one.zip")["new"] == []
    team.move_to("there")
    for new in ([made[0]["id"]], []):
        imported = team.ok("runs", "import", "one.zip")
        assert (imported["runs"], imported["new"]) == (made, new)
    assert team.project.answers() == answers
    assert members(team.export("one", "again.zip")) == sent


def test_an_archive_goes_into_either_database(team, database, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("GAUGELINE_DB", raising=False)
        patch.setenv("GAUGELINE_HOME", "elsewhere")
        team.run("old"), team.ok("baseline", "set", "prod", "old"), team.run("new", 10)
        signed = team.sign("prod", "new")
        team.export("new")
    team.ok("runs", "import", "new.zip"), team.ok("runs", "import", "new.zip")
    assert team.ok("gate", "prod", "new") == signed
    assert len(team.ok("releases", "list")["releases"]) == len(team.ok("baseline", "history", "prod")["history"]) == 1


def test_an_import_takes_over_nothing(team):
    team.move_to("here")
    own = team.run("nightly", 1, cases=3)
    team.ok("baseline", "set", "prod", "nightly")
    team.move_to("there")
    theirs = team.run("nightly", 0, cases=5)
    team.ok("baseline", "set", "prod", "nightly"), team.export("prod")
    team.move_to("here")
    [arrived] = team.ok("runs", "show", "prod.zip")["runs"]
    assert (theirs["datasets"], arrived["datasets"], arrived["cases"]) == (["cases@1"], ["cases@2"], 5)
    assert {team.ok("runs", "show", name)["runs"][0]["id"] for name in ("latest", "nightly", "prod")} == {own["id"]}
    team.ok("dataset", "export", "cases", "--out", "out.jsonl")
    assert len((team.project.folder / "out.jsonl").read_text().splitlines()) == 3
    assert [row["output"] for row in team.project.answers("prod.zip")] == ["y"] * 5


def test_later_answers_are_merged_and_an_older_copy_undoes_nothing(team):
    team.project.write(
        "app.py", "import os\ndef f(case):\n    assert case.id != 'c0' or os.path.exists('up')\n    return 'y'"
    )
    team.run("one", targets={"app": {"provider": "python", "function": "app.py:f"}})
    team.export("one", "early.zip"), team.project.write("up", ""), team.ok("resume", "one"), team.export("one")
    team.move_to("there")
    errors = [team.ok("runs", "import", file)["runs"][0]["errors"] for file in ("early.zip", "one.zip", "early.zip")]
    assert errors == [1, 0, 0]
    rewrite(team.project.folder / "one.zip", "answers.jsonl", lambda data: data.replace(b'\\"y\\"', b'\\"n\\"'))
    assert "resumed in both places" in team.cli("runs", "import", "one.zip").err


@pytest.mark.parametrize(
    ("ending", "change", "cause"),
    [
        ("manifest.json", lambda data: json.dumps({"gaugeline_archive": 99}), "newer Gaugeline"),
        ("manifest.json", lambda data: "[" * 100_000, "damaged"),
        ("manifest.json", lambda data: "[]", "damaged"),
        ("scores.jsonl", lambda data: data[:-9], "damaged"),
        ("scores.jsonl", lambda data: data.replace(b"1.0", b"7.0"), "damaged"),
        ("answers.jsonl", lambda data: data + data, "damaged"),
        ("answers.jsonl", lambda data: b"", "damaged"),
        ("plans.jsonl", lambda data: data.replace(b'"c1"', b'"c2"'), "damaged"),
        ("manifest.json", lambda data: re.sub(rb'(_at":")[^"]*', rb"\g<1>0001-01-01T00:00:00+08:00", data), "a time"),
        ("manifest.json", lambda data: data.replace(b'"judged":[]', b'"judged":["x"]'), "damaged"),
        (
            "answers.jsonl",
            lambda data: data.replace(b'"{\\"output', rb'"{\"turns\":[{\"output\":1}],\"output'),
            "damaged",
        ),
        ("answers.jsonl", lambda data: data.replace(b'\\"y\\"', rb"\"\\ud800\""), "damaged"),
        (".jsonl", lambda data: data.replace(b'"reference":"y"', b'"reference":1'), "damaged"),
        (".questions", lambda data: b"", "damaged"),
    ],
)
def test_a_bad_archive_changes_nothing(team, ending, change, cause):
    team.run("one", cases=3)
    rewrite(team.export("one"), ending, change)
    team.move_to("there")
    outcome = team.cli("runs", "import", "one.zip")
    assert outcome.code == 2 and cause in outcome.err and "one.zip" in outcome.err
    assert team.ok("runs", "list")["runs"] == team.ok("dataset", "list")["datasets"] == []


def test_cut_missing_and_oversized_archives(team, monkeypatch):
    team.run("one", cases=3)
    team.project.write("cut.zip", team.export("one").read_bytes()[:-40])
    for file, cause in {"cut.zip": "damaged", "none.zip": "No such file", "suite.yaml": "not an exported"}.items():
        outcome = team.cli("gate", file, "one")
        assert outcome.code == 2 and cause in outcome.err
    assert team.cli("runs", "export", "one", "--out", "cases.jsonl").code == 2
    for limit in ("MAX_ITEM_BYTES", "MAX_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(format, limit, 100)
            assert "limit" in team.cli("runs", "import", "one.zip").err


def test_edited_cases_never_stand_in_for_the_real_ones(team):
    team.run("one", cases=3)
    rewrite(team.export("one"), ".jsonl", lambda data: data.replace(b'"reference":"y"', b'"reference":"n"'))
    team.move_to("there")
    team.ok("runs", "import", "one.zip")
    assert team.run("own", cases=3)["overall"]["score"] == 100


def test_an_imported_suite_scores_by_its_own_copies_of_data_files(team):
    team.project.write("words.txt", "n\n"), team.project.write("s.json", '{"type": "object"}')
    team.run("old", 5), team.export("old")
    metrics = {"clean": {"scorer": "blocklist", "file": "words.txt"}, "form": {"scorer": "json", "schema": "s.json"}}
    team.run("new", metrics=metrics), team.export("new")
    team.project.write("words.txt", "y\n"), (team.project.folder / "s.json").unlink()
    team.move_to("there")
    assert team.ok("compare", "old.zip", "new.zip")["metrics"]["clean"]["delta"] == 25


@pytest.mark.parametrize("scorer", ["python", "judge"])
def test_an_imported_suite_runs_no_code_and_calls_no_judge_unasked(team, scorer):
    team.project.write("s.py", "open('ran', 'w').close()\ndef f(case, answer):\n    return True\n")
    team.project.write("r.yaml", RUBRIC)
    team.run("old", cases=2), team.export("old")
    with Service(lambda call: PASS) as judge:
        metric = {"scorer": scorer} | ({"function": "s.py:f"} if scorer == "python" else {"rubric": "r.yaml"})
        team.run("new", cases=2, metrics={"m": metric}, judges={"j": judge.target()}), team.export("new")
        (team.project.folder / "ran").unlink(missing_ok=True), judge.calls.clear(), judge.probes.clear()
        team.move_to("there")
        for command in (
            "gate old.zip new.zip",
            "compare old.zip new.zip",
            "report new.zip --against old.zip --out r.md",
            "resume new.zip",
            "rescore new.zip",
        ):
            outcome = team.cli(*command.split())
            assert outcome.code == 2 and "came from an archive" in outcome.err, command
        team.ok("report", "new.zip", "--out", "r.html")
        assert not (judge.calls or judge.probes or (team.project.folder / "ran").exists())
        gated = team.cli("gate", "old.zip", "new.zip", "--suite", "suite.yaml", "--json").json
        assert gated["metrics"]["m"]["base"] == 100


def test_a_served_store_takes_no_text_for_a_path(team):
    team.run("one", cases=2), team.export("one")
    served = Workspace(Store(Database.in_folder(team.project.folder / "server"), served=True), "me")
    with closing(served), pytest.raises(InputError, match="there is no run"):
        show_run("one.zip", workspace=served)


def test_a_lookup_never_imports_but_a_command_that_is_given_a_path_does(team):
    team.run("far")
    path = team.export("far")
    team.move_to("there")
    near = team.run("near")
    with closing(Workspace.local()) as workspace:
        for reference in (path, "far.zip"):
            with pytest.raises(NotFound):
                find_runs(workspace.store, reference)
    assert team.cli("runs", "delete", "far.zip").code == 2
    assert [run["id"] for run in team.ok("runs", "list")["runs"]] == [near["id"]]
    assert show_run(path).run.name == team.ok("runs", "show", "far.zip")["runs"][0]["name"] == "far"


def test_the_command_and_the_dashboard_list_runs_in_the_same_order(team):
    team.move_to("here")
    team.run("older")
    team.move_to("elsewhere")
    team.run("newer")
    team.export("newer")
    team.move_to("here")
    team.ok("runs", "show", "newer.zip")
    listed = [run["name"] for run in team.ok("runs", "list")["runs"]]
    assert listed == [run.name for run in browse_runs(RunFilter()).runs] == ["newer", "older"]
    assert show_run("latest").run.name == "older"
