import itertools
import json

import pytest

from support.service import DONE, Raw, Reply, chunk, error, event, stream

STOP = event(chunk({}, "stop"))


def said(text):
    return event(chunk({"content": text}))


@pytest.fixture
def answers_to(ask, serve):
    """Asks one case for each reply, and one that is answered well."""

    def answers_to(replies, **options):
        service = serve(lambda call: replies.get(call.input, "ok"))
        answers = ask(service.target(**options), [*replies, "sound"])
        attempts = {call.input: call.attempt for call in service.calls}
        return {name: answer | {"attempts": attempts[name]} for name, answer in zip(replies, answers, strict=False)}

    return answers_to


@pytest.mark.parametrize("streamed", [True, False])
def test_reasoning_is_kept_apart(answers_to, streamed):
    replies = {
        "field": Reply("ok", reasoning="想一想"),
        "tags": Reply("<think>\n想一想\n</think>\n\nok", piece=3),
        "closing tag": Reply("想一想</think>ok", piece=2),
        "ran out": Reply("<think>想一想 ok", finish_reason="length"),
        "about tags": Reply("Write <think>x</think>."),
    }
    got = {name: (a["reasoning"], a["output"]) for name, a in answers_to(replies, stream=streamed).items()}
    assert got == dict.fromkeys(["field", "tags", "closing tag"], ("想一想", "ok")) | {
        "ran out": ("想一想 ok", ""),
        "about tags": ("", "Write <think>x</think>."),
    }


@pytest.mark.parametrize("streamed", [True, False])
def test_tool_calls_are_put_together(answers_to, streamed):
    calls = [("order", '{"number": 123456789012345678901234567890}'), ("stock", '{"sku": '), ("roll", "")]
    answer = answers_to({"q": Reply(tool_calls=calls, finish_reason="tool_calls")}, stream=streamed)["q"]
    assert [(call["name"], call["arguments"]) for call in answer["tool_calls"]] == [
        ("order", {"number": 123456789012345678901234567890}),
        ("stock", '{"sku": '),
        ("roll", {}),
    ]
    assert answer["model"] == "mock-1"


def test_tool_calls_without_an_index_are_told_apart_by_id(answers_to):
    pieces = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    reply = stream(*(event(chunk({"tool_calls": [piece]})) for piece in pieces), STOP)
    assert [call["name"] for call in answers_to({"q": reply})["q"]["tool_calls"]] == ["a", "b"]


def test_streams_as_services_really_write_them(answers_to):
    text = "好\u0085\u2028\u2029😀"
    whole = said(text) + STOP + DONE
    halves = [b"data: " + json.dumps(chunk({"content": half})).encode() + b"\n\n" for half in ("\ud83d", "\ude00")]
    replies = {
        "bytewise": stream(*itertools.chain.from_iterable((bytes([byte]), 0.0002) for byte in whole)),
        "crlf": stream(whole.replace(b"\n", b"\r\n")),
        "cr": stream(whole.replace(b"\n", b"\r")),
        "no space": stream(whole.replace(b"data: ", b"data:")),
        "extras": stream(b": keep-alive\n\nevent: ping\n\n", event({"choices": [], "model": ""}), whole),
        "no done": stream(said(text), STOP),
        "no finish reason": stream(said(text), b"data: [DONE]"),
        "dropped after the finish": stream(said(text), STOP, 0.01, hang_up=True),
        "left open": stream(whole, 60),
        "split emoji": stream(said(text[:-1]), *halves, STOP),
        "wrong type": Raw(whole, content_type="application/json"),
        "not streamed": Raw([b"\n", 0.01, json.dumps(Reply(text).raw(False).body).encode()]),
    }
    got = {name: (answer["output"], answer["attempts"]) for name, answer in answers_to(replies).items()}
    assert got == dict.fromkeys(replies, (text, 1))


def test_usage_is_the_last_total_and_unknown_if_absent(answers_to):
    def total(tokens):
        usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 800}, "completion_tokens": tokens}
        return event(chunk({"content": "x"}) | {"usage": usage})

    replies = {"running": stream(total(1), total(2), total(3), STOP, DONE), "absent": Reply("ok", usage=None)}
    running, absent = answers_to(replies, price={"input": 1, "output": 10}).values()
    assert (running["input_tokens"], running["output_tokens"]) == (1000, 3)
    assert running["cost"] == pytest.approx(0.00103)
    assert absent.get("input_tokens") is None and absent.get("cost") is None


def test_a_filtered_or_empty_reply_is_an_answer_and_is_not_asked_again(answers_to):
    filtered = {
        "status": error(400, "filtered", "content_filter"),
        "finish": Reply("", finish_reason="content_filter"),
        "zhipu": Reply("", finish_reason="sensitive"),
        "openrouter": error(403, "flagged", 403, metadata={"reasons": ["x"], "flagged_input": "…"}),
        "mid-stream": stream(said("Well"), event({"error": {"code": "data_inspection_failed"}})),
        "refusal": stream(event(chunk({"refusal": "I cannot."})), STOP, DONE),
    }
    answers = answers_to(filtered | {"empty": Reply("")})
    assert {(answer["status"], answer["attempts"]) for answer in answers.values()} == {("ok", 1)}
    assert {answers[name]["finish_reason"] for name in filtered} == {"content_filter"}
    assert answers["refusal"]["output"] == "I cannot."
    assert answers["empty"]["scores"]["correct"]["passed"] is False


def test_a_broken_reply_is_an_error_and_never_a_score(answers_to):
    endless = itertools.repeat(b"x" * 2**20)
    expected = {
        "cut": (stream(said("ok")), "cut_stream", 3),
        "dropped": (stream(said("ok"), 0.01, hang_up=True), "cut_stream", 3),
        "half an event": (stream(said("ok"), STOP[:20]), "cut_stream", 3),
        "error event": (stream(said("ok"), event({"error": {"message": "busy"}}), DONE), "server_error", 3),
        "error body": (error(200, "busy"), "server_error", 3),
        "error finish": (Reply("ok", finish_reason="insufficient_system_resource"), "server_error", 3),
        "malformed": (stream(said("ok"), b"data: {oops\n\n", STOP, DONE), "bad_reply", 3),
        "wrong types": (stream(event(chunk({"content": 7})), STOP, DONE), "bad_reply", 3),
        "html": (Raw(b"<html>Sign in</html>", content_type="text/html"), "bad_reply", 3),
        "no choices": (Raw({"choices": []}), "bad_reply", 3),
        "nothing": (Raw(b""), "bad_reply", 3),
        "gateway": (Raw(b"<html>Bad gateway</html>", 502), "server_error", 3),
        "do not retry": (error(500, headers={"x-should-retry": "false"}), "server_error", 1),
        "deep error": (Raw(b'{"error": ' + b"[" * 1015 + b"]" * 1015 + b"}", 400), "bad_request", 1),
        "deep reply": (Raw(b'{"error": {"a": ' + b"[" * 1015 + b"]" * 1015 + b"}}"), "bad_reply", 3),
        "one long event": (stream(said("x" * 16_000_001), STOP, DONE), "too_large", 1),
        "bad": (error(400), "bad_request", 1),
        "long": (error(400, code="context_length_exceeded"), "too_long", 1),
        "babbles": (Raw(itertools.repeat(said("x" * 2**20)), content_type="text/event-stream"), "too_large", 1),
        "endless": (Raw(itertools.chain([b"data: "], endless), content_type="text/event-stream"), "too_large", 1),
    }
    answers = answers_to({name: reply for name, (reply, *_) in expected.items()}, limits={"retries": 2})
    got = {name: (answer["error"]["code"], answer["attempts"]) for name, answer in answers.items()}
    assert got == {name: (code, attempts) for name, (_, code, attempts) in expected.items()}
    assert not any(answer["output"] or answer["scores"] for answer in answers.values())


def test_the_first_token_is_the_first_text_or_reasoning(answers_to):
    role, thought = event(chunk({"role": "assistant", "content": ""})), event(chunk({"reasoning": "hm"}))
    replies = {
        "thinks": stream(role, 0.1, thought, 0.9, said("ok"), STOP, DONE),
        "silent": stream(role, *[b": keep-alive\n\n", 0.05] * 200),
        "never ends": stream(*[said("a"), 0.05] * 200),
    }
    limits = {"first_token_timeout": 0.7, "timeout": 1.7, "retries": 0}
    thinks, silent, never_ends = answers_to(replies, limits=limits).values()
    assert 95 <= thinks["first_token_ms"] < 700 and thinks["latency_ms"] >= 990
    assert (silent["error"]["code"], never_ends["error"]["code"]) == ("first_token_timeout", "timeout")


@pytest.mark.parametrize("after", [b"data: {broken\n\n", event({"choices": [], "usage": "n/a"})])
def test_a_whole_answer_is_kept_whatever_nonsense_follows_it(ask, serve, after):
    service = serve(lambda call: stream(event(chunk({"content": "ok"}, "stop")), after, DONE))
    [answer] = ask(service.target())
    assert (answer["output"], answer["input_tokens"], len(service.calls)) == ("ok", None, 1)


def test_arguments_nested_too_deeply_to_store_stay_text(answers_to):
    written = {str(depth): "[" * depth + "]" * depth for depth in (200, 201, 600)}
    answers = answers_to({name: Reply(tool_calls=[("f", text)], piece=999) for name, text in written.items()})
    assert [type(answer["tool_calls"][0]["arguments"]) for answer in answers.values()] == [list, str, str]
