"""Parses numbers in words, units, dates, times and amounts, so that two spellings of one value compare equal."""

import re
from collections.abc import Hashable, Iterator
from datetime import datetime, time
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from gaugeline.lib.text.normalize import to_simplified
from gaugeline.lib.text.patterns import lazy_re

_DIGITS = dict(zip("零一二三四五六七八九", range(10), strict=True)) | {"〇": 0, "两": 2}
_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(f"{_ONES} seventeen eighteen nineteen".split())}
_WORDS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8, "hundred": 100, "thousand": 1000, "k": 1000}
SCALES |= {"million": 10**6, "billion": 10**9, "trillion": 10**12}

_DIGIT = f"[{''.join(_DIGITS)}]"
_WORD = "|".join(sorted(_WORDS, key=len, reverse=True))
CHINESE = rf"[{''.join(_DIGITS)}十][{''.join(_DIGITS)}十百千万亿]{{0,30}}(?:点{_DIGIT}{{1,20}}[万亿]?)?"
ENGLISH = rf"\b(?:{_WORD})(?:(?:[ -]|(?<=[dn]) and )(?:{_WORD}|hundred|thousand|[mb]illion)){{0,20}}\b"
_TOKEN = lazy_re(r"\d+(?:\.\d+)?|[a-z]+|\S")

_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "eighth": 8, "tenth": 10}
_COUNT = rf"(?<![\d.,])\d{{1,9}}|{ENGLISH}"
_COMPOUND = lazy_re(
    rf"(?P<count>{_COUNT})(?: and a half\b| point(?P<decimals>(?: (?:{_WORD})\b){{1,9}}))"
    # "Three quarters" may be coins, and "two fifth graders" are pupils.
    rf"|\b(?<!ty[ -])(?P<above>{'|'.join(_ONES.split()[1:10])})[ -](?P<part>{'|'.join(_PARTS)})s?"
    r"(?:(?= of\b)|(?<!quarters)(?<!quarter)(?! ?[\w-]))"
    r"|\bhalf a (?P<scale>[mb]illion)\b",
    re.I,
)
_HAS_COMPOUND = lazy_re("|".join([*_PARTS, " point "]), re.I)
_ROUGH_COUNT = lazy_re(rf"(?<!{_DIGIT}|[十百千万点期周])(两三|三四|四五|五六|六七|七八|八九)(?=[个天年周次人小分])")


def compounds_in_digits(text: str) -> str:
    """Rewrite "two and a half", "two thirds" and the range 三四天, so that no word of them is read alone."""
    text = _ROUGH_COUNT.sub(lambda it: "-".join(str(_DIGITS[digit]) for digit in it[0]), text)
    return _COMPOUND.sub(_compound, text) if _HAS_COMPOUND.search(text) else text


def _compound(found: re.Match[str]) -> str:
    if found["scale"]:
        return f"0.5 {found['scale']}"
    if found["part"]:
        return f"{numeral_value(found['above'])}/{_PARTS[_folded(found['part'])]}"
    count = numeral_value(found["count"])
    return f"{count}.{''.join(str(numeral_value(word)) for word in (found['decimals'] or 'five').split())}"


def _folded(text: str) -> str:
    # A search that ignores case also finds these as letters of English words.
    return text.replace("İ", "i").replace("ı", "i").casefold()


def numeral_value(text: str) -> Fraction:
    """Return the value of a numeral such as `12`, `1.5万`, `3万5千`, `两千零五`, `三点五` or `two hundred and six`."""
    whole, point, decimals = _folded(text).partition("点")
    if point:
        digits = "".join(str(_DIGITS[digit]) for digit in decimals if digit in _DIGITS)
        return (numeral_value(whole) + Fraction(f"0.{digits}")) * SCALES.get(decimals[-1], 1)
    tokens = _TOKEN.findall(whole)
    if all(token in _DIGITS for token in tokens):  # digit by digit, as in a year
        return Fraction("".join(str(_DIGITS[token]) for token in tokens))
    terms: list[tuple[Fraction, int]] = []  # each with the scale that it ends in
    for token in tokens:
        if scale := SCALES.get(token):
            lesser = []
            while terms and terms[-1][1] <= scale:
                lesser.append(terms.pop()[0])
            terms.append(((sum(lesser) if lesser else 1) * Fraction(scale), scale))
        elif token not in ("-", "and"):
            terms.append((Fraction(_DIGITS.get(token, _WORDS.get(token, token))), 1))
    if len(tokens) > 2 and tokens[-2] in ("百", "千", "万", "亿") and len(tokens[-1]) == 1 and terms[-1][1] == 1:
        terms[-1] = (terms[-1][0] * SCALES[tokens[-2]] / 10, 1)  # 三万五 is 35,000
    return sum((value for value, _ in terms), Fraction(0))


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
_CHINESE_NUMBER = lazy_re(rf"(?:{CHINESE})(?=[年月日号元圆]|点[半整]?\Z)")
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
_POWERS_OF_TEN = {"万": 4, "亿": 8, "thousand": 3, "million": 6, "billion": 9}
_AMOUNT = lazy_re(
    rf"(?P<sign>-?)(?:(?P<currency>{_CURRENCY}) ?)?(?P<late_sign>-?)"
    r"(?P<digits>(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?)"  # not 007, which is a code
    rf" ?(?P<power>{'|'.join(_POWERS_OF_TEN)})? ?(?P<unit>%|[^\W\d_]{{1,10}}?|[$€£])?整?",
    re.I,
)


class AmbiguousDate(NamedTuple):
    """A date such as 01/02/2027, which is in January for some readers and in February for others."""

    first: int
    second: int
    year: int
    time_of_day: time


class Amount(NamedTuple):
    """A number with its unit or its possible currencies."""

    number: Decimal
    unit: str = ""  # other than a currency
    currencies: frozenset[str] = frozenset()  # those that it may be in; empty if it names none

    def equals(self, other: "Amount") -> bool:
        """Compare amounts. A bare number matches any currency, but no other unit."""
        in_one_currency = not (self.currencies and other.currencies) or self.currencies & other.currencies
        return bool(self[:2] == other[:2] and in_one_currency)


def parse_amount(text: str) -> Amount | None:
    """Parse a whole, normalised text such as `1,200.00`, `¥1200`, `1.2万元`, `壹仟贰佰元整` or `5.0 kg`."""
    if len(text) > MAX_LENGTH:
        return None
    found = _AMOUNT.fullmatch(_DECIMAL_COMMA.sub(lambda it: f"{it[1].replace('.', '')}.{it[2]}", _with_digits(text)))
    if not found or (found["sign"] and found["late_sign"]):
        return None
    power = _POWERS_OF_TEN.get((found["power"] or "").lower(), 0)
    number = Decimal(f"{found['sign']}{found['late_sign']}{found['digits'].replace(',', '')}e{power}")
    unit = found["unit"] or ""
    words = [(word or "").lower() for word in (found["currency"], unit)]
    meanings = [frozenset(_CURRENCIES[word].split()) for word in words if word in _CURRENCIES]
    currencies = frozenset.intersection(*meanings) if meanings else frozenset()
    if meanings and not currencies:
        return None
    return Amount(number, "" if unit.lower() in _CURRENCIES else unit, currencies)


def parse_datetime(text: str) -> Hashable | None:
    """Parse a whole, normalised text as a date, a time or both. Return a key that all its spellings share."""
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


def find_date(text: str, date: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each spelling of a date in a text. Both are normalised."""
    if _DATE_IN_PROSE.fullmatch(date) and (wanted := parse_datetime(date)) is not None:
        yield from (found.span() for found in _DATE_IN_PROSE.finditer(text) if parse_datetime(found[0]) == wanted)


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
    text = to_simplified(text).translate(_FORMAL_NUMERALS)
    return _CHINESE_NUMBER.sub(in_digits, text)


def in_digits(number: re.Match[str]) -> str:
    """Return a matched numeral as a decimal, for use with `sub`."""
    value = numeral_value(number[0])
    return f"{Decimal(value.numerator) / value.denominator:f}"


PERCENT = "percent"
CURRENCIES = ("yuan", "dollars", "euros")


class Unit(NamedTuple):
    """What a unit measures, such as mass, and its size in that quantity's base unit."""

    measures: str
    size: Fraction


_NAMES = {
    PERCENT: {"% percent 个百分点": "1/100", "‰": "1/1000"},
    "mass": {"mg 毫克": "1/1000", "g gram 克": "1", "斤": "500", "kg kilogram 千克 公斤": "1000", "tonne 吨": "1e6"},
    "length": {
        "mm millimeter millimetre 毫米": "1/1000",
        "cm centimeter centimetre 厘米": "1/100",
        "dm 分米": "1/10",
        "m meter metre 米": "1",
        "km kilometer kilometre 千米 公里": "1000",
        "inch inches 英寸": "0.0254",
        "ft foot feet 英尺": "0.3048",
        "mile 英里": "1609.344",
    },
    "volume": {"ml milliliter millilitre 毫升": "1/1000", "l liter litre 升": "1"},
    "time": {
        "ms millisecond 毫秒": "1/1000",
        "sec second 秒": "1",
        "min minute 分钟": "60",
        "h hr hour 小时 个小时": "3600",
        "day 天": "86400",
        "week 周 星期 个星期": "604800",
    },
    "celsius": {"°c ℃ celsius 摄氏度": "1"},
    "fahrenheit": {"°f ℉ fahrenheit 华氏度": "1"},
    "months": {"month 个月": "1", "year 年": "12"},
    "yuan": {"¥ 元 块 yuan rmb cny": "1", "角 毛": "1/10"},
    "dollars": {"$ 美元 dollar usd": "1", "cent 美分": "1/100"},
    "euros": {"€ 欧元 euro eur": "1"},
}
_UNITS = {
    name: Unit(measures, Fraction(size))
    for measures, sizes in _NAMES.items()
    for names, size in sizes.items()
    for name in names.split()
}
_NAME = "|".join(
    re.escape(name) + ("s?(?![a-z])" if name.isascii() and name.isalpha() else "")
    for name in sorted(_UNITS.keys() - set("$¥€"), key=len, reverse=True)
)
_POWERS = {2: lazy_re(r"square |平方| ?(?:²|\^2)"), 3: lazy_re(r"cubic |立方| ?(?:³|\^3)")}

UNIT = rf"(?:square |cubic |平方|立方)?(?:{_NAME})(?: ?(?:[²³]|\^[23](?!\d)))?"
"""A pattern for the name of a unit that follows a number."""

MEASURE_WORD = (
    "[个只件位名人次岁本张条台辆份种项颗根支瓶杯盒箱袋包页层楼间家门题道棵朵片倍度折分日月号票组队套双对场趟遍枚粒头匹]"
)
"""A pattern for the Chinese words that show the numeral before them to be a count."""


def parse_unit(name: str) -> Unit | None:
    """Return the unit of `kg`, `Hours`, `m²` or 平方米."""
    name = name.lower()
    for power, pattern in _POWERS.items():
        if pattern.search(name) and (base := parse_unit(pattern.sub("", name))):
            return Unit(f"{base.measures}^{power}", base.size**power)
    return _UNITS.get(name) or _UNITS.get(name.removesuffix("s"))


def convert(value: Fraction, ours: Unit | None, theirs: Unit | None) -> list[Fraction]:
    """Return the readings of a value in another unit. A missing unit is the other's, and 15% is also 0.15."""
    if ours and theirs:
        return [value * ours.size / theirs.size] if ours.measures == theirs.measures else []
    if (unit := ours or theirs) and unit.measures == PERCENT:
        return [value, value * unit.size if ours else value / unit.size]
    return [value]
