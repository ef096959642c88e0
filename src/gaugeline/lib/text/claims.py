"""What a rewording must keep, to say the same: its numbers and its negation."""

import re
from fractions import Fraction

from gaugeline.lib.text import numerals
from gaugeline.lib.text.normalize import fold_width
from gaugeline.lib.text.patterns import lazy_re

_NUMBER = lazy_re(rf"((?<![\w)])-)?(\d{{1,40}}(?:,\d{{3}})*(?:\.\d{{1,40}})?)|{numerals.CHINESE}|{numerals.ENGLISH}")
_NEGATION = lazy_re(r"\b(?:not|never|except|incorrect|false|wrong|least|cannot)\b|n't|[不没无非错误]|除了", re.I)


def values_in(text: str) -> set[Fraction]:
    """The words "one" and 一 are left out, since they mostly count nothing."""
    values = set()
    for found in _NUMBER.finditer(fold_width(text).lower()):
        if found[2]:
            values.add(Fraction((found[1] or "") + found[2].replace(",", "")))
        elif (value := numerals.numeral_value(found[0])) != 1:
            values.add(value)
    return values


def is_negated(text: str) -> bool:
    return bool(_NEGATION.search(text))
