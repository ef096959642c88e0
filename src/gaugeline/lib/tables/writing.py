"""Writing tables as CSV, TSV, Excel or Parquet files, in which text stays text."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import dumps
from gaugeline.core.messages import msg
from gaugeline.lib.tables.delimited import FORMULA_GUARD
from gaugeline.lib.tables.parquet import write_parquet
from gaugeline.lib.tables.table import Cell

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")

FORMULA = re.compile(rf"(?!-[0-9]+(\.[0-9]+)?\Z)\s*[=+\-@＝＋－＠]|[\t\r]|{FORMULA_GUARD}")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Write a table in the format that the path's suffix names. No cell becomes a formula, and none is cut short."""
    suffix = path.suffix.lower()
    check_suffix(path, TABLE_SUFFIXES)
    with atomic_write(path) as draft:
        if suffix == ".xlsx":
            write_xlsx(draft, header, rows)
        elif suffix == ".parquet":
            write_parquet(draft, header, rows)
        else:
            with draft.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the byte order mark
                writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
                writer.writerows(map(_escape_formula, row) for row in chain([header], rows))


def check_suffix(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        hint = msg("End the name with one of: {suffixes:list}.", suffixes=suffixes)
        raise InputError("cannot write this kind of file", code="unwritable_format", where=path, hint=hint)


def _escape_formula(cell: Cell) -> Cell:
    return FORMULA_GUARD + cell if isinstance(cell, str) and FORMULA.match(cell) else cell


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` only if the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".gaugeline-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            draft.replace(path)
    except OSError as error:
        hint = "If it is open in Excel, close it there." if isinstance(error, PermissionError) else None
        message = "cannot write the file: {cause}"
        raise InputError(message, code="unwritable_file", cause=error.strerror, where=path, hint=hint) from None


MAX_ROWS = 1_048_576
CELL_UNITS = 32_767  # of UTF-16, in which an emoji takes two
PIECE = 16_000
CONTINUED_SHEET = "(continued)"
CONTINUED = re.compile(r"… \[continued: ([0-9]{1,9})\]\Z")  # the number is in the first column of that sheet
# Text that the library would write as markup, or that would come back changed.
_FRAGILE = re.compile(r"\A<r>.*</r>\Z|_x[0-9A-Fa-f]{4}|[\ufffe\uffff]", re.DOTALL)


def write_xlsx(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Write a workbook. Text that does not fit into a cell is continued on a second sheet."""
    from xlsxwriter import Workbook

    with Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}) as book:
        sheet = book.add_worksheet()
        as_text = book.add_format({"num_format": "@"})  # also for what is typed in later, such as 007
        sheet.set_column(0, len(header) - 1, 24, as_text)
        sheet.freeze_panes(1, 0)
        general, bold = book.add_format(), book.add_format({"bold": True})
        numbers, rows_used = count(1), count()

        def fitted(text: str) -> str:
            long = len(text) > PIECE and len(text.encode("utf-16-le")) > 2 * CELL_UNITS
            if not (long or _FRAGILE.search(text) or CONTINUED.search(text)):
                return text
            more = book.get_worksheet_by_name(CONTINUED_SHEET) or book.add_worksheet(CONTINUED_SHEET)
            head = re.split("(?<=_)(?=x)|[\ufffe\uffff]", text[:PIECE], maxsplit=1)[0]
            number = next(numbers)
            for start in range(len(head), len(text) + 1, PIECE // 4):
                row = _check_row(next(rows_used))
                more.write_string(row, 0, str(number))
                more.write_string(row, 1, _escaped(text[start : start + PIECE // 4]))
            return f"{head}… [continued: {number}]"

        for column, name in enumerate(header):
            sheet.write_string(0, column, fitted(name), bold)
        for row, cells in enumerate(rows, 1):
            _check_row(row)
            for column, cell in enumerate(cells):
                if isinstance(cell, int | float) and abs(cell) < 10**15 and math.isfinite(cell):
                    sheet.write_number(row, column, cell, general)
                elif cell is not None and cell != "":
                    sheet.write_string(row, column, fitted(str(cell)))


def _escaped(piece: str) -> str:
    """Return a piece of a cell as a JSON string that Excel will not change."""
    return re.sub("_(?=x)|[\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", dumps(piece))


def _check_row(row: int) -> int:
    if row >= MAX_ROWS:
        message = "a sheet cannot have more than {limit:,} rows"
        raise InputError(message, code="too_many_sheet_rows", limit=MAX_ROWS, hint="Write a .csv file instead.")
    return row
