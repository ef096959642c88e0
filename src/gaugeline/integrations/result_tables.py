"""Results in another database, in plain tables that a catalogue can describe."""

import random
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    DateTime,
    Double,
    MetaData,
    Table,
    Text,
    Unicode,
    UnicodeText,
    inspect,
)
from sqlalchemy.dialects.mysql import LONGTEXT
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import TypeEngine

from gaugeline.core.errors import InputError
from gaugeline.integrations.base import Results
from gaugeline.runs.queries.sql_views import COLUMNS, VIEWS

MARK = "gaugeline_written_at"  # a table without this column is someone else's
ROWS_AT_ONCE = 1_000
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


def write_results(connection: Connection, prefix: str, runs: Iterator[Results]) -> None:
    tables = _tables(prefix)
    _committed(connection, partial(_create, connection, list(tables.values())))
    for results in runs:
        _committed(connection, partial(_replace, connection, tables, results))


def _committed(connection: Connection, step: Callable[[], None]) -> None:
    """Tried again, since each database has its own error for losing a race with another writer."""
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


def _replace(connection: Connection, tables: dict[str, Table], results: Results) -> None:
    """Deletes and inserts, which every database can do. The run's own row goes first, and its key keeps others out."""
    stamp = {MARK: datetime.now(UTC)}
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
        while batch := [row | stamp for row in islice(rows, ROWS_AT_ONCE)]:
            connection.execute(table.insert(), batch)


def _tables(prefix: str) -> dict[str, Table]:
    metadata = MetaData()

    def column(name: str, view: str) -> Column[Any]:
        kind, comment = COLUMNS[name]
        keys = _KEYS.get(view, ())
        return Column(
            name, _TYPES[kind], comment=comment, primary_key=name in keys, index=name == "run_id" and not keys
        )

    return {
        view: Table(
            prefix + view,
            metadata,
            *(column(name, view) for name in names),
            Column(MARK, _TYPES["time"], comment="When Gaugeline wrote the row, in UTC"),
            comment=f"Gaugeline: one row for each {row}",
            mysql_charset="utf8mb4",
            mariadb_charset="utf8mb4",
        )
        for view, (row, names) in VIEWS.items()
    }


def _create(connection: Connection, tables: list[Table]) -> None:
    """Nothing is made until all the names are known to be free or ours."""
    found = inspect(connection)
    missing = [table for table in tables if not found.has_table(table.name)]
    views = {name.lower() for name in found.get_view_names()}
    for table in tables:
        if table not in missing:
            columns = {column["name"].lower() for column in found.get_columns(table.name)}
            if table.name in views or not columns.issuperset(table.columns.keys()):
                hint = "It was left as it is. Choose other names with the option `prefix`."
                raise InputError(f"{table.name} exists and is not Gaugeline's table", hint=hint)
    for table in missing:
        table.create(connection)
