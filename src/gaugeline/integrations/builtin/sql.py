"""The connector for any SQLAlchemy database. It reads cases from a query, and writes results to plain tables."""

import random
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import Field
from sqlalchemy import URL, Column, Connection, MetaData, NullPool, Table, create_engine, inspect, make_url
from sqlalchemy.dialects.mysql import LONGTEXT
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError
from sqlalchemy.schema import CreateColumn, SetColumnComment
from sqlalchemy.types import BigInteger, DateTime, Double, Text, TypeEngine, Unicode, UnicodeText

from gaugeline.core.errors import InputError, Location, Stopped
from gaugeline.core.files import expand_user, open_bytes, open_text
from gaugeline.core.jsonio import Json, parse_json
from gaugeline.core.messages import msg
from gaugeline.datasets.connectors import Connector, Results, connector
from gaugeline.lib.tables.table import check_names
from gaugeline.runs.queries.sql_views import COLUMNS, NEWER_COLUMNS, VIEWS

MARKER_COLUMN = "gaugeline_written_at"  # a table without this column is someone else's
INSERT_BATCH_SIZE = 1_000
TRIES = 6

_TYPES: dict[str, TypeEngine[Any]] = {
    "key": Unicode(200),
    "name": Unicode(1000).with_variant(Text(), "postgresql", "sqlite", "mysql", "mariadb"),
    "text": UnicodeText().with_variant(LONGTEXT(), "mysql", "mariadb"),
    "count": BigInteger(),
    "number": Double(),
    "time": DateTime(timezone=True),
}
_KEYS = {"runs": ("workspace", "run_id"), "verdicts": ("workspace", "release_id")}


def _commit_with_retries(connection: Connection, step: Callable[[], None]) -> None:
    """Run and commit a step. Any error is retried, since each database reports a lost race differently."""
    for attempt in range(1, TRIES + 1):
        try:
            step()
            connection.commit()
            return
        except DBAPIError:
            connection.rollback()
            if attempt == TRIES:
                raise
            time.sleep(random.uniform(0.03, 0.1) * attempt)


def _replace_run(connection: Connection, tables: dict[str, Table], results: Results) -> None:
    """Delete and insert a run's rows, which every database can do. The run's own row goes first, and acts as a lock."""
    written_at = {MARKER_COLUMN: datetime.now(UTC)}
    [run] = results["runs"]
    for name, table in tables.items():
        rows = iter([run] if name == "runs" else results[name])
        if name == "verdicts":  # one by one, since another store may have written its own on the same run
            verdicts = list(rows)
            for verdict in verdicts:
                connection.execute(table.delete().filter_by(**{key: verdict[key] for key in _KEYS[name]}))
            rows = iter(verdicts)
        else:
            connection.execute(table.delete().filter_by(**{key: run[key] for key in _KEYS["runs"]}))
        while batch := [row | written_at for row in islice(rows, INSERT_BATCH_SIZE)]:
            connection.execute(table.insert(), batch)


def _result_tables(prefix: str) -> dict[str, Table]:
    metadata = MetaData()

    def column(name: str, view: str) -> Column[Any]:
        kind, comment = COLUMNS[name]
        keys = _KEYS.get(view, ())
        indexed = name == "run_id" and not keys
        return Column(name, _TYPES[kind], comment=comment, primary_key=name in keys, index=indexed)

    return {
        view: Table(
            prefix + view,
            metadata,
            *(column(name, view) for name in names),
            Column(MARKER_COLUMN, _TYPES["time"], comment="When Gaugeline wrote the row, in UTC"),
            comment=f"Gaugeline: one row for each {row}",
            mysql_charset="utf8mb4",
            mariadb_charset="utf8mb4",
        )
        for view, (row, names) in VIEWS.items()
    }


def _create_tables(connection: Connection, tables: list[Table]) -> None:
    """Create the missing tables and columns, after checking that every existing name is a table of Gaugeline's."""
    found = inspect(connection)
    missing = [table for table in tables if not found.has_table(table.name)]
    views = {name.lower() for name in found.get_view_names()}
    lacking: list[Column[Any]] = []
    for table in tables:
        if table not in missing:
            columns = {column["name"].lower() for column in found.get_columns(table.name)}
            lacking += [column for column in table.columns if column.name not in columns]
            if table.name in views or any(column.name not in NEWER_COLUMNS for column in lacking):
                hint = "It was left as it is. Choose other names with the option `prefix`."
                message = "{table} exists and is not Gaugeline's table"
                raise InputError(message, code="foreign_result_table", table=table.name, hint=hint)
    for table in missing:
        table.create(connection)
    for column in lacking:
        _add_column(connection, column)


def _add_column(connection: Connection, column: Column[Any]) -> None:
    dialect = connection.dialect
    table = dialect.identifier_preparer.format_table(column.table)
    statement = f"ALTER TABLE {table} ADD {CreateColumn(column).compile(dialect=dialect)}"
    connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
    if dialect.supports_comments and not dialect.inline_comments:
        connection.execute(SetColumnComment(column))


FETCH_BATCH_SIZE = 200
# The default drivers, chosen because they install without a compiler.
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
    "mssql": "mssql+pymssql",
}
_PACKAGES = {
    "psycopg": '"psycopg[binary]"',
    "psycopg2": "psycopg2-binary",
    "mysqldb": "mysqlclient",
    "mysqlconnector": "mysql-connector-python",
    "dm": "dmSQLAlchemy",
}
_READ_ONLY = {
    **dict.fromkeys(("postgresql", "oracle", "dm"), "SET TRANSACTION READ ONLY"),
    **dict.fromkeys(("mysql", "mariadb"), "SET SESSION TRANSACTION READ ONLY"),  # DDL would end a mere transaction
}
_ONE_STATEMENT = ("pysqlite", "psycopg", "pymysql")  # drivers that refuse a second one themselves
_SELECTS = re.compile(r"(?is)(?:[\s(]|--[^\n]*+|/\*.*?\*/)*+(select|with|values|table)\b")
_WRITES = re.compile(
    r"(?i)\b(insert|update|delete|merge|into|create|alter|drop|truncate|grant|deny|revoke|exec|execute|call|commit)\b"
)
# Converters by MySQL type code, because its drivers return BIT as bytes and JSON as text.
_MYSQL_READERS: dict[object, Callable[[Any], Any]] = {16: int.from_bytes, 245: parse_json}


@connector("sql")
class Sql(Connector):
    """Reads the rows of a query, and writes results to tables of its own."""

    query: str | None = None
    query_file: Path | None = None
    prefix: str = Field(default="gaugeline_", pattern=r"^[a-z][a-z0-9_]{0,29}$")

    def read(self) -> Iterator[Json]:
        query = self._query()
        with self._connect(reading=True) as connection:  # this transaction is never committed
            dialect = connection.dialect
            _check_reads(query, dialect.name, dialect.driver)
            try:
                if dialect.name in _READ_ONLY:
                    connection.exec_driver_sql(_READ_ONLY[dialect.name])
                options = {"no_parameters": True, "yield_per": FETCH_BATCH_SIZE, "stream_results": True}
                with connection.exec_driver_sql(query, execution_options=options) as rows:
                    names = list(rows.keys())
                    check_names(names, Location("the query"))
                    mysql = dialect.name in ("mysql", "mariadb") and rows.cursor
                    described = rows.cursor.description if mysql else ()
                    readers = {each[0]: _MYSQL_READERS.get(each[1]) for each in described}
                    for values in rows:
                        row = dict(zip(names, values, strict=True))
                        for name, reader in readers.items():
                            if reader and row[name] is not None:
                                row[name] = reader(row[name])
                        yield row
            except DBAPIError as error:
                kind = Stopped if error.connection_invalidated else InputError
                message = msg("the query failed: {cause}", cause=_first_line(error))
                raise kind(message, code="sql_query_failed") from None

    def write(self, runs: Iterator[Results]) -> None:
        """Create the missing result tables, then write each run in a transaction of its own."""
        tables = _result_tables(self.prefix)
        with self._connect(reading=False) as connection:
            _commit_with_retries(connection, partial(_create_tables, connection, list(tables.values())))
            for results in runs:
                _commit_with_retries(connection, partial(_replace_run, connection, tables, results))

    def _query(self) -> str:
        if (self.query is None) == (self.query_file is None):
            raise InputError("give one of the options `query` and `query_file`", code="sql_query_needed")
        if self.query_file:
            with open_bytes(path := expand_user(self.query_file)) as file, open_text(file, path) as text:
                self.query = text.read().removeprefix("\ufeff")
        return (self.query or "").rstrip("; \t\r\n")

    @contextmanager
    def _connect(self, *, reading: bool) -> Iterator[Connection]:
        url = self._url()
        options: Json = {"json_deserializer": _exact_json} if url.get_backend_name() == "postgresql" else {}
        if url.get_backend_name() == "sqlite":
            if not url.database or url.database == ":memory:":
                raise InputError("name a file, as in sqlite:///shop.db", code="sqlite_file_needed")
            path = expand_user(url.database).absolute()
            if reading and not path.is_file():
                raise InputError("there is no such file", code="sqlite_file_missing")
            url = url.set(database=str(path))
            options = {"creator": lambda: sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)} if reading else {}
        try:
            engine = create_engine(url, poolclass=NullPool, hide_parameters=True, **options)
        except (ImportError, NoSuchModuleError) as error:
            name = url.get_driver_name() if isinstance(error, ImportError) else url.get_backend_name()
            package = _PACKAGES.get(name, name if isinstance(error, ImportError) else None)
            hint = "Install it: pip install {package}" if package else "Check the name, or install its dialect."
            message = "there is no driver for {drivername}"
            raise InputError(
                message, code="sql_driver_missing", package=package, drivername=url.drivername, hint=hint
            ) from None
        try:
            with engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            message = "the database failed: {cause}"
            raise Stopped(message, code="sql_database_failed", cause=_first_line(error)) from None

    def _url(self) -> URL:
        try:
            url = make_url(self.address)
        except (ArgumentError, ValueError):
            hint = "For example: mysql://USER:${PASSWORD}@HOST:3306/DATABASE, or sqlite:///shop.db"
            raise InputError("this is not a database URL", code="invalid_sql_url", hint=hint) from None
        if "@" in (url.host or ""):
            hint = "Write it as %40, or give the password as ${NAME}."
            raise InputError("the password has an @ in it", code="at_sign_in_password", hint=hint)
        return url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))


def _check_reads(query: str, dialect: str, driver: str) -> None:
    """Raise InputError unless the query is one statement that cannot write."""
    if not _SELECTS.match(query) or re.search(r"(?i)\binto\b.*\b(out|dump)file\b", query, re.DOTALL):
        raise InputError("the query must only read: a SELECT, perhaps after WITH", code="sql_query_not_read_only")
    if ";" in query and driver not in _ONE_STATEMENT:
        message = "with {driver}, a query can have a semicolon only at its end"
        raise InputError(message, code="sql_query_has_semicolon", driver=driver)
    if dialect != "sqlite" and dialect not in _READ_ONLY and (word := _WRITES.search(query)):
        hint = "Put the query in a view, and select from that."
        message = "{dialect} has no read-only mode, so a query cannot have the word {word!r}"
        raise InputError(message, code="sql_query_may_write", dialect=dialect, word=word[0], hint=hint)


def _exact_json(text: str | bytes) -> Any:
    return parse_json(text if isinstance(text, str) else bytes(text).decode())


def _first_line(error: DBAPIError) -> str:
    """Return the first line of a driver's error. The later lines quote the cursor's own SQL."""
    return str(error.orig).strip().partition("\n")[0]
