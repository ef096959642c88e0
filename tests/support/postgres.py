"""Databases of their own for tests, in the PostgreSQL server at GAUGELINE_TEST_POSTGRES."""

import os
import secrets
from contextlib import ExitStack, closing, contextmanager
from functools import cache

import psycopg

from gaugeline.db.database import Database

kept = ExitStack()  # until the last test has run


def on_postgres():
    """Whether this is the pass in which every store is in PostgreSQL."""
    return os.environ.get("GAUGELINE_TEST_STORE") == "postgresql"


def administer(statement, *values):
    with psycopg.connect(os.environ["GAUGELINE_TEST_POSTGRES"], autocommit=True) as connection:
        connection.execute(statement, values or None)


@contextmanager
def empty_database(options=""):
    """Gives its URL."""
    name = f"test_{secrets.token_hex(6)}"
    administer(f"CREATE DATABASE {name} {options}")
    try:
        yield f"{os.environ['GAUGELINE_TEST_POSTGRES'].rpartition('/')[0]}/{name}"
    finally:
        administer(f"DROP DATABASE {name} WITH (FORCE)")


def empty_store():
    """A database that has the tables already: copying them is quicker than making them."""
    return empty_database(f"TEMPLATE {_template()}")


@cache
def _template():
    url = kept.enter_context(empty_database())
    with closing(Database.at(url)) as database, database.reading():
        return url.rpartition("/")[2]


@contextmanager
def default_store(patch):
    patch.delenv("GAUGELINE_DB", raising=False)
    with ExitStack() as stack:
        if on_postgres():
            patch.setenv("GAUGELINE_DB", stack.enter_context(empty_store()))
        yield
