"""Connections, transactions and migrations: the only place that knows which database it is."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Connection, Table, create_engine, event, insert, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from gaugeline.core.errors import InputError, Stopped
from gaugeline.store.schema import REVISION, metadata, revisions

if TYPE_CHECKING:
    from sqlalchemy.dialects.sqlite import Insert

LOCK_WAIT_SECONDS = 300  # a writer waits its turn behind the largest import
ROWS_PER_STATEMENT = 100


class Database:
    """Nothing is created before the first query."""

    def __init__(self, url: str | URL) -> None:
        self._is_sqlite = make_url(url).get_backend_name() == "sqlite"
        positional = "qmark" if self._is_sqlite else "format"  # for `insert_rows`
        self._engine = create_engine(url, hide_parameters=True, max_overflow=-1, paramstyle=positional)
        self._shown = str(self._engine.url.database if self._is_sqlite else self._engine.url)
        self._opened = False
        self._compiled = lru_cache(maxsize=16)(lambda statement: str(statement.compile(self._engine)))
        if self._is_sqlite:
            event.listen(self._engine, "connect", _prepare_sqlite)

    @classmethod
    def in_folder(cls, home: Path) -> "Database":
        return cls(URL.create("sqlite", database=str(home.absolute() / "gaugeline.db")))

    @classmethod
    def at(cls, url: str) -> "Database":
        scheme, _, rest = url.partition("://")
        scheme = "postgresql" if scheme == "postgres" else scheme
        if scheme.partition("+")[0] not in ("postgresql", "sqlite") or not rest.strip("/"):
            raise InputError("GAUGELINE_DB must be a URL that begins with postgresql:// or sqlite:///")
        try:
            return cls(f"{scheme}://{rest}")
        except ImportError:
            raise InputError("PostgreSQL needs a driver", hint='Install it: pip install "psycopg[binary]"') from None
        except (ArgumentError, ValueError):
            raise InputError("GAUGELINE_DB is not a valid database URL") from None

    @property
    def used(self) -> bool:
        return self._opened

    @property
    def url(self) -> str:
        """With its password."""
        return self._engine.url.render_as_string(hide_password=False)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            if not self._opened:
                self._open()
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise Stopped(f"the store at {self._shown} failed: {error.orig}") from error

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[Connection]:
        """One transaction. Those that read before they write ask to be `alone`, and then take turns."""
        with self.reading() as connection:
            self._begin(connection, alone)
            yield connection
            connection.commit()

    def insert(self, table: Table) -> "Insert":
        """An INSERT that takes ON CONFLICT, which both databases spell alike."""
        statement: Insert = import_module(f"sqlalchemy.dialects.{self._engine.dialect.name}").insert(table)
        return statement

    def insert_rows(self, connection: Connection, statement: "Insert", rows: Iterable[Sequence[Any]]) -> None:
        """Each row has a plain value for every column of the table, in order. No key may come twice.

        Many rows go into one statement: SQLite gives up the GIL for each, and waits to get it back from a busy loop.
        """
        head, _, rest = self._compiled(statement).partition(" VALUES (")
        one_row, _, tail = rest.partition(")")
        remaining = iter(rows)
        while page := list(islice(remaining, ROWS_PER_STATEMENT)):
            values = ",".join([f"({one_row})"] * len(page))
            connection.exec_driver_sql(f"{head} VALUES {values}{tail}", tuple(chain.from_iterable(page)))

    def _begin(self, connection: Connection, alone: bool) -> None:
        if self._is_sqlite:
            # Take the lock first: SQLite does not wait for it once a transaction has read.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif alone:
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('gaugeline'))")

    def _open(self) -> None:
        if self._is_sqlite:
            _make_home(Path(self._shown).parent)
        with self._engine.connect() as connection:
            if self._revision(connection) != REVISION:
                self._begin(connection, alone=True)
                _migrate(connection, self._revision(connection))  # another process may have done it meanwhile
                connection.commit()
        self._opened = True

    def _revision(self, connection: Connection) -> str | None:
        if not inspect(connection).has_table(revisions.name):
            return None
        revision: str = connection.execute(select(revisions)).scalar_one()
        if revision > REVISION:
            raise InputError(f"the store at {self._shown} is from a newer Gaugeline", hint="Upgrade Gaugeline.")
        return revision


def _migrate(connection: Connection, revision: str | None) -> None:
    if revision is None:
        # A new store needs no history, and Alembic takes longer to import than a small run takes.
        metadata.create_all(connection)
        connection.execute(insert(revisions).values(version_num=REVISION))
    elif revision != REVISION:
        from alembic import command, config

        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "gaugeline.store:migrations")
        command.upgrade(settings, "head")


def _make_home(home: Path) -> None:
    try:
        if not home.is_dir():
            home.mkdir(parents=True, exist_ok=True)
            (home / ".gitignore").write_text("*\n")
    except OSError as error:
        raise InputError(f"cannot make the folder {home}: {error.strerror}", hint="Set GAUGELINE_HOME.") from None


def _prepare_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # `writing` begins transactions itself
    connection.execute(f"PRAGMA busy_timeout={LOCK_WAIT_SECONDS * 1000}")
    connection.execute("PRAGMA foreign_keys=ON")
    for attempts_left in reversed(range(100)):
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            # This one statement ignores busy_timeout when two processes open a new file together.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                raise
            time.sleep(0.05)
    connection.execute("PRAGMA synchronous=NORMAL")
