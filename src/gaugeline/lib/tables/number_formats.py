"""The number format of each cell of an Excel workbook."""

from functools import lru_cache
from io import StringIO
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import Element, fromstring
from xml.parsers.expat import ParserCreate
from zipfile import ZipFile

from gaugeline.core.errors import InputError, Location
from gaugeline.lib.tables.sheets import check_extent

# The formats that a file gives by number alone. Dates that follow the computer's region are written as in ISO 8601.
BUILT_IN = {
    "1": "0",
    "2": "0.00",
    "3": "#,##0",
    "4": "#,##0.00",
    "9": "0%",
    "10": "0.00%",
    "15": "d-mmm-yy",
    "16": "d-mmm",
    "17": "mmm-yy",
    "18": "h:mm AM/PM",
    "19": "h:mm:ss AM/PM",
    "20": "h:mm",
    "21": "h:mm:ss",
    "22": "yyyy-mm-dd hh:mm",
    "45": "mm:ss",
    "30": "m-d-yy",
    "31": "yyyy年m月d日",
    **dict.fromkeys(("37", "38"), "#,##0;(#,##0)"),
    **dict.fromkeys(("39", "40"), "#,##0.00;(#,##0.00)"),
    **dict.fromkeys(("27", "36", "50", "52", "57"), "yyyy年m月"),
    **dict.fromkeys(("28", "29", "51", "53", "54", "58"), "m月d日"),
    "32": "h时mm分",
    "33": "h时mm分ss秒",
    **dict.fromkeys(("34", "55"), "上午/下午h时mm分"),
    **dict.fromkeys(("35", "56"), "上午/下午h时mm分ss秒"),
}
MAX_STYLE_BYTES = 50_000_000
_READ_WHOLE = ("xl/styles.xml", "xl/workbook.xml", "xl/_rels/workbook.xml.rels")
UNCALCULATED = "\0"  # in place of a format

Formats = dict[tuple[int, int], str]  # by row and column, counted from 0


class XlsFormats:
    def __init__(self, file: BinaryIO) -> None:
        import xlrd

        file.seek(0)
        options = {"formatting_info": True, "on_demand": True, "ragged_rows": True, "logfile": StringIO()}
        try:
            self._book = xlrd.open_workbook(file_contents=file.read(), **options)
        except Exception as error:  # damage can raise any kind
            raise ValueError(error) from None
        self.from_1904 = bool(self._book.datemode)

    def of_sheet(self, name: str) -> Formats:
        own = {each.format_key: each.format_str for each in self._book.format_list}
        codes = [own.get(style.format_key) or BUILT_IN.get(str(style.format_key)) for style in self._book.xf_list]
        try:
            sheet = self._book.sheet_by_name(name)
        except Exception as error:
            raise ValueError(error) from None
        cells = ((row, column) for row in range(sheet.nrows) for column in range(sheet.row_len(row)))
        formats = {cell: code for cell in cells if (code := codes[sheet.cell_xf_index(*cell)])}
        self._book.unload_sheet(name)
        return formats


class XlsxFormats:
    def __init__(self, archive: ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
        if sum(part.file_size for part in archive.infolist() if part.filename in _READ_WHOLE) > MAX_STYLE_BYTES:
            message = f"the workbook has more than {MAX_STYLE_BYTES // 10**6} MB of styles and names"
            raise InputError(message, where=Location(path), hint="Copy the values into a new workbook.")
        self.from_1904 = any(e.get("date1904") in ("1", "true") for e in self._elements("workbook.xml", "workbookPr"))

    def _elements(self, part: str, path: str) -> list[Element]:
        if f"xl/{part}" not in self._archive.namelist():
            return []
        return fromstring(self._archive.read(f"xl/{part}")).findall("{*}" + path.replace("/", "/{*}"))

    def _part(self, name: str) -> str:
        [sheet] = [sheet for sheet in self._elements("workbook.xml", "sheets/sheet") if sheet.get("name") == name]
        [link] = [value for key, value in sheet.items() if key.endswith("}id")]
        links = self._elements("_rels/workbook.xml.rels", "Relationship")
        [target] = [each.attrib["Target"] for each in links if each.get("Id") == link]
        return target[1:] if target.startswith("/") else f"xl/{target}"

    def of_sheet(self, name: str) -> Formats:
        """Also refuses a sheet too wide and tall to load, before Calamine sets memory aside for it."""
        own = {e.get("numFmtId"): e.get("formatCode", "") for e in self._elements("styles.xml", "numFmts/numFmt")}
        numbers = [style.get("numFmtId", "0") for style in self._elements("styles.xml", "cellXfs/xf")]
        codes = {str(style): own.get(number) or BUILT_IN.get(number) for style, number in enumerate(numbers)}
        formats: Formats = {}
        row = column = -1
        height = width = 0
        cell: dict[str, str] = {}
        formula, previous = False, ""

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal row, column, cell, height, width, formula, previous
            tag = tag.rpartition(":")[2]
            if tag == "c":
                cell = attributes
                column = _column_index(cell["r"].rstrip("0123456789")) if "r" in cell else column + 1
            elif tag in ("v", "is"):
                height, width = max(height, row + 1), max(width, column + 1)
                if formula:
                    parser.CharacterDataHandler = calculated
                elif cell.get("t", "n") in ("n", "d") and (code := codes.get(cell.get("s", "0"))):
                    formats[row, column] = code
            elif tag == "row":
                row, column = int(attributes.get("r", row + 2)) - 1, -1
            elif tag == "f" and previous == "c" and cell.get("t", "n") == "n":
                formats[row, column], formula = UNCALCULATED, True
            if formula and tag not in ("f", "v"):
                formula, parser.CharacterDataHandler = False, None
            previous = tag

        def calculated(text: str) -> None:
            if text.strip():
                formats[row, column] = codes.get(cell.get("s", "0")) or ""

        parser = ParserCreate()
        parser.StartElementHandler = start
        with self._archive.open(self._part(name)) as part:
            parser.ParseFile(part)
        check_extent(height * width, Location(self._path, name))
        return formats


@lru_cache(2**14)
def _column_index(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters.upper()))) - 1
