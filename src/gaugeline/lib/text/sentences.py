"""Splits Chinese and English into sentences, by rule."""

import re
from collections.abc import Iterator

_CLOSERS = r"""["'”’」』)）*]*+"""
_END = re.compile(rf"[。！？!?]++{_CLOSERS}|(?<!\.)\.++{_CLOSERS}(?=[\s\[【\u4e00-\u9fff]|\Z)|\n")
_ABBREVIATION = re.compile(r"(?<![A-Za-z])(?:(?i:mrs?|ms|dr|prof|st|vs|approx|fig|e\.g|i\.e)|[A-Z]\.[A-Z]|[ap]\.m)\Z")
_LIST_NUMBER = re.compile(r"[\s*#]*+\d{1,3}")
WORDY = re.compile(r"[^\W_]")


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """A line break ends a sentence too. What has no letter or digit is none."""
    start = 0
    for end in _END.finditer(text):
        stop = end.start()
        if end[0] == "." and (
            _ABBREVIATION.search(text, max(start, stop - 6), stop)
            or (stop - start < 12 and _LIST_NUMBER.fullmatch(text, start, stop))
        ):
            continue
        if WORDY.search(text, start, stop):
            yield start, end.end()
        start = end.end()
    if WORDY.search(text, start):
        yield start, len(text)
