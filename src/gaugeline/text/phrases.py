"""Finds a phrase in a text, but not as a part of another word or number."""

import re

from gaugeline.text.normalize import normalize

_EMPHASIS = re.compile(r"`|\*\*(?:(?<!\d\*\*)|(?!\d))")
_NUMERALS = "〇零一二两三四五六七八九十百千万亿"
_LETTER = r"[^\W\d_\u0e00-\U0010ffff]"  # of a script that puts spaces between words
_IS_LETTER = re.compile(_LETTER)

_WORD_BEFORE = re.compile(rf"(?<={_LETTER})|(?<=(?:{_LETTER}|\d)_)")
_WORD_AFTER = re.compile(rf"{_LETTER}|_(?:{_LETTER}|\d)|'t\b")
_ENDING = re.compile(rf"(?:s|es|ed|ing|(?<=e)d)(?!{_LETTER}|_\w)")
_SHORTEST_INFLECTED = 3
# A hyphen is a minus sign unless it joins a range or a code: 10-18, 3天-5天, A-18.
_NUMBER_BEFORE = re.compile(r"(?<=\d)|(?<=\d\.)|(?<=\s\.)|(?<=-)(?<![0-9A-Za-z%-]-)(?<!\d\w-)|(?<=\d,)(?=\d{3}(?!\d))")
_NUMBER_AFTER = re.compile(r"\d|\.0*[1-9]|,\d{3}(?!\d)")


def searchable(text: str, *, fold_case: bool) -> str:
    """Normalised, without Markdown's bold and code marks, and with each run of space as one."""
    return normalize(" ".join(_EMPHASIS.sub("", text).split()), fold_case=fold_case)


def holds(text: str, phrase: str) -> bool:
    """`18` is not in `118` or `18.5`, nor `no` in `know`; `refund` is in `refunded`."""
    start = text.find(phrase)
    while start >= 0:
        if not (_runs_on_before(text, start) or _runs_on_after(text, start + len(phrase), phrase)):
            return True
        start = text.find(phrase, start + 1)
    return False


def _runs_on_before(text: str, start: int) -> bool:
    first = text[start]
    if first.isdecimal():
        return bool(_NUMBER_BEFORE.match(text, start))
    if first in _NUMERALS:
        return start > 0 and text[start - 1] in _NUMERALS
    return bool(_IS_LETTER.match(first) and _WORD_BEFORE.match(text, start))


def _runs_on_after(text: str, end: int, phrase: str) -> bool:
    last = phrase[-1]
    if last.isdecimal():
        return bool(_NUMBER_AFTER.match(text, end))
    if last in _NUMERALS:
        return end < len(text) and text[end] in _NUMERALS
    if not (_IS_LETTER.match(last) and _WORD_AFTER.match(text, end)):
        return False
    return len(phrase) < _SHORTEST_INFLECTED or not _ENDING.match(text, end)
