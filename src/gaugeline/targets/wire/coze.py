"""The stream of Coze's chat, version 3."""

from gaugeline.core.answer import Answer, ToolCall
from gaugeline.core.jsonio import Json
from gaugeline.targets.http.sse import named
from gaugeline.targets.wire.mapped import tool_call
from gaugeline.targets.wire.reader import Reader, Reported, arguments_of, count, joined, parse


class CozeReader(Reader):
    wants_names = True

    def __init__(self) -> None:
        self._answers: dict[str, list[str]] = {}  # a bot may send several messages
        self._reasoning: list[str] = []
        self._calls: list[ToolCall] = []
        self._chat: Json = {}

    def read_events(self, events: list[bytes]) -> None:
        for name, data in map(named, events):
            if name == "conversation.message.delta":
                self._read_piece(parse(data))
            elif name == "conversation.message.completed":
                self._read_message(parse(data))
            elif name in ("conversation.chat.completed", "conversation.chat.requires_action"):
                self._chat = parse(data)
                self.complete = True
            elif name == "conversation.chat.failed":
                raise Reported(parse(data).get("last_error") or "the chat failed")
            elif name == "error":
                raise Reported(parse(data))
            elif name == "done":
                self.ended = self.complete

    def read_body(self, body: bytes) -> None:
        reply = parse(body)
        raise Reported(reply) if reply.get("code") else ValueError("no stream")

    def _read_piece(self, piece: Json) -> None:
        if piece.get("type") == "answer":
            self._answers.setdefault(piece.get("id", ""), []).append(piece.get("content") or "")
            self._reasoning.append(piece.get("reasoning_content") or "")
            self.started |= bool(piece.get("content") or piece.get("reasoning_content"))

    def _read_message(self, message: Json) -> None:
        kind, content = message.get("type"), message.get("content") or ""
        if kind == "answer" and content:
            self._answers[message.get("id", "")] = [content]
            self.started = True
        elif kind == "function_call" and (call := tool_call(arguments_of(content))):
            self._calls.append(call)
            self.started = True
        elif kind == "tool_response" and (call := next((each for each in self._calls if each.result is None), None)):
            call.result = content

    def answer(self) -> Answer:
        usage = self._chat.get("usage") or {}
        wanted = ((self._chat.get("required_action") or {}).get("submit_tool_outputs") or {}).get("tool_calls") or []
        waiting = [call for item in wanted if (call := tool_call(item))]
        return Answer(
            output="\n\n".join(filter(None, map(joined, self._answers.values()))),
            reasoning=joined(self._reasoning),
            tool_calls=[call for call in self._calls if not waiting or call.result is not None] + waiting,
            finish_reason="tool_calls" if waiting else "stop",
            input_tokens=count(usage.get("input_count")),
            output_tokens=count(usage.get("output_count")),
            conversation_id=self._chat.get("conversation_id"),
        )
