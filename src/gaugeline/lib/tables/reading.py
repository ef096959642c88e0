"""Opening a user's file as a table, with the reader for its format."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, TextIO

from gaugeline.core.errors import InputError, Problems
from gaugeline.core.files import MAX_UNPACKED_BYTES, open_bytes, open_gzip, open_text, read_lines
from gaugeline.core.messages import msg
from gaugeline.lib.tables.delimited import read_delimited
from gaugeline.lib.tables.json_files import json_line_rows, read_inspect_log, read_json
from gaugeline.lib.tables.parquet import read_parquet
from gaugeline.lib.tables.table import MAX_HEADER_ROW, ColumnScorer, Source, Table

DELIMITED = (".csv", ".tsv", ".txt")
TEXT_SUFFIXES = (".jsonl", ".ndjson", *DELIMITED, ".json", ".yaml", ".yml")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOKS, ".parquet", ".eval")
GRID_SUFFIXES = (*DELIMITED, *WORKBOOKS)  # which have a header row


def format_suffix(path: Path) -> str:
    """Return the suffix that names a file's format, which comes before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def plain_stem(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


@contextmanager
def open_content(path: Path) -> Iterator[BinaryIO]:
    """Open a file for reading bytes, and unzip it if its name ends in .gz."""
    with open_bytes(path) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        plain = open_gzip(file, path, MAX_UNPACKED_BYTES)
        if format_suffix(path) in TEXT_SUFFIXES:
            yield plain
            return
        with TemporaryFile() as copy:  # the other readers seek, and each seek back would unzip the file again
            shutil.copyfileobj(plain, copy)
            copy.seek(0)
            yield copy


@contextmanager
def open_table(
    path: Path, known: ColumnScorer, problems: Problems, *, sheet: str | None = None, header_row: int | None = None
) -> Iterator[Table]:
    """Open a file of any supported format as a table.

    `known` tells the header from a title above it, unless `header_row` gives its number, or 0 for no header. A bad row
    goes to `problems` and is left out. An error that makes the rest of the file unreadable raises InputError.
    """
    kind = format_suffix(path)
    if kind not in SUFFIXES:
        hint: str = msg("Save it as one of: {suffixes:list}. Any of them may be zipped as .gz.", suffixes=SUFFIXES)
        raise InputError("cannot read this kind of file", code="unreadable_format", where=path, hint=hint)
    if sheet is not None and kind not in WORKBOOKS:
        hint = "Remove `sheet`."
        raise InputError("only a workbook has sheets", code="sheet_without_workbook", where=path, hint=hint)
    if header_row is not None and kind not in GRID_SUFFIXES:
        message = "only a CSV file or a workbook has a header row"
        raise InputError(message, code="header_row_without_grid", where=path, hint="Remove `header_row`.")
    if header_row is not None and not 0 <= header_row <= MAX_HEADER_ROW:
        message = "the header row must be from 1 to {limit:,}, or 0 for a table with no header"
        raise InputError(message, code="header_row_out_of_range", limit=MAX_HEADER_ROW)
    source = Source(path, known, problems, header_row)
    with open_content(path) as file:
        if kind in WORKBOOKS:
            from gaugeline.lib.tables.workbooks import read_workbook  # Calamine is loaded only for workbooks.

            yield read_workbook(file, source, sheet)
        elif kind == ".parquet":
            yield read_parquet(file, path)
        elif kind == ".eval":
            yield read_inspect_log(file, path)
        else:
            with open_text(file, path) as text:
                yield read_text_table(text, kind, source)


def read_text_table(text: TextIO, kind: str, source: Source) -> Table:
    """Read an open text file in the format that `kind`, one of TEXT_SUFFIXES, stands for."""
    if kind in DELIMITED:
        return read_delimited(text, source)
    if kind in (".yaml", ".yml"):
        from gaugeline.lib.tables.yaml_files import read_yaml  # PyYAML is loaded only for YAML.

        return read_yaml(text, source)
    if kind == ".json":
        return read_json(text, source)
    return Table(json_line_rows(read_lines(text, source.path), source), typed=True)


def sheet_names(path: Path) -> list[str]:
    """Return the names of a workbook's visible sheets."""
    from gaugeline.lib.tables.workbooks import read_sheet_names

    with open_content(path) as file:
        return read_sheet_names(file, path)
