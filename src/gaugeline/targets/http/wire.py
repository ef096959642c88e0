"""What the transport needs from a wire format to read one reply."""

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


class ReportedError(Exception):
    """An error that came with status 200."""

    def __init__(self, body: Any) -> None:
        self.body = body


MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)
DONE = b"[DONE]"


def parse(data: bytes) -> Any:
    if len(data) > 2 * MAX_DEPTH and data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        check_depth(data.decode(errors="replace"))
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # also for NaN, or half of an emoji whose other half is in the next event
        return parse_exactly(data)


def parse_exactly(data: bytes) -> Any:
    """Slower, but keeps an order number of any length, where `parse` rounds one over 64 bits."""
    return loads(check_depth(data.decode("utf-8-sig", "replace")))


def join_pieces(pieces: list[str]) -> str:
    """Also mends a surrogate pair that came in two pieces."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_arguments(written: Any) -> Any:
    """A tool call's. Invalid JSON stays text."""
    if isinstance(written, str):
        with suppress(ValueError):
            return loads(check_depth(written.strip() or "{}"))
    return {} if written is None else written


def raise_if_error_body(reply: Any, wanted: str) -> None:
    if not reply.get(wanted) and any(reply.get(key) for key in ("error", "code", "message", "msg")):
        raise ReportedError(reply)


LENGTH_PARAMS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
NO_PARAMETERS = {"type": "object", "properties": {}}
_TOOL_PARAMS = ("tool_choice", "parallel_tool_calls")


class WireFormat:
    path: str
    reader: Callable[[], ReplyReader]
    messages_key = "messages"
    length_param: str | None = None  # its one name for the limit on output, if it has only one
    defaults: ClassVar[Json] = {"temperature": 0}
    streaming: ClassVar[Json] = {"stream": True}

    def body(self, model: str, messages: list[Json], tools: list[Json], params: Json) -> Json:
        """`messages` are in the form of Chat Completions."""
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
        """The messages for an answer that called tools, as the service wants it back, and for their results."""
        raise NotImplementedError

    def said(self, answer: Answer, body: Json) -> list[Json]:
        """The messages for the answer to `body` that ends a turn. Services refuse tool calls that got no result."""
        return [{"role": "assistant", "content": answer.output}] if answer.output.strip() else []


def system_text(question: Question, column: str) -> str | None:
    if question.system is None and (cell := question.case.fields.get(column)) is not None:
        return as_text(cell)
    return question.system


def user_text(question: Question) -> str:
    """As rendered, or else context and input as they are."""
    case = question.case
    if question.user is not None:
        return question.user
    return f"{Documents(case.context)}\n\n{case.input}" if case.fields.get("context") else case.input


def build_messages(system: str | None, history: list[Json], user: str, images: list[str]) -> list[Json]:
    content: Any = user
    if images:
        content = [*([{"type": "text", "text": user}] if user else []), *map(image_part, images)]
    opening = [{"role": "system", "content": system}] if system else []
    return [*opening, *history, {"role": "user", "content": content}]


def image_part(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def image_in(part: Any) -> str | None:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return url
    return None


def images_in(messages: list[Json]) -> list[str]:
    contents = (message["content"] for message in messages if type(message["content"]) is list)
    return [url for parts in contents for part in parts if (url := image_in(part))]


def convert_content(content: Any, text_type: str, image: Callable[[str], Json]) -> Any:
    """A message's content with another format's parts. A part of an unknown kind is taken to be in that format."""

    def recast_part(part: Any) -> Any:
        match part:
            case str(text) | {"type": "text", "text": text}:
                return {"type": text_type, "text": text}
        return image(url) if (url := image_in(part)) else part

    return list(map(recast_part, content)) if isinstance(content, list) else content


def text_in(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in content)
    return str(content or "")


def calls_in(message: Json) -> list[ToolCall]:
    """Of a message in a case's history."""
    try:
        functions = [(call.get("function", call), call.get("id")) for call in message.get("tool_calls", ())]
        return [ToolCall(each["name"], parse_arguments(each.get("arguments")), call_id) for each, call_id in functions]
    except MALFORMED:
        raise InputError("a tool call in `history` should be {id, function: {name, arguments}}") from None


_LF, _CR = b"\n\r"


class EventStream:
    """Gives the data of each event. Time is linear in the bytes fed, however they are cut."""

    def __init__(self, whole: bool = False) -> None:
        """`whole` gives each event with all of its lines instead."""
        self._whole = whole
        self.pending = bytearray()  # the caller bounds its size
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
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
        """A last event that no blank line ended."""
        return self.feed(b"\n\n\n")


def split_event(event: bytes) -> tuple[str, bytes]:
    """The name and the data of a whole event."""
    names = [line[6:] for line in event.removeprefix(BOM_UTF8).split(b"\n") if line.startswith(b"event:")]
    return names[-1].strip().decode(errors="replace") if names else "", _data_of(event)


def _data_of(block: bytes) -> bytes:
    lines = block.removeprefix(BOM_UTF8).split(b"\n")
    return b"\n".join([line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:")])
