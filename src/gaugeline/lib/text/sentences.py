"""Splits Chinese and English into sentences, by rule."""

from collections.abc import Iterator

from gaugeline.lib.text.patterns import lazy_re

_CLOSERS = r"""["'”’」』)）*]*+"""
_END = lazy_re(rf"[。！？!?]++{_CLOSERS}|(?<!\.)\.++{_CLOSERS}(?=[\s\[【\u4e00-\u9fff]|\Z)|\n")
_ABBREVIATION = lazy_re(r"(?<![A-Za-z])(?:(?i:mrs?|ms|dr|prof|st|vs|approx|fig|e\.g|i\.e)|[A-Z]\.[A-Z]|[ap]\.m)\Z")
_LIST_NUMBER = lazy_re(r"[\s*#]*+\d{1,3}")
WORDY = lazy_re(r"[^\W_]")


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
