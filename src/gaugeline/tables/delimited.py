"""CSV and TSV."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.tables.decoding import lines_of
from gaugeline.tables.grid import HEADER_WITHIN, Cells, Header, find_header, is_empty, table_under
from gaugeline.tables.table import MAX_CELL_CHARACTERS, Known, Table

SEPARATORS = ",\t;|，"
TOP_CHARACTERS = 2**16  # in which the header is looked for
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)  # Excel's first line
# Put before a cell that would be a formula. The invisible word joiner tells it from an apostrophe that a user typed.
GUARD = "'\u2060"


def read_delimited(text: TextIO, path: Path, known: Known, problems: Problems) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    lines = lines_of(text, path)
    top = _top(lines)
    separators = "\t" + SEPARATORS if path.suffix.lower() == ".tsv" else SEPARATORS
    if top and (declared := _DECLARED.fullmatch(top[0])) and declared[1] not in '"\r\n':
        separators, top[0] = declared[1], ""
    headers = {separator: header for separator in separators if (header := _header(top, separator, known))}
    if not headers:
        return Table(iter(()))
    separator = max(headers, key=lambda separator: (headers[separator].known, headers[separator].names))
    header = headers[separator]
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])  # typed as "a, b"
    body = islice(chain(top, lines), header.line - 1, None)
    rows = _cells(body, separator, path, first_line=header.line, spaced=spaced)
    _, cells = next(rows)
    return table_under(header._replace(cells=cells[: len(header.cells)]), rows, path, problems)


def _top(lines: Iterator[str]) -> list[str]:
    top, size = [], 0
    for line in lines:
        top.append(line)
        if (size := size + len(line)) > TOP_CHARACTERS:
            break
    return top


def _header(top: list[str], separator: str, known: Known) -> Header | None:
    rows = []
    with suppress(InputError):  # the reading proper reports it
        for row in islice(_cells(top, separator, Path(), strict=False), HEADER_WITHIN):
            rows.append(row)
    return find_header(rows, known)


def _cells(
    lines: Iterable[str], separator: str, path: Path, *, first_line: int = 1, spaced: bool = False, strict: bool = True
) -> Iterator[Cells]:
    """The rows that are not empty. Strict, because a stray quote would swallow the rows after it."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=strict)
    line = first_line
    try:
        for cells in reader:
            if not is_empty(cells):
                yield line, [cell.removeprefix(GUARD) for cell in cells]
            line = first_line + reader.line_num
    except csv.Error as error:
        where = Location(path, line)
        if "field limit" in str(error):
            raise InputError(f"a cell is longer than {MAX_CELL_CHARACTERS:,} characters", where=where) from None
        message = "a cell starts with a double quote and does not end with one"
        hint = 'Put quotes around the whole cell and double those inside it: """Yes,"" she said".'
        raise InputError(message, where=where, hint=hint) from None
