"""Writes a workbook. What does not fit into a cell goes on in a second sheet."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import dumps
from gaugeline.lib.tables.table import Cell

MAX_ROWS = 1_048_576
CELL_UNITS = 32_767  # of UTF-16, in which an emoji takes two
PIECE = 16_000
CONTINUED_SHEET = "(continued)"
CONTINUED = re.compile(r"… \[continued: ([0-9]{1,9})\]\Z")  # the number is in the first column of that sheet
# Text that the library would write as markup, or that would come back changed.
_FRAGILE = re.compile(r"\A<r>.*</r>\Z|_x[0-9A-Fa-f]{4}|[\ufffe\uffff]", re.DOTALL)


def write_xlsx(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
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
                row = _checked(next(rows_used))
                more.write_string(row, 0, str(number))
                more.write_string(row, 1, _escaped(text[start : start + PIECE // 4]))
            return f"{head}… [continued: {number}]"

        for column, name in enumerate(header):
            sheet.write_string(0, column, fitted(name), bold)
        for row, cells in enumerate(rows, 1):
            _checked(row)
            for column, cell in enumerate(cells):
                if isinstance(cell, int | float) and abs(cell) < 10**15 and math.isfinite(cell):
                    sheet.write_number(row, column, cell, general)
                elif cell is not None and cell != "":
                    sheet.write_string(row, column, fitted(str(cell)))


def _escaped(piece: str) -> str:
    """As a JSON string."""
    return re.sub("_(?=x)|[\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", dumps(piece))


def _checked(row: int) -> int:
    if row >= MAX_ROWS:
        raise InputError(f"a sheet cannot have more than {MAX_ROWS:,} rows", hint="Write a .csv file instead.")
    return row
