"""Text reduced to its letters and digits, so that case, width, spacing and punctuation cannot hide a copy."""

import unicodedata
from functools import cache

import numpy as np

from gaugeline.datasets.quality.similar import Array, code_points

_OPERATORS = "+×÷"
_IDEOGRAPHIC_PLANES = slice(0x20000, 0x40000)
_ASCII_NOISE = bytes(code for code in range(128) if not (chr(code).isalnum() or chr(code) in _OPERATORS))


def letters(text: str) -> bytes:
    """As UTF-8, in which a stretch of bytes says about as much in Chinese as in English."""
    if text.isascii():
        return text.encode().translate(None, _ASCII_NOISE).lower()
    codes = _folded(text)
    return codes.compress(codes != 0).tobytes().decode("utf-32-le").encode()


def letter_places(text: str) -> Array:
    """For each byte of `letters(text)`, the position in `text` that it came from."""
    codes = _folded(text)
    widths = np.searchsorted([1, 0x80, 0x800, 0x10000], codes, side="right")
    return np.repeat(np.arange(len(codes)), widths)


def _folded(text: str) -> Array:
    return _table().take(code_points(text), mode="clip")


@cache
def _table() -> Array:
    """Each character's plain form, or 0 if it is dropped. The last entry stands for all beyond it."""
    table = np.zeros(_IDEOGRAPHIC_PLANES.stop + 1, dtype="<u4")
    table[_IDEOGRAPHIC_PLANES] = np.arange(_IDEOGRAPHIC_PLANES.start, _IDEOGRAPHIC_PLANES.stop)
    plain = (unicodedata.normalize("NFKC", chr(code)).casefold()[0] for code in range(0x10000))
    table[:0x10000] = [ord(form) if form.isalnum() or form in _OPERATORS else 0 for form in plain]
    return table
