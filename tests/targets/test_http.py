import json
from urllib.parse import parse_qs, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.core.case import Case
from gaugeline.targets.http.application import RequestTemplate, body_structure
from support.service import DONE, PICTURE, Raw, error, event, named_event, stream

KEY = "made-up+key/0123456789"
NASTY = 'say "好" \\ {{ 7*7 }} ${APP_KEY} {{ _key_APP_KEY }}\n&x=1#/../?'
AS_TEXT = '{"q": "Q: {{ input }}", "again": {{ input | tojson }}, "in": [{"items": {{ items }}}], "n": 1}'
AS_YAML = {"q": "Q: {{ input }}", "again": "{{ input }}", "in": [{"items": "{{ items }}"}], "n": 1}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("APP_KEY", KEY)


def http(app, **options):
    usual = {"url": app.url + "/ask", "body": {"q": "{{ input }}"}, "reply": "answer", "limits": {"retries": 0}}
    return {name: value for name, value in ({"provider": "http"} | usual | options).items() if value is not None}


@pytest.mark.parametrize("body", [AS_TEXT, AS_YAML])
@given(text=st.text(), items=st.lists(st.text() | st.integers() | st.none()))
def test_a_body_decodes_to_what_the_case_holds(body, text, items):
    template = RequestTemplate("POST", "http://127.0.0.1/", {}, body_structure(body))
    expected = {"q": f"Q: {text}", "again": text, "in": [{"items": items}], "n": 1}
    assert template.body(Case({"input": text, "items": items}), {}) == expected


def test_case_text_stays_text_and_keys_stay_hidden(run, serve_app, everything_kept):
    app = serve_app(lambda visit: {"answer": visit.body["token"] + visit.path + visit.headers["x-who"]})
    target = http(
        app,
        url=app.url + "/{{ input }}/ask?q={{ input }}&key=${APP_KEY}",
        body={"q": "{{ input }}", "token": "${APP_KEY}", "order": "{{ order }}", "docs": "{{ context }}"},
        headers={"X-Who": "{{ who }} ${APP_KEY}", "Authorization": "Bearer ${APP_KEY}"},
    )
    outcome = run(target, [{"input": NASTY, "who": "${APP_KEY}", "order": 2**70, "context": ["d"]}])
    [visit] = app.calls
    assert visit.body == {"q": NASTY, "token": KEY, "order": 2**70, "docs": [{"id": "1", "text": "d"}]}
    assert visit.query == {"q": NASTY, "key": KEY}
    assert [unquote(step) for step in visit.path.partition("?")[0].split("/")] == ["", "v1", NASTY, "ask"]
    assert (visit.headers["x-who"], visit.headers["authorization"]) == ("${APP_KEY} " + KEY, f"Bearer {KEY}")
    assert outcome.code == 0 and "0123456789" not in everything_kept(outcome)
    assert [(probe.method, probe.data) for probe in app.probes] == [("OPTIONS", b"")]


@pytest.mark.parametrize(
    ("options", "case", "said"),
    [
        ({"headers": {"X-Who": "{{ input }}"}}, {"input": "a\r\nX-Admin: 1"}, "line break"),
        ({"url": "URL/{{ input }}/ask"}, {"input": ".."}, "somewhere else"),
        ({"url": "http://127.0.0.{{ input }}/ask"}, {}, "not the host"),
        ({"body": {"q": "{{ inptu }}"}}, {}, "Did you mean 'input'"),
        ({"body": {"q": "input"}}, {}, "nothing of the case"),
        ({"body": '{"q": {{ input }}'}, {}, "not JSON"),
        ({"body": {"q": "{{ input }}", "api_key": "typed"}}, {}, "environment variable"),
        ({"body": {"q": "{{ input }}", "k": "${OPENAI_API_KEY}"}}, {}, "only to https://api.openai.com"),
        ({"body": {"q": "{{ input }}", "c": "{{ conversation_id }}"}}, {}, "reply.conversation_id"),
        ({"reply": {"answer": "a..b"}}, {}, "empty step"),
        ({"reply": {"anwser": "a"}}, {}, "Did you mean 'answer'"),
        ({}, {"followups": ["b"]}, "cannot carry a conversation"),
        ({}, {"images": [PICTURE]}, "no place for them"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(run, serve_app, options, case, said):
    app = serve_app(lambda visit: {"answer": "ok"})
    target = http(app, **options)
    outcome = run(target | {"url": target["url"].replace("URL", app.url)}, [{"input": "q"} | case])
    assert outcome.code == 2 and said in outcome.err
    assert not app.calls and not app.probes


def test_every_part_of_a_json_reply(ask, serve_app):
    data = {
        "parts": [{"text": "o"}, {"image": 1}, {"text": "k"}],
        "why": "hm",
        "hits": [{"meta": {"file": "a.md"}, "chunk": "A"}],
        "steps": [{"calls": [{"function": {"name": "f", "arguments": '{"a": 1}'}}]}, {"calls": [{"name": "g"}]}],
    }
    app = serve_app(lambda visit: {"data": data, "usage": [{"in": "10", "out": 5}], "error": None})
    reply = {
        "answer": "$.data.parts[*].text",
        "reasoning": "data.why",
        "documents": "data.hits",
        "document_id": "meta.file",
        "document_text": "chunk",
        "tool_calls": "data.steps.*.calls",
        "input_tokens": "usage[0].in",
        "output_tokens": "usage.-1.out",
        "model": "version?",
    }
    [answer] = ask(http(app, reply=reply, price={"input": 1000, "output": 2000}))
    assert (answer["output"], answer["reasoning"], answer["cost"]) == ("ok", "hm", pytest.approx(0.02))
    assert answer["documents"] == [{"id": "a.md", "text": "A"}]
    assert [(call["name"], call["arguments"]) for call in answer["tool_calls"]] == [("f", {"a": 1}), ("g", {})]


def test_each_kind_of_reply_has_its_outcome(ask, serve_app):
    replies = {
        "fine": ({"data": {"text": "ok"}}, "ok"),
        "structured": ({"data": {"text": {"order": 2**70}}}, f'{{"order":{2**70}}}'),
        "null": ({"data": {"text": None}}, ""),
        "lines": (Raw(b'{"data": {"text": "o"}}\n{"data": {"text": "k"}}\n'), "ok"),
        "missed": (
            {"data": {"reply": 1, "id": 2}},
            "reply.answer finds nothing at 'data.text': data has the keys reply, id",
        ),
        "top": (
            {"code": 0, "msg": "ok"},
            "reply.answer finds nothing at 'data.text': the reply has the keys code, msg",
        ),
        "refused": ({"code": 1, "msg": "no"}, "an error after HTTP 200: no"),
        "refused and empty": ({"code": 500, "msg": "繁忙", "data": {"text": ""}}, "an error after HTTP 200: 繁忙"),
        "unsuccessful": ({"success": False, "message": "no", "data": {"id": 1}}, "an error after HTTP 200: no"),
        "another code of success": ({"code": 1, "msg": "成功", "data": {"text": "ok"}}, "ok"),
        "missed beside it": (
            {"code": 1, "msg": "成功", "data": {"reply": "ok"}},
            "reply.answer finds nothing at 'data.text': data has the keys reply",
        ),
        "busy": ({"error": {"message": "busy"}}, "an error after HTTP 200: busy"),
        "own code": (error(400, "no", code=1301), "HTTP 400: no"),
        "half": (Raw(b'{"data": {"te'), 'the reply is not in the expected format: {"data": {"te'),
    }
    app = serve_app(lambda visit: replies[visit.body["q"]][0])
    answers = ask(http(app, reply="data.text"), list(replies))
    outcomes = [each["error"]["message"] if each["error"] else each["output"] for each in answers]
    assert outcomes == [outcome for _, outcome in replies.values()]


def test_a_stream_is_read_by_kind_of_event_and_must_end(ask, serve_app):
    pieces = [named_event("sources", {"content": ["A"]}), b": ping\n\n", 0.02]
    pieces += [event({"type": "token", "content": letter}) for letter in "好的"] + [0.02]
    end = named_event("end", {"content": "好的", "tokens": 2})
    app = serve_app(lambda visit: stream(*pieces, *[end] * (visit.body["q"] == "whole")))
    reply = {"answer": "type=token:content", "documents": "event=sources:content", "output_tokens": "tokens"}
    whole, cut = ask(http(app, reply=reply | {"done": "event=end:"}), ["whole", "cut"])
    assert (whole["output"], whole["documents"], whole["output_tokens"]) == ("好的", [{"id": "1", "text": "A"}], 2)
    assert 15 < whole["first_token_ms"] <= whole["latency_ms"]
    assert cut["error"]["code"] == "cut_stream"


def test_plain_text_needs_no_path(ask, serve_app):
    replies = {
        "text": Raw("[1] 好".encode(), content_type="text/plain"),
        "quoted": Raw(b'"ok"'),
        "stream": stream(b"data: 1\n\ndata:  of\ndata: 2\n\n", DONE),
        "object": {"answer": "ok"},
        "dropped": stream(b"data: o\n\n", hang_up=True),
        "list": Raw(b'[ {"text": "ok"}]'),
    }
    app = serve_app(lambda visit: replies[visit.query["q"]])
    answers = ask(http(app, url=app.url + "?q={{ input }}", method="get", body=None, reply=None), list(replies))
    assert [answer["output"] for answer in answers[:3]] == ["[1] 好", "ok", "1 of\n2"]
    assert answers[3]["error"]["message"] == "reply.answer is not set: the reply has the keys answer"
    assert answers[4]["error"]["code"] == "cut_stream"
    assert answers[5]["error"]["message"] == "reply.answer is not set: the reply is a list of 1"
    assert (app.calls[0].method, app.calls[0].data) == ("GET", b"")


def test_the_last_event_ends_a_stream_that_stays_open(ask, serve_app):
    app = serve_app(lambda visit: stream(event({"text": "o"}), event({"text": "k", "last": True}), 600))
    assert ask(http(app, reply={"answer": "text", "done": "last"}))[0]["output"] == "ok"


def test_the_whole_reply_may_be_the_answer(ask, serve_app):
    assert ask(http(serve_app(lambda visit: {"city": "上海"}), reply="$"))[0]["output"] == '{"city":"上海"}'


def test_a_form_and_a_stream_that_repeats_its_text(ask, serve_app):
    app = serve_app(lambda visit: stream(event({"text": "o"}), event({"text": "ok"})))
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    [answer] = ask(http(app, headers=form, reply={"answer": "text", "pieces": "replace"}), [NASTY])
    assert answer["output"] == "ok" and parse_qs(app.calls[0].data.decode()) == {"q": [NASTY]}


@pytest.mark.parametrize(("reply", "said"), [({"text": "ok"}, "has the keys text"), (error(500, "down"), "down")])
def test_an_application_that_answers_no_case_stops_the_run(run, serve_app, reply, said):
    app = serve_app(lambda visit: reply)
    outcome = run(http(app, limits={"retries": 0, "concurrency": 2}), [f"q{n}" for n in range(60)])
    assert outcome.code == 1 and said in outcome.err and len(app.calls) < 20


def test_a_404_for_one_cases_path_fails_only_that_case(ask, serve_app):
    app = serve_app(lambda visit: error(404) if "gone" in visit.path else {"answer": "ok"})
    answers = ask(http(app, url=app.url + "/orders/{{ input }}"), ["gone", "there"])
    assert [answer["status"] for answer in answers] == ["error", "ok"]


@pytest.mark.parametrize("name", ["conversation_id", "session_id"])
def test_the_application_may_keep_the_conversation(project, ask, serve_app, name):
    memory = {}

    def reply(visit):
        known_as = visit.body.get("id", len(memory))
        memory[known_as] = memory.get(known_as, "") + visit.body["q"]
        return {"answer": memory[known_as], "id": known_as}

    app = serve_app(reply)
    paths = {"answer": "answer", "conversation_id": "id"}
    target = http(app, body={"q": "{{ input }}", "id": "{{ " + name + " }}"}, reply=paths)
    cases = [{"input": "b", "history": [["a", "A"]], "followups": ["c"]}, {"input": "x", "followups": ["y"]}]
    answers = ask(target, cases, repeats=2)
    turns = [[turn["output"] for turn in answer["turns"]] for answer in answers]
    assert turns == [["ab", "abc"]] * 2 + [["x", "xy"]] * 2
    assert project.cli("run", "suite.yaml", "--reuse", "latest").code == 0 and len(app.calls) == 10


def test_a_followup_is_never_sent_into_a_new_conversation(project, run, serve_app):
    app = serve_app(lambda visit: {"answer": "ok", "id": None})
    body, reply = {"q": "{{ input }}", "id": "{{ conversation_id }}"}, {"answer": "answer", "conversation_id": "id"}
    run(http(app, body=body, reply=reply), [{"input": "a", "followups": ["b"]}])
    assert project.answers()[0]["error"]["code"] == "no_conversation" and len(app.calls) == 1


def test_messages_carry_the_prompt_the_turns_and_the_pictures(ask, serve_app):
    app = serve_app(lambda visit: {"answer": "ok"})
    target = http(app, body={"messages": "{{ messages }}", "pictures": "{{ images }}"})
    ask(
        target,
        [{"input": "a", "followups": ["b"], "images": [PICTURE]}],
        prompt={"system": "S", "user": "U {{ input }}"},
    )
    first, second = (visit.body for visit in app.calls)
    assert (first["pictures"], second["pictures"]) == ([PICTURE], [])
    shown = [{"type": "text", "text": "U a"}, {"type": "image_url", "image_url": {"url": PICTURE}}]
    assert [message["content"] for message in second["messages"]] == ["S", shown, "ok", "b"]


def dify_events(*events):
    return stream(b"event: ping\n\n", *(event({"conversation_id": "c1"} | each) for each in events))


def dify(app, /, **options):
    return {"provider": "dify", "base_url": app.url, "api_key_env": "APP_KEY", "limits": {"retries": 0}} | options


USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_price": "0.002", "currency": "USD"}


def test_a_dify_agent_with_a_picture_and_a_followup(ask, serve_app):
    thought = {"event": "agent_thought", "id": "t", "tool": "stock", "tool_input": '{"stock": {"item": "tea"}}'}
    resources = [{"position": 1, "document_name": "faq.md", "content": "A"}]
    said = dify_events(
        thought,
        thought | {"observation": '{"stock": "3"}'},
        *({"event": "agent_message", "answer": letter} for letter in "ok"),
        {"event": "message", "answer": "ok"},
        {"event": "message_end", "metadata": {"usage": USAGE, "retriever_resources": resources}},
    )
    app = serve_app(lambda visit: {"id": "f1"} if "upload" in visit.path else said)
    case = {"input": "a", "followups": ["b"], "images": [PICTURE], "city": "上海"}
    [answer] = ask(dify(app, inputs={"city": "{{ city }}"}), [case])
    assert (answer["output"], answer["input_tokens"], answer["cost"]) == ("ok", 20, 0.004)
    assert answer["documents"] == [{"id": "faq.md", "text": "A"}]
    assert answer["tool_calls"] == [{"name": "stock", "arguments": {"item": "tea"}, "id": None, "result": "3"}] * 2
    upload, first, second = app.calls
    assert upload.path == "/v1/files/upload" and b"\x89PNG" in upload.data
    assert first.body["files"] == [{"type": "image", "transfer_method": "local_file", "upload_file_id": "f1"}]
    assert (first.path, first.body["inputs"], first.body.get("conversation_id")) == (
        "/v1/chat-messages",
        {"city": "上海"},
        None,
    )
    assert (second.body["query"], second.body["conversation_id"], second.body["files"]) == ("b", "c1", [])


def test_difys_endings(ask, run, serve_app):
    text, end = {"event": "message", "answer": "bad"}, {"event": "message_end"}
    replies = {
        "content_filter": dify_events(text, {"event": "message_replace", "answer": "no"}, end),
        "cut_stream": dify_events(text),
        "server_error": dify_events(text, {"event": "workflow_finished", "data": {"status": "failed", "error": "x"}}),
        "bad_request": dify_events({"event": "error", "status": 400, "code": "invalid_param", "message": "no"}),
        "spent": Raw({"status": 429, "code": "rate_limit_error", "message": "quota"}, 429),
    }
    app = serve_app(lambda visit: replies[visit.body["query"]])
    answers = ask(dify(app), list(replies)[:-1])
    assert [each["error"]["code"] if each["error"] else each["finish_reason"] for each in answers] == list(replies)[:-1]
    assert answers[0]["output"] == "no"
    assert "used up" in run(dify(app), ["spent"]).err
    app.on_probe = Raw({"code": "unauthorized", "message": "invalid"}, 401)
    assert "key was refused" in run(dify(app), command="check").err


def test_a_dify_workflow(project, ask, run, serve_app):
    found = {"result": [{"content": "A", "metadata": {"document_name": "faq.md"}}]}
    said = dify_events(
        {"event": "node_finished", "data": {"node_type": "knowledge-retrieval", "outputs": found}},
        *[{"event": "node_finished", "data": {"node_type": "llm", "outputs": {"usage": USAGE}}}] * 2,
        {"event": "workflow_finished", "data": {"status": "succeeded", "outputs": {"text": "ok", "score": 1}}},
    )
    app = serve_app(lambda visit: said)
    target = dify(app, app="workflow", inputs={"q": "{{ input }}"})
    [answer] = ask(target | {"output": "text"})
    assert (answer["output"], answer["output_tokens"], answer["documents"]) == (
        "ok",
        10,
        [{"id": "faq.md", "text": "A"}],
    )
    assert app.calls[0].path == "/v1/workflows/run"
    run(target)
    assert "the keys text, score" in project.answers()[0]["error"]["message"]


def test_a_coze_bot(ask, run, serve_app):
    def message(stage, kind, content):
        return named_event(f"conversation.message.{stage}", {"id": kind, "type": kind, "content": content})

    pieces = [
        message("completed", "function_call", json.dumps({"name": "stock", "arguments": {"item": "tea"}})),
        message("completed", "tool_response", "3"),
        *(message("delta", "answer", letter) for letter in "ok"),
        message("completed", "answer", "ok"),
        message("completed", "follow_up", "More?"),
    ]
    chat = {"conversation_id": "c1", "usage": {"input_count": 10, "output_count": 5}}
    replies = {
        "cut": stream(*pieces),
        "failed": stream(named_event("conversation.chat.failed", {"last_error": {"code": 5000, "msg": "oh"}})),
        "key": {"code": 4100, "msg": "authentication is invalid"},
    }
    whole = stream(*pieces, named_event("conversation.chat.completed", chat), named_event("done", "[DONE]"))
    app = serve_app(lambda visit: replies.get(visit.body["additional_messages"][-1]["content"], whole))
    target = {"provider": "coze", "base_url": app.url[:-3], "bot_id": 7351234567890123456, "limits": {"retries": 0}}
    [answer] = ask(target, [{"input": "b", "history": [["a", "A"]], "followups": ["c"]}])
    assert (answer["output"], answer["input_tokens"], answer["tool_calls"][0]["result"]) == ("ok", 20, "3")
    first, second = app.calls
    assert (first.path, second.path) == ("/v3/chat", "/v3/chat?conversation_id=c1")
    assert [[each["content"] for each in v.body["additional_messages"]] for v in app.calls] == [["a", "A", "b"], ["c"]]
    assert first.body["bot_id"] == "7351234567890123456" and first.body["user_id"] == second.body["user_id"]
    assert [each["error"]["code"] for each in ask(target, ["cut", "failed", "q"])[:2]] == ["cut_stream", "server_error"]
    assert "key was refused" in run(target, ["key"]).err


def test_coze_takes_pictures_and_may_wait_for_a_tool(ask, serve_app):
    wanted = [{"id": "t1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}]
    chat = {"required_action": {"submit_tool_outputs": {"tool_calls": wanted}}}
    waiting = stream(named_event("conversation.chat.requires_action", chat))
    app = serve_app(lambda visit: {"code": 0, "data": {"id": "f1"}} if visit.path == "/v1/files/upload" else waiting)
    case = {"input": "q", "images": [PICTURE, "https://pictures.test/a.png"]}
    [answer] = ask({"provider": "coze", "base_url": app.url[:-3], "bot_id": "1"}, [case])
    assert (answer["finish_reason"], answer["tool_calls"][0]["id"]) == ("tool_calls", "t1")
    assert json.loads(app.calls[1].body["additional_messages"][0]["content"]) == [
        {"type": "text", "text": "q"},
        {"type": "image", "file_id": "f1"},
        {"type": "image", "file_url": "https://pictures.test/a.png"},
    ]


@pytest.mark.parametrize(
    ("code", "said"),
    [(4011, "balance"), (4006, "no such"), (700012006, "key was refused"), (4010, "too_long"), (4014, "bad_request")],
)
def test_what_coze_refuses_for_good_is_not_asked_again(run, serve_app, code, said):
    app = serve_app(lambda visit: {"code": code, "msg": "no"})
    outcome = run({"provider": "coze", "base_url": app.url[:-3], "bot_id": "1"})
    assert len(app.calls) == 1 and said in outcome.out + outcome.err


@pytest.mark.parametrize("body", [AS_TEXT, AS_YAML])
def test_a_list_in_a_column_is_one_case_and_arrives_as_a_list(ask, serve_app, body):
    app = serve_app(lambda visit: {"answer": "ok"})
    assert len(ask(http(app, body=body), [{"input": NASTY, "items": ["tea", "rice"]}])) == 1
    assert [(visit.body["again"], visit.body["in"]) for visit in app.calls] == [(NASTY, [{"items": ["tea", "rice"]}])]
