"""What each release stored opens whole. If one of these fails, write a migration: never write the fixtures again."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from gaugeline.db.schema import metadata
from support import postgres
from support.frozen import PASSWORD, read, row_counts
from support.server import serving

# Sentences that are computed when a run is read, and were reworded on purpose: today's words, and those of 0.1.0.
REWORDED = {
    "Improve the rubric": "Mend the rubric",
    "That exceeds the allowed margin": "That is past the margin",
    "cannot be ruled out": "cannot be excluded",
    "in total would show whether it is real": "in all would settle it",
}


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*/expected.json")), ids=lambda path: path.parent.name)
def release(request):
    return request.param.parent


@pytest.fixture
def expected(release):
    return json.loads((release / "expected.json").read_bytes())


@pytest.fixture
def store(release, project):
    return project.write(".gaugeline/gaugeline.db", gzip.decompress((release / "store.db.gz").read_bytes()))


def known_then(now, then):
    """Without the keys that were added since, and in the words of that time."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: known_then(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_then, now, then))
    if isinstance(now, str) and now != then:
        for today, earlier in REWORDED.items():
            now = now.replace(today, earlier)
    return pytest.approx(now) if isinstance(now, float) else now


def check_reads(project, reads):
    for command, then in reads.items():
        assert known_then(read(project, command), then) == then, command


def test_the_store_gets_todays_tables_and_loses_no_row(store, project, expected):
    assert project.cli("runs", "list").code == 0
    engine = create_engine(f"sqlite:///{store}")
    with engine.connect() as connection:
        ours = {"include_name": lambda name, kind, _: kind != "table" or name in metadata.tables}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours), metadata) == []
    engine.dispose()
    assert known_then(row_counts(store), expected["rows"]) == expected["rows"]


def test_the_store_reads_as_it_did(store, project, expected):
    check_reads(project, expected["store"])


def test_it_reads_the_same_once_moved_to_postgresql(store, project, expected, postgres_url, monkeypatch):
    with postgres.empty_store() as url:
        moved = project.cli("admin", "move", "--to", url)
        assert moved.code == 0, moved.err
        monkeypatch.setenv("GAUGELINE_DB", url)
        check_reads(project, expected["store"])


def test_people_sign_in_and_work_goes_on(store, project):
    assert [each["name"] for each in read(project, "schedule list")["schedules"]] == ["yearly"]
    assert project.cli("dataset", "commit", "support").code == 0
    assert read(project, "rescore queued")["runs"][0]["overall"]["score"] == 100
    with serving(project, "--no-worker") as server:
        ours = {"Origin": server.url}
        form = {"name": "ann", "password": PASSWORD}
        assert server.post("/sign-in", form=form, headers=ours, token=None).headers["set-cookie"]


def test_the_archive_reads_as_the_run_did(release, project, expected, database):
    shutil.copy(release / "run.zip", project.folder)
    assert project.cli("runs", "import", "run.zip").code == 0
    check_reads(project, expected["archive"])


def test_the_archive_has_a_lineage_before_it_is_imported(release, project):
    shutil.copy(release / "run.zip", project.folder)
    assert [each["dataset"] for each in read(project, "dataset lineage run.zip")["datasets"]] == ["support@1"]
