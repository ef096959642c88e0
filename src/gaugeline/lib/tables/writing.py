"""Writes tables, in which text stays text."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from gaugeline.core.errors import InputError, Location
from gaugeline.lib.tables.delimited import GUARD
from gaugeline.lib.tables.table import Cell

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")

FORMULA = re.compile(rf"(?!-[0-9]+(\.[0-9]+)?\Z)\s*[=+\-@＝＋－＠]|[\t\r]|{GUARD}")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """By the name's ending, row by row. No cell becomes a formula, and none is cut."""
    suffix = path.suffix.lower()
    check_suffix(path, TABLE_SUFFIXES)
    with replacing(path) as draft:
        if suffix == ".xlsx":
            from gaugeline.lib.tables.xlsx_writing import write_xlsx

            write_xlsx(draft, header, rows)
        elif suffix == ".parquet":
            from gaugeline.lib.tables.parquet import write_parquet

            write_parquet(draft, header, rows)
        else:
            with draft.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the byte order mark
                writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
                writer.writerows(map(_guarded, row) for row in chain([header], rows))


def check_suffix(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        hint = f"End the name with one of: {', '.join(suffixes)}."
        raise InputError("cannot write this kind of file", where=Location(path), hint=hint)


def _guarded(cell: Cell) -> Cell:
    return GUARD + cell if isinstance(cell, str) and FORMULA.match(cell) else cell


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only when it is whole."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".gaugeline-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            draft.replace(path)
    except OSError as error:
        hint = "If it is open in Excel, close it there." if isinstance(error, PermissionError) else None
        raise InputError(f"cannot write the file: {error.strerror}", where=Location(path), hint=hint) from None
