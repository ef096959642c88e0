"""OpenAI's Chat Completions."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gaugeline.core.answer import Answer, ToolCall
from gaugeline.core.jsonio import Json, dumps, loads
from gaugeline.targets.wire.reader import Reported, joined, parse

PATH = "/chat/completions"
LENGTH_PARAMS = ("max_tokens", "max_completion_tokens")
_TOOL_PARAMS = ("tool_choice", "parallel_tool_calls")
_FAILED = ("error", "network_error", "insufficient_system_resource", "aborted", "abort")
_FINISH_REASONS = {"sensitive": "content_filter", "function_call": "tool_calls"}


def body(model: str, messages: list[Json], tools: list[Json], params: Json) -> Json:
    sent = {"model": model, "messages": messages, **params}
    if tools:
        sent["tools"] = [{"type": "function", "function": tool} for tool in tools]
    elif "tools" not in sent:
        for name in _TOOL_PARAMS:  # refused where no tool is offered
            sent.pop(name, None)
    return sent


@dataclass(slots=True)
class _CallSoFar:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def whole(self) -> ToolCall:
        arguments: Any = joined(self.arguments)
        with suppress(ValueError, RecursionError):
            arguments = loads(arguments.strip() or "{}")
        return ToolCall(self.name, arguments, self.id)


class ChatReader:
    def __init__(self) -> None:
        self.started = self.complete = self.ended = False
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[_CallSoFar] = []
        self._call_at: dict[int | None, _CallSoFar] = {}
        self._finish_reason: str | None = None
        self._model: str | None = None
        self._usage: Json = {}

    def read_events(self, events: list[bytes]) -> None:
        for data in events:
            if len(data) < 9 and data.strip() == b"[DONE]":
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
        if not reply.get("choices") and reply.keys() & {"error", "code", "message", "msg"}:
            raise Reported(reply)
        self._read(reply, "message")
        if self._finish_reason != "content_filter" and not isinstance(reply["choices"][0]["message"], dict):
            raise TypeError("no message")
        self.complete = self.ended = True

    def answer(self) -> Answer:
        return Answer(
            output=joined(self._text + self._refusal),
            reasoning=joined(self._reasoning),
            tool_calls=[call.whole() for call in self._calls],
            finish_reason="content_filter" if self._refusal else self._finish_reason,
            model=self._model,
            input_tokens=_count(self._usage.get("prompt_tokens")),
            output_tokens=_count(self._usage.get("completion_tokens")),
        )

    def _read(self, chunk: Json, part: str) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            raise Reported(chunk)
        if chunk.get("model"):
            self._model = str(chunk["model"])
        self._usage = chunk.get("usage") or self._usage  # running totals: the last one holds
        if not chunk.get("choices"):
            return
        choice = chunk["choices"][0]
        if message := choice.get(part):
            self._read_message(message, streamed=part == "delta")
        if reason := choice.get("finish_reason"):
            if reason in _FAILED:
                raise Reported({"error": choice.get("error") or f"the reply ended with {reason!r}"})
            self._finish_reason = _FINISH_REASONS.get(reason, str(reason))
            self.complete = True

    def _read_message(self, message: Json, streamed: bool) -> None:
        if content := message.get("content"):
            if isinstance(content, str):
                self._text.append(content)
            else:
                self._text += [part["text"] for part in content if part["type"] == "text"]
        if thought := message.get("reasoning_content") or message.get("reasoning"):
            self._reasoning.append(thought if isinstance(thought, str) else dumps(thought))
        if refusal := message.get("refusal"):
            self._refusal.append(refusal)
        for piece in message.get("tool_calls") or ():
            self._read_call(piece, streamed)
        self.started = bool(self._text or self._reasoning or self._refusal or self._calls)

    def _read_call(self, piece: Json, streamed: bool) -> None:
        index, call_id = piece.get("index"), str(piece.get("id") or "") or None
        function = piece.get("function") or {}
        call = self._call_at.get(index) if streamed else None
        # Some services give no index, or always the same: then a new id and a name start a new call.
        if call is None or (call_id and call.id and call_id != call.id and function.get("name")):
            call = self._call_at[index] = _CallSoFar(call_id)
            self._calls.append(call)
        call.name = call.name or str(function.get("name") or "")
        if arguments := function.get("arguments"):
            call.arguments.append(arguments if isinstance(arguments, str) else dumps(arguments))


def _count(value: Any) -> int | None:
    return int(value) if type(value) in (int, float) and 0 <= value < 2**31 else None
