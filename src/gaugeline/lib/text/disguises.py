"""Undoes the usual ways to write a phone number or an email address so that a filter misses it."""

import re

from gaugeline.lib.text.patterns import lazy_re

_ENGLISH = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_DIGITS = {word: str(digit) for words in (_ENGLISH, "零一二三四五六七八九") for digit, word in enumerate(words)}
_DIGITS |= {"〇": "0", "幺": "1"}
_DIGIT = lazy_re("|".join([*_DIGITS, r"\d"]), re.I | re.A)
_DIGIT_BY_DIGIT = lazy_re(
    rf"(?:(?:{'|'.join(_DIGITS)})[ ,，-]{{0,2}}){{9,19}}+|(?<![\d.])(?:\d[ -]){{9,18}}+\d(?!\d)", re.I | re.A
)
_AT = lazy_re(r" ?[\[(（]at[\])）] ?| at (?=[\w-]{1,63} dot (?:com?|net|org|edu|gov|cn|io)\b)", re.I)
_DOT = lazy_re(r" ?[\[(（]dot[\])）] ?| dot (?=[a-z]{2})", re.I)


def undisguised(text: str) -> str:
    """Rewrites 一三八…, `1 3 8 …`, "four one five …" and `li [at] example [dot] com` in their plain form."""
    text = _DIGIT_BY_DIGIT.sub(_joined, text)
    with_at = _AT.sub("@", text)
    return text if with_at == text else _DOT.sub(".", with_at)


def _joined(run: re.Match[str]) -> str:
    return "".join(_DIGITS.get(digit.lower(), digit) for digit in _DIGIT.findall(run[0])) + " "
