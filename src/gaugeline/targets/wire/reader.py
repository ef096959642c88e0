"""What the transport needs from a wire format to read one reply."""

from typing import Any, Protocol

import orjson

from gaugeline.core.answer import Answer
from gaugeline.core.jsonio import loads


class Reader(Protocol):
    """Reading raises Reported for an error that the reply holds, and one of MISSHAPEN if it is not of this format."""

    started: bool  # the first token has come
    complete: bool  # the answer is whole, though its usage may still follow
    ended: bool  # nothing more will come

    def read_events(self, events: list[bytes]) -> None: ...

    def read_body(self, body: bytes) -> None: ...

    def answer(self) -> Answer: ...


class Reported(Exception):
    """An error that came with status 200."""

    def __init__(self, body: Any) -> None:
        self.body = body


MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


def parse(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # also for NaN, or half of an emoji whose other half is in the next event
        return loads(data.decode("utf-8-sig", "replace"))


def joined(pieces: list[str]) -> str:
    """Also mends a surrogate pair that came in two pieces."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
