"""Reading Excel and OpenDocument workbooks: the text that their cells show, and the sheet that has the table."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol
from xml.etree.ElementTree import Element, ParseError, iterparse
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from gaugeline.core.errors import InputError, Location, suggest
from gaugeline.core.files import MAX_UNPACKED_BYTES, check_unpacked_size
from gaugeline.core.jsonio import parse_json, storable
from gaugeline.core.messages import msg
from gaugeline.lib.tables.number_formats import UNCALCULATED, XlsFormats, XlsxFormats, check_exact, format_cell
from gaugeline.lib.tables.table import (
    HEADER_SEARCH_ROWS,
    MAX_COLUMNS,
    Cells,
    Header,
    Source,
    Table,
    build_table,
    check_extent,
    empty_table,
    find_header,
    is_empty,
)
from gaugeline.lib.tables.writing import CONTINUED, CONTINUED_SHEET

# A row's number and what its cells show. An error stays in its cell, since it matters only inside the table.
SheetRow = tuple[int, list[str | InputError]]


class Book(Protocol):
    sheets: dict[str, bool]  # whether each is visible

    def rows(self, name: str) -> Iterator[SheetRow]: ...


class Merge(NamedTuple):
    first_row: int
    last_row: int
    column: int  # the leftmost, counted from 0


def _fill_merged_cells(rows: Iterable[SheetRow], merges: list[Merge]) -> Iterator[SheetRow]:
    """Yield the rows that are not empty, with a merged cell's value in each row that it spans.

    `merges` is consumed as the rows come, so a reader may add to it along the way.
    """
    starting: dict[int, list[Merge]] = defaultdict(list)
    spanning: dict[int, tuple[int, str | InputError]] = {}
    for number, cells in rows:
        while merges:
            merge = merges.pop()
            starting[merge.first_row].append(merge)
        if not any(cells):
            continue
        spanning = {column: span for column, span in spanning.items() if span[0] >= number}
        for column, (_, value) in spanning.items():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = value
        for merge in starting.pop(number, ()):
            if merge.column < len(cells):
                spanning[merge.column] = merge.last_row, cells[merge.column]
        yield number, cells


class Excel:
    """A .xls or .xlsx workbook. Calamine gives its values, and knows nothing of their number formats."""

    def __init__(self, file: BinaryIO, archive: ZipFile | None, path: Path) -> None:
        checked = XlsxFormats(archive, path) if archive else None  # before Calamine reads too much
        file.seek(0)
        self._book = CalamineWorkbook.from_filelike(file)
        self.sheets = {
            sheet.name: sheet.visible == SheetVisibleEnum.Visible
            for sheet in self._book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
        }
        self._formats = checked or XlsFormats(file)
        self._epoch = datetime(1904, 1, 1) if self._formats.from_1904 else datetime(1899, 12, 30)

    def rows(self, name: str) -> Iterator[SheetRow]:
        formats = self._formats.of_sheet(name)
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=True)
        if sheet.start is None or sheet.end is None:
            return
        merges = [Merge(top + 1, bottom + 1, left) for (top, left), (bottom, _) in sheet.merged_cell_ranges]
        width = sheet.end[1] + 1

        def text(value: object, row: int, column: int) -> str | InputError:
            code = formats.get((row, column), "")
            if code == UNCALCULATED:
                hint = "Open the workbook in Excel and save it again."
                return InputError("the formula has no value", code="uncalculated_formula", hint=hint)
            try:
                return value if isinstance(value, str) else format_cell(value, code, self._epoch)
            except InputError as error:
                return error

        def rows() -> Iterator[SheetRow]:
            values: Any
            for row, values in enumerate(sheet.iter_rows(preserve_errors=True)):
                padded = [""] * (width - len(values)) + values
                yield row + 1, [text(value, row, column) for column, value in enumerate(padded)]

        yield from _fill_merged_cells(rows(), merges)


OFFICE, STYLE, TABLE, TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
MAX_SPACES = 1_000  # in a row


class OpenDocument:
    """A .ods workbook. The file has the text that each cell shows, and its merges; Calamine gives neither."""

    def __init__(self, archive: ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
        self.sheets: dict[str, bool] = {}
        hidden_styles = set()
        for event, element in self._events():
            if event == "start" and element.tag == f"{TABLE}table":
                self.sheets[element.attrib[f"{TABLE}name"]] = element.get(f"{TABLE}style-name") not in hidden_styles
            elif event == "end" and element.find(f"{STYLE}table-properties[@{TABLE}display='false']") is not None:
                hidden_styles.add(element.get(f"{STYLE}name"))

    def rows(self, name: str) -> Iterator[SheetRow]:
        merges: list[Merge] = []
        return _fill_merged_cells(self._rows(name, merges), merges)

    def _events(self) -> Iterator[tuple[str, Element]]:
        with self._archive.open("content.xml") as content:
            for event, element in iterparse(content, ("start", "end")):
                yield event, element
                if event == "end" and element.tag == f"{TABLE}table-row":
                    element.clear()

    def _rows(self, name: str, merges: list[Merge]) -> Iterator[SheetRow]:
        inside, number, extent = False, 1, 0
        for event, element in self._events():
            if element.tag == f"{TABLE}table":
                if inside:
                    return
                inside = event == "start" and element.get(f"{TABLE}name") == name
            elif inside and event == "end" and element.tag == f"{TABLE}table-row":
                repeats = int(element.get(f"{TABLE}number-rows-repeated", 1))
                if cells := _ods_cells(element, number, merges):
                    check_extent(extent := extent + repeats * len(cells), Location(self._path, name))
                    yield from ((number + copy, list(cells)) for copy in range(repeats))
                number += repeats


def _ods_cells(row: Element, number: int, merges: list[Merge]) -> list[str | InputError]:
    cells: list[str | InputError] = []
    column = 0
    for cell in row:
        repeats = min(int(cell.get(f"{TABLE}number-columns-repeated", 1)), MAX_COLUMNS + 1)
        if cell.tag == f"{TABLE}table-cell" and (value := _ods_cell(cell)) and len(cells) <= MAX_COLUMNS:
            cells += [""] * (column - len(cells)) + [value] * repeats
            if (spanned := int(cell.get(f"{TABLE}number-rows-spanned", 1))) > 1:
                merges.append(Merge(number, number + spanned - 1, column))
        column += repeats
    return cells


def _ods_cell(cell: Element) -> str | InputError:
    text = "\n".join(map(_ods_text, cell.findall(f"{TEXT}p")))
    if (number := cell.get(f"{OFFICE}value")) is None:
        return text
    try:
        check_exact(float(number))
    except InputError as error:
        return error
    return text.strip() if text.strip("#") and "E+" not in text else number


def _ods_text(element: Element) -> str:
    if element.tag == f"{TEXT}s":
        return " " * min(int(element.get(f"{TEXT}c", 1)), MAX_SPACES)
    own = {f"{TEXT}tab": "\t", f"{TEXT}line-break": "\n"}.get(element.tag, element.text or "")
    return own + "".join(_ods_text(child) + (child.tail or "") for child in element)


_PARSER_ERRORS = (CalamineError, BadZipFile, zlib.error, ParseError, ExpatError)


class _SheetTable(NamedTuple):
    sheet: str
    header: Header
    rows: Iterator[SheetRow]  # from the header on


def read_workbook(file: BinaryIO, source: Source, sheet: str | None) -> Table:
    with _workbook_errors(source.path):
        book = _open(file, source.path)
        name = _sheet_named(book, sheet, source.path) if sheet else _choose_sheet(book, source)
        found = None if name is None else _find_table(book, name, source)
    return build_table(found.header, _table_rows(found, book, source), source) if found else empty_table(source)


def read_sheet_names(file: BinaryIO, path: Path) -> list[str]:
    with _workbook_errors(path):
        return _visible(_open(file, path))


def _visible(book: Book) -> list[str]:
    return [name for name, visible in book.sheets.items() if visible and name != CONTINUED_SHEET]


@contextmanager
def _workbook_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PasswordError:
        hint = "Save it without one."
        raise InputError("the workbook has a password", code="workbook_has_password", where=path, hint=hint) from None
    except (*_PARSER_ERRORS, LookupError, ValueError, RuntimeError, OSError):
        hint = "Open it in a spreadsheet program, and save it as .xlsx."
        message = "the file is damaged, or is not a workbook"
        raise InputError(message, code="invalid_workbook", where=path, hint=hint) from None


def _open(file: BinaryIO, path: Path) -> Book:
    if file.read(2) != b"PK":
        return Excel(file, None, path)
    archive = ZipFile(file)
    size = sum(part.file_size for part in archive.infolist())
    check_unpacked_size(size, MAX_UNPACKED_BYTES, path, hint=msg("Save the sheet as CSV."))
    return OpenDocument(archive, path) if "content.xml" in archive.namelist() else Excel(file, archive, path)


def _sheet_named(book: Book, wanted: str, path: Path) -> str:
    alike = [name for name in book.sheets if name.strip().casefold() == wanted.strip().casefold()]
    if not alike:
        hint = suggest(wanted, book.sheets)
        raise InputError("there is no sheet {name!r}", code="unknown_sheet", name=wanted, where=path, hint=hint)
    return wanted if wanted in alike else alike[0]


def _choose_sheet(book: Book, source: Source) -> str | None:
    """Return the one sheet that has the table, ignoring hidden ones and preferring those with a known column."""
    names = _visible(book)
    if len(names) == 1:
        return names[0]
    # Only the headers are kept, so that one sheet at a time is in memory.
    headers = {name: found.header for name in names if (found := _find_table(book, name, source))}
    candidates = [name for name, header in headers.items() if header.known >= 1]
    candidates = candidates or [name for name, header in headers.items() if header.known] or list(headers)
    if len(candidates) > 1:
        message = "several sheets could hold the table: {sheets!r:list}"
        hint = msg("Choose one with {option.sheet}, or in a suite with `sheet: {name}`.", name=candidates[0])
        raise InputError(message, code="ambiguous_sheet", sheets=candidates, where=source.path, hint=hint)
    return candidates[0] if candidates else None


def _find_table(book: Book, sheet: str, source: Source) -> _SheetTable | None:
    """Return a sheet's header and rows, or None if no row follows a header."""
    rows = (row for row in book.rows(sheet) if row[0] >= (source.header_row or 0))
    top = list(islice(rows, HEADER_SEARCH_ROWS + 1))
    texts = [(line, [storable(cell) if isinstance(cell, str) else "#" for cell in cells]) for line, cells in top]
    header = find_header(texts[:HEADER_SEARCH_ROWS], source.known, source.header_row)
    if header is None or (header.line == top[-1][0] and not (header.numbered or source.header_row)):
        return None
    return _SheetTable(sheet, header, chain((row for row in top if row[0] >= header.line), rows))


def _table_rows(found: _SheetTable, book: Book, source: Source) -> Iterator[Cells]:
    with _workbook_errors(source.path):
        rests = _continuations(book.rows(CONTINUED_SHEET) if CONTINUED_SHEET in book.sheets else ())
        for line, cells in found.rows:
            texts = []
            for column, cell in enumerate(cells):
                if isinstance(cell, str) and (mark := CONTINUED.search(cell)):
                    message = "the rest of the cell is missing from the sheet {sheet!r}"
                    lost = InputError(message, code="missing_continuation", sheet=CONTINUED_SHEET)
                    cell = cell[: mark.start()] + "".join(rests[mark[1]]) if mark[1] in rests else lost
                if isinstance(cell, str):
                    texts.append(storable(cell) if "\0" in cell else cell)
                else:
                    source.report(cell, f"{found.sheet}!{_letters(column)}{line}")
            if len(texts) == len(cells) and not is_empty(texts):
                yield line, texts


def _continuations(rows: Iterable[SheetRow]) -> dict[str, list[str]]:
    """Return the pieces of the cells that `write_xlsx` continued on another sheet, by number."""
    rests = defaultdict(list)
    for _, (number, piece, *_) in rows:
        rests[str(number)].append(str(parse_json(str(piece))))
    return rests


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(65 + column % 26)
