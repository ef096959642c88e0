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
_NOT_COPIED = (revisions, workers, paces, claims)  # they describe the database itself, and running processes


def copy_store(source: Database, destination: Database) -> dict[str, int]:
    """Copy a store in one transaction, while the source is locked. Return the number of rows of each table."""
    tables = [table for table in metadata.sorted_tables if table not in _NOT_COPIED]
    with destination.reading() as connection:  # before any lock, since the two may be one store
        _check_empty(destination, connection, tables)
    locked = source.reading() if source.read_only else source.writing(exclusive=True)
    with locked as old, destination.writing(exclusive=True) as new:
        source.lock(old, *tables)
        destination.lock(new, *tables)
        _check_empty(destination, new, tables)
        if old.scalar(select(exists().where(jobs.c.state.in_(OPEN_JOB_STATES)))):
            message = "jobs are queued or running, and the queue is not moved"
            raise InputError(message, code="jobs_block_move", hint="Wait, or cancel them.")
        counts = {}
        for table in tables:
            counts[table.name], checksum, names = 0, 0, table.c.keys()
            for page in _pages(old, table):
                new.execute(insert(table), [dict(zip(names, row, strict=True)) for row in page])
                counts[table.name] += len(page)
                checksum += _checksum(page)
            destination.advance_sequence(new, table)
            if checksum != sum(map(_checksum, _pages(new, table))):
                message = "the copy of the table {table} differs from the original, so nothing was kept"
                raise Stopped(message, code="copy_differs", table=table.name)
    return counts


def _checksum(rows: list[tuple[Any, ...]]) -> int:
    """Return the sum of the rows' digests. It ignores their order, since the databases sort text differently."""
    return sum(int.from_bytes(blake2b(repr(row).encode(), digest_size=16).digest()) for row in rows)


def _check_empty(database: Database, connection: Connection, tables: list[Table]) -> None:
    if any(connection.scalar(select(exists().select_from(table))) for table in tables):
        message = "the store at {database} is not empty"
        raise InputError(message, code="destination_not_empty", database=database, hint="Give a new database.")


def _pages(connection: Connection, table: Table) -> Iterator[list[tuple[Any, ...]]]:
    kinds = {column.type.python_type for column in table.c}
    size, plain = 4 if bytes in kinds else ROWS_PER_PAGE, _in_utc if datetime in kinds else tuple
    for rows in connection.execute(select(table).execution_options(yield_per=size)).partitions():
        yield list(map(plain, rows))


def _in_utc(row: Iterable[Any]) -> tuple[Any, ...]:
    """Convert a row's times to UTC. SQLite returns them without a zone, and PostgreSQL in the server's."""
    return tuple(
        each.replace(tzinfo=each.tzinfo or UTC).astimezone(UTC) if isinstance(each, datetime) else each for each in row
    )
