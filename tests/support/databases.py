"""A fixture that runs a test on each kind of database."""

import secrets

import psycopg
import pytest


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, project, monkeypatch):
    if request.param == "postgresql":
        server, name = request.getfixturevalue("postgres_url"), f"test_{secrets.token_hex(6)}"
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("GAUGELINE_DB", f"{server.rpartition('/')[0]}/{name}")
