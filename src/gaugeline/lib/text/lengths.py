"""How long a text is, in Chinese and English."""

import re
from collections.abc import Callable
from typing import Literal

from gaugeline.lib.text.normalize import CJK
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.sentences import WORDY, sentence_spans

Unit = Literal["words", "characters", "sentences", "paragraphs", "lines", "bullets"]

_WIDE = f"{CJK}\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
_WORD = lazy_re(rf"[{_WIDE}]|[^\W_{_WIDE}][^\s—{_WIDE}]*+")
_BLANK_LINE = lazy_re(r"\n[ \t\r\u3000]*+\n")
_BULLET = lazy_re(r"^[ \t]*+(?:[-*+][ \t]|[•·]|\d{1,3}(?:[.)](?!\d)|[、）]))", re.M)

_MEASURES: dict[Unit, Callable[[str], int]] = {
    "words": lambda text: len(_WORD.findall(text)),
    "characters": lambda text: len(text) - text.count("\r\n"),
    "sentences": lambda text: sum(1 for _ in sentence_spans(text)),
    "paragraphs": lambda text: sum(1 for part in _BLANK_LINE.split(text) if WORDY.search(part)),
    "lines": lambda text: sum(1 for line in text.splitlines() if line.strip()),
    "bullets": lambda text: len(_BULLET.findall(text)),
}


def measure(text: str, unit: Unit = "words") -> int:
    """Words are 字数 as word processors count it: a Chinese character or punctuation mark is one, as is `don't`."""
    return _MEASURES[unit](text.strip())
