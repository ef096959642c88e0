"""Reads a whole text as a date, a time or an amount, so that two spellings of one value compare equal."""

import re
from collections.abc import Hashable, Iterator
from datetime import datetime, time
from decimal import Decimal
from typing import NamedTuple

from gaugeline.lib.text import numerals
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.traditional import simplified

MAX_LENGTH = 60  # characters; a longer text is prose
_LEAP_YEAR = 4  # stands in for a year that is not given

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>[12]\d{3})"
_DATES = (
    rf"{_YEAR}(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark){_DAY}",
    rf"{_YEAR}[-/](?P<month>0[1-9]|1[0-2])",
    rf"(?:{_YEAR}年)?(?P<month>\d\d?)月(?:{_DAY}[日号]?)?",
    rf"{_MONTH}(?: {_DAY})?(?:,? {_YEAR})?",
    rf"{_DAY}(?: of |[ -]){_MONTH}(?:,?[ -]{_YEAR})?",
    rf"(?P<day>\d\d?)(?P<either>[-/.])(?P<month>\d\d?)(?P=either){_YEAR}",
)
_DATE_IN_PROSE = lazy_re(
    r"(?<![\da-z])(?:{})(?!\d)".format(
        "|".join(re.sub(r"\(\?P=\w+\)", "[-/.]", re.sub(r"\?P<\w+>", "?:", pattern)) for pattern in _DATES)
    ),
    re.I,
)
_WEEKDAY = lazy_re(
    r"\A(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? "
    r"|(?<=[日号])[ ,(]?(?:星期|周)[一二三四五六日天]\)?"
)
_CHINESE_CLOCK = lazy_re(r"(?:(?<=午)|(?<=[日号]))(\d\d?)[点时](?:(半)|(\d\d?)分?|整)?\Z")
_DECIMAL_COMMA = lazy_re(r"(?<![\d.,])(\d{1,3}(?:\.\d{3})+),(\d\d)(?![\d.,])")
_TIME = lazy_re(
    r"(?:\A|(?<=\d)t|,? (?:at )?|(?<=[日号]))(?P<half>上午|下午)?(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d{1,6})?))?|(?= ?[ap]\.?m))"
    r" ?(?:(?P<meridiem>[ap])\.?m\.?)?(?P<zone>z|[+-]\d\d:?\d\d)?\Z"
)
_CHINESE_NUMBER = lazy_re(rf"(?:{numerals.CHINESE})(?=[年月日号元圆]|点[半整]?\Z)")
_FORMAL_NUMERALS = str.maketrans("壹贰叁肆伍陆柒捌玖拾佰仟", "一二三四五六七八九十百千")

# Each sign or word, with the currencies that it can mean.
_CURRENCIES = {
    **dict.fromkeys(("cny", "rmb", "yuan", "人民币", "元人民币"), "cny"),
    **dict.fromkeys(("usd", "us$", "$", "dollar", "dollars", "美元"), "usd"),
    **dict.fromkeys(("eur", "€", "euro", "euros", "欧元"), "eur"),
    **dict.fromkeys(("gbp", "£", "英镑"), "gbp"),
    **dict.fromkeys(("jpy", "日元"), "jpy"),
    **dict.fromkeys(("hkd", "hk$", "港元", "港币"), "hkd"),
    **dict.fromkeys(("twd", "nt$", "新台币"), "twd"),
    **dict.fromkeys(("元", "圆", "块"), "cny hkd twd"),
    "¥": "cny jpy",
}
_CURRENCY = "|".join(map(re.escape, sorted(_CURRENCIES, key=len, reverse=True)))
_POWERS = {"万": 4, "亿": 8, "thousand": 3, "million": 6, "billion": 9}
_AMOUNT = lazy_re(
    rf"(?P<sign>-?)(?:(?P<currency>{_CURRENCY}) ?)?(?P<late_sign>-?)"
    r"(?P<digits>(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?)"  # not 007, which is a code
    rf" ?(?P<power>{'|'.join(_POWERS)})? ?(?P<unit>%|[^\W\d_]{{1,10}}?|[$€£])?整?",
    re.I,
)


class AmbiguousDate(NamedTuple):
    """A date such as 01/02/2027, which is in January for some readers and in February for others."""

    first: int
    second: int
    year: int
    time_of_day: time


class Amount(NamedTuple):
    number: Decimal
    unit: str = ""  # other than a currency
    currencies: frozenset[str] = frozenset()  # those that it may be in; empty if it names none

    def equals(self, other: "Amount") -> bool:
        """A bare number is in any currency, but has no other unit."""
        in_one_currency = not (self.currencies and other.currencies) or self.currencies & other.currencies
        return bool(self[:2] == other[:2] and in_one_currency)


def read_amount(text: str) -> Amount | None:
    """Reads `1,200.00`, `¥1200`, `1.2万元`, `壹仟贰佰元整` or `5.0 kg`. The text is normalised."""
    if len(text) > MAX_LENGTH:
        return None
    found = _AMOUNT.fullmatch(_DECIMAL_COMMA.sub(lambda it: f"{it[1].replace('.', '')}.{it[2]}", _with_digits(text)))
    if not found or (found["sign"] and found["late_sign"]):
        return None
    power = _POWERS.get((found["power"] or "").lower(), 0)
    number = Decimal(f"{found['sign']}{found['late_sign']}{found['digits'].replace(',', '')}e{power}")
    unit = found["unit"] or ""
    words = [(word or "").lower() for word in (found["currency"], unit)]
    meanings = [frozenset(_CURRENCIES[word].split()) for word in words if word in _CURRENCIES]
    currencies = frozenset.intersection(*meanings) if meanings else frozenset()
    if meanings and not currencies:
        return None
    return Amount(number, "" if unit.lower() in _CURRENCIES else unit, currencies)


def read_moment(text: str) -> Hashable | None:
    """Reads a date, a time of day, or both, as a key that all its spellings share. The text is normalised."""
    if len(text) > MAX_LENGTH:
        return None
    text = _WEEKDAY.sub("", _with_digits(text).lower())
    text = _CHINESE_CLOCK.sub(lambda it: f"{it[1]}:{30 if it[2] else int(it[3] or 0):02}", text)
    clock = _TIME.search(text)
    try:
        time_of_day = _time_of_day(clock) if clock else time()
        if clock and clock.start() == 0:
            return time_of_day
        day = text[: clock.start()] if clock else text
        found = next(filter(None, (re.fullmatch(pattern, day) for pattern in _DATES)), None)
        return _date(found.groupdict(), time_of_day) if found and not day.isalpha() else None
    except ValueError:  # such as 30 February
        return None


def same_dates(text: str, date: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each spelling of a date in a text. Both are normalised."""
    if _DATE_IN_PROSE.fullmatch(date) and (wanted := read_moment(date)) is not None:
        yield from (found.span() for found in _DATE_IN_PROSE.finditer(text) if read_moment(found[0]) == wanted)


def _date(parts: dict[str, str], time_of_day: time) -> Hashable:
    month = int(parts["month"]) if parts["month"].isdecimal() else _MONTHS.index(parts["month"][:3]) + 1
    year, day = int(parts["year"] or _LEAP_YEAR), int(parts.get("day") or 1)
    if "either" in parts:
        if day != month and max(day, month) <= len(_MONTHS):
            return AmbiguousDate(day, month, year, time_of_day)
        month, day = sorted((day, month))
    return datetime.combine(datetime(year, month, day), time_of_day), bool(parts.get("day"))


def _time_of_day(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if (half := clock["half"] or clock["meridiem"]) and hour <= 12:
        hour = hour % 12 + 12 * (half in ("下午", "p"))
    zone = (clock["zone"] or "").upper()
    return time.fromisoformat(f"{hour:02}:{clock['minute'] or '00'}:{clock['second'] or '00'}{zone}")


def _with_digits(text: str) -> str:
    if text.isascii():
        return text
    text = simplified(text).translate(_FORMAL_NUMERALS)
    return _CHINESE_NUMBER.sub(_in_digits, text)


def _in_digits(number: re.Match[str]) -> str:
    value = numerals.numeral_value(number[0])
    return f"{Decimal(value.numerator) / value.denominator:f}"
