"""Whatever part of a reply is damaged, reading it ends in a fault with a code or in an answer that can be stored."""

import copy
import json
import math
import random

import pytest

from gaugeline.core.answer import Answer
from gaugeline.core.jsonio import dumps, loads
from gaugeline.targets.builtin.anthropic import Messages, MessagesReader
from gaugeline.targets.builtin.coze import CozeReader
from gaugeline.targets.builtin.dify import DifyReader, WorkflowReader
from gaugeline.targets.builtin.openai import Chat, ChatReader, Responses, ResponsesReader
from gaugeline.targets.embeddings import encode_vector
from gaugeline.targets.http.endpoint import Endpoint
from gaugeline.targets.http.errors import classify_error
from gaugeline.targets.http.replies import MALFORMED, EventStream, JsonReader, ReportedError
from gaugeline.targets.http.reply_paths import MappedReader, ReplyPaths
from gaugeline.targets.models import CallError

USAGE = {"prompt_tokens": 3, "completion_tokens": 2, "input_tokens": 3, "output_tokens": 2, "input_count": 3}
USAGE |= {"total_price": "0.1", "currency": "USD", "cache_read_input_tokens": 1}
CALL = {"index": 0, "id": "c", "function": {"name": "f", "arguments": '{"a": 1}'}, "extra_content": {"s": 1}}
DETAIL = {"type": "reasoning.text", "text": "hm", "index": 0}
SAID = {"content": "好", "reasoning": "hm", "reasoning_details": [DETAIL], "refusal": "", "tool_calls": [CALL]}
CHAT = {"model": "m", "error": None, "usage": USAGE, "choices": [{"message": SAID, "finish_reason": "stop"}]}
BLOCKS = [
    {"type": "thinking", "thinking": "hm"},
    {"type": "text", "text": "好"},
    {"type": "tool_use", "id": "c", "name": "f", "input": {}},
]
MESSAGE = {"model": "m", "content": BLOCKS, "stop_reason": "end_turn", "usage": USAGE}
ITEMS = [
    {"type": "reasoning", "summary": [{"text": "hm"}]},
    {"type": "message", "content": [{"type": "output_text", "text": "好"}]},
    {"type": "function_call", "name": "f", "arguments": "{}", "call_id": "c"},
]
RESPONSE = {"status": "completed", "model": "m", "output": ITEMS, "usage": USAGE, "incomplete_details": {"reason": ""}}
METADATA = {"usage": USAGE, "retriever_resources": [{"document_name": "d", "content": "text"}]}
FLOW = {"status": "succeeded", "outputs": {"text": "好"}}
FOUND = {"node_type": "knowledge-retrieval", "outputs": {"result": [{"content": "text", "metadata": {"position": 1}}]}}
OWN = {"a": "好", "r": "hm", "d": [{"id": 1, "text": "t"}], "t": [CALL], "n": 3, "m": "m", "code": 0, "msg": ""}
PATHS = ReplyPaths(
    answer="a", reasoning="r?", documents="d.*?", tool_calls="t?", input_tokens="n?", cost="n?", conversation_id="m?"
)
ERROR = {"error": {"message": "no", "code": 429, "type": "t", "param": "p", "details": {"error_code": 1}}}
FORMATS = {  # a reader, the events of a stream, and a whole body
    "chat": (
        ChatReader,
        [
            {"choices": [{"delta": SAID}]},
            {"choices": [{"delta": {"content": "a"}}]},
            {"choices": [{"delta": SAID}]},
            CHAT,
        ],
        CHAT,
    ),
    "messages": (
        MessagesReader,
        [
            {"type": "message_start", "message": MESSAGE},
            *({"type": "content_block_start", "index": at, "content_block": each} for at, each in enumerate(BLOCKS)),
            {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "a"}},
            {"type": "content_block_delta", "index": 2, "delta": {"type": "input_json_delta", "partial_json": "{}"}},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": USAGE},
        ],
        MESSAGE,
    ),
    "responses": (
        ResponsesReader,
        [
            {"type": "response.output_text.delta", "delta": "a"},
            {"type": "response.output_item.done", "item": ITEMS[2]},
            {"type": "response.completed", "response": RESPONSE},
        ],
        RESPONSE,
    ),
    "dify": (
        lambda: DifyReader("USD"),
        [
            {"event": "agent_message", "answer": "好", "conversation_id": "c"},
            {"event": "reasoning_chunk", "data": {"reasoning": "hm"}},
            {"event": "agent_thought", "id": "t", "tool": "f", "tool_input": "{}", "observation": "{}"},
            {"event": "message_end", "metadata": METADATA},
        ],
        {"answer": "好", "conversation_id": "c", "metadata": METADATA},
    ),
    "workflow": (
        lambda: WorkflowReader("USD", None),
        [
            {"event": "node_finished", "data": FOUND},
            {"event": "node_finished", "data": {"node_type": "llm", "outputs": {"usage": USAGE}}},
            {"event": "workflow_finished", "data": FLOW},
        ],
        {"data": FLOW},
    ),
    "coze": (
        CozeReader,
        [
            {"on": "message.delta", "type": "answer", "id": "1", "content": "a", "reasoning_content": "hm"},
            {"on": "message.completed", "type": "function_call", "content": '{"name": "f"}'},
            {"on": "message.completed", "type": "tool_response", "content": "r"},
            {"on": "message.completed", "type": "answer", "id": "1", "content": "好"},
            {"on": "chat.completed", "usage": USAGE, "conversation_id": "c", "required_action": {}},
        ],
        {"code": 4000, "msg": "no"},
    ),
    "http": (lambda: MappedReader(PATHS), [OWN, OWN], OWN),
    "embeddings": (lambda: JsonReader(encode_vector), [], {"data": [{"embedding": [0.6, 0.8]}], "usage": USAGE}),
    "error": (ChatReader, [ERROR], ERROR),
}
WIRES = {"chat": Chat(), "messages": Messages(), "responses": Responses()}
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    10**400,
    math.nan,
    math.inf,
    "",
    "x",
    "nan",
    "-1",
    "\ud83d",
    "\0",
    [],
    ["x"],
    {},
    {"a": 1},
]
ENDPOINT = Endpoint("http://127.0.0.1/v1", {}, None, [])


def damaged(reply, rng, times):
    """With some values replaced by one of another kind, or gone."""
    reply = json.loads(json.dumps(reply))
    for _ in range(times):
        if spots := list(_spots(reply)):
            holder, key = rng.choice(spots)
            if (value := rng.choice([*ODD, ...])) is ...:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(value)
    return reply


def _spots(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _spots(node[key])


def written(name, streamed, reply):
    if not streamed:
        return json.dumps(reply).encode()
    names = [each.get("on") if isinstance(each, dict) else "" for each in reply]
    events = (f"event: conversation.{on}\ndata: {json.dumps(each)}\n\n" for on, each in zip(names, reply, strict=True))
    return "".join(events).encode(errors="replace")


def read(name, raw, streamed, size):
    """As the transport drives a reader. None for a fault."""
    reader = FORMATS[name][0]()
    try:
        if streamed:
            stream = EventStream(reader.needs_event_names)
            for start in range(0, len(raw), size):
                reader.read_events(stream.feed(raw[start : start + size]))
            reader.read_events(stream.rest())
            reader.read_end()
        else:
            reader.read_body(raw)
        return reader.checked_answer() if reader.complete else None
    except ReportedError as error:
        assert classify_error(200, error.body, {}, ENDPOINT).code
    except (CallError, *MALFORMED):
        pass
    return None


def check(name, raw, streamed, size):
    if (answer := read(name, raw, streamed, size)) is None:
        return
    texts = [answer.output, answer.reasoning, *(call.name for call in answer.tool_calls)]
    texts += [each.text for each in answer.documents or ()]
    assert all(type(text) is str for text in texts), "a text is none"
    optional = [answer.model, answer.finish_reason, answer.conversation_id]
    optional += [each for call in answer.tool_calls for each in (call.id, call.result)]
    assert all(text is None or type(text) is str for text in optional), "a name is no text"
    assert answer.cost is None or 0 <= answer.cost < math.inf, "the cost is no amount"
    assert Answer.from_json(loads(dumps(answer.to_json()))).output == answer.output
    if name in WIRES:  # a conversation can go on from it
        dumps(WIRES[name].assistant_messages(answer, {"messages": [{"role": "tool"}]}))
        dumps(answer.tool_calls and WIRES[name].with_results(answer))


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"error", "embeddings"}))
def test_the_undamaged_stream_is_an_answer(name):
    assert "好" in read(name, written(name, True, FORMATS[name][1]), True, 7).output


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_reply_is_a_fault_or_a_sound_answer(name):
    rng = random.Random(0)
    for number in range(1500):
        streamed = number % 2
        reply = damaged(FORMATS[name][1 if streamed else 2], rng, rng.choice([1, 1, 2]))
        check(name, written(name, streamed, reply), streamed, rng.choice([50, 10_000]))
