"""The text that a spreadsheet shows for a value, given the cell's number format."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from gaugeline.core.errors import InputError

EXACT_DIGITS = 15
_TOKEN = re.compile(
    r'"[^"]*"|\[[^\]]*\]|[\\_*].|am/pm|上午/下午|general|a/p|y+|m+|d+|h+|s+|e[+-](?=[0#?])|e+|.', re.IGNORECASE
)
_PLACES = ("0", "#", "?")
_HALVES_OF_A_DAY = {"am/pm", "a/p", "上午/下午"}
_ENGLISH = re.compile(r"0*[0-9a-f]{1,2}09|en(-\w+)?")  # Windows' number for a locale, or its tag
_MAINLAND_CHINA = re.compile(r"0*804|zh-cn")
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


def format_cell(value: object, code: str = "", epoch: datetime = datetime(1899, 12, 30)) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if 0 <= value < 2_900_000 and _is_a_date(code):
            return _moment(epoch + timedelta(seconds=round(value * 86_400)), code)
        return _number(value, code)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + ("" if code.lower().endswith("h]:mm") else f":{seconds:02}")
    if isinstance(value, date | time):
        return _moment(value, code)
    return str(getattr(value, "value", value))  # an error, such as #N/A


def check_exact(number: float) -> None:
    if abs(number) >= 10**EXACT_DIGITS:
        message = f"the number {number:.15g} has more than {EXACT_DIGITS} digits, so the spreadsheet has rounded it"
        raise InputError(message, hint="Format the column as text, and fill it again from where the numbers came from.")


@lru_cache(256)
def _sections(code: str) -> list[list[str]]:
    """The tokens for positive numbers, negative numbers and zero."""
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
    only_a_year = {"e", "ee"}.intersection(tokens) and set(_PLACES).isdisjoint(tokens)
    return bool(only_a_year) or any(token[0] in "ymdh" for token in tokens)


@lru_cache(256)
def _is_regional(code: str) -> bool:
    """Whether a date's text depends on the reader's computer, or on a language or calendar that is not known here."""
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


def _number(value: float, code: str) -> str:
    check_exact(value)
    exact = Decimal(f"{value:.15g}")
    sections = _sections(code)
    chosen = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    tokens = sections[chosen]
    places = [at for at, token in enumerate(tokens) if token in _PLACES]
    if any(token.lower() == "general" for token in tokens):  # perhaps with a unit, as in General"元"
        digits = f"{abs(exact) if chosen else exact:f}"
        return "".join(digits if token.lower() == "general" else _literal(token) for token in tokens).strip()
    # Fractions, powers of ten, conditions and thousands left out: the number itself says more.
    if not places or re.search(r"[?#0]/|[eE][+-]|\[[<>=]|[0#],+(?![0#,])", code):
        return f"{exact:f}"
    first = places[0] - (places[0] > 0 and tokens[places[0] - 1] == ".")
    body = tokens[first : places[-1] + 1]
    point = body.index(".") if "." in body else len(body)
    whole, decimals = body[:point], [token for token in body[point:] if token in _PLACES]
    rounded = _ROUNDING.quantize(abs(exact) * 100 ** tokens.count("%"), Decimal(1).scaleb(-len(decimals)))
    digits, _, fraction = f"{rounded:f}".partition(".")
    digits = digits.lstrip("0").zfill(whole.count("0"))
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    if "," in whole:
        digits = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", digits)
    else:  # text may stand between digits, as in 000-0000
        filled = ""
        for token in reversed(whole):
            digits, filled = (
                (digits[:-1], digits[-1:] + filled) if token in _PLACES else (digits, _literal(token) + filled)
            )
        digits += filled
    before, after = ("".join(map(_literal, part)) for part in (tokens[:first], tokens[places[-1] + 1 :]))
    sign = "-" if value < 0 and not chosen and rounded else ""
    return f"{sign}{before}{digits}{'.' if fraction else ''}{fraction}{after}".strip()


def _moment(value: date | time, code: str) -> str:
    tokens = _sections(code)[0]
    if not tokens or _is_regional(code):
        return str(value)
    if not isinstance(value, datetime):
        value = (
            datetime.combine(date(1900, 1, 1), value) if isinstance(value, time) else datetime.combine(value, time())
        )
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
