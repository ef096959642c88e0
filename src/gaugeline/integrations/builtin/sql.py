"""Any database that SQLAlchemy reaches: cases from a query, and results into tables."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field
from sqlalchemy import URL, Connection, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

from gaugeline.core.errors import InputError, Location, Stopped
from gaugeline.core.files import expanded, open_bytes, open_text
from gaugeline.core.jsonio import Json, parse_json
from gaugeline.integrations.base import Connector, Results, connector
from gaugeline.integrations.result_tables import write_results
from gaugeline.lib.tables.table import check_names

ROWS_AT_ONCE = 200
# For a URL that names no driver: those that install without a compiler.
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
# By MySQL's type code. Its drivers give BIT as bytes and JSON as text.
_MYSQL_READERS: dict[object, Callable[[Any], Any]] = {16: int.from_bytes, 245: parse_json}


@connector("sql")
class Sql(Connector):
    """Reads the rows of a query, and writes results to tables of its own."""

    query: str | None = None
    query_file: Path | None = None
    prefix: str = Field(default="gaugeline_", pattern=r"^[a-z][a-z0-9_]{0,29}$")

    def read(self) -> Iterator[Json]:
        query = self._query()
        with self._connected(reading=True) as connection:  # which never commits
            dialect = connection.dialect
            _check_reads(query, dialect.name, dialect.driver)
            try:
                if dialect.name in _READ_ONLY:
                    connection.exec_driver_sql(_READ_ONLY[dialect.name])
                as_typed = {"no_parameters": True, "yield_per": ROWS_AT_ONCE, "stream_results": True}
                with connection.exec_driver_sql(query, execution_options=as_typed) as rows:
                    names = list(rows.keys())
                    check_names(names, Location("the query"))
                    mysql = dialect.name in ("mysql", "mariadb") and rows.cursor
                    readers = (
                        {each[0]: _MYSQL_READERS.get(each[1]) for each in rows.cursor.description} if mysql else {}
                    )
                    for values in rows:
                        row = dict(zip(names, values, strict=True))
                        for name, reader in readers.items():
                            if reader and row[name] is not None:
                                row[name] = reader(row[name])
                        yield row
            except DBAPIError as error:
                kind = Stopped if error.connection_invalidated else InputError
                raise kind(f"the query failed: {_said(error)}") from None

    def write(self, runs: Iterator[Results]) -> None:
        with self._connected(reading=False) as connection:
            write_results(connection, self.prefix, runs)

    def _query(self) -> str:
        if (self.query is None) == (self.query_file is None):
            raise InputError("give one of the options `query` and `query_file`")
        if self.query_file:
            with open_bytes(path := expanded(self.query_file)) as file, open_text(file, path) as text:
                self.query = text.read().removeprefix("\ufeff")
        return (self.query or "").rstrip("; \t\r\n")

    @contextmanager
    def _connected(self, *, reading: bool) -> Iterator[Connection]:
        url = self._url()
        options: Json = {"json_deserializer": _exact_json} if url.get_backend_name() == "postgresql" else {}
        if url.get_backend_name() == "sqlite":
            if not url.database or url.database == ":memory:":
                raise InputError("name a file, as in sqlite:///shop.db")
            path = expanded(url.database).absolute()
            if reading and not path.is_file():
                raise InputError("there is no such file")
            url = url.set(database=str(path))
            options = {"creator": lambda: sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)} if reading else {}
        try:
            engine = create_engine(url, poolclass=NullPool, hide_parameters=True, **options)
        except (ImportError, NoSuchModuleError) as error:
            name = url.get_driver_name() if isinstance(error, ImportError) else url.get_backend_name()
            package = _PACKAGES.get(name, name if isinstance(error, ImportError) else None)
            hint = f"Install it: pip install {package}" if package else "Check the name, or install its dialect."
            raise InputError(f"there is no driver for {url.drivername}", hint=hint) from None
        try:
            with engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise Stopped(f"the database failed: {_said(error)}") from None

    def _url(self) -> URL:
        try:
            url = make_url(self.address)
        except (ArgumentError, ValueError):
            hint = "For example: mysql://USER:${PASSWORD}@HOST:3306/DATABASE, or sqlite:///shop.db"
            raise InputError("this is no database URL", hint=hint) from None
        if "@" in (url.host or ""):
            raise InputError("the password has an @ in it", hint="Write it as %40, or give the password as ${NAME}.")
        return url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))


def _check_reads(query: str, dialect: str, driver: str) -> None:
    if not _SELECTS.match(query) or re.search(r"(?i)\binto\b.*\b(out|dump)file\b", query, re.DOTALL):
        raise InputError("the query must only read: a SELECT, perhaps after WITH")
    if ";" in query and driver not in _ONE_STATEMENT:
        raise InputError(f"with {driver}, a query can have a semicolon only at its end")
    if dialect != "sqlite" and dialect not in _READ_ONLY and (word := _WRITES.search(query)):
        hint = "Put the query in a view, and select from that."
        raise InputError(f"{dialect} has no read-only mode, so a query cannot have the word {word[0]!r}", hint=hint)


def _exact_json(text: str | bytes) -> Any:
    return parse_json(text if isinstance(text, str) else bytes(text).decode())


def _said(error: DBAPIError) -> str:
    """The first line: later ones quote the cursor's own SQL."""
    return str(error.orig).strip().partition("\n")[0]
