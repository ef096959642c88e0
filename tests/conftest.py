import os
import secrets
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings

from support.project import Project

settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAUGELINE_HOME", str(tmp_path / ".gaugeline"))
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.delenv("GAUGELINE_DB", raising=False)
    return Project(tmp_path)


def _setting(variable, purpose):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {purpose}")
    return os.environ[variable]


@pytest.fixture(scope="session")
def reference_data():
    return Path(_setting("GAUGELINE_REFERENCE_DATA", "the folder of public reference data"))


@pytest.fixture(scope="session")
def model_url():
    return _setting("GAUGELINE_TEST_MODEL_URL", "the base URL of a local llama.cpp server")


@pytest.fixture(scope="session")
def postgres_url():
    return _setting("GAUGELINE_TEST_POSTGRES", "the URL of a PostgreSQL server in which tests may make databases")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, project, monkeypatch):
    """Makes the project's store each kind of database in turn."""
    if request.param == "postgresql":
        server, name = request.getfixturevalue("postgres_url"), f"test_{secrets.token_hex(6)}"
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("GAUGELINE_DB", f"{server.rpartition('/')[0]}/{name}")
