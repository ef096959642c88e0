"""Copies a whole store into an empty one, which may be another kind of database, and checks the copy."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any

from sqlalchemy import Connection, Table, exists, insert, select

from gaugeline.core.errors import InputError, Stopped
from gaugeline.db.database import Database
from gaugeline.db.schema import OPEN_JOB_STATES, claims, jobs, metadata, paces, revisions, workers

ROWS_PER_PAGE = 200
_LEFT_BEHIND = (revisions, workers, paces, claims)  # they describe the database itself, and running processes


def copy_store(source: Database, destination: Database) -> dict[str, int]:
    """How many rows each table has. The copy is one transaction, and no one can write to the source meanwhile."""
    tables = [table for table in metadata.sorted_tables if table not in _LEFT_BEHIND]
    with destination.reading() as connection:  # before any lock, since the two may be one store
        _check_empty(destination, connection, tables)
    held = source.reading() if source.read_only else source.writing(alone=True)
    with held as old, destination.writing(alone=True) as new:
        source.lock(old, *tables)
        destination.lock(new, *tables)
        _check_empty(destination, new, tables)
        if old.scalar(select(exists().where(jobs.c.state.in_(OPEN_JOB_STATES)))):
            raise InputError("jobs are queued or running, and the queue is not moved", hint="Wait, or cancel them.")
        counts = {}
        for table in tables:
            sent, names = _Tally(), table.c.keys()
            for page in _pages(old, table):
                new.execute(insert(table), [dict(zip(names, row, strict=True)) for row in page])
                sent.add(page)
            destination.count_on(new, table)
            stored = _Tally()
            for page in _pages(new, table):
                stored.add(page)
            if vars(sent) != vars(stored):
                raise Stopped(f"the copy of the table {table.name} differs from the original, so nothing was kept")
            counts[table.name] = sent.rows
    return counts


class _Tally:
    """The same in any order, since the databases sort text differently."""

    def __init__(self) -> None:
        self.rows = self.digests = 0

    def add(self, page: list[tuple[Any, ...]]) -> None:
        self.rows += len(page)
        self.digests += sum(int.from_bytes(blake2b(repr(row).encode(), digest_size=16).digest()) for row in page)


def _check_empty(database: Database, connection: Connection, tables: list[Table]) -> None:
    if any(connection.scalar(select(exists().select_from(table))) for table in tables):
        raise InputError(f"the store at {database} is not empty", hint="Give a new database.")


def _pages(connection: Connection, table: Table) -> Iterator[list[tuple[Any, ...]]]:
    kinds = {column.type.python_type for column in table.c}
    size, plain = 4 if bytes in kinds else ROWS_PER_PAGE, _in_utc if datetime in kinds else tuple
    for rows in connection.execute(select(table).execution_options(yield_per=size)).partitions():
        yield list(map(plain, rows))


def _in_utc(row: Iterable[Any]) -> tuple[Any, ...]:
    """SQLite gives a time without its zone, and PostgreSQL in the server's."""
    return tuple(
        each.replace(tzinfo=each.tzinfo or UTC).astimezone(UTC) if isinstance(each, datetime) else each for each in row
    )
