"""Opens a user's file with the reader for its kind."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.lib.tables.decoding import open_bytes, open_text, unzipped
from gaugeline.lib.tables.table import MAX_HEADER_ROW, MAX_UNPACKED_BYTES, Known, Table

DELIMITED = (".csv", ".tsv", ".txt")
# As "module:function", so that a library is loaded only for its own kind of file.
TEXT_READERS = {
    **dict.fromkeys((".jsonl", ".ndjson"), "json_lines:read_json_lines"),
    **dict.fromkeys(DELIMITED, "delimited:read_delimited"),
    ".json": "json_file:read_json",
    **dict.fromkeys((".yaml", ".yml"), "yaml_text:read_yaml"),
}
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
OTHER_READERS = {".parquet": "parquet:read_parquet", ".eval": "inspect_log:read_inspect_log"}
SUFFIXES = (*TEXT_READERS, *WORKBOOKS, *OTHER_READERS)
GRIDS = (*DELIMITED, *WORKBOOKS)  # which have a header row


def kind_of(path: Path) -> str:
    """The ending that says how to read the file, which comes before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def plain_stem(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


@contextmanager
def open_content(path: Path) -> Iterator[BinaryIO]:
    with open_bytes(path) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        plain = unzipped(file, path, MAX_UNPACKED_BYTES)
        if kind_of(path) in TEXT_READERS:
            yield plain
            return
        with TemporaryFile() as copy:  # the other readers seek, and each seek back would unzip the file again
            shutil.copyfileobj(plain, copy)
            copy.seek(0)
            yield copy


@contextmanager
def open_table(
    path: Path, known: Known, problems: Problems, *, sheet: str | None = None, header_row: int | None = None
) -> Iterator[Table]:
    """`known` tells the header from a title above it, unless `header_row` gives its number, or 0 for no header.

    A bad row goes to `problems` and is left out. A fault that hides the rest of the file raises InputError.
    """
    kind = kind_of(path)
    if kind not in SUFFIXES:
        hint = f"Save it as one of: {', '.join(SUFFIXES)}. Any of them may be zipped as .gz."
        raise InputError("cannot read this kind of file", where=Location(path), hint=hint)
    if sheet is not None and kind not in WORKBOOKS:
        raise InputError("only a workbook has sheets", where=Location(path), hint="Remove `sheet`.")
    if header_row is not None and kind not in GRIDS:
        message = "only a CSV file or a workbook has a header row"
        raise InputError(message, where=Location(path), hint="Remove `header_row`.")
    if header_row is not None and not 0 <= header_row <= MAX_HEADER_ROW:
        raise InputError(f"the header row must be from 1 to {MAX_HEADER_ROW:,}, or 0 for a table with no header")
    with open_content(path) as file:
        if kind in WORKBOOKS:
            yield reader_named("workbook:read_workbook")(file, path, known, problems, sheet, header_row)
        elif kind in OTHER_READERS:
            yield reader_named(OTHER_READERS[kind])(file, path)
        else:
            chosen = {"header_row": header_row} if kind in GRIDS else {}
            with open_text(file, path) as text:
                yield reader_named(TEXT_READERS[kind])(text, path, known, problems, **chosen)


def reader_named(name: str) -> Callable[..., Table]:
    module, _, function = name.partition(":")
    reader: Callable[..., Table] = getattr(import_module(f"gaugeline.lib.tables.{module}"), function)
    return reader
