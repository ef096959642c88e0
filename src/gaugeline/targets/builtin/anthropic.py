"""The provider for Anthropic's Messages protocol."""

from collections import defaultdict
from functools import cached_property
from typing import Any, ClassVar

from gaugeline.core.answer import Answer, ToolCall
from gaugeline.core.jsonio import Json, dumps
from gaugeline.core.messages import msg
from gaugeline.targets.base import provider
from gaugeline.targets.conversation import convert_content, text_in
from gaugeline.targets.http.endpoint import Url, with_path
from gaugeline.targets.http.model import (
    LENGTH_PARAMS,
    NO_PARAMETERS,
    ModelProvider,
    WireFormat,
    calls_in,
    safe_max_tokens,
)
from gaugeline.targets.http.replies import (
    DONE,
    ReplyReader,
    ReportedError,
    join_pieces,
    parse,
    parse_arguments,
    parse_exactly,
)
from gaugeline.targets.models import CallError, OnError
from gaugeline.targets.pricing import token_count

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}
_DELTA_KEYS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesReader(ReplyReader):
    """Reads a Messages reply from its content blocks."""

    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)  # by block and key
        self._stop_reason: str | None = None
        self._model: str | None = None
        self._usage: Json = {}

    def read_events(self, events: list[bytes]) -> None:
        for data in events:
            if data == DONE:
                continue
            event = parse(data)
            kind = event.get("type")
            if kind == "content_block_delta":
                if (key := _DELTA_KEYS.get(event["delta"]["type"])) and (piece := event["delta"][key]):
                    self._pieces[event["index"], key].append(piece)
                    self.started = True
            elif kind == "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                self.started |= event["content_block"]["type"] == "tool_use"
            elif kind == "message_start":
                self._read_message(event["message"])
            elif kind == "message_delta":
                self._read_message(event["delta"] | {"usage": event.get("usage")})
                self.complete = self._stop_reason is not None
            elif kind == "message_stop":
                self.complete = self.ended = True
                return
            elif kind == "error" or event.get("error"):
                raise ReportedError(event)

    def read_body(self, body: bytes) -> None:
        reply = parse_exactly(body)  # a tool's arguments are part of this JSON
        ReportedError.raise_if_missing(reply, "content")
        self._blocks = dict(enumerate(reply["content"]))
        self._read_message(reply)
        self.complete = self.ended = True

    def _read_message(self, message: Json) -> None:
        self._model = str(message["model"]) if message.get("model") else self._model
        self._stop_reason = message.get("stop_reason") or self._stop_reason
        self._usage |= {name: total for name, total in (message.get("usage") or {}).items() if total is not None}

    def answer(self) -> Answer:
        if self._stop_reason == "schema_enforcement_failed":  # Anthropic says to discard it, tool calls included
            raise CallError("invalid_output", msg("the model's output did not match the required schema"), OnError.FAIL)
        for (index, key), pieces in self._pieces.items():
            block = self._blocks.setdefault(index, {"type": "text"})
            if key == "partial_json":
                block["input"] = parse_arguments(join_pieces(pieces))
            else:
                block[key] = (block.get(key) or "") + join_pieces(pieces)
        blocks = list(self._blocks.values())
        calls = [ToolCall(each["name"], each["input"], each.get("id")) for each in blocks if each["type"] == "tool_use"]
        uncached = token_count(self._usage.get("input_tokens"))
        cached, written = (token_count(self._usage.get(f"cache_{kind}_input_tokens")) for kind in ("read", "creation"))
        return Answer(
            output="".join(block["text"] for block in blocks if block["type"] == "text"),
            reasoning="\n\n".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            tool_calls=calls,
            finish_reason=self._stop_reason and _FINISH_REASONS.get(self._stop_reason, str(self._stop_reason)),
            model=self._model,
            input_tokens=None if uncached is None else token_count(uncached + (cached or 0) + (written or 0)),
            output_tokens=token_count(self._usage.get("output_tokens")),
            cached_tokens=cached or None,
            cache_write_tokens=written or None,
            carried=blocks if calls else None,
        )


class Messages(WireFormat):
    """The wire format of Anthropic's Messages API."""

    path = "/messages"
    reader = MessagesReader
    length_param = "max_tokens"
    # The limit is required, and includes the thinking that current models do by default. They refuse any temperature.
    defaults: ClassVar[Json] = {"max_tokens": 32_000}

    def prompt(self, messages: list[Json]) -> Json:
        system = "\n\n".join(text_in(message["content"]) for message in messages if message["role"] == "system")
        sent: list[Json] = []
        role_before = None
        for message in messages:
            role, content = message["role"], convert_content(message["content"], "text", self.image)
            if role == "tool":
                if role_before != "tool":  # the results of one round share a message
                    sent.append({"role": "user", "content": []})
                sent[-1]["content"].append(_result(message.get("tool_call_id"), content))
            elif calls := calls_in(message):
                uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in calls]
                sent.append(_assistant([{"type": "text", "text": text_in(content)}, *uses]))
            elif role == "user" or (role == "assistant" and content):
                sent.append({"role": role, "content": content})
            role_before = role
        return {"system": system, "messages": sent} if system else {"messages": sent}

    def tool(self, tool: Json) -> Json:
        others = {key: value for key, value in tool.items() if key != "parameters"}
        return {"input_schema": tool.get("parameters") or NO_PARAMETERS, **others}

    def image(self, url: str) -> Json:
        if not url.startswith("data:"):
            return {"type": "image", "source": {"type": "url", "url": url}}
        head, _, data = url.partition(",")
        media_type = head.removeprefix("data:").partition(";")[0]
        return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}

    def with_results(self, answer: Answer) -> list[Json]:
        """Send thinking blocks back unchanged, with their signatures."""
        results = [_result(call.id, call.result) for call in answer.tool_calls]
        return [_assistant(answer.carried), {"role": "user", "content": results}]


def _assistant(blocks: list[Json]) -> Json:
    """Return an assistant message without blank text or non-object arguments, which the service refuses."""
    non_blank = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    valid = [block if isinstance(block.get("input", {}), dict) else block | {"input": {}} for block in non_blank]
    return {"role": "assistant", "content": valid}


def _result(call_id: str | None, result: Any) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": result}


@provider("anthropic")
class Anthropic(ModelProvider):
    """Messages, at Anthropic or any compatible service."""

    key_header: ClassVar[str] = "x-api-key"
    # Later versions of the API refuse a temperature for every model.
    default_headers: ClassVar[dict[str, str]] = {"anthropic-version": "2023-06-01"}

    base_url: Url = "https://api.anthropic.com"
    """With or without /v1."""

    @cached_property
    def wire(self) -> WireFormat:
        return Messages()

    @property
    def url(self) -> str:
        return with_path(self.base_url, "/v1/messages")

    def default_params(self) -> Json:
        defaults = super().default_params()
        return defaults | {"max_tokens": max(defaults["max_tokens"], safe_max_tokens(self.params))}

    def signature(self) -> dict[str, str]:
        """Ignore how far our default output limit exceeds the safe one, as a truncated reply gives no score."""
        if not self.params.keys().isdisjoint(LENGTH_PARAMS):
            return self.identity()
        return self.identity() | {"params": dumps(self._params | {"max_tokens": safe_max_tokens(self.params)})}

    def probe_params(self) -> Json:
        return {name: value for name, value in super().probe_params().items() if name != "thinking"}
