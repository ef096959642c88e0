import asyncio
import json
from collections import Counter

import pytest

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.targets.base import provider
from gaugeline.targets.models import Question
from gaugeline.targets.services import Services
from support.service import DONE, PICTURE, Raw, Reply, chunk, error, event, stream

PRICE = {"input": 1000, "output": 2000}  # a call of 10 and 5 tokens costs 0.02
TALK = {"input": "a", "followups": ["b", "c"]}


def heard(call):
    return "".join(message["content"] for message in call.messages)


def test_each_conversation_holds_only_its_own_turns(ask, serve):
    serial = iter(range(100))
    service = serve(lambda call: Reply(f"<think>hm</think>({heard(call)}{next(serial)})", delay=0.01))
    cases = [TALK | {"history": [["x", "y"]]}, {"input": "甲", "followups": ["乙", "丙"]}]
    answers = ask(service.target(price=PRICE), cases, repeats=2)
    assert len(service.calls) == 12
    for answer, (before, asked) in zip(answers, [("xy", "abc")] * 2 + [("", "甲乙丙")] * 2, strict=True):
        for turn, words in zip(answer["turns"], asked, strict=True):
            assert turn["output"].startswith(f"({before}{words}")
            before += words + turn["output"]
        assert answer["output"] == answer["turns"][-1]["output"]
        assert (answer["input_tokens"], answer["output_tokens"], answer["cost"]) == (30, 15, pytest.approx(0.06))
        assert answer["latency_ms"] == pytest.approx(sum(turn["latency_ms"] for turn in answer["turns"]))
        assert answer["first_token_ms"] == answer["turns"][0]["first_token_ms"] > 0


def test_a_retry_at_the_runs_end_pays_for_no_answered_turn(ask, serve):
    asked = Counter()

    def reply(call):
        asked[call.input] += 1
        return error(500) if asked[call.input] <= {"b": 2, "c": 1}.get(call.input, 0) else "ok"

    [answer] = ask(serve(reply).target(limits={"retries": 2}), [TALK])
    assert (answer["status"], len(answer["turns"]), answer["input_tokens"]) == ("ok", 3, 30)
    assert asked == {"a": 1, "b": 3, "c": 2}


def test_repeats_that_wait_for_the_runs_end_each_go_on_with_their_own(ask, serve):
    serial = iter(range(100))
    service = serve(lambda call: f"n{next(serial)}" if call.input != "b" or call.attempt > 1 else error(500))
    answers = ask(service.target(limits={"retries": 1}), [TALK], repeats=3)
    assert len({answer["turns"][0]["output"] for answer in answers}) == 3
    assert Counter(call.input for call in service.calls) == {"a": 3, "b": 6, "c": 3}


@pytest.mark.parametrize("fault", [error(400), error(500), error(402)])
def test_a_failed_conversation_keeps_what_its_answered_turns_cost(project, run, serve, fault):
    service = serve(lambda call: fault if call.input == "c" else "ok")
    outcome = run(service.target(price=PRICE, limits={"retries": 1}), [TALK])
    [answer] = project.answers()
    assert outcome.code == 1 and ("balance" in outcome.err) == (fault.status == 402)
    assert (answer["status"], answer["output"], answer["cost"]) == ("error", "", pytest.approx(0.04))
    assert "turn 3" in answer["error"]["message"] and len(answer["turns"]) == 2
    assert [call.input for call in service.calls if call.input != "c"] == ["a", "b"]


def test_a_function_is_called_for_each_turn(project, ask):
    project.write(
        "app.py",
        """
        def answer(case):
            said = "".join(message["content"] for message in case.history) + case.input
            return {"output": said.upper(), "cost": 1, "notes": [case.conversation_id, *case.followups, *case.images]}
        """,
    )
    first, second = ask({"provider": "python", "function": "app.py:answer"}, [TALK | {"images": [PICTURE]}], repeats=2)
    assert [turn["output"] for turn in first["turns"]] == ["A", "AAB", "AABAABC"]
    assert first["cost"] == 3 and first["input_tokens"] is None
    assert first["notes"][1:] == [PICTURE] and first["notes"][0] != second["notes"][0]


def test_the_estimate_counts_the_turns(run, serve):
    case = {"input": "a" * 24, "followups": ["b" * 40, "c" * 40]}
    forecast = run(serve().target(params={"max_tokens": 50}), [case], command="check").json["targets"]["it"]
    assert (forecast["calls"], forecast["input_tokens"], forecast["output_tokens"]) == (3, 10 + 70 + 130, 150)


def test_scripted_results_depend_on_the_arguments(ask, serve):
    tools = [
        {"name": "stock", "results": [{"when": {"item": "Tea", "size": 2}, "result": {"left": 3}}], "result": "none"},
        {"name": "price", "results": [{"when": {"item": "tea"}, "result": 0}]},
    ]
    rounds = [
        [("stock", '{"item": "tea", "size": "2", "shop": 1}'), ("stock", '{"item": "rice"}')],
        [("price", '{"item": "tea"}'), ("price", "{}"), ("price", "{bad"), ("magic", "{}")],
    ]
    service = serve(lambda call: Reply("look", "why", rounds.pop(0)) if rounds else "ok")
    [answer] = ask(service.target(params={"tool_choice": "required"}), [{"input": "q", "tools": tools}])
    results = [call["result"] for call in answer["tool_calls"]]
    assert results[:3] == ['{"left":3}', "none", "0"] and all("error" in result for result in results[3:])
    assert (answer["output"], answer["turns"], answer["input_tokens"]) == ("ok", [], 30)
    first, _, last = service.calls
    assert [message["content"] for message in last.messages if message["role"] == "tool"] == results
    assert last.messages[1]["reasoning_content"] == "why" and "tool_choice" not in last.body
    assert [tool["function"] for tool in first.body["tools"]] == [{"name": "stock"}, {"name": "price"}]


def test_rounds_are_capped_and_unanswered_calls_are_not_sent_back(ask, serve):
    service = serve(lambda call: "ok" if call.input == "b" else Reply(tool_calls=[("roll", "{}")]))
    case = {"input": "a", "followups": ["b"], "tools": [{"name": "roll", "result": 4}]}
    [answer] = ask(service.target(max_tool_rounds=2), [case])
    assert [call["result"] for call in answer["tool_calls"]] == ["4", "4", None]
    assert "max_tool_rounds" in answer["notes"][0]
    assert sum("tool_calls" in message for message in service.calls[-1].messages) == 2


def test_an_empty_last_turn_fails_whatever_came_before(ask, serve):
    service = serve(lambda call: Reply(tool_calls=[("roll", "{}")]) if call.input == "a" else "")
    [answer] = ask(service.target(), [{"input": "a", "followups": ["b"], "tools": [{"name": "roll"}]}])
    assert "empty" in answer["scores"]["correct"]["reason"]


def test_a_tool_with_no_result_ends_the_turn(ask, serve):
    service = serve(lambda call: Reply(tool_calls=[("refund", "{}")]))
    [answer] = ask(service.target(), [{"input": "q", "tools": [{"name": "stock", "result": 1}, {"name": "refund"}]}])
    assert len(service.calls) == 1 and answer["tool_calls"][0]["result"] is None


def test_signatures_go_back(ask, serve):
    signature = {"google": {"thought_signature": "c2ln"}}
    pieces = [
        {"type": "reasoning.text", "index": 0} | each for each in ({"text": "a"}, {"text": "b"}, {"signature": "s"})
    ]
    deltas = [{"reasoning_details": [piece]} for piece in pieces]
    deltas.append({"tool_calls": [{"function": {"name": "roll", "arguments": "{}"}, "extra_content": signature}]})
    calling = stream(*(event(chunk(delta)) for delta in deltas), event(chunk({}, "stop")), DONE)
    service = serve(lambda call: calling if call.input == "q" else "ok")
    ask(service.target(provider="gemini"), [{"input": "q", "tools": [{"name": "roll", "result": 4}]}])
    _, said, result = service.calls[1].messages
    assert said["tool_calls"][0]["extra_content"] == signature
    assert said["tool_calls"][0]["id"] == result["tool_call_id"] is not None
    assert said["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}]


@pytest.mark.parametrize(
    ("kind", "part"),
    [
        ("openai", {"type": "image_url", "image_url": {"url": PICTURE}}),
        ("responses", {"type": "input_image", "image_url": PICTURE, "detail": "auto"}),
        ("anthropic", {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE[22:]}}),
    ],
)
def test_a_picture_is_sent_whole_but_stored_once(run, serve_app, everything_kept, project, kind, part):
    empty = Raw({"choices": [{"message": {}}], "output": [], "content": []})
    app = serve_app(lambda visit: empty)
    case = {"input": "a", "followups": ["b"], "images": [PICTURE, "https://pictures.test/a.png"]}
    outcome = run({"provider": kind, "base_url": app.url, "model": "m"}, [case], repeats=2)
    for visit in app.calls[1:]:
        text, picture, link = (visit.body.get("messages") or visit.body["input"])[0]["content"]
        assert (text["text"], picture) == ("a", part) and "https://pictures.test/a.png" in json.dumps(link)
    assert len(app.calls) == 5
    assert everything_kept(outcome).count(PICTURE[22:]) == 1


def test_each_turn_knows_what_was_asked(serve):
    target = provider.get("openai")(base_url=serve().url, model="m")

    async def talk():
        async with Services(bytes.fromhex) as services:
            return await target.ask(target.request(Question(Case(TALK), user="rendered a")), services)

    stored = Answer.from_json(asyncio.run(talk()).to_json())
    assert [turn.asked for turn in stored.turns] == ["rendered a", "b", "c"]
