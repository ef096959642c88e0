"""Searches text for a phrase as whole words, and lists its usual spellings, such as "30 days" and "thirty days"."""

import re
from collections.abc import Callable, Iterable, Iterator

from gaugeline.lib.text import values
from gaugeline.lib.text.normalize import CJK, normalize, strip_full_stop
from gaugeline.lib.text.patterns import lazy_re

_EMPHASIS = lazy_re(r"`|\*\*(?:(?<!\d\*\*)|(?!\d))")
_NUMERALS = "〇零一二两三四五六七八九十百千万亿"
# Of a script that puts spaces between words. One class that leaves out all the others is slow to compile.
_LETTER = r"(?:(?=[\x00-\u0dff])[^\W\d_])"
_IS_LETTER = lazy_re(_LETTER)

_WORD_BEFORE = lazy_re(rf"(?<={_LETTER})|(?<=(?:{_LETTER}|\d)_)")
_WORD_AFTER = lazy_re(rf"{_LETTER}|_(?:{_LETTER}|\d)|'t\b")
_ENDING = lazy_re(rf"(?:s|es|ed|ing|(?<=e)d)(?!{_LETTER}|_\w)")
_SHORTEST_INFLECTED = 3
_FEW_PHRASES = 200  # up to here it is quicker to search for each
# A hyphen is a minus sign unless it joins a range or a code: 10-18, 3天-5天, A-18.
_NUMBER_BEFORE = lazy_re(r"(?<=\d)|(?<=\d\.)|(?<=\s\.)|(?<=-)(?<![0-9A-Za-z%-]-)(?<!\d\w-)|(?<=\d,)(?=\d{3}(?!\d))")
_NUMBER_AFTER = lazy_re(r"\d|\.0*[1-9]|,\d{3}(?!\d)")


def normalize_for_search(text: str, *, fold_case: bool) -> str:
    """Normalise the text, remove Markdown's bold and code marks, and collapse white space."""
    return normalize(" ".join(_EMPHASIS.sub("", text).split()), fold_case=fold_case)


def phrase_finder(text: str, ignore_case: bool, whole_words: bool = True) -> Callable[[str], bool]:
    """Return a function that says whether the text contains a phrase, however either was typed."""
    searched = normalize_for_search(text, fold_case=ignore_case)

    def found(wanted: str) -> bool:
        phrase = strip_full_stop(normalize_for_search(wanted, fold_case=ignore_case))
        if not phrase or has_markdown(wanted):
            return normalize(wanted, fold_case=ignore_case) in normalize(text, fold_case=ignore_case)
        return contains_phrase(searched, phrase) if whole_words else phrase in searched

    return found


def has_markdown(phrase: str) -> bool:
    """Return whether the phrase has bold or code marks of its own, which must then be found too."""
    return "`" in phrase or "**" in phrase


class PhraseList:
    """Searches for many phrases at once, ignoring case. With very many, it tries only those whose start occurs."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._by_start: dict[str, list[str]] = {}
        for phrase in dict.fromkeys(filter(None, (normalize_for_search(each, fold_case=True) for each in phrases))):
            self._by_start.setdefault(phrase[:3], []).append(phrase)

    def __bool__(self) -> bool:
        return bool(self._by_start)

    def found_in(self, text: str) -> list[str]:
        searched = normalize_for_search(text, fold_case=True) if self else ""
        starts: Iterable[str] = self._by_start
        if len(self._by_start) > _FEW_PHRASES:
            starts = self._by_start.keys() & {
                searched[at : at + size] for size in (1, 2, 3) for at in range(len(searched))
            }
        return sorted(
            phrase for start in starts for phrase in self._by_start[start] if contains_phrase(searched, phrase)
        )


def contains_phrase(text: str, phrase: str) -> bool:
    """Search for whole words: `18` is not in `118` or `18.5`, nor `no` in `know`, but `refund` is in `refunded`."""
    return any(occurrences(text, phrase))


def occurrences(text: str, phrase: str, whole_words: bool = True) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each occurrence of the phrase, including an English ending such as -ed."""
    start = text.find(phrase)
    while start >= 0:
        end = start + len(phrase)
        if not whole_words or not (_runs_on_before(text, start) or _runs_on_after(text, end, phrase)):
            ending = _ENDING.match(text, end)
            yield start, ending.end() if ending else end
        start = text.find(phrase, start + 1)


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


_HYPHEN = lazy_re(r"-(?<=[a-z\d]-)(?=[a-z])(?!free\b)", re.I)
_GROUPING = lazy_re(r",(?<=\d,)(?=\d{3}(?!\d))")
_RANGE = lazy_re(r"(?<=\d) ?(?:[-–~至到]|to) ?(?=\d)")
# Only a number before its unit is read, since a lone "one" or 一 mostly counts nothing. Nor do 十分 and 一点.
_IN_WORDS = rf"(?!十分(?![钟鐘])|一[点點])(?<![\d.])(?:{values.CHINESE})(?=[{CJK}])|(?:{values.ENGLISH})(?= [a-z])"
_NUMBER_IN_WORDS = lazy_re(_IN_WORDS, re.I)
_HAS_UNIT = lazy_re(rf"\d ?[a-z{CJK}]", re.I)
_LAST_WORD = lazy_re(r"(?<![^\W\d])[a-z]{3,}\Z", re.I)
_NO_PLURAL = lazy_re(r"(?:ss|us|is|ics|\b(?:new|good|mean|arm|custom|glasse|saving|work|yes|alway|ha|wa|it)s)\Z")


def unify_spelling(text: str, phrase: str) -> tuple[str, str]:
    """Return the text and the phrase with hyphens, ranges and thousands spelled alike.

    If the phrase has a quantity, numbers in words also become digits.
    """
    text, phrase = (_RANGE.sub("-", _GROUPING.sub("", _HYPHEN.sub(" ", each))) for each in (text, phrase))
    in_digits = _with_digits(phrase)
    return (_with_digits(text), in_digits) if _HAS_UNIT.search(in_digits) else (text, phrase)


def _with_digits(text: str) -> str:
    def digits(number: re.Match[str]) -> str:
        value = values.numeral_value(number[0])
        return str(value.numerator if value.denominator == 1 else float(value))

    return _NUMBER_IN_WORDS.sub(digits, text.replace("兩", "两").replace("萬", "万"))


def inflections(phrase: str, reference: str) -> list[str]:
    """Return the phrase and its forms that need more than an added ending. `reference` is the phrase as written.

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
