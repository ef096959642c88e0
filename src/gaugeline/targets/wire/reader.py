"""What the transport needs from a wire format to read one reply."""

from contextlib import suppress
from typing import Any

import orjson

from gaugeline.core.answer import Answer
from gaugeline.core.jsonio import as_text, loads
from gaugeline.lib.text.json_answers import MAX_DEPTH, shallow


class Reader:
    """Reading raises Reported for an error that the reply holds, and one of MISSHAPEN if it is not of this format."""

    started = False  # the first token has come
    complete = False  # the answer is whole, though its usage may still follow
    ended = False  # nothing more will come
    wants_names = False  # it is given whole events, for `sse.named`, instead of their data
    fingerprint: Any = None  # the `system_fingerprint` of a chat completion, which shows some kinds of server

    def read_events(self, events: list[bytes]) -> None:
        raise NotImplementedError

    def read_end(self) -> None:
        """The service closed the stream in good order."""

    def read_body(self, body: bytes) -> None:
        raise NotImplementedError

    def answer(self) -> Answer:
        raise NotImplementedError

    def checked_answer(self) -> Answer:
        """A reply may hold any JSON in any place, but scorers and pages rely on texts being texts."""
        answer = self.answer()
        if answer.conversation_id is not None:
            answer.conversation_id = as_text(answer.conversation_id)
        for call in answer.tool_calls:
            call.id, call.result = (None if part is None else as_text(part) for part in (call.id, call.result))
            if type(call.name) is not str:
                raise TypeError("a tool call has no name")
        return answer


class Reported(Exception):
    """An error that came with status 200."""

    def __init__(self, body: Any) -> None:
        self.body = body


MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, OverflowError)
DONE = b"[DONE]"


def parse(data: bytes) -> Any:
    if len(data) > 2 * MAX_DEPTH and data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        shallow(data.decode(errors="replace"))
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # also for NaN, or half of an emoji whose other half is in the next event
        return parse_exactly(data)


def parse_exactly(data: bytes) -> Any:
    """Slower, but keeps an order number of any length, where `parse` rounds one over 64 bits."""
    return loads(shallow(data.decode("utf-8-sig", "replace")))


def joined(pieces: list[str]) -> str:
    """Also mends a surrogate pair that came in two pieces."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def arguments_of(written: Any) -> Any:
    """A tool call's. Invalid JSON stays text."""
    if isinstance(written, str):
        with suppress(ValueError):
            return loads(shallow(written.strip() or "{}"))
    return {} if written is None else written


def count(value: Any) -> int | None:
    return int(value) if type(value) in (int, float) and 0 <= value < 2**31 else None


def refuse_error_body(reply: Any, wanted: str) -> None:
    if not reply.get(wanted) and any(reply.get(key) for key in ("error", "code", "message", "msg")):
        raise Reported(reply)
