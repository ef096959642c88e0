import json
import os
from contextlib import ExitStack

import pytest
from sqlalchemy import NullPool, create_engine

from support import postgres


class Other:
    """The user's own database."""

    def __init__(self, url):
        self.url, self.engine = url, create_engine(url, poolclass=NullPool)
        self.kind = self.engine.dialect.name

    def sql(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            return [tuple(row) for row in result] if result.returns_rows else None


@pytest.fixture(params=["sqlite", "postgresql", "mysql"])
def other(request, project):
    with ExitStack() as stack:
        if request.param == "sqlite":
            yield Other(f"sqlite:///{project.folder}/商店 1.db")
        elif request.param == "postgresql":
            request.getfixturevalue("postgres_url")
            yield Other(stack.enter_context(postgres.empty_database()))
        else:
            if not (server := os.environ.get("GAUGELINE_TEST_MYSQL")):
                pytest.skip("set GAUGELINE_TEST_MYSQL to the mysql+pymysql:// URL of a server, with no database")
            name = f"test_{os.urandom(6).hex()}"
            Other(server).sql(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
            stack.callback(Other(server).sql, f"DROP DATABASE {name}")
            yield Other(f"{server}/{name}")


@pytest.fixture
def stored(project):
    def cases(name="s"):
        outcome = project.cli("dataset", "export", name, "--out", "stored.jsonl")
        assert outcome.code == 0, outcome.err
        return [json.loads(line) for line in (project.folder / "stored.jsonl").read_bytes().splitlines()]

    return cases


@pytest.fixture
def kept(project):
    """All that the store holds or shows of the dataset `s`, as one text."""

    def text():
        commands = (("dataset", "lineage", "s"), ("dataset", "show", "s"), ("admin", "audit"))
        shown = [project.cli(*command, "--json") for command in commands]
        assert shown[-1].code == 0, shown[-1].err
        files = (path.read_bytes().decode("latin-1") for path in project.folder.glob(".gaugeline/*") if path.is_file())
        return "".join([*(each.out for each in shown), *files])

    return text
