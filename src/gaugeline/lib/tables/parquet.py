"""Reading and writing Parquet files, through the optional pyarrow."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from gaugeline.core.errors import InputError, Location
from gaugeline.core.files import MAX_FILE_BYTES, check_unpacked_size
from gaugeline.core.jsonio import sanitize
from gaugeline.lib.tables.cells import to_json_value
from gaugeline.lib.tables.table import Cell, Row, Table, check_names

BATCH_BYTES = 2**22


def _pyarrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        hint = "Install the extra gaugeline[parquet]: pip install pyarrow"
        raise InputError("Parquet files need the package pyarrow", code="pyarrow_missing", hint=hint) from None
    return pyarrow


def read_parquet(file: BinaryIO, path: Path) -> Table:
    arrow = _pyarrow()

    @contextmanager
    def read_errors() -> Iterator[None]:
        try:
            yield
        except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
            message = "cannot read it as Parquet: {cause}"
            raise InputError(message, code="invalid_parquet", cause=error, where=path) from None

    with read_errors():
        source = arrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
        about, schema = source.metadata, source.schema_arrow
        size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    check_unpacked_size(size, MAX_FILE_BYTES, path)
    check_names(schema.names, Location(path))
    names = [name for name in schema.names if not name.startswith("__index_level_")]  # pandas' row numbers

    def values(column: Any) -> list[Any]:
        if arrow.types.is_float32(column.type):  # or 0.1 would be 0.10000000149
            column = column.cast("string").cast("float64")
        return [sanitize(to_json_value(value)) for value in column.to_pylist()]

    def rows() -> Iterator[Row]:
        number = 0
        with read_errors():
            batch_rows = max(1, min(1_000, BATCH_BYTES * about.num_rows // (size or 1)))
            for batch in source.iter_batches(batch_rows, use_threads=False):
                for row in zip(*(values(batch[name]) for name in names), strict=True):
                    number += 1
                    yield f"row {number}", dict(zip(names, row, strict=True))

    return Table(rows(), names, typed=any(arrow.types.is_nested(kind) for kind in schema.types))


def write_parquet(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Write a table in which every column is text."""
    arrow = _pyarrow()
    schema = arrow.schema([(name, arrow.string()) for name in header])
    with arrow.parquet.ParquetWriter(path, schema) as writer:
        for batch in _batches(rows):
            writer.write_table(arrow.table(list(map(list, zip(*batch, strict=True))), schema=schema))


def _batches(rows: Iterable[Sequence[Cell]]) -> Iterator[list[list[str | None]]]:
    batch: list[list[str | None]] = []
    size = 0
    for row in rows:
        batch.append([None if cell is None else str(cell) for cell in row])
        size += sum(len(cell or "") + 50 for cell in batch[-1])
        if size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
