"""Excel's number formats: which one each cell has, and the text that a spreadsheet shows for a value in it."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from io import StringIO
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import Element, fromstring
from xml.parsers.expat import ParserCreate
from zipfile import ZipFile

from gaugeline.core.errors import InputError, Location
from gaugeline.lib.tables.table import check_extent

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
    """The number formats of a .xls workbook."""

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
    """The number formats of a .xlsx workbook."""

    def __init__(self, archive: ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
        if sum(part.file_size for part in archive.infolist() if part.filename in _READ_WHOLE) > MAX_STYLE_BYTES:
            message = "the workbook has more than {limit} MB of styles and names"
            hint = "Copy the values into a new workbook."
            limit = MAX_STYLE_BYTES // 10**6
            raise InputError(message, code="workbook_styles_too_large", limit=limit, where=path, hint=hint)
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
        """Return a sheet's formats. A sheet too large to load is refused before Calamine allocates memory for it."""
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


EXACT_DIGITS = 15
_TOKEN = re.compile(
    r'"[^"]*"|\[[^\]]*\]|[\\_*].|am/pm|上午/下午|general|a/p|y+|m+|d+|h+|s+|e[+-](?=[0#?])|e+|.', re.IGNORECASE
)
_DIGIT_TOKENS = ("0", "#", "?")
_HALVES_OF_A_DAY = {"am/pm", "a/p", "上午/下午"}
_ENGLISH = re.compile(r"0*[0-9a-f]{1,2}09|en(-\w+)?")  # Windows' number for a locale, or its tag
_MAINLAND_CHINA = re.compile(r"0*804|zh-cn")
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


def format_cell(value: object, code: str = "", epoch: datetime = datetime(1899, 12, 30)) -> str:
    """Return the text that a spreadsheet shows for a value with the number format `code`."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if 0 <= value < 2_900_000 and _is_a_date(code):
            return _format_date(epoch + timedelta(seconds=round(value * 86_400)), code)
        return _format_number(value, code)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + ("" if code.lower().endswith("h]:mm") else f":{seconds:02}")
    if isinstance(value, date | time):
        return _format_date(value, code)
    return str(getattr(value, "value", value))  # an error, such as #N/A


def check_exact(number: float) -> None:
    """Refuse a number that has too many digits for a spreadsheet to have kept them all."""
    if abs(number) >= 10**EXACT_DIGITS:
        message = "the number {number:.15g} has more than {limit} digits, so the spreadsheet has rounded it"
        hint = "Format the column as text, and fill it again from where the numbers came from."
        raise InputError(message, code="rounded_number", number=number, limit=EXACT_DIGITS, hint=hint)


@lru_cache(256)
def _sections(code: str) -> list[list[str]]:
    """Split a format into its tokens for positive numbers, negative numbers and zero."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


@lru_cache(256)
def _is_a_date(code: str) -> bool:
    tokens = [token.lower() for token in _sections(code)[0]]
    only_a_year = {"e", "ee"}.intersection(tokens) and set(_DIGIT_TOKENS).isdisjoint(tokens)
    return bool(only_a_year) or any(token[0] in "ymdh" for token in tokens)


@lru_cache(256)
def _is_regional(code: str) -> bool:
    """Return whether a date's text depends on the reader's computer, or on an unsupported language or calendar."""
    tokens = [token.lower() for token in _sections(code)[0]]
    locale = re.search(r"\[\$[^\]-]*-([^\]]+)\]", code.lower())
    if locale and not _ENGLISH.fullmatch(locale[1]):
        names = any(token.startswith(("mmm", "ddd")) for token in tokens)
        era = {"e", "ee"}.intersection(tokens) and not _MAINLAND_CHINA.fullmatch(locale[1])
        if names or era or re.search(r"^0*[1-9a-f][0-9a-f]{4,}$|^f[48]00|^x-sys|,", locale[1]):
            return True
    # Eras, the Buddhist year and the Chinese weekday.
    return bool({"g", "b"}.intersection(tokens) or re.search(r"\[DBNum|aaa|\.0", code))


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.strip('"') if token[0] == '"' else token.removeprefix("\\")


def _format_number(value: float, code: str) -> str:
    check_exact(value)
    exact = Decimal(f"{value:.15g}")
    sections = _sections(code)
    chosen = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    tokens = sections[chosen]
    places = [at for at, token in enumerate(tokens) if token in _DIGIT_TOKENS]
    if any(token.lower() == "general" for token in tokens):  # perhaps with a unit, as in General"元"
        digits = f"{abs(exact) if chosen else exact:f}"
        return "".join(digits if token.lower() == "general" else _literal(token) for token in tokens).strip()
    # Fractions, powers of ten, conditions and thousands left out: the number itself says more.
    if not places or re.search(r"[?#0]/|[eE][+-]|\[[<>=]|[0#],+(?![0#,])", code):
        return f"{exact:f}"
    first = places[0] - (places[0] > 0 and tokens[places[0] - 1] == ".")
    body = tokens[first : places[-1] + 1]
    point = body.index(".") if "." in body else len(body)
    whole, decimals = body[:point], [token for token in body[point:] if token in _DIGIT_TOKENS]
    rounded = _ROUNDING.quantize(abs(exact) * 100 ** tokens.count("%"), Decimal(1).scaleb(-len(decimals)))
    digits, _, fraction = f"{rounded:f}".partition(".")
    digits = digits.lstrip("0").zfill(whole.count("0"))
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    if "," in whole:
        digits = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", digits)
    else:  # text may stand between digits, as in 000-0000
        filled = ""
        for token in reversed(whole):
            if token in _DIGIT_TOKENS:
                digits, filled = digits[:-1], digits[-1:] + filled
            else:
                filled = _literal(token) + filled
        digits += filled
    before, after = ("".join(map(_literal, part)) for part in (tokens[:first], tokens[places[-1] + 1 :]))
    sign = "-" if value < 0 and not chosen and rounded else ""
    return f"{sign}{before}{digits}{'.' if fraction else ''}{fraction}{after}".strip()


def _format_date(value: date | time, code: str) -> str:
    tokens = _sections(code)[0]
    if not tokens or _is_regional(code):
        return str(value)
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    lowered = [token.lower() for token in tokens]
    hour = (value.hour % 12 or 12) if _HALVES_OF_A_DAY.intersection(lowered) else value.hour
    numbers = {"m": value.month, "d": value.day, "h": hour, "s": value.second}
    units = "".join(token[0] if token[0] in "ymdhs" else " " for token in lowered)
    parts = []
    for at, token in enumerate(lowered):
        if token[0] in "ye":
            parts.append(value.strftime("%y" if token in ("y", "yy") else "%Y"))
        elif token.startswith(("mmm", "ddd")):
            name = value.strftime("%B" if token[0] == "m" else "%A")
            parts.append(name[:1] if token == "mmmmm" else name[:3] if len(token) == 3 else name)
        elif token in _HALVES_OF_A_DAY:
            parts.append(token.upper().split("/")[value.hour >= 12])
        elif token[0] in numbers:
            minutes = token[0] == "m" and (units[:at].rstrip()[-1:] == "h" or units[at + 1 :].lstrip()[:1] == "s")
            parts.append(str(value.minute if minutes else numbers[token[0]]).zfill(len(token)))
        else:
            parts.append(_literal(tokens[at]))
    return "".join(parts)
