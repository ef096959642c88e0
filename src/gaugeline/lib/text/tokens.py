"""Cuts text into the units that overlap is counted in."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from string import ascii_letters, digits

import regex

from gaugeline.lib.text.normalize import CJK, fold_width
from gaugeline.lib.text.patterns import lazy_re

ASCII_WORDS = bytes(ord(chr(code).lower()) if chr(code) in ascii_letters + digits else 32 for code in range(256))
"""For `bytes.translate`: letters to lower case, and all but letters and digits to spaces."""

_LATIN_EXTRAS = "\x80-\u036f\u1e00-\u1eff\u2000-\u2bff"  # accented letters, punctuation and symbols
_LATIN_EXTRA = lazy_re(f"[{_LATIN_EXTRAS}]")
_OTHER_SCRIPT = lazy_re(f"[^\x00-\x7f{_LATIN_EXTRAS}]")
_UNSPACED = CJK + "\u0e01-\u0e4e"  # and Thai
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}\p{{M}}][^\W_{_UNSPACED}]*"
_NUMBER = r"(?:(?<![0-9a-z])-)?[0-9]+(?:\.[0-9]+)*"
_SHORT = 40  # tokens; a longer text is sure to repeat one
_THOUSANDS = lazy_re(r"(?<=\d),(?=\d{3}(?!\d))")
_APOSTROPHE = lazy_re(r"(?<=[a-z])'(?=[a-z])")


@cache
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern)  # its \w, unlike that of `re`, keeps vowel signs in their words


def words(text: str) -> list[str]:
    """In lower case, without punctuation. Each Chinese character is one."""
    if text.isascii():
        return _ascii_words(text)
    return _compiled(_WORD).findall(fold_width(text).lower())


def rouge_words(text: str) -> list[str]:
    """As in rouge-score, an accented letter parts words. Other scripts, which it drops, are kept."""
    if text.isascii():
        return _ascii_words(text)
    if _OTHER_SCRIPT.search(text):
        return words(_LATIN_EXTRA.sub(" ", text.lower()))
    return _ascii_words(text.lower())


def words_and_numbers(text: str) -> list[str]:
    """`words`, except that `-1,200.5` and `don't` are each one."""
    text = _APOSTROPHE.sub("", _THOUSANDS.sub("", fold_width(text).lower()))
    return _compiled(f"{_NUMBER}|{_WORD}").findall(text)


def characters(text: str) -> str:
    """All but white space."""
    return "".join(text.split())


def is_chinese(text: str) -> bool:
    """Whether at least half of its words are Chinese characters, or kana. Numbers belong to no script."""
    if text.isascii():
        return False
    chinese = sum(map(len, _compiled(f"[{CJK}]+").findall(text)))
    return chinese > 0 and chinese >= len(_compiled(rf"[^\W\d_{CJK}]+").findall(text))


def in_common(first: Sequence[Hashable], second: Iterable[Hashable]) -> int:
    """How many tokens the two share. One counts as often as it occurs in both."""
    distinct = set(first)
    if len(distinct) == len(first) or (
        isinstance(second, (list, str)) and len(second) < _SHORT and len(set(second)) == len(second)
    ):
        return len(distinct.intersection(second))
    left = dict.fromkeys(distinct, 0)
    for token in first:
        left[token] += 1
    shared = 0
    for token in second:
        if left.get(token):
            left[token] -= 1
            shared += 1
    return shared


def _ascii_words(text: str) -> list[str]:
    return text.encode("ascii", "replace").translate(ASCII_WORDS).decode().split()
