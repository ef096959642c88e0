import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import psycopg
import pytest

import gaugeline
from support.postgres import administer, empty_database, empty_store

pytestmark = [pytest.mark.both_databases, pytest.mark.usefixtures("postgres_url")]


def dump(url):
    lines = subprocess.run(["pg_dump", url], capture_output=True, text=True, check=True).stdout.splitlines()
    return [line for line in lines if not line.startswith("\\")]  # those hold a random key


def test_many_that_open_an_empty_database_at_once_all_get_the_one_store(project, monkeypatch):
    together = Barrier(8)

    def listed(_):
        together.wait()
        return gaugeline.list_runs().runs

    with empty_database() as url, ThreadPoolExecutor(8) as pool:
        administer(f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_isolation = 'serializable'")
        monkeypatch.setenv("GAUGELINE_DB", url)
        assert list(pool.map(listed, range(8))) == [[]] * 8


@pytest.mark.parametrize(
    ("made", "statement", "cause"),
    [
        (empty_store, "UPDATE alembic_version SET version_num = '9999'", "from a newer Gaugeline"),
        (
            empty_database,
            "CREATE TABLE runs (miles integer)",
            "is not a Gaugeline store, and already has a table 'runs'",
        ),
        (lambda: empty_database("TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'"), "SELECT 1", "LATIN1, not UTF8"),
    ],
    ids=["newer", "foreign", "latin"],
)
def test_a_database_that_does_not_fit_is_refused_untouched(project, monkeypatch, made, statement, cause):
    with made() as url:
        with psycopg.connect(url) as connection:
            connection.execute(statement)
        before = dump(url)
        monkeypatch.setenv("GAUGELINE_DB", url)
        outcome = project.cli("runs", "list")
        assert outcome.code == 2 and cause in outcome.err
        assert dump(url) == before


def test_a_lost_connection_is_replaced(project, monkeypatch):
    with empty_store() as url:
        monkeypatch.setenv("GAUGELINE_DB", url)
        with closing(gaugeline.Workspace.local()) as place:
            gaugeline.list_runs(workspace=place)
            ending = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
            administer(ending, url.rpartition("/")[2])
            assert gaugeline.list_runs(workspace=place).runs == []


@pytest.mark.parametrize("spelling", ["{user}:hunter2@{host}/absent", "{user}@{host}/absent?password=hunter2"])
def test_a_failure_never_shows_the_password(project, monkeypatch, spelling):
    server = psycopg.conninfo.conninfo_to_dict(os.environ["GAUGELINE_TEST_POSTGRES"])
    place = spelling.format(user=server["user"], host=f"{server['host']}:{server.get('port', 5432)}")
    monkeypatch.setenv("GAUGELINE_DB", f"postgresql://{place}")
    outcome = project.cli("runs", "list")
    assert outcome.code == 1 and "/absent failed" in outcome.err and "hunter2" not in outcome.err
