"""The cells of Excel's workbooks. Calamine gives the values, and knows nothing of number formats."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gaugeline.core.errors import InputError
from gaugeline.lib.tables.number_formats import UNCALCULATED, XlsFormats, XlsxFormats
from gaugeline.lib.tables.sheets import Merge, SheetRow, filled_down
from gaugeline.lib.tables.shown import format_cell


class Excel:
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
                return InputError("the formula has no value", hint="Open the workbook in Excel and save it again.")
            try:
                return value if isinstance(value, str) else format_cell(value, code, self._epoch)
            except InputError as error:
                return error

        def rows() -> Iterator[SheetRow]:
            values: Any
            for row, values in enumerate(sheet.iter_rows(preserve_errors=True)):
                padded = [""] * (width - len(values)) + values
                yield row + 1, [text(value, row, column) for column, value in enumerate(padded)]

        yield from filled_down(rows(), merges)
