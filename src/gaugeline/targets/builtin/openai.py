"""Providers for OpenAI's Chat Completions and Responses protocols, at OpenAI, Azure or any compatible service."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal
from urllib.parse import parse_qsl, quote, urlsplit
from uuid import uuid4

from pydantic import Field

from gaugeline.core.answer import Answer, ToolCall
from gaugeline.core.jsonio import Json, as_text
from gaugeline.core.messages import msg
from gaugeline.core.options import Text
from gaugeline.targets.base import provider
from gaugeline.targets.conversation import convert_content, text_in
from gaugeline.targets.http.endpoint import AZURE, Url, Vendor, with_path
from gaugeline.targets.http.model import NO_PARAMETERS, ModelProvider, WireFormat, calls_in
from gaugeline.targets.http.replies import DONE, ReplyReader, ReportedError, join_pieces, parse, parse_arguments
from gaugeline.targets.models import CallError, OnError
from gaugeline.targets.pricing import parse_usage

_FAILED = ("error", "network_error", "insufficient_system_resource", "aborted", "abort")
_FINISH_REASONS = {
    # Zhipu's word, and Gemini's own, which gateways pass on.
    **dict.fromkeys(("sensitive", "safety", "recitation", "blocklist", "prohibited_content", "spii"), "content_filter"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "repetition"), "length"),
    "function_call": "tool_calls",
}
_INVALID_CALL = ("function_call_filter", "malformed_function_call")  # Gemini's


@dataclass(slots=True)
class _PartialCall:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    signature: Json = field(default_factory=dict)  # Gemini's, without which it refuses the next round


class ChatReader(ReplyReader):
    """Reads a Chat Completions reply, including the variations of compatible vendors."""

    def __init__(self) -> None:
        self.started = self.complete = self.ended = False
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_key = ""
        self._reasoning_details: list[Json] = []  # OpenRouter's, with the signatures of the vendor behind it
        self._detail_pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)  # by block and key
        self._refusal: list[str] = []
        self._calls: list[_PartialCall] = []
        self._call_at: dict[int | None, _PartialCall] = {}
        self._finish_reason: str | None = None
        self._model: str | None = None
        self._usage: Json = {}

    def read_events(self, events: list[bytes]) -> None:
        for data in events:
            if len(data) < 9 and data.strip() == DONE:
                self.complete = self.ended = True
                return
            chunk = parse(data)
            choices = chunk.get("choices")
            # Nearly every chunk is one more piece of text and nothing else.
            if choices and self.started and "error" not in chunk and not chunk.get("usage"):
                delta = choices[0].get("delta")
                if delta and len(delta) == 1 and not choices[0].get("finish_reason"):
                    text = delta.get("content")
                    if type(text) is str:
                        self._text.append(text)
                        continue
            self._read(chunk, "delta")

    def read_body(self, body: bytes) -> None:
        reply = parse(body)
        ReportedError.raise_if_missing(reply, "choices")
        self._read(reply, "message")
        cut_short = self._finish_reason in ("content_filter", "length")  # Gemini may then send no message
        if not cut_short and not isinstance(reply["choices"][0]["message"], dict):
            raise TypeError("no message")
        self.complete = self.ended = True

    def answer(self) -> Answer:
        tokens = parse_usage(self._usage)
        calls = [ToolCall(call.name, parse_arguments(join_pieces(call.arguments)), call.id) for call in self._calls]
        answer = Answer(
            output=join_pieces(self._text + self._refusal),
            reasoning=join_pieces(self._reasoning),
            tool_calls=calls,
            finish_reason="content_filter" if self._refusal else self._finish_reason,
            model=self._model,
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cached_tokens=tokens.cached,
            cache_write_tokens=tokens.cache_write,
        )
        if self._calls or self._reasoning:
            thought: Json = {self._reasoning_key: answer.reasoning} if self._reasoning else {}
            for (index, key), pieces in self._detail_pieces.items():
                block = self._reasoning_details[index]
                block[key] = join_pieces([block.get(key) or "", *pieces])
            if self._reasoning_details:
                thought["reasoning_details"] = self._reasoning_details
            answer.carried = thought, [call.signature for call in self._calls]
        return answer

    def _read(self, chunk: Json, part: str) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            raise ReportedError(chunk)
        if chunk.get("model"):
            self._model, self.fingerprint = str(chunk["model"]), chunk.get("system_fingerprint")
        if (usage := chunk.get("usage")) and isinstance(usage, dict):
            self._usage = usage  # running totals: the last one holds
        if not chunk.get("choices"):
            return
        choice = chunk["choices"][0]
        if isinstance(choice.get("usage"), dict) and not usage:  # where Moonshot puts it in a stream
            self._usage = choice["usage"]
        if message := choice.get(part):
            self._read_message(message, streamed=part == "delta")
        if stated := choice.get("finish_reason"):
            reason = str(stated).partition(":")[0].lower()  # Gemini adds a cause, as in "content_filter: RECITATION"
            if reason in _FAILED:
                raise ReportedError({"error": choice.get("error") or f"the reply ended with {stated!r}"})
            if reason in _INVALID_CALL:
                message = msg("the model wrote a tool call that the service could not read")
                raise CallError("invalid_output", message, OnError.FAIL)
            self._finish_reason = _FINISH_REASONS.get(reason, reason)
            self.complete = True

    def _read_message(self, message: Json, streamed: bool) -> None:
        if content := message.get("content"):
            if isinstance(content, str):
                self._text.append(content)
            else:
                self._text += [part["text"] for part in content if part["type"] == "text"]
        if thought := message.get("reasoning_content") or message.get("reasoning"):
            self._reasoning.append(as_text(thought))
            self._reasoning_key = "reasoning_content" if message.get("reasoning_content") else "reasoning"
        for detail in message.get("reasoning_details") or ():
            self._read_detail(detail)
        if refusal := message.get("refusal"):
            self._refusal.append(refusal)
        for piece in message.get("tool_calls") or ():
            self._read_call(piece, streamed)
        self.started = bool(self._text or self._reasoning or self._refusal or self._calls)

    def _read_detail(self, piece: Json) -> None:
        """Merge a piece of reasoning into its block, because a signature is valid only for the whole block."""
        last = self._reasoning_details[-1] if self._reasoning_details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        if key and all(last.get(same) == piece.get(same) for same in ("type", "index")) and not last.get("signature"):
            last |= {name: value for name, value in piece.items() if value and name != key}
            self._detail_pieces[len(self._reasoning_details) - 1, key].append(piece.get(key) or "")
        else:
            self._reasoning_details.append(piece)

    def _read_call(self, piece: Json, streamed: bool) -> None:
        index, call_id = piece.get("index"), str(piece.get("id") or "") or None
        function = piece.get("function") or {}
        call = self._call_at.get(index) if streamed else None
        # Some services give no index, or always the same: then a new id and a name start a new call.
        if call is None or (call_id and call.id and call_id != call.id and function.get("name")):
            call = self._call_at[index] = _PartialCall(call_id)
            self._calls.append(call)
        call.name = call.name or str(function.get("name") or "")
        if piece.get("extra_content"):
            call.signature = {"extra_content": piece["extra_content"]}
        if arguments := function.get("arguments"):
            call.arguments.append(as_text(arguments))


class Chat(WireFormat):
    """The wire format of Chat Completions."""

    path = "/chat/completions"
    reader = ChatReader
    streaming: ClassVar[Json] = {"stream": True, "stream_options": {"include_usage": True}}

    def with_results(self, answer: Answer) -> list[Json]:
        """Send reasoning back in the field that it came in, which DeepSeek and Moonshot require."""
        thought, signatures = answer.carried
        calls, results = [], []
        for call, signature in zip(answer.tool_calls, signatures, strict=True):
            call_id = call.id or uuid4().hex[:9]
            # Servers parse the arguments for their chat template, and refuse invalid JSON.
            function = {"name": call.name, "arguments": as_text(call.arguments if type(call.arguments) is dict else {})}
            calls.append({"id": call_id, "type": "function", "function": function, **signature})
            results.append({"role": "tool", "tool_call_id": call_id, "content": call.result})
        return [{"role": "assistant", "content": answer.output or None, **thought, "tool_calls": calls}, *results]

    def assistant_messages(self, answer: Answer, body: Json) -> list[Json]:
        """Return the answer even if it is empty, as some chat templates refuse two user messages in a row."""
        thought = answer.carried[0] if answer.carried else {}
        # While tools are offered, DeepSeek wants the reasoning of every turn back, also of one that called none.
        wanted = body["messages"][-1]["role"] == "tool" or ("tools" in body and "reasoning_content" in thought)
        return [{"role": "assistant", "content": answer.output, **(thought if wanted else {})}]


_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesReader(ReplyReader):
    """Reads a reply from its last event, or from the earlier ones if a gateway leaves that one's output empty."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._items: list[Json] = []
        self._response: Json = {}

    def read_events(self, events: list[bytes]) -> None:
        for data in events:
            if data == DONE:
                continue
            event = parse(data)
            kind = event.get("type", "")
            if kind == "response.output_text.delta":
                self._text.append(event["delta"])
            elif kind == "response.output_item.done":
                self._items.append(event["item"])
            elif kind in _LAST_EVENTS:
                self._read_response(event["response"])
                return
            elif kind == "error" or event.get("error"):
                raise ReportedError(event)
            if not self.started and kind.endswith(".delta") and event.get("delta"):
                self.started = True

    def read_body(self, body: bytes) -> None:
        reply = parse(body)
        ReportedError.raise_if_missing(reply, "output")
        if "output" not in reply:
            raise KeyError("output")
        self._read_response(reply)

    def _read_response(self, response: Json) -> None:
        status = response.get("status")
        if response.get("error") or status not in (None, "completed", "incomplete"):
            raise ReportedError({"error": response.get("error") or f"the response is {status}"})
        self._response = response
        self.complete = self.ended = True

    def answer(self) -> Answer:
        items = self._response.get("output") or self._items
        final_parts = _parts([item for item in items if item.get("phase") != "commentary"], "message", "content")
        comments = _parts([item for item in items if item.get("phase") == "commentary"], "message", "content")
        thought = _parts(items, "reasoning", "content") or _parts(items, "reasoning", "summary")
        calls = [
            ToolCall(item["name"], parse_arguments(item.get("arguments")), item.get("call_id"))
            for item in items
            if item["type"] == "function_call"
        ]
        cause = (self._response.get("incomplete_details") or {}).get("reason")
        if cause == "content_filter" or any(part["type"] == "refusal" for part in final_parts + comments):
            finish_reason = "content_filter"
        elif cause or self._response.get("status") == "incomplete":
            finish_reason = "length"
        else:
            finish_reason = "tool_calls" if calls else "stop"
        tokens, model = parse_usage(self._response.get("usage") or {}), self._response.get("model")
        return Answer(
            output=join_pieces(list(map(_text, final_parts)) if final_parts or comments else self._text),
            reasoning="\n\n".join([*(part["text"] for part in thought), *map(_text, comments)]),
            tool_calls=calls,
            finish_reason=finish_reason,
            model=str(model) if model else None,
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cached_tokens=tokens.cached,
            cache_write_tokens=tokens.cache_write,
            carried=items,
        )


def _text(part: Json) -> Any:
    return part.get("text") or part.get("refusal") or ""


def _parts(items: list[Json], kind: str, key: str) -> list[Json]:
    return [part for item in items if item["type"] == kind for part in item.get(key) or ()]


class Responses(WireFormat):
    """The wire format of the Responses API."""

    path = "/responses"
    reader = ResponsesReader
    messages_key = "input"
    length_param = "max_output_tokens"
    defaults: ClassVar[Json] = {"temperature": 0, "store": False}  # else OpenAI keeps each exchange

    def prompt(self, messages: list[Json]) -> Json:
        items = []
        for message in messages:
            role, content = message["role"], message["content"]
            if role == "tool":
                items.append(_result(message.get("tool_call_id"), text_in(content)))
            elif role != "assistant":
                items.append({"role": role, "content": convert_content(content, "input_text", self.image)})
            else:
                items += [_assistant(text_in(content))] if content else []
                for call in calls_in(message):
                    written = as_text(call.arguments)
                    items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": written})
        return {"input": items}

    def tool(self, tool: Json) -> Json:
        # Strict is this protocol's default, and would make every optional argument required.
        return {"type": "function", "parameters": NO_PARAMETERS, "strict": False, **tool}

    def image(self, url: str) -> Json:
        return {"type": "input_image", "image_url": url, "detail": "auto"}

    def with_results(self, answer: Answer) -> list[Json]:
        """Send reasoning items back unchanged, with their encrypted content."""
        return [*answer.carried, *(_result(call.id, call.result) for call in answer.tool_calls)]

    def assistant_messages(self, answer: Answer, body: Json) -> list[Json]:
        """Send messages back with their `phase`, without which the model may take its commentary for an answer."""
        if phased := [item for item in answer.carried or () if item["type"] == "message" and item.get("phase")]:
            return [
                _assistant(join_pieces(list(map(_text, item["content"])))) | {"phase": item["phase"]} for item in phased
            ]
        return [_assistant(answer.output)] if answer.output.strip() else []


def _assistant(text: str) -> Json:
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def _result(call_id: str | None, result: str | None) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": result}


@provider("openai")
class OpenAI(ModelProvider):
    """Chat Completions, at OpenAI or any compatible service."""

    base_url: Url = "https://api.openai.com/v1"
    api: Literal["chat", "responses"] = "chat"
    """Chat Completions, or Responses."""

    @cached_property
    def wire(self) -> WireFormat:
        return Chat() if self.api == "chat" else Responses()


@provider("responses", "openai_responses")
class OpenAIResponses(OpenAI):
    """Responses, at OpenAI or any compatible service."""

    api: Literal["chat", "responses"] = "responses"


DATED_VERSION = "2024-10-21"  # for an address that names a deployment but no version


@provider("azure")
class Azure(OpenAI):
    """Azure OpenAI. `model` is the name of the deployment."""

    default_vendor: ClassVar[Vendor] = AZURE
    key_header: ClassVar[str] = "api-key"

    base_url: Url = Field()
    """The resource, as in https://NAME.openai.azure.com, or a whole address from the portal."""
    api_version: Text | None = None
    """A date selects the older style of address, which names the deployment."""

    @property
    def url(self) -> str:
        base = urlsplit(self.base_url)
        root, _, rest = f"{base.path.rstrip('/')}/".partition("/openai/")
        in_address = dict(parse_qsl(base.query)).get("api-version")
        version = in_address or self.api_version or (DATED_VERSION if rest.startswith("deployments/") else "")
        if rest.startswith("v1/") or not version[:1].isdigit():
            style = "/v1"
        elif self.api == "responses":
            style = ""
        else:
            style = "/deployments/" + (rest.split("/")[1] if rest.startswith("deployments/") else quote(self.model, ""))
        query = base.query if in_address or not version else f"{base.query}&api-version={quote(version)}".lstrip("&")
        return with_path(base._replace(path=f"{root.rstrip('/')}/openai{style}", query=query).geturl(), self.wire.path)
