"""Reading CSV and TSV files, and Markdown tables. The separator and the header row are detected."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from gaugeline.core.errors import InputError, Location
from gaugeline.core.files import MAX_CELL_CHARACTERS, read_lines
from gaugeline.core.messages import msg
from gaugeline.lib.tables.cells import split_cell
from gaugeline.lib.tables.json_files import json_line_rows
from gaugeline.lib.tables.table import (
    HEADER_SEARCH_ROWS,
    NO_HEADER,
    Cells,
    ColumnScorer,
    Header,
    Source,
    Table,
    build_table,
    empty_table,
    find_header,
    is_empty,
)

SEPARATORS = ",\t;|，"
TOP_CHARACTERS = 2**16  # in which the header is looked for
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)  # Excel's first line
_OBJECT = re.compile(r'\{ *".*\}\s*')  # a .txt file may hold JSON lines
_FENCE = re.compile(r"(?:`{3,}|~{3,}) ?\w*[,;\s]*")
_MARKDOWN_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: ]+\s*")
# Put before a cell that would be a formula. The invisible word joiner tells it from an apostrophe that a user typed.
FORMULA_GUARD = "'\u2060"


def read_delimited(text: TextIO, source: Source) -> Table:
    path, known, header_row = source.path, source.known, source.header_row
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    lines = read_lines(text, path)
    top = _top(lines, header_row or 0)
    if path.name.lower().endswith((".txt", ".txt.gz")) and header_row is None and top and _OBJECT.fullmatch(top[0]):
        return Table(json_line_rows(chain(top, lines), source), typed=True)
    separators = "\t" + SEPARATORS if path.name.lower().endswith((".tsv", ".tsv.gz")) else SEPARATORS
    if top and (declared := _DECLARED.fullmatch(top[0])) and declared[1] not in '"\r\n':
        separators, top[0] = declared[1], ""
    fence = _opening_fence(top, known)
    skipped = max(fence, (header_row or 1) - 1)
    tops = {separator: _first_rows(top, skipped, separator) for separator in separators}
    headers = {each: header for each, rows in tops.items() if (header := find_header(rows, known, header_row))}
    if not headers:
        return empty_table(source)
    if header_row == NO_HEADER:
        separator = max(headers, key=lambda each: _regularity(tops[each]))
    else:
        separator = max(headers, key=lambda each: (headers[each].known, _names(headers[each], tops[each])))
    header = headers[separator]
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])  # typed as "a, b"
    body = islice(chain(top, lines), header.line - 1, None)
    notes: list[str] = []
    rows = _cells(body, separator, path, first_line=header.line, spaced=spaced)
    rows = _unfenced(rows, notes, opened=bool(fence), width=len(header.cells))
    if separator == "|" and header.line < len(top) and _MARKDOWN_RULE.fullmatch(top[header.line]):
        rows = ((line, [cell.strip() for cell in cells]) for line, cells in rows if line != header.line + 1)
    return replace(build_table(header, rows, source), notes=notes)


def _top(lines: Iterator[str], skipped: int) -> list[str]:
    top, size = list(islice(lines, skipped)), 0
    for line in lines:
        top.append(line)
        if (size := size + len(line)) > TOP_CHARACTERS:
            break
    return top


def _first_rows(top: list[str], skipped: int, separator: str) -> list[Cells]:
    rows: list[Cells] = []
    parsed = _cells(top[skipped:], separator, Path(), first_line=skipped + 1, strict=False)
    with suppress(InputError):  # The rows before it are kept, and it is reported when the whole file is read.
        rows.extend(islice(parsed, HEADER_SEARCH_ROWS))
    return rows


def _names(header: Header, rows: list[Cells]) -> int:
    """Score a separator by the names in its header. With no known name, it must split the first row or most rows."""
    fits = header.known or header.line == rows[0][0] or 2 * _regularity(rows)[0] > len(rows)
    return header.names if fits else 0


def _regularity(rows: list[Cells]) -> tuple[int, int]:
    """Return how many rows are split into the most common number of cells, and that number."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _opening_fence(top: list[str], known: ColumnScorer) -> int:
    """Return the number of the line that opens a Markdown code block around the table, as chat models write, or 0."""
    for number, line in enumerate(top[:HEADER_SEARCH_ROWS], 1):
        if _FENCE.fullmatch(line):
            return number
        if '"' in line or any(known(cell) >= 1 for cell in split_cell(line, SEPARATORS)):
            break  # the table has begun
    return 0


def _unfenced(rows: Iterator[Cells], notes: list[str], *, opened: bool, width: int) -> Iterator[Cells]:
    """Drop the closing fence and what follows it. In a table of one column, a lone fence may be a case."""
    for line, cells in rows:
        is_fence = cells[0].startswith(("```", "~~~")) and _FENCE.fullmatch(cells[0]) and is_empty(cells[1:])
        if not is_fence or not (opened or len(cells) < width):
            yield line, cells
        elif not opened:
            notes.append(msg("the Markdown fence on line {line} was left out", line=line))
        elif next(rows, None):
            notes.append(msg("the text after the closing Markdown fence on line {line} was left out", line=line))
            return


def _cells(
    lines: Iterable[str], separator: str, path: Path, *, first_line: int, spaced: bool = False, strict: bool = True
) -> Iterator[Cells]:
    """Yield the rows that are not empty. Parsing is strict, because a stray quote would swallow the rows after it."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=strict)
    line = first_line
    try:
        for cells in reader:
            if not is_empty(cells):
                yield line, [cell.removeprefix(FORMULA_GUARD) for cell in cells]
            line = first_line + reader.line_num
    except csv.Error as error:
        where = Location(path, line)
        if "field limit" in str(error):
            message = "a cell is longer than {limit:,} characters"
            raise InputError(message, code="cell_too_long", limit=MAX_CELL_CHARACTERS, where=where) from None
        message = "a cell starts with a double quote and does not end with one"
        hint = 'Put quotes around the whole cell and double those inside it: """Yes,"" she said".'
        raise InputError(message, code="unclosed_quote", where=where, hint=hint) from None
