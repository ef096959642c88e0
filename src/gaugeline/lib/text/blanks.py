"""Finds the number that an answer puts in a question's blank, as in "2 x 7 = 14" for "2 x __ = 14"."""

import re

from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.quantities import Quantity, quantity_at, readable

MAX_LENGTH = 300  # characters at the end of the question, and of the answer, that are read

_BLANK = lazy_re(r"(?<![\w}])_++(?![\w{])|□|[(（] *[)）]|(?:(?<=[-+×÷=])|(?<=[-+×÷*x=,] ))[?？]|[?？](?= ?[-+×÷=])")
_GAP = "□"
_SIGN = r"[-+x×*/÷=(),]"
_AROUND_THE_GAP = lazy_re(rf"(?:(?:[\d(]|{_GAP})(?:\d|\.\d|{_SIGN}|{_GAP}| )*+)")
_TOKEN = lazy_re(rf"\d+(?:\.\d+)?|{_SIGN}|{_GAP}")
_PATTERNS = dict.fromkeys("x×*", "[x×*]") | {",": ",?", _GAP: r"(?:, ?)?(?<![\d.])(-?\d+(?:[./]\d+)?)(?!\d)"}


def filled_in(question: str, answer: str) -> Quantity | None:
    """Return the number in the blank, if a readable answer's last numbers are the question's equation or series."""
    asked, blanks = _BLANK.subn(_GAP, question[-MAX_LENGTH:].replace(" equals ", " = "))
    if blanks != 1:
        return None
    line = next((line for line in _AROUND_THE_GAP.findall(readable(asked)) if _GAP in line), "")
    tokens = _TOKEN.findall(line.strip(", "))
    # A blank after the equals sign holds the last number, which is read as usual, with its unit.
    if sum(token[0].isdigit() for token in tokens) < 2 or tokens[-2:] == ["=", _GAP]:
        return None
    pattern = " ?".join(_PATTERNS.get(token) or re.escape(token) for token in tokens)
    found = re.search(rf"(?<![\d.]){pattern}(?:[.,!。\n⟧)]\D*)?\Z", answer[-MAX_LENGTH:])
    return quantity_at(found[1], 0) if found else None
