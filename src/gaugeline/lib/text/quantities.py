"""Finds the numbers in a text, each with its unit and with the whole expression that it is a part of."""

import re
from collections import deque
from decimal import Decimal
from fractions import Fraction
from functools import cache, cached_property
from unicodedata import numeric

from gaugeline.lib.text.expressions import (
    MATH,
    TEXT_COMMAND,
    boxes,
    exact_value,
    expression_around,
    latex_to_plain,
    math_content,
    strip_workings,
)
from gaugeline.lib.text.extraction import is_denied, strip_markup
from gaugeline.lib.text.normalize import to_simplified
from gaugeline.lib.text.patterns import Rewrites, lazy_re, rewrite
from gaugeline.lib.text.values import (
    CHINESE,
    CURRENCIES,
    ENGLISH,
    MEASURE_WORD,
    UNIT,
    Unit,
    compounds_in_digits,
    numeral_value,
    parse_unit,
)

LAST_FEW = 20  # of the numbers, boxes or announcements in a text; earlier ones are not read

_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,30}(?!\d)|\d{1,100}+(?!\d))(?:\.\d{1,100}+)?|(?<![\w.。)])\.\d{1,100}+"
_SCALE = r"千(?![克米瓦卡])|[百万亿]|k\b| (?:hundred|thousand|[mb]illion|trillion)\b"
_IN_DIGITS = (
    rf"(?:{_DIGITS})(?:(?:{_SCALE}){{1,3}}(?:(?<=[千万亿])\d{{1,4}}(?:{_SCALE}){{0,2}}){{0,3}})?"
    r"(?:/(?P<divisor>[1-9]\d{0,20}+)(?![/\d])|(?:e|[ ]?[x×*] ?10\^)(?P<exponent>[+-]?\d{1,3})(?!\d))?"
)
_IN_WORDS = (
    r"(?<![统唯万第同周])(?<!星期)(?<![^分]之)(?!十分(?!钟|之)|一一|(?<=no )one|one of)"
    rf"(?:{CHINESE}|{ENGLISH})(?<!千(?=[克米瓦卡]))"
)
# A lone Chinese numeral before any other character is a part of a word, as in 一般, 一点 and 二维码.
_COUNTS = lazy_re(rf"{MEASURE_WORD}|点钟|(?<=[午上晨].)点|[\Wa-z]|\Z")
# So is a "one" that only stands for an article or a pronoun.
_ARTICLE = lazy_re(
    r"(?<![只仅共剩需要])(?<![只仅共]有)一[个种位份件条项次遍套]\w|一[度对道头门]\w"
    r"|(?:(?<=this )|(?<=that )|(?<=the )|(?<=which ))one|one (?:moment|thing|way|more|another|can|could|might)\b",
    re.I,
)
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|(?:Nov|Dec)(?:ember)?)\b\.?"
)
# Numbers that name something and measure nothing.
_NO_QUANTITY = lazy_re(
    r"(?<=[^\s√])\s?[\[【]\^?\d{1,3}[\]】]"  # a citation
    r"|^[ #]{0,9}(?!\A(?!1\D))\d{1,2}[.)](?= +\S)"  # a list marker
    r"|\d{4}-\d\d?-\d\d?|\d{4}/\d\d?/\d\d?|\d\d?/\d\d?/\d{4}"
    r"|(?<=\n)(?:[Cc]onfidence|置信度): ?[\d.]{1,6}%?|<<[^<>\n]{1,100}>>|</?[a-z_]{1,20}>",
    re.M,
)
_LABEL = lazy_re(
    r"\b(?<!this )(?<!that )(?<!which )(step|part|case|method|option|question|problem) #?\d{1,3}\b(?![.,]\d)"
    r"|\b(equation|figure|table|section) #?\d{1,3}(?:\.\d{1,2}){0,3}\b(?!,\d)"
    r"|(步骤|方法|问题)\d{1,2}(?![\d.])|第\d{1,2}(步)",
    re.I,
)
DATE_OR_PHONE = lazy_re(
    rf"\b{_MONTH} \d\d?(?:st|nd|rd|th)?\b(?:, \d{{4}})?|\b\d\d?(?:st|nd|rd|th)? {_MONTH}(?: \d{{4}})?"
    r"|(?:\d{4}年)?\d\d?月\d\d?[日号]|\d{4}年\d\d?月|(?<![\d:])\d\d?:[0-5]\d(?![\d:])"
    r"|(?i:\b(?:call|dial|phone|hotline)(?: us)?(?: at| on)?|拨打|致电|电话|热线)[: ]{0,2}\d[\d -]{2,20}\d"
)
_WHICH = lazy_re(r"(?:\bwhich |\bwhat |哪一?个?|第几个?)([a-z]{4,}|[步方问])")
DIGIT = lazy_re(r"\d")
_SIGNS = {"rmb": "¥", "cny": "¥", "usd": "$", "eur": "€"}
_CAPITALS = str.maketrans("壹贰叁肆伍陆柒捌玖拾佰仟圆", "一二三四五六七八九十百千元")
_DECIMAL_COMMA = lazy_re(r"(?<![\d,.(\[{])(\d{1,3}(?:\.\d{3})+|\d{1,9}),(\d\d?)(?![\d)\]}/]|[,.]\d)")
_TWO_UNITS = rf"(?i)(?<![\d./])(\d{{1,9}}+) ?({UNIT}) ?(?:and |零|又)?(\d{{1,3}}) ?({UNIT}|分)"
_BESIDE_A_NUMBER = lazy_re(rf"{TEXT_COMMAND} ?\{{[^{{}}]*+\}}|(\d) *+(?!{UNIT}|e-?\d|x ?\d)(?=[a-zA-Z](?![a-zA-Z]))")


def _in_one_unit(found: re.Match[str]) -> str:
    """Rewrite "1 hour 30 minutes" as "90 minutes", and 3元5角 as 3.5元."""
    small_name = "分钟" if found[4] == "分" else found[4]
    large, small = parse_unit(found[2]), parse_unit(small_name)
    if not (large and small and large.measures == small.measures and large.size > int(found[3]) * small.size):
        return found[0]
    name, unit = (found[2], large) if large.measures in CURRENCIES else (small_name, small)
    total = (int(found[1]) * large.size + int(found[3]) * small.size) / unit.size
    return f"{Decimal(total.numerator) / total.denominator} {name}"


_RESPELLED: Rewrites = {
    r"(?i)\b(rmb|cny|usd|eur) ?(?=\d)": lambda code: _SIGNS[code[1].casefold()],
    r"(?<![0-9A-Za-z.,:/])(?<!\d[ '])[1-9]\d{0,2}(?:[ ']\d{3}){1,30}+(?![\d/:]|,\d{3}| \d)":
        lambda it: re.sub("[ ']", ",", it[0]),
    r"([$¥€][\d.]{1,20}+)(M|B|bn)\b": lambda it: f"{it[1]} {it[2][0].lower()}illion",
    " ?([¼-¾⅐-⅞])": lambda it: f" {Fraction(numeric(it[1])).limit_denominator(10)}",
    r"(?<![\d./])(\d{1,9})(?: |又)([1-9]\d?)/([2-9]|[1-9]\d)(?![\d/])":
        lambda it: f"{int(it[1]) * int(it[3]) + int(it[2])}/{it[3]}",
    r"(?<![\d.])(\d{1,9}|[一两三四五六七八九十]{1,3})(?:个半|([天年])半)":
        lambda it: f"{numeral_value(it[1])}.5{it[2] or '个'}",
    r"(\d{1,9})分之(\d{1,9})": r"\2/\1",
    r"(?<![\d.])(\d{1,9})(米|块)(\d\d?)(?![\d.])(?=\W|\Z)": r"\1.\3\2",
    r"半(?=个?小时|个月|[天年])": "0.5",
    r"[壹贰叁肆伍陆柒捌玖拾][壹贰叁肆伍陆柒捌玖拾佰仟万亿零圆]+": lambda it: it[0].translate(_CAPITALS),
    r"\b(?:square|cube) root of |根号下?": "√",
    r"(?<=\d)(?: squared\b|的平方(?!根))": "^2",
    r"(?<=\d)(?: cubed\b|的立方(?!根))": "^3",
    r"(?<=\d)(?:的(\d{1,3})次[方幂]| to the power of (\d{1,3}))": r"^\1\2",
    r"<(?:final_)?answer>": "Answer: ",
    r"(?i)((?:answer(?: is|:)|答案[是为:]) ?|\[)[\[【](\d{1,3})[\]】]": r"\1\2 ",  # no citation
    _TWO_UNITS: _in_one_unit,
}  # fmt: skip
_RANGE = lazy_re(r"[$¥€]?[\d.,]++%?-[$¥€]?[\d.,]++%?")
_UNIT_AFTER = lazy_re(rf" ?({UNIT})", re.I)
# An operator joins it to something that is no expression, as in "3 apples + 4 apples".
# The plus of "it is +2" and 增长+5% is only a sign.
_OPERATOR_BEFORE = lazy_re(r"[\w)] ?(?:[×÷√^]| \* |\+ ) ?\Z|(?:[A-Za-z)]|\d\w{0,3}(?<![是为]))\+\Z|∞, ?\Z|分之\Z")
_OPERATOR_AFTER = lazy_re(
    r" ?[×÷^]|[A-Za-z][\^²³]| [+*](?: (?![a-z]{3}\b)|\Z)|, ?\+?∞|分之|的(?:倒数|相反数|[平立]方根|一半)"
)


class Quantity:
    """A number in a text that `normalize_numbers` returned."""

    def __init__(self, found: re.Match[str]) -> None:
        self.found, self.text = found, found.string

    def __str__(self) -> str:
        return self.text[self.start : self.end].strip()

    @cached_property
    def _expression(self) -> tuple[int, int] | None:
        """The span of the expression that the number is only a part of, if there is one."""
        start, end = expression_around(self.text, *self.found.span("number"))
        written = self.text[start:end].lstrip("-")
        if _RANGE.fullmatch(written) or written.strip("() ") in self.found[0]:
            return None
        return start, end

    @property
    def is_expression(self) -> bool:
        return self._expression is not None

    @property
    def start(self) -> int:
        return (self._expression or self.found.span())[0]

    @property
    def end(self) -> int:
        if not self._expression:
            return self.found.end()
        unit = _UNIT_AFTER.match(self.text, self._expression[1])
        return unit.end() if unit else self._expression[1]

    @property
    def unit(self) -> Unit | None:
        if self._expression:
            return parse_unit(self.text[self._expression[1] : self.end].strip())
        return parse_unit("%" if self.found["per"] else self.found["unit"] or self.found["currency"] or "")

    @cached_property
    def value(self) -> Fraction | None:
        """The value of the whole expression. It is None for `2π`, `5x + 1` and `3:4`, which are no plain numbers."""
        if _OPERATOR_BEFORE.search(self.text, max(0, self.start - 5), self.start):
            return None
        if _OPERATOR_AFTER.match(self.text, self.end):
            return None
        return exact_value(self.text[slice(*self._expression)]) if self._expression else self.own_value

    @property
    def own_value(self) -> Fraction:
        """The value of the number itself, whatever it is a part of."""
        parts = self.found.groupdict()
        ends = [self.found.start(name) for name in ("divisor", "exponent") if parts.get(name)]
        written = self.text[self.found.start("number") : ends[0] if ends else self.found.end("number")]
        written = re.sub(r"(?:/|e| ?[x×*] ?10\^)\Z", "", written, flags=re.I) if ends else written
        value = numeral_value(("0" if written[0] == "." else "") + written.replace(",", ""))
        value *= Fraction(10) ** int(parts.get("exponent") or 0) / int(parts.get("divisor") or 1)
        if parts["parts"]:
            value /= numeral_value(parts["parts"]) or 1
        return -value if parts["minus"] or parts["late_minus"] else value

    @property
    def decimal(self) -> str:
        """The number as it was written, with its sign and without separators, if it is no part of an expression."""
        sign = "-" if self.own_value < 0 else ""
        return "" if self._expression else sign + self.found["number"].replace(",", "")

    @property
    def in_digits(self) -> bool:
        return bool(DIGIT.search(self.found["number"]))


@cache
def _pattern(in_words: bool) -> re.Pattern[str]:
    # A hyphen is a minus sign unless it joins a range or a code: 10-18, 3天-5天, A-18.
    return re.compile(
        r"(?P<minus>(?<![0-9a-z%)-])(?<!\d\w)-|负|零下|\b(?:minus|negative) )?"
        r"(?:(?P<currency>[$¥€]) ?(?P<late_minus>-)?)?"
        rf"(?P<per>百分之)?(?:(?P<parts>[二三四五六七八九十]{{1,3}})分之)?(?<![a-z\d_^])(?<!\d\.)"
        rf"(?P<number>{_IN_DIGITS}{f'|{_IN_WORDS}' if in_words else ''})(?:(?: {{1,2}}|-)?(?P<unit>{UNIT}))?",
        re.I,
    )


def normalize_numbers(text: str, question: str = "") -> str:
    """Rewrite a text so that each number has one spelling, and blank out the numbers that are no quantities.

    A label such as "step 2" stays if the question asks which step.
    """
    # Before the full-width comma is folded, since that one is never a decimal sign.
    text = _DECIMAL_COMMA.sub(lambda it: f"{it[1].replace('.', '')}.{it[2]}", text) if "\\" not in text else text
    text = to_simplified(strip_markup(re.sub(r"(?<=\d)\*\*(?=\d)", "^", text)))
    if "\\" in text or "{" in text or text.count("$") > 1:
        text = MATH.sub(lambda found: _as_formula(math_content(found)), text)
        for box in list(boxes(text))[: -LAST_FEW - 1 : -1]:
            text = f"{text[: box.start]}\\boxed{{{_as_formula(box.content)}}}{text[box.end :]}"
        text = latex_to_plain(text)
    text = rewrite(strip_workings(compounds_in_digits(text)), _RESPELLED)
    asked = tuple(_WHICH.findall(to_simplified(question[-600:]).lower()))
    text = _LABEL.sub(lambda it: it[0] if it[it.lastindex or 0].lower().startswith(asked) else " ", text)
    return _NO_QUANTITY.sub(" ", text)


def _as_formula(latex: str) -> str:
    """In mathematics, a letter beside a number is a factor and "!" is a factorial. Make both show in plain text."""
    latex = _BESIDE_A_NUMBER.sub(lambda it: f"{it[1]}·" if it[1] else it[0], latex)
    return re.sub(r"(\d+!)\Z", r"(\1)", re.sub(r"(?<=[\d}]) +(?=\\(?!text|math|mbox))", "", latex))


def find_quantities(text: str, start: int = 0, end: int | None = None, *, in_words: bool = False) -> list[Quantity]:
    """Return the last few numbers of a normalised text, without those that are denied, as in "18, not 20"."""
    last = deque(_pattern(in_words).finditer(text, start, len(text) if end is None else end), maxlen=LAST_FEW)
    return [Quantity(found) for found in last if _is_a_number(found) and not is_denied(text, found.start())]


def quantity_at(text: str, start: int) -> Quantity | None:
    """Return the number that begins exactly at `start`."""
    found = _pattern(True).match(text, start)
    return Quantity(found) if found and _is_a_number(found) else None


def _is_a_number(found: re.Match[str]) -> bool:
    number, text = found["number"], found.string
    if DIGIT.search(number) or found["parts"] or found["per"]:
        return True
    if _ARTICLE.match(text, found.start("number")) and not found["unit"]:
        return False
    return len(number) > 1 or bool(found["unit"] or _COUNTS.match(text, found.end()))
