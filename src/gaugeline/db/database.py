"""Connections, transactions and migrations. Only this module deals with the differences of SQLite and PostgreSQL."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import TYPE_CHECKING, Any, cast

from sqlalchemy import Executable, NullPool, Table, event, func, insert, inspect, select, text
from sqlalchemy.engine import URL, Connection, Engine, Result, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError

from gaugeline.core.errors import InputError, Stopped
from gaugeline.db import sqlite_files
from gaugeline.db.schema import REVISION, metadata, revisions

if TYPE_CHECKING:
    from sqlalchemy.dialects.sqlite import Insert

LOCK_WAIT_SECONDS = 300  # a writer waits its turn behind the largest import
ROWS_PER_STATEMENT = 100
# Without these, libpq waits for minutes or hours on a host that has vanished. The URL may set others.
POSTGRES_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}

# The engine that was closed last. It has no connection, but it spares the next call compiling every statement.
_spare_engines: dict[URL, Engine] = {}


class Database:
    """A SQLite or PostgreSQL database. It is created, or migrated, at the first query."""

    def __init__(self, url: str | URL) -> None:
        url = make_url(url)
        self._is_sqlite = url.get_backend_name() == "sqlite"
        if self._is_sqlite and url.database and url.database != ":memory:":
            url = url.set(database=str(Path(url.database).absolute()))  # the working folder may change
        spare = _spare_engines.pop(url, None)
        self._engine = spare or _new_engine(url)
        self._shown = str(url.database if self._is_sqlite else url.set(query={}))  # a query may hold a password
        self._url = url
        self.opened = False  # until the first query
        self._read_only = False
        self._opening = RLock()
        self._temporary = ExitStack()
        self._cache: Database | None = None
        self._compiled = lru_cache(maxsize=16)(lambda statement: str(statement.compile(self._engine)))

    @classmethod
    def in_folder(cls, home: Path) -> "Database":
        return cls(URL.create("sqlite", database=str(home.absolute() / "gaugeline.db")))

    @classmethod
    def at(cls, url: str, *, source: str = "GAUGELINE_DB") -> "Database":
        """Return the database at a URL. `source` tells error messages where the URL came from."""
        scheme, _, rest = url.partition("://")
        scheme = "postgresql" if scheme == "postgres" else scheme
        if scheme.partition("+")[0] not in ("postgresql", "sqlite") or not rest.strip("/"):
            message = "{source} must be a URL that begins with postgresql:// or sqlite:///"
            raise InputError(message, code="unsupported_database_url", source=source)
        try:
            return cls(f"{scheme}://{rest}")
        except ImportError:
            hint = 'Install it: pip install "psycopg[binary]"'
            raise InputError("PostgreSQL needs a driver", code="missing_postgres_driver", hint=hint) from None
        except (ArgumentError, ValueError):
            message = "{source} is not a valid database URL"
            raise InputError(message, code="invalid_database_url", source=source) from None

    def __str__(self) -> str:
        return self._shown

    @property
    def url(self) -> str:
        """The URL, including its password."""
        return self._url.render_as_string(hide_password=False)

    @property
    def read_only(self) -> bool:
        """Whether this is a SQLite store that cannot be written, such as one on a read-only mount."""
        if not self.opened:
            with self.reading():
                pass
        return self._read_only

    @property
    def cache(self) -> "Database":
        """The database for results that can be computed again: this one, or a temporary one if this is read-only."""
        if not self.read_only:
            return self
        with self._opening:
            if not self._cache:
                self._cache = self._temporary.enter_context(closing(Database.in_folder(self._temporary_folder())))
            return self._cache

    def check_writable(self) -> None:
        if self.read_only:
            hint = "To change it, copy its folder to a place where you can write, and set GAUGELINE_HOME to the copy."
            message = "the store at {store} is read-only, and this needs to write to it"
            raise InputError(message, code="store_read_only", store=self._shown, hint=hint)

    def close(self) -> None:
        self._engine.dispose()
        self._temporary.close()
        if self._read_only:
            self.opened, self._cache = False, None
        elif self.opened:
            _spare_engines.clear()
            _spare_engines[self._url], self._engine = self._engine, _new_engine(self._url)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            if not self.opened:
                self._open()
            with self._engine.connect() as connection:
                yield connection
        except (sqlite3.Error, DBAPIError) as error:
            cause = getattr(error, "orig", error)
            if isinstance(error, DataError) and "NUL (0x00)" in str(cause):  # no stored name has one
                raise InputError("a name or a search contains a NUL character", code="nul_in_query") from None
            message = "the store at {store} failed: {cause}"
            raise Stopped(message, code="store_failed", store=self._shown, cause=cause) from error

    @contextmanager
    def writing(self, *, exclusive: bool = False, small: bool = False) -> Iterator[Connection]:
        """Open a write transaction.

        Set `exclusive` if it reads before it writes; such transactions then run one at a time. Set `small` if all its
        statements are small, which spares SQLite a temporary file for each.
        """
        self.check_writable()
        with self.reading() as connection:
            self._begin(connection, exclusive, small)
            yield connection
            connection.commit()

    def read(self, query: Executable, parameters: Mapping[str, Any] | None = None) -> Result[*tuple[Any, ...]]:
        """Run one query, and return all of its rows."""
        with self.reading() as connection:
            return connection.execute(query, parameters).freeze()()

    def read_value(self, query: Executable, parameters: Mapping[str, Any] | None = None) -> Any:
        """Run one query, and return the first column of its first row, or None."""
        with self.reading() as connection:
            return connection.scalar(query, parameters)

    def write(self, statement: Executable, parameters: Any = None) -> int:
        """Run one statement in a transaction of its own, and return how many rows it changed."""
        with self.writing() as connection:
            return connection.execute(statement, parameters).rowcount

    def insert(self, table: Table) -> "Insert":
        """Return an INSERT that supports ON CONFLICT, which has the same syntax in both databases."""
        statement: Insert = import_module(f"sqlalchemy.dialects.{self._engine.dialect.name}").insert(table)
        return statement

    def insert_rows(self, connection: Connection, statement: "Insert", rows: Iterable[Sequence[Any]]) -> list[Any]:
        """Insert many rows, and return what the statement returns, if anything.

        Each row has a plain value for every column of the table, in order, and no key may occur twice. Rows are batched
        because SQLite releases the GIL for each statement, and is slow to get it back from a busy event loop.
        """
        head, _, rest = self._compiled(statement).partition(" VALUES (")
        one_row, _, tail = rest.partition(")")
        remaining, returned = iter(rows), list[Any]()
        while page := list(islice(remaining, ROWS_PER_STATEMENT)):
            values = ",".join([f"({one_row})"] * len(page))
            sql, given = f"{head} VALUES {values}{tail}", tuple(chain.from_iterable(page))
            if self._is_sqlite:  # for a few rows, SQLAlchemy would take longer than SQLite does
                returned += _driver(connection).execute(sql, given).fetchall()
            elif (result := connection.exec_driver_sql(sql, given)).returns_rows:
                returned += result.all()
        return returned

    def lock(self, connection: Connection, *tables: Table) -> None:
        """Block other writers of the tables until the transaction ends. SQLite has only one writer anyway."""
        if not self._is_sqlite:
            names = ", ".join(map(self._engine.dialect.identifier_preparer.format_table, tables))
            connection.exec_driver_sql(f"LOCK TABLE {names} IN SHARE ROW EXCLUSIVE MODE")

    def advance_sequence(self, connection: Connection, table: Table) -> None:
        """Move the table's key sequence past the rows that were inserted with explicit keys."""
        if not self._is_sqlite and (key := table.autoincrement_column) is not None:
            connection.execute(select(func.setval(func.pg_get_serial_sequence(table.name, key.name), func.max(key))))

    def _begin(self, connection: Connection, exclusive: bool, small: bool = False) -> None:
        if self._is_sqlite:
            if not connection.in_transaction():
                connection.begin()
            driver = _driver(connection)
            if small:  # it is read as the transaction begins, and a large sort must not find it set
                driver.execute("PRAGMA temp_store=MEMORY")
            try:
                driver.execute("BEGIN IMMEDIATE")  # SQLite does not wait for the lock once a transaction has read
            finally:
                if small:
                    driver.execute("PRAGMA temp_store=DEFAULT")
        elif exclusive:
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('gaugeline'))")

    def _open(self) -> None:
        with self._opening:
            if self.opened:
                return
            if self._is_sqlite and self._shown != ":memory:":
                sqlite_files.prepare(path := Path(os.path.realpath(self._shown)))
                if sqlite_files.is_read_only(path):
                    self._open_read_only(path)
            if not self._read_only:
                self._upgrade()
            self.opened = True

    def _open_read_only(self, path: Path) -> None:
        """Open a read-only store. One from an earlier release is copied to a temporary folder and migrated there."""
        source, self._read_only = path, True
        # No connection is kept, because the store may change through another mount between two queries.
        self._engine = create_engine(
            self._url, creator=lambda: sqlite_files.connect_read_only(source), poolclass=NullPool, hide_parameters=True
        )
        with self._engine.connect() as connection:
            if self._revision(connection) == REVISION:
                return
        source = self._temporary_folder() / path.name
        sqlite_files.copy_read_only(path, source)
        with closing(Database(URL.create("sqlite", database=str(source)))) as copy, copy.reading():
            pass

    def _temporary_folder(self) -> Path:
        return Path(self._temporary.enter_context(TemporaryDirectory(prefix="gaugeline-")))

    def _upgrade(self) -> None:
        with self._engine.connect() as connection:
            if self._revision(connection) != REVISION:
                self._begin(connection, exclusive=True)
                revision = self._revision(connection)  # another process may have migrated meanwhile
                if revision is None:
                    self._check_unused(connection)
                if revision != REVISION:
                    _migrate(connection, revision)
                connection.commit()

    def _revision(self, connection: Connection) -> str | None:
        if not inspect(connection).has_table(revisions.name):
            return None
        revision: str = connection.execute(select(revisions)).scalar_one()
        if revision > REVISION:
            message = "the store at {store} is from a newer Gaugeline"
            raise InputError(message, code="store_too_new", store=self._shown, hint="Upgrade Gaugeline.")
        return revision

    def _check_unused(self, connection: Connection) -> None:
        hint = "Give Gaugeline a database of its own: `createdb --encoding=UTF8 --template=template0 gaugeline`"
        if taken := sorted(metadata.tables.keys() & set(inspect(connection).get_table_names())):
            message = "{store} is not a Gaugeline store, and already has a table {table!r}"
            raise InputError(message, code="database_in_use", store=self._shown, table=taken[0], hint=hint)
        if not self._is_sqlite and (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
            message = "{store} has the encoding {encoding}, not UTF8"
            raise InputError(message, code="database_not_utf8", store=self._shown, encoding=encoding, hint=hint)


def _new_engine(url: URL) -> Engine:
    is_sqlite = url.get_backend_name() == "sqlite"
    options = {"paramstyle": "qmark"} if is_sqlite else _postgres_options(url)
    # The connection that was used last still has its pages and statements cached.
    engine = create_engine(url, hide_parameters=True, max_overflow=-1, pool_use_lifo=True, **options)
    if is_sqlite:
        event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast("sqlite3.Connection", connection.connection.dbapi_connection)


def _postgres_options(url: URL) -> dict[str, Any]:
    defaults = {name: value for name, value in POSTGRES_DEFAULTS.items() if name not in url.query}
    return {
        "paramstyle": "format",  # positional, for `insert_rows`
        "pool_pre_ping": True,  # replaces a connection that was lost while it lay idle
        "pool_size": 10,
        "isolation_level": "READ COMMITTED",  # after waiting for a lock, see what its holder wrote
        "connect_args": defaults | {"client_encoding": "utf8"},
    }


def _migrate(connection: Connection, revision: str | None) -> None:
    if revision is None:
        from gaugeline.db.bi_views import create_views

        # A new store needs no history, and Alembic takes longer to import than a small run takes.
        metadata.create_all(connection)
        create_views(connection)
        connection.execute(insert(revisions).values(version_num=REVISION))
    else:
        from alembic import command, config

        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "gaugeline.db:migrations")
        command.upgrade(settings, "head")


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
    connection.execute("PRAGMA wal_autocheckpoint=8000")  # 32 MB: pages of indexes are rewritten often, and copied once
