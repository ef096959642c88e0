"""What one request brings, sorted by trace. Spans stay as they were sent: only what a search needs is read now."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import orjson

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import dumps, loads, storable
from gaugeline.traces.queries import Arrival
from gaugeline.traces.shapes import clean

MAX_SPANS = 100_000  # in one request
MAX_VALUES = 8_000_000  # in its JSON: 64 MB of real spans have about half as many
LATEST = 2**64 // 1000  # microseconds: the most that OTLP can say
_AS_ZERO = bytes.maketrans(b"-123456789", b"0" * 10)


class TooLarge(InputError):
    pass


class Batch:
    def __init__(self) -> None:
        self.arrivals = defaultdict[str, Arrival](Arrival)  # by trace id
        self.offered = self.rejected = 0
        self.why = ""  # the first was rejected

    def expect(self, spans: int) -> None:
        self.offered += spans
        if self.offered > MAX_SPANS:
            raise TooLarge(f"a request is limited to {MAX_SPANS:,} spans")

    def reject(self, why: str) -> None:
        self.rejected += 1
        self.why = self.why or why


def decoded(body: bytes) -> Any:
    # A value takes some 70 bytes of memory, however few it took to write.
    if len(body) > MAX_VALUES and sum(map(body.count, (b"{", b"[", b","))) > MAX_VALUES:
        raise TooLarge(f"a request is limited to {MAX_VALUES:,} JSON values")
    if b"0" * 20 not in body.translate(_AS_ZERO):  # orjson is twice as quick, but would round so long an integer
        with suppress(ValueError):  # it also refuses a lone surrogate
            return orjson.loads(body)
    try:
        return loads(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not valid JSON: {str(error)[:200]}") from None


def encoded(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # a large integer, a lone surrogate or deep nesting
        return storable(dumps(clean(value))).encode()


def time_in(value: Any, per_microsecond: int = 1) -> int:
    """In microseconds, from a number or its digits. 0 if it is no time."""
    try:
        time = int(value) // per_microsecond
    except (TypeError, ValueError, OverflowError):
        return 0
    return time if 0 < time <= LATEST else 0
