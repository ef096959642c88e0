"""Who can read a SQLite store's files, and what works when they cannot be written."""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import gaugeline
from support.server import old_and_new, serving
from support.team import enrol

pytestmark = [pytest.mark.both_databases, pytest.mark.sqlite_only]
FROZEN = Path(__file__).parents[1] / "formats/0.1.0"
FILES = ("gaugeline.db", "gaugeline.db-shm", "gaugeline.db-wal")


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in folder.glob("*.db*")}


@pytest.fixture(autouse=True)
def generous_umask():
    before = os.umask(0o002)
    yield
    os.umask(before)


@pytest.mark.parametrize("named_by", ["GAUGELINE_HOME", "GAUGELINE_DB"])
def test_a_new_store_in_an_existing_folder_is_private_and_the_folder_is_left_alone(project, monkeypatch, named_by):
    folder = project.write("shop/README.md", "A project").parent
    monkeypatch.setenv(named_by, "shop" if named_by == "GAUGELINE_HOME" else "sqlite:///shop/gaugeline.db")
    with closing(gaugeline.Workspace.local()) as place:
        gaugeline.trace_expiry(7, workspace=place)
        assert modes(folder) == dict.fromkeys(FILES, 0o600)
    assert (folder.stat().st_mode & 0o777, (folder / "README.md").stat().st_mode & 0o777) == (0o775, 0o664)


def test_a_restored_store_and_its_log_become_private_at_the_first_read(project):
    file = project.write("restored/gaugeline.db", gzip.decompress((FROZEN / "store.db.gz").read_bytes()))
    (project.folder / ".gaugeline").mkdir()
    (project.folder / ".gaugeline/gaugeline.db").symlink_to(file)
    with closing(sqlite3.connect(file)) as other:
        other.executescript("PRAGMA journal_mode=WAL; UPDATE trace_expiry SET days = 9")
        assert all(mode & 0o004 for mode in modes(file.parent).values())
        assert project.cli("traces", "expiry", "--json").json == {"days": 9}
        assert modes(file.parent) == dict.fromkeys(FILES, 0o600)


def test_a_moved_store_is_private(project):
    old_and_new(project)
    assert project.cli("admin", "move", "--to", "sqlite:///moved.db").code == 0
    assert modes(project.folder) == {"moved.db": 0o600}


class ReadOnly:
    """The project, for commands that see its store on a read-only mount."""

    def __init__(self, project):
        self.folder = project.folder
        self._mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
        self._mounted += ['mount --bind -o ro .gaugeline .gaugeline && exec "$@"', "sh"]
        (self.folder / ".gaugeline").mkdir(exist_ok=True)
        if not shutil.which("unshare") or subprocess.run([*self._mounted, "true"], capture_output=True).returncode:
            pytest.skip("a read-only mount needs `unshare`, and the right to make a mount namespace")

    def spawn(self, *arguments, **options):
        command = [*self._mounted, sys.executable, "-m", "gaugeline", *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)

    def run(self, *commands):
        """The exit code, output and errors of each command. They share one process, to save its start-up."""
        script = f"""
import json, sys; sys.path.append({str(Path(__file__).parents[1])!r})
from support.project import Project
print(json.dumps([list(vars(Project(None).cli(*each.split())).values()) for each in sys.argv[1:]]))"""
        (temporary := self.folder / "temporary").mkdir()
        environment = os.environ | {"TMPDIR": str(temporary)}
        done = subprocess.run([*self._mounted, sys.executable, "-c", script, *commands], env=environment, stdout=-1)
        assert list(temporary.iterdir()) == []
        return json.loads(done.stdout)


def test_a_read_only_store_is_read_and_exported_and_a_write_is_refused(project):
    old_and_new(project)
    enrol("ann", "viewer")  # from now on reads are audited, where that is possible
    reads = ["runs list --json", "runs show new --json", "compare old new --json", "dataset list --json"]
    exports = ["report new --against old --out r.html", "runs export new --out r.zip"]
    exports += ["dataset export cases --out r.jsonl", "admin move --to sqlite:///moved.db"]
    writes = ["run suite.yaml", "gate old new", "baseline set prod old", "runs delete new", "worker"]
    writes += ["traces show any --reveal"]  # the audit log must have it
    outcomes = dict(zip(commands := reads + exports + writes, ReadOnly(project).run(*commands), strict=True))
    for command in reads:
        expected = project.cli(*command.split())
        assert outcomes[command] == [expected.code, expected.out, ""]
    assert [outcomes[command][0] for command in exports] == [0] * len(exports)
    assert len((project.folder / "r.jsonl").read_text().splitlines()) == 40
    for command in writes:
        code, _, error = outcomes[command]
        assert code == 2 and "is read-only, and this needs to write to it" in error, command


def test_a_read_only_store_of_an_earlier_release_is_exported_and_never_altered(project):
    file = project.write(".gaugeline/gaugeline.db", content := gzip.decompress((FROZEN / "store.db.gz").read_bytes()))
    listed, exported, refused = ReadOnly(project).run(
        "runs list --json", "runs export release/new --out run.zip", "baseline set prod release/new"
    )
    then = json.loads((FROZEN / "expected.json").read_bytes())["store"]["runs list"]["runs"]
    assert [run["id"] for run in json.loads(listed[1])["runs"]] == [run["id"] for run in then]
    assert (exported[0], refused[0]) == (0, 2) and "read-only" in refused[2]
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == content
    with closing(gaugeline.Workspace.local("elsewhere")) as other:
        gaugeline.import_run("run.zip", workspace=other)
        assert "release/new" in [run.name for run in gaugeline.list_runs(workspace=other).runs]


@pytest.mark.parametrize("copied", [FILES, FILES[::2]], ids=["with its index", "without"])
def test_a_read_only_snapshot_shows_what_is_only_in_its_log(project, copied):
    read_only = ReadOnly(project)
    with closing(gaugeline.Workspace.local("live")) as live:
        gaugeline.trace_expiry(7, workspace=live)
        for name in copied:
            subprocess.run(["cp", f"live/{name}", ".gaugeline"], check=True)
    assert read_only.run("traces expiry") == [[0, "Traces are kept for 7 days after they arrive\n", ""]]


def test_the_dashboard_shows_a_read_only_store_and_follows_its_writer(project):
    old_and_new(project)
    with serving(ReadOnly(project)) as server:
        for page in ("/", "/runs/new", "/compare?run=old&run=new", "/compare/cases?run=old&run=new"):
            assert server.get(page).status == 200, page
        refused = server.post("/api/v1/baselines/prod", method="PUT", data={"run": "old"})
        assert refused.status == 400 and "read-only" in refused.text
        assert project.cli("baseline", "set", "prod", "old").code == 0
        assert [each["name"] for each in server.get("/api/v1/baselines").json["baselines"]] == ["prod"]
