"""Finds the table in a workbook."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, PasswordError

from gaugeline.core.errors import InputError, Location, Problems, suggest
from gaugeline.core.json_text import parse_json
from gaugeline.core.jsonio import storable
from gaugeline.lib.tables.excel import Excel
from gaugeline.lib.tables.grid import HEADER_WITHIN, Cells, Header, find_header, is_empty, no_such_row, table_under
from gaugeline.lib.tables.ods import OpenDocument
from gaugeline.lib.tables.reading import open_content
from gaugeline.lib.tables.sheets import Book, SheetRow
from gaugeline.lib.tables.table import MAX_UNPACKED_BYTES, Known, Table
from gaugeline.lib.tables.xlsx_writing import CONTINUED, CONTINUED_SHEET

_DAMAGE = (
    CalamineError,
    BadZipFile,
    zlib.error,
    ParseError,
    ExpatError,
    LookupError,
    ValueError,
    RuntimeError,
    OSError,
)


class _Found(NamedTuple):
    sheet: str
    header: Header
    rows: Iterator[SheetRow]  # from the header on


def read_workbook(
    file: BinaryIO, path: Path, known: Known, problems: Problems, sheet: str | None, header_row: int | None
) -> Table:
    with _workbook_errors(path):
        book = _open(file, path)
        name = _named(book, sheet, path) if sheet else _only_table(book, path, known, header_row)
        found = None if name is None else _find(book, name, known, header_row)
    if found is None:
        if header_row:
            raise no_such_row(header_row, path)
        return Table(iter(()))
    return table_under(found.header, _table_rows(found, book, path, problems), path, problems)


def sheet_names(path: Path) -> list[str]:
    """Of the visible sheets."""
    with _workbook_errors(path), open_content(path) as file:
        return _visible(_open(file, path))


def _visible(book: Book) -> list[str]:
    return [name for name, visible in book.sheets.items() if visible and name != CONTINUED_SHEET]


@contextmanager
def _workbook_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PasswordError:
        raise InputError("the workbook has a password", where=Location(path), hint="Save it without one.") from None
    except _DAMAGE:
        hint = "Open it in a spreadsheet program, and save it as .xlsx."
        raise InputError("the file is damaged, or is not a workbook", where=Location(path), hint=hint) from None


def _open(file: BinaryIO, path: Path) -> Book:
    if file.read(2) != b"PK":
        return Excel(file, None, path)
    archive = ZipFile(file)
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        message = f"the workbook unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB"
        raise InputError(message, where=Location(path), hint="Save the sheet as CSV.")
    return OpenDocument(archive, path) if "content.xml" in archive.namelist() else Excel(file, archive, path)


def _named(book: Book, wanted: str, path: Path) -> str:
    alike = [name for name in book.sheets if name.strip().casefold() == wanted.strip().casefold()]
    if not alike:
        raise InputError(f"there is no sheet {wanted!r}", where=Location(path), hint=suggest(wanted, book.sheets))
    return wanted if wanted in alike else alike[0]


def _only_table(book: Book, path: Path, known: Known, header_row: int | None) -> str | None:
    """Hidden sheets do not count, nor do those with no expected column if another has one."""
    names = _visible(book)
    if len(names) == 1:
        return names[0]
    # Only the headers are kept, so that one sheet at a time is in memory.
    headers = {name: found.header for name in names if (found := _find(book, name, known, header_row))}
    holding = [name for name, header in headers.items() if header.known >= 1]
    holding = holding or [name for name, header in headers.items() if header.known] or list(headers)
    if len(holding) > 1:
        message = f"several sheets could hold the table: {', '.join(map(repr, holding))}"
        hint = f"Say which: `--sheet {holding[0]}`, or in a suite `sheet: {holding[0]}`."
        raise InputError(message, where=Location(path), hint=hint)
    return holding[0] if holding else None


def _find(book: Book, sheet: str, known: Known, header_row: int | None) -> _Found | None:
    """None if no row follows a header."""
    rows = (row for row in book.rows(sheet) if row[0] >= (header_row or 0))
    top = list(islice(rows, HEADER_WITHIN + 1))
    texts = [(line, [storable(cell) if isinstance(cell, str) else "#" for cell in cells]) for line, cells in top]
    header = find_header(texts[:HEADER_WITHIN], known, header_row)
    if header is None or (header.line == top[-1][0] and not (header.numbered or header_row)):
        return None
    return _Found(sheet, header, chain((row for row in top if row[0] >= header.line), rows))


def _table_rows(found: _Found, book: Book, path: Path, problems: Problems) -> Iterator[Cells]:
    with _workbook_errors(path):
        rests = _rests(book.rows(CONTINUED_SHEET) if CONTINUED_SHEET in book.sheets else ())
        for line, cells in found.rows:
            texts = []
            for column, cell in enumerate(cells):
                if isinstance(cell, str) and (mark := CONTINUED.search(cell)):
                    lost = InputError(f"the rest of the cell is missing from the sheet {CONTINUED_SHEET!r}")
                    cell = cell[: mark.start()] + "".join(rests[mark[1]]) if mark[1] in rests else lost
                if isinstance(cell, str):
                    texts.append(storable(cell) if "\0" in cell else cell)
                else:
                    problems.add(cell, Location(path, f"{found.sheet}!{_letters(column)}{line}"))
            if len(texts) == len(cells) and not is_empty(texts):
                yield line, texts


def _rests(rows: Iterable[SheetRow]) -> dict[str, list[str]]:
    rests = defaultdict(list)
    for _, (number, piece, *_) in rows:
        rests[str(number)].append(str(parse_json(str(piece))))
    return rests


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(65 + column % 26)
