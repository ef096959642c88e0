"""Finds and reads the JSON in an answer."""

import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NoReturn

from gaugeline.lib.text.markdown import code_blocks, without_code_blocks
from gaugeline.lib.text.patterns import lazy_re

MAX_DEPTH = 200
MAX_DIGITS = 4000  # of a number; reading a longer one takes quadratic time

_STRING = r'"(?:[^"\\]|\\.)*+"?'
_STRING_OR_BRACKET = lazy_re(_STRING + r"|[\[\]{}]", re.S)
_OPENING = lazy_re(r"""\{(?=\s*+(?:["'“}{/]|\w++\s*+[:：]))|\[(?=\s*+["'\[\]{\d-]|\s*+(?:true|false|null|NaN)\b)""")
_HOLDS_STRUCTURE = lazy_re(r"""[\[\s]*+["'{]""")
_LONE_MARKER = lazy_re(r"\[(?:\d{1,3}| ?)\]")
_LINE_ENDS = lazy_re(r"[ \t\r`*.。]*+(?:\n|\Z)")
_GOES_ON = lazy_re(r'\s*+(?:[\]}]|,?\s*+(?:\{\s*+"|"[^"\n]{0,200}"\s*+:))')


class NotJsonError(ValueError):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def shallow(text: str) -> str:
    """Raises NotJsonError for JSON so deep that copying or storing its value would overflow the stack."""
    if text.count("[") + text.count("{") > MAX_DEPTH and any(depth > MAX_DEPTH for depth, _ in _depths(text, 0)):
        raise NotJsonError("over_limit", f"nested more than {MAX_DEPTH} levels deep")
    return text


def parse_json(text: str) -> Any:
    """By RFC 8259, so NaN is not JSON. Integers keep every digit."""
    try:
        return _decode(shallow(text))
    except json.JSONDecodeError as error:
        raise NotJsonError("invalid_json", str(error)) from None


def find_json(text: str) -> Any:
    """The whole text; else its longest code block of JSON; else its longest object or array.

    A broken value is an error, even if a part of it, or a shorter one, is valid.
    """
    text = text.strip().removeprefix("\ufeff")
    if not text.startswith("```"):
        try:
            return parse_json(text)
        except NotJsonError:
            pass
    blocks = [body for language, body in code_blocks(text) if language == "json" or body.startswith(("{", "["))]
    candidate = max(blocks or _in_prose(without_code_blocks(text)), key=len, default=None)
    if candidate is None:
        raise NotJsonError("no_json", "")
    return parse_json(candidate)


def _in_prose(text: str) -> Iterator[str]:
    end = 0
    while opening := _OPENING.search(text, end):
        start = opening.start()
        end = next((after for depth, after in _depths(text, start) if depth == 0), len(text))
        before = text[max(0, start - 20) : start].rstrip(" \t`*")
        if opening[0] == "[" and not _HOLDS_STRUCTURE.match(text, start):
            set_apart = (not before or before[-1] in "\n:：") and _LINE_ENDS.match(text, end)
            if not set_apart or (start and _LONE_MARKER.fullmatch(text, start, end)):
                continue  # a citation or an interval
        if before.endswith('":') or _GOES_ON.match(text, end):  # only a piece of a broken value
            start, end = start - 2 * before.endswith('":'), len(text)
        yield text[start:end]


def _depths(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The depth and the position after each bracket outside strings."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        if (first := text[token.start()]) != '"':
            depth += 1 if first in "[{" else -1
            yield depth, token.end()


def _refuse_constant(name: str) -> NoReturn:
    raise NotJsonError("invalid_json", f"{name} is not JSON")


def _integer(digits: str) -> int:
    if len(digits) > MAX_DIGITS:
        raise NotJsonError("over_limit", f"a number has more than {MAX_DIGITS:,} digits")
    return int(digits)


def _fraction(digits: str) -> float | Decimal:
    if math.isfinite(number := float(digits)):
        return number
    if len(digits) > MAX_DIGITS or float(digits.lower().partition("e")[2] or 0) > MAX_DIGITS:
        raise NotJsonError("over_limit", f"a number has more than {MAX_DIGITS:,} digits")
    return Decimal(digits)


_decode = json.JSONDecoder(parse_constant=_refuse_constant, parse_int=_integer, parse_float=_fraction).decode
