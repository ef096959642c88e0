"""Opens a user's file with the reader for its kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.tables.decoding import open_lines
from gaugeline.tables.delimited import read_delimited
from gaugeline.tables.json_text import read_json_lines
from gaugeline.tables.table import Known, Table

READERS = {
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
}


@contextmanager
def open_table(path: Path, known: Known, problems: Problems, *, sheet: str | None = None) -> Iterator[Table]:
    """`known` tells the header from a title above it.

    A bad row goes to `problems` and is left out. A fault that hides the rest of the file raises InputError.
    """
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        hint = f"Save it as one of: {', '.join(READERS)}."
        raise InputError("cannot read this kind of file", where=Location(path), hint=hint)
    if sheet is not None:
        raise InputError("only a workbook has sheets", where=Location(path), hint="Remove `sheet`.")
    with open_lines(path) as lines:
        yield reader(lines, path, known, problems)
