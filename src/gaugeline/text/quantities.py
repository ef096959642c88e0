"""Finds numbers, with their units, and tells which one an answer settles on."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from unicodedata import numeric

from gaugeline.text.conclusions import REACH, in_bold, is_denied, plain
from gaugeline.text.numerals import CHINESE, ENGLISH, numeral_value

PERCENT = "percent"


class Unit(NamedTuple):
    measures: str
    size: Fraction


_NAMES = {
    PERCENT: {"% percent 个百分点": "1/100", "‰": "1/1000"},
    "mass": {"mg 毫克": "1/1000", "g gram 克": "1", "斤": "500", "kg kilogram 千克 公斤": "1000", "tonne 吨": "1e6"},
    "length": {
        "mm millimeter millimetre 毫米": "1/1000",
        "cm centimeter centimetre 厘米": "1/100",
        "m meter metre 米": "1",
        "km kilometer kilometre 千米 公里": "1000",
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
    "months": {"month 个月": "1", "year 年": "12"},
    "yuan": {"¥ 元 块 yuan rmb cny": "1"},
    "dollars": {"$ 美元 dollar usd": "1"},
    "euros": {"€ 欧元 euro eur": "1"},
}
_UNITS = {
    name: Unit(measures, Fraction(size))
    for measures, sizes in _NAMES.items()
    for names, size in sizes.items()
    for name in names.split()
}
_UNIT = "|".join(
    re.escape(name) + ("s?(?![a-z])" if name.isascii() and name.isalpha() else "")
    for name in sorted(_UNITS.keys() - set("$¥€"), key=len, reverse=True)
)
_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,30}(?!\d)|\d{1,100}+(?!\d))(?:\.\d{1,100}+)?|(?<![\w.。)])\.\d{1,100}+"
_SCALE = r"千(?![克米瓦卡])|[百万亿]|k\b| (?:hundred|thousand|[mb]illion|trillion)\b"
_IN_DIGITS = (
    rf"(?:{_DIGITS})(?:(?:{_SCALE}){{1,3}}(?:(?<=[千万亿])\d{{1,4}}(?:{_SCALE}){{0,2}}){{0,3}})?"
    r"(?:/(?P<divisor>[1-9]\d{0,20}+)(?![/\d])|(?:e|[ ]?[x×*] ?10\^)(?P<exponent>[+-]?\d{1,3})(?!\d))?"
)
# 一共, 一般, 十分 and "no one" are no numbers.
_NOT_A_NUMBER = (
    r"(?<![统唯万第同])(?<![^分]之)(?!一[共般些起定直下样切致旦]|十分(?!钟|之)|零[售件食钱]|(?<=no )one|one of)"
)
_IN_WORDS = rf"{_NOT_A_NUMBER}(?:{CHINESE}|{ENGLISH})(?<!千(?=[克米瓦卡]))"
_LATEX = {
    re.compile(r"\\[dt]?frac\{(\d{1,20})\}\{(\d{1,20})\}"): r"\1/\2",
    re.compile(r"\{,\}|(?<=\d)\\ (?=\d)"): ",",
    re.compile(r"\\times"): "×",
    re.compile(r"\^\{(-?\d{1,3})\}"): r"^\1",
    re.compile(r"\\text\{ ?|\\[,!]|\\(?=[%$])"): "",
}
# Citations, the numbers of a list, dates, and how sure the model is.
_NO_QUANTITY = re.compile(
    r"(?<=\S)\s?[\[【]\^?\d{1,3}[\]】]|^[ #]{0,9}(?!\A(?!1\D))\d{1,2}[.)](?= +\S)|\d{4}-\d\d-\d\d"
    r"|(?<=\n)(?:[Cc]onfidence|置信度): ?[\d.]{1,6}%?",
    re.M,
)
_DIGIT = re.compile(r"\d")
_ASIDE = re.compile(r"\([^()\n]{1,200}+\)")
_ANNOUNCED = re.compile(  # not "the result is", which also follows each step
    r"""(?<!to )\b(?:answer|final result)"?(?: ?[:=\n]| (?:is|(?:\w+ )?be)\b)|"(?:result|total|结果)" ?:|\\boxed\{"""
    r"""|(?:答案|最终结果)"?(?:应该?|就)?[是为:】\n]|^#### ?(?=[-$\d][\d.,]*+$)""",
    re.I | re.M,
)
_SIGNS = {"rmb": "¥", "cny": "¥", "usd": "$", "eur": "€"}
_RESPELLED: dict[re.Pattern[str], Callable[[re.Match[str]], str]] = {
    re.compile(r"\b(rmb|cny|usd|eur) ?(?=\d)", re.I): lambda code: _SIGNS[code[1].casefold()],
    re.compile(r"(?<![0-9A-Za-z.,:/])(?<!\d[ '])[1-9]\d{0,2}(?:[ ']\d{3}){1,30}+(?![\d/:]|,\d{3}| \d)"):
        lambda it: re.sub("[ ']", ",", it[0]),
    re.compile(r"([$¥€][\d.]{1,20}+)(M|B|bn)\b"): lambda it: f"{it[1]} {it[2][0].lower()}illion",
    re.compile(" ?([¼½¾])"): lambda it: f" {Fraction(numeric(it[1]))}",
    re.compile(r"(?<![\d.])(\d{1,9})[ 又]([1-9])/([2-9]|1\d)(?![\d/])"):
        lambda it: f"{int(it[1]) * int(it[3]) + int(it[2])}/{it[3]}",
    re.compile(r"(?<![\d.])(\d{1,9}|[一两三四五六七八九十]{1,3})个半"): lambda it: f"{numeral_value(it[1])}.5个",
    re.compile(r"(?<![\d.])(\d{1,9}) ?(?:h|hrs?|hours?|个?小时) ?(?:and )?(\d\d?) ?(?:min(?:ute)?s?\b|分钟?)"):
        lambda it: f"{60 * int(it[1]) + int(it[2])} min ",
}  # fmt: skip
_ALTERNATIVE = re.compile(r"[-–~]|,? ?(?:or|或者?|还是) ?(?:[a-z] ?= ?)?", re.I)
_UP_TO = re.compile(r" and | to |[到至]")
_RANGE_OPENS = re.compile(r"(?:between|answer(?: is|:)|答案[是为:]) ?\Z", re.I)
_GOES_ON = re.compile(r" ?(?:[π√]|\\(?:pi|sqrt)|\^\d)")
_ARTICLE = re.compile(r"一[个种位]\w|one \w", re.I)
LAST_FEW = 20  # of the announcements, and of the numbers
_SUM = re.compile(r"[^=≈\n,;。]{0,200}+[=≈]")
_EXPLANATION = re.compile(
    r"^[ #]*+(?:explanation|reasoning|working|steps|解析|解释|理由|计算过程) ?[:\n]"
    r"|\b(?:this|that) is because\b|这是因为|(?:(?<!and )\b(?:because|since)\b|因为)[^,.。;\n]{0,200}+\W{0,9}+\Z",
    re.I | re.M,
)
_CONCLUDES = re.compile(r"\b(?:so|therefore|thus|hence|wait|actually)\b|所以|因此|故|综上|更正", re.I)
_STATED = re.compile(r"(?:[=≈:是为共得]|\b(?:is|are|be|equals)) ?\Z")
_SENTENCE_END = re.compile(r"[!?。\n]|\.\s")
_OPERATOR = re.compile(r" ?[-+*/×÷x=≈^]")


@dataclass(frozen=True, slots=True)
class Quantity:
    found: re.Match[str]

    def __str__(self) -> str:
        return self.found[0]

    @property
    def unit(self) -> Unit | None:
        name = ("%" if self.found["per"] else self.found["unit"] or self.found["currency"] or "").lower()
        return _UNITS.get(name) or _UNITS.get(name.removesuffix("s"))

    @property
    def value(self) -> Fraction:
        parts = self.found.groupdict()
        ends = [self.found.start(name) for name in ("divisor", "exponent") if parts.get(name)]
        written = self.found.string[self.found.start("number") : ends[0] if ends else self.found.end("number")]
        written = re.sub(r"(?:/|e| ?[x×*] ?10\^)\Z", "", written, flags=re.I) if ends else written
        value = numeral_value(("0" if written[0] == "." else "") + written.replace(",", ""))
        value *= Fraction(10) ** int(parts.get("exponent") or 0) / int(parts.get("divisor") or 1)
        if parts["parts"]:
            value /= numeral_value(parts["parts"]) or 1
        return -value if parts["minus"] or parts["late_minus"] else value

    @property
    def is_whole_term(self) -> bool:
        """False for the 2 of `2π` or `2^10`."""
        return not _GOES_ON.match(self.found.string, self.found.end("number"))

    def alternatives(self) -> list["Quantity"]:
        """Those that are offered beside it, as in "5 or 7", 3-5天 and "between 5 and 10"."""
        text, (start, end) = self.found.string, self.found.span()
        others = []
        for first, second in pairwise(self.found.re.finditer(text, max(0, start - REACH), end + REACH)):
            joint = text[first.end() : second.start()]
            is_range = _UP_TO.fullmatch(joint) and _RANGE_OPENS.search(text, max(0, start - REACH), first.start())
            if start in (first.start(), second.start()) and (is_range or _ALTERNATIVE.fullmatch(joint)):
                others.append(Quantity(second if start == first.start() else first))
        return others


@cache
def _pattern(in_words: bool) -> re.Pattern[str]:
    # A hyphen is a minus sign unless it joins a range or a code: 10-18, 3天-5天, A-18.
    return re.compile(
        r"(?P<minus>(?<![0-9a-z%)-])(?<!\d\w)-|负|零下|\b(?:minus|negative) )?"
        r"(?:(?P<currency>[$¥€]) ?(?P<late_minus>-)?)?"
        rf"(?P<per>百分之)?(?:(?P<parts>[二三四五六七八九十]{{1,3}})分之)?(?<![a-z\d_^])(?<!\d\.)"
        rf"(?P<number>{_IN_DIGITS}{f'|{_IN_WORDS}' if in_words else ''})(?: ?(?P<unit>{_UNIT}))?",
        re.I,
    )


def quantities(text: str) -> list[Quantity]:
    """Those in digits; if there are none, those in words."""
    text = _readable(text)
    return _last_few(text, in_words=not _DIGIT.search(text))


def is_announced(text: str) -> bool:
    """Whether it marks a final answer, as a worked solution does."""
    return bool(_ANNOUNCED.search(_readable(text)))


def final_quantity(answer: str, unit: Unit | None, question: str = "") -> Quantity | None:
    """The one announced last, or in bold on the last line with digits; else the last, at best of `unit`'s kind.

    An explanation that follows a lone number is not read, nor a figure of the question's that trails the answer.
    """
    text = _readable(answer)
    for announcement in reversed(list(_ANNOUNCED.finditer(text))[-LAST_FEW:]):
        window = (text, announcement.end(), announcement.end() + 10 * REACH)
        found = _pattern(True).search(*window)
        if found and _ARTICLE.match(text, found.start()):
            found = _pattern(False).search(*window)
        if found:
            gap = text[announcement.end() : found.start()]
            if len(gap) < REACH and not re.search(r"\w\W*[\n.。,]|\bnot\b|不", gap):
                return _result_of(found, text)
    lines = answer.strip().splitlines() or [""]
    last_line = next((line for line in reversed(lines) if _DIGIT.search(line)), lines[-1])
    sources = (_readable(in_bold(last_line)), _unexplained(_ASIDE.sub(" ", text)), text)
    in_words = not _DIGIT.search(text)
    candidates = next(filter(None, (_last_few(source, in_words) for source in sources)), [])
    alike = [each for each in candidates if unit and each.unit and each.unit.measures == unit.measures]
    return _last_own(alike or candidates, question) if candidates else None


def _unexplained(text: str) -> str:
    """Of "18, because 2 boxes hold 9 each", the part before the reason."""
    if (opening := _EXPLANATION.search(text)) and not _CONCLUDES.search(text, opening.start()):
        before = text[: opening.start()]
        return before if len(_last_few(before, in_words=False)) == 1 else text
    return text


def _last_own(candidates: list[Quantity], question: str) -> Quantity:
    """In "she makes $18 from 9 eggs" it is 18, if the question gave the 9 and not the 18."""
    last, text = candidates[-1], candidates[-1].found.string
    if len(candidates) == 1 or not _DIGIT.search(question):
        return last
    given = {each.value for each in quantities(question)}
    for each in reversed(candidates):
        start = each.found.start()
        if _SENTENCE_END.search(text, each.found.end(), last.found.start()):
            break
        if each.value not in given or _STATED.search(text, max(0, start - 9), start):
            return each
    return last


def _result_of(found: re.Match[str], text: str) -> Quantity:
    """`3 + 4 = 7` announces 7."""
    while _OPERATOR.match(text, found.end()) and (equals := _SUM.match(text, found.end())):
        if not (result := _pattern(False).search(text, equals.end(), equals.end() + 10 * REACH)):
            break
        found = result
    return Quantity(found)


def _readable(text: str) -> str:
    text = plain(text)
    if "\\" in text or "{" in text:
        for pattern, replacement in _LATEX.items():
            text = pattern.sub(replacement, text)
    for pattern, respell in _RESPELLED.items():
        text = pattern.sub(respell, text)
    return _NO_QUANTITY.sub(" ", text)


def _last_few(text: str, in_words: bool) -> list[Quantity]:
    """Without those that are denied, as in "18, not 20"."""
    last = deque(_pattern(in_words).finditer(text), maxlen=LAST_FEW)
    return [Quantity(found) for found in last if not is_denied(text, found.start())]
