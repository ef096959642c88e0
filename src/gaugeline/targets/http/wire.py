"""The parts that wire formats share: building messages, splitting server-sent events and reading replies.

Messages are built in the form of Chat Completions, and each format converts from that. Nothing here does I/O.
"""

from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

import orjson

from gaugeline.core.answer import Answer, ToolCall
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, as_text, loads
from gaugeline.core.template import Documents
from gaugeline.lib.text.structured import MAX_DEPTH, check_depth
from gaugeline.targets.models import Question


class ReplyReader:
    """Reads one reply into an answer.

    Its methods raise ReportedError if the reply holds an error, and one of MALFORMED if it is in another format.
    """

    started = False  # the first token has come
    complete = False  # the answer is whole, though its usage may still follow
    ended = False  # nothing more will come
    needs_event_names = False  # it is given whole events, for `split_event`, instead of their data
    fingerprint: Any = None  # the `system_fingerprint` of a chat completion, which shows some kinds of server

    def read_events(self, events: list[bytes]) -> None:
        raise NotImplementedError

    def read_end(self) -> None:
        """Handle the normal end of a stream."""

    def read_body(self, body: bytes) -> None:
        raise NotImplementedError

    def answer(self) -> Answer:
        raise NotImplementedError

    def checked_answer(self) -> Answer:
        """Return the answer with its ids and results as text, which scorers need, whatever JSON the reply held."""
        answer = self.answer()
        if answer.conversation_id is not None:
            answer.conversation_id = as_text(answer.conversation_id)
        for call in answer.tool_calls:
            call.id, call.result = (None if part is None else as_text(part) for part in (call.id, call.result))
            if type(call.name) is not str:
                raise TypeError("a tool call has no name")
        return answer


class ReportedError(Exception):
    """The reply had status 200, but its body reports an error."""

    def __init__(self, body: Any) -> None:
        self.body = body


MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)
DONE = b"[DONE]"


def parse(data: bytes) -> Any:
    """Parse JSON quickly. Raises ValueError if it is invalid or nested too deeply."""
    if len(data) > 2 * MAX_DEPTH and data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        check_depth(data.decode(errors="replace"))
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # also for NaN, or half of an emoji whose other half is in the next event
        return parse_exactly(data)


def parse_exactly(data: bytes) -> Any:
    """Parse JSON more slowly than `parse`, but without rounding integers over 64 bits, such as order numbers."""
    return loads(check_depth(data.decode("utf-8-sig", "replace")))


def join_pieces(pieces: list[str]) -> str:
    """Join streamed text, and repair any surrogate pair that was split between two pieces."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_arguments(written: Any) -> Any:
    """Parse a tool call's arguments. Invalid JSON is returned as text."""
    if isinstance(written, str):
        with suppress(ValueError):
            return loads(check_depth(written.strip() or "{}"))
    return {} if written is None else written


def raise_if_error_body(reply: Any, wanted: str) -> None:
    """Raise ReportedError if the reply lacks the field `wanted` and looks like an error."""
    if not reply.get(wanted) and any(reply.get(key) for key in ("error", "code", "message", "msg")):
        raise ReportedError(reply)


LENGTH_PARAMS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
NO_PARAMETERS = {"type": "object", "properties": {}}
_TOOL_PARAMS = ("tool_choice", "parallel_tool_calls")


class WireFormat:
    """What differs between the protocols of model services."""

    path: str
    reader: Callable[[], ReplyReader]
    messages_key = "messages"
    length_param: str | None = None  # its one name for the limit on output, if it has only one
    defaults: ClassVar[Json] = {"temperature": 0}
    streaming: ClassVar[Json] = {"stream": True}

    def body(self, model: str, messages: list[Json], tools: list[Json], params: Json) -> Json:
        """Return a request body, from `messages` in the form of Chat Completions."""
        sent = {"model": model, **params, **self.prompt(messages)}
        if tools:
            sent["tools"] = list(map(self.tool, tools))
        elif "tools" not in sent:
            for name in _TOOL_PARAMS:  # refused where no tool is offered
                sent.pop(name, None)
        return sent

    def prompt(self, messages: list[Json]) -> Json:
        raise NotImplementedError

    def tool(self, tool: Json) -> Json:
        raise NotImplementedError

    def image(self, url: str) -> Json:
        raise NotImplementedError

    def with_results(self, answer: Answer) -> list[Json]:
        """Return the messages that send back an answer's tool calls and their results."""
        raise NotImplementedError

    def assistant_messages(self, answer: Answer, body: Json) -> list[Json]:
        """Return the messages for an answer that ends a turn. Tool calls are left out, as they have no results."""
        return [{"role": "assistant", "content": answer.output}] if answer.output.strip() else []


def system_text(question: Question, column: str) -> str | None:
    """Return the rendered system prompt, or else the case's value in `column`."""
    if question.system is None and (cell := question.case.fields.get(column)) is not None:
        return as_text(cell)
    return question.system


def user_text(question: Question) -> str:
    """Return the rendered user prompt, or else the case's context and input."""
    case = question.case
    if question.user is not None:
        return question.user
    return f"{Documents(case.context)}\n\n{case.input}" if case.fields.get("context") else case.input


def build_messages(system: str | None, history: list[Json], user: str, images: list[str]) -> list[Json]:
    """Return the messages of a call: the system prompt, the history, and the user's text with its images."""
    content: Any = user
    if images:
        content = [*([{"type": "text", "text": user}] if user else []), *map(image_part, images)]
    opening = [{"role": "system", "content": system}] if system else []
    return [*opening, *history, {"role": "user", "content": content}]


def image_part(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def image_in(part: Any) -> str | None:
    """Return the URL of a content part, or None if it is not an image."""
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return url
    return None


def images_in(messages: list[Json]) -> list[str]:
    contents = (message["content"] for message in messages if type(message["content"]) is list)
    return [url for parts in contents for part in parts if (url := image_in(part))]


def convert_content(content: Any, text_type: str, image: Callable[[str], Json]) -> Any:
    """Convert a message's content parts to another format. Parts of an unknown kind are left unchanged."""

    def convert_part(part: Any) -> Any:
        match part:
            case str(text) | {"type": "text", "text": text}:
                return {"type": text_type, "text": text}
        return image(url) if (url := image_in(part)) else part

    return list(map(convert_part, content)) if isinstance(content, list) else content


def text_in(content: Any) -> str:
    """Return the text of a message's content, which may be a list of parts."""
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in content)
    return str(content or "")


def calls_in(message: Json) -> list[ToolCall]:
    """Return the tool calls of a message in a case's history."""
    try:
        functions = [(call.get("function", call), call.get("id")) for call in message.get("tool_calls", ())]
        return [ToolCall(each["name"], parse_arguments(each.get("arguments")), call_id) for each, call_id in functions]
    except MALFORMED:
        problem = "a tool call in `history` should be {id, function: {name, arguments}}"
        raise InputError(problem, code="invalid_history_tool_call") from None


_LF, _CR = b"\n\r"


class EventStream:
    """Splits server-sent events, in linear time however the bytes are chunked.

    It works on bytes, because a chunk may end inside a character and only CR and LF end a line.
    """

    def __init__(self, whole: bool = False) -> None:
        """With `whole`, `feed` returns all lines of each event instead of only its data."""
        self._whole = whole
        self.pending = bytearray()  # the caller bounds its size
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        """Add a chunk, and return the events that it completes."""
        if self._after_cr or _CR in data:
            data = data.removeprefix(b"\n") if self._after_cr else data
            self._after_cr = data.endswith(b"\r")
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if self.pending:
            searched = len(self.pending) - 1
            self.pending += data
            if self.pending.find(b"\n\n", searched) < 0:
                return []
            data = bytes(self.pending)
            self.pending.clear()
        blocks = data.split(b"\n\n")
        self.pending += blocks.pop()
        if self._whole:
            return blocks
        return [
            event
            for block in blocks
            if (event := block[6:] if block[:6] == b"data: " and _LF not in block else _data_of(block))
        ]

    def rest(self) -> list[bytes]:
        """Return the last event, if the stream ended without a blank line after it."""
        return self.feed(b"\n\n\n")


def split_event(event: bytes) -> tuple[str, bytes]:
    """Return the name and the data of a whole event."""
    names = [line[6:] for line in event.removeprefix(BOM_UTF8).split(b"\n") if line.startswith(b"event:")]
    return names[-1].strip().decode(errors="replace") if names else "", _data_of(event)


def _data_of(block: bytes) -> bytes:
    lines = block.removeprefix(BOM_UTF8).split(b"\n")
    return b"\n".join([line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:")])
