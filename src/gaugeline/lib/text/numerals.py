"""Numbers written in words."""

import re
from fractions import Fraction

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
    """Of `12`, `1.5万`, `3万5千`, `两千零五`, `三点五` or `two hundred and six`."""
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
