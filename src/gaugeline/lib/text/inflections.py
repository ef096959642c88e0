"""The ordinary ways to write one phrase, such as "30 days", "a 30-day window" and "thirty days"."""

import re

from gaugeline.lib.text import numerals
from gaugeline.lib.text.normalize import CJK
from gaugeline.lib.text.patterns import lazy_re

_HYPHEN = lazy_re(r"-(?<=[a-z\d]-)(?=[a-z])(?!free\b)", re.I)
_GROUPING = lazy_re(r",(?<=\d,)(?=\d{3}(?!\d))")
_RANGE = lazy_re(r"(?<=\d) ?(?:[-–~至到]|to) ?(?=\d)")
# Only a number before its unit is read, since a lone "one" or 一 mostly counts nothing. Nor do 十分 and 一点.
_IN_WORDS = rf"(?!十分(?![钟鐘])|一[点點])(?<![\d.])(?:{numerals.CHINESE})(?=[{CJK}])|(?:{numerals.ENGLISH})(?= [a-z])"
_NUMBER_IN_WORDS = lazy_re(_IN_WORDS, re.I)
_HAS_UNIT = lazy_re(rf"\d ?[a-z{CJK}]", re.I)
_LAST_WORD = lazy_re(r"(?<![^\W\d])[a-z]{3,}\Z", re.I)
_NO_PLURAL = lazy_re(r"(?:ss|us|is|ics|\b(?:new|good|mean|arm|custom|glasse|saving|work|yes|alway|ha|wa|it)s)\Z")


def respelled(text: str, phrase: str) -> tuple[str, str]:
    """Both, with one spelling of hyphens, ranges and thousands. If the phrase has a quantity, numbers become digits."""
    text, phrase = (_RANGE.sub("-", _GROUPING.sub("", _HYPHEN.sub(" ", each))) for each in (text, phrase))
    in_digits = _with_digits(phrase)
    return (_with_digits(text), in_digits) if _HAS_UNIT.search(in_digits) else (text, phrase)


def _with_digits(text: str) -> str:
    def digits(number: re.Match[str]) -> str:
        value = numerals.numeral_value(number[0])
        return str(value.numerator if value.denominator == 1 else float(value))

    return _NUMBER_IN_WORDS.sub(digits, text.replace("兩", "两").replace("萬", "万"))


def inflected(phrase: str, reference: str) -> list[str]:
    """The phrase, and its forms that are more than an added ending. `reference` is the phrase as it was written.

    A tense is never taken off, as "shipped" is not "will ship". A name keeps its form, as Williams is not William.
    """
    last = _LAST_WORD.search(phrase)
    if not last:
        return [phrase]
    head, word = phrase[: last.start()], last[0]
    if word not in reference and not re.search(r"\d ?\Z", head):
        return [phrase]
    forms = [word]
    if word.endswith("s") and not _NO_PLURAL.search(word):
        forms.append(re.sub(r"(?<=ss|ch|sh)es\Z|(?<=x)es\Z|s\Z", "", word))
        forms += [f"{word[:-3]}y"] * word.endswith("ies")
    elif re.search(r"[^aeiou]y\Z", word):
        forms += [f"{word[:-1]}ies", f"{word[:-1]}ied"]
    elif word.endswith("e"):
        forms.append(f"{word[:-1]}ing")
    elif re.search(r"[^aeiou][aeiou][bdglmnprt]\Z", word):
        forms += [f"{word}{word[-1]}ed", f"{word}{word[-1]}ing"]
    return [head + form for form in forms]
