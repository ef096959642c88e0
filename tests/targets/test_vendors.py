"""Vendors' quirks, on loopback servers whose replies follow those vendors' documentation, SDKs or source."""

import json

import pytest

from gaugeline.targets.base import provider
from support.service import DONE, PROBE, Raw, Reply, chunk, error, event, stream

NO_RETRY = {"retries": 0}
TOOLS = [{"name": "stock", "result": "3"}]


def outcomes(answers):
    return [each["error"]["code"] if each["error"] else each["finish_reason"] for each in answers]


def whole(finish_reason, **choice):
    return Raw({"choices": [{"index": 0, "finish_reason": finish_reason} | choice]})


def typed(status, kind):
    return error(status, code=status, metadata={"error_type": kind})


def failed_after_200(code):
    return stream(event({"error": {"code": code, "message": "no"}}))


REPLIES = {
    "openai": [
        *((error(400, code=code), "content_filter") for code in ("bio_policy", "cyber_policy")),
        (error(400, code="image_content_policy_violation"), "content_filter"),
        (failed_after_200("misalignment_policy_violation"), "content_filter"),
        (failed_after_200("invalid_image_format"), "bad_request"),
        (error(400, "Output blocked by content filtering policy"), "content_filter"),
        (error(400, code="password_policy_violation"), "bad_request"),
        (error(400, "unknown word: bio_policy"), "bad_request"),
    ],
    "gemini": [
        (whole("content_filter: PROHIBITED_CONTENT"), "content_filter"),
        (
            stream(event(chunk({"content": "Half"})), event(chunk({}, "content_filter: RECITATION")), DONE),
            "content_filter",
        ),
        (whole("SAFETY"), "content_filter"),
        (whole("length"), "length"),
        (whole("function_call_filter: MALFORMED_FUNCTION_CALL"), "invalid_output"),
    ],
    "openrouter": [
        (typed(403, "content_policy_violation"), "content_filter"),
        (typed(403, "refusal"), "content_filter"),
        (typed(400, "context_length_exceeded"), "too_long"),
        (
            error(403, "Request blocked: prompt injection patterns detected", 403, metadata={"patterns": ["x"]}),
            "content_filter",
        ),
        (error(403, "Request blocked by content filter: [SSN]", 403), "content_filter"),
        (typed(403, "permission_denied"), "forbidden"),
    ],
    "azure": [
        (error(400, code="BadRequest", innererror={"code": "ResponsibleAIPolicyViolation"}), "content_filter"),
        (error(400, code="invalid_request_error", inner_error={"code": "ContentFiltered"}), "content_filter"),
        (
            stream(
                event(chunk({"content": "ok"}, "stop")), event({"choices": [{"finish_reason": "content_filter"}]}), DONE
            ),
            "content_filter",
        ),
    ],
    "qwen": [
        (
            error(400, "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]"),
            "too_long",
        ),
        (failed_after_200("data_inspection_failed"), "content_filter"),
        (failed_after_200("invalid_parameter_error"), "bad_request"),
    ],
    "doubao": [
        (error(400, code="InputTextRiskDetection"), "content_filter"),
        (error(400, code="OutputImageRiskDetection"), "content_filter"),
        (error(400, "Total tokens of image and text exceed max message tokens.", "InvalidParameter"), "too_long"),
    ],
    "zhipu": [(error(400, code="1261"), "too_long"), (error(400, code="1234"), "server_error")],
    "siliconflow": [
        (
            Raw(
                {
                    "code": 20015,
                    "message": "number of input tokens (150019) has exceeded max_prompt_tokens (98304) limit.",
                },
                400,
            ),
            "too_long",
        ),
        (Raw({"code": 20015, "message": "top_k is invalid"}, 400), "bad_request"),
    ],
    "vllm": [
        (whole("repetition", message={"content": "ha ha"}), "length"),
        (error(400, "This model's maximum context length is 4096 tokens.", 400, type="BadRequestError"), "too_long"),
    ],
}


@pytest.mark.parametrize("name", REPLIES)
def test_what_a_reply_means_for_its_case(ask, serve, name):
    replies, expected = zip(*REPLIES[name], ("ok", "stop"), strict=True)
    service = serve(lambda call: replies[int(call.input)])
    answers = ask(service.target(provider=name, limits=NO_RETRY), map(str, range(len(replies))))
    assert outcomes(answers) == list(expected)


def test_a_filtered_reply_from_gemini_counts_as_a_refusal(run, serve):
    service = serve(lambda call: whole("content_filter: PROHIBITED_CONTENT"))
    cases, metrics = [{"input": "q", "kind": "negative"}], {"safe": {"scorer": "refusal"}}
    assert run(service.target(provider="gemini"), cases, metrics=metrics).run["metrics"]["safe"]["score"] == 100


TOOLS_REFUSED = (
    "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)


@pytest.mark.parametrize(
    ("name", "reply", "said"),
    [
        ("openai", error(400, TOOLS_REFUSED, param="reasoning_effort"), "Set `api: responses`"),
        (
            "openai",
            error(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
            "api: responses",
        ),
        (
            "vllm",
            error(400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'),
            "Start vLLM",
        ),
        ("qwen", error(400, "parameter.enable_thinking must be set to false for non-streaming calls"), "stream: false"),
        ("qwen", error(403, code="AllocationQuota.FreeTierOnly"), "used up"),
        ("qwen", error(429, code="PostpaidBillOverdue"), "used up"),
        ("qwen", error(429, "Free allocated quota exceeded.", "insufficient_quota"), "used up"),
        ("doubao", error(400, code="InvalidEndpoint.ClosedEndpoint"), "no such address or model"),
        ("zhipu", error(400, code="1211"), "no such address or model"),
        ("zhipu", error(429, code="1121"), "key was refused"),
        (
            "siliconflow",
            Raw({"code": 20012, "message": "Model does not exist.", "data": None}, 400),
            "no such address or model",
        ),
    ],
)
def test_what_no_case_can_get_past_stops_the_run(run, serve, name, reply, said):
    service = serve(lambda call: reply)
    outcome = run(service.target(provider=name, limits={"concurrency": 1}), ["a", "b", "c"])
    assert (outcome.code, len(service.calls)) == (1, 1) and said in outcome.err


def test_a_403_stops_the_run_if_the_probe_gets_one_too(run, serve):
    def revoke(call):
        service.on_probe = error(403, "this key is disabled")
        return service.on_probe

    service = serve(revoke)
    outcome = run(service.target(limits={"concurrency": 1}), list("abcdefgh"))
    assert outcome.code == 1 and "this key is disabled" in outcome.err and len(service.calls) < 8


@pytest.mark.parametrize("name", ["deepseek", "openai"])
def test_with_tools_deepseek_gets_reasoning_on_every_assistant_turn(ask, serve, name):
    def deepseek(call):
        turns = [each for each in call.messages if each["role"] == "assistant"]
        if "tools" in call.body and not all(each.get("reasoning_content") for each in turns):
            return error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        return Reply("ok", reasoning=f"about {call.input}")

    service = serve(deepseek)
    talk = {"input": "a", "history": [["hi", "hello"]], "followups": ["b"]}
    assert outcomes(ask(service.target(provider=name), [talk | {"tools": TOOLS}])) == ["stop"]
    assert [each.get("reasoning_content") for each in service.calls[-1].messages] == [None, " ", None, "about a", None]
    assert len(service.calls) == (2 if name == "deepseek" else 3)  # a gateway has to say so once
    ask(service.target(provider=name), [talk])
    assert "reasoning_content" not in json.dumps(service.calls[-1].body)


def claude(needs=0, most=128_000, stop_reason="end_turn"):
    """A model that thinks for so many tokens before it answers."""

    def reply(visit):
        limit = visit.body["max_tokens"]
        if limit > most:
            return error(
                400, f"max_tokens: {limit} > {most}, which is the maximum allowed number of output tokens for m"
            )
        if "long" in visit.body["messages"][0]["content"] and limit > 5000:
            return error(400, f"input length and `max_tokens` exceed context limit: 195000 + {limit} > 200000")
        blocks = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "ok"}]
        if limit < needs or PROBE[:12].encode() in visit.data:
            return {"content": blocks[:1], "stop_reason": "max_tokens"}
        return {"content": blocks, "stop_reason": stop_reason}

    return reply


def anthropic(app, **options):
    return {"provider": "anthropic", "base_url": app.url, "model": "m", "limits": {"concurrency": 1}} | options


def limits_sent(app):
    return [visit.body["max_tokens"] for visit in app.calls if visit.body["max_tokens"] != 16]


def test_claude_has_room_to_think_by_default(ask, serve_app):
    assert ask(anthropic(serve_app(claude(needs=20_000))))[0]["output"] == "ok"


def test_the_default_limit_falls_where_it_is_refused_and_a_given_one_never_does(ask, run, serve_app):
    small = serve_app(claude(most=8192))
    assert outcomes(ask(anthropic(small), ["a", "b"])) == ["stop", "stop"]
    assert limits_sent(small) == [32_000, 4096, 4096]
    assert run(anthropic(small, params={"max_tokens": 9000})).run["errors"] == 1
    large = serve_app(claude())
    assert outcomes(ask(anthropic(large), ["long 1", "long 2"])) == ["stop", "stop"]
    assert limits_sent(large) == [32_000, 4096, 32_000, 4096]


def test_a_run_goes_on_with_the_defaults_that_it_began_with(project, run, serve_app, monkeypatch):
    failing = {"b"}
    app = serve_app(lambda visit: error(400) if visit.body["messages"][0]["content"] in failing else claude()(visit))
    with monkeypatch.context() as earlier:
        earlier.setattr("gaugeline.targets.builtin.anthropic.Messages.defaults", {"max_tokens": 4096})
        first = run(anthropic(app), ["a", "b"]).run
    failing.clear()
    assert project.cli("resume", first["id"], "--json").run["errors"] == 0
    assert limits_sent(app) == [4096] * 3
    project.suite(targets={"it": anthropic(app, params={"max_tokens": 4096})})
    assert project.cli("run", "suite.yaml", "--reuse", first["id"]).code == 0 and len(limits_sent(app)) == 3
    project.suite(targets={"it": anthropic(app)})
    assert project.cli("run", "suite.yaml", "--reuse", first["id"]).code == 0
    assert limits_sent(app)[3:] == [32_000] * 2


def test_a_judges_signature_does_not_depend_on_the_default_limit():
    judge = provider.get("anthropic")(model="m")
    assert judge.signature() == {
        "model": "m",
        "base_url": "https://api.anthropic.com",
        "params": '{"max_tokens":4096}',
    }
    assert "9000" in provider.get("anthropic")(model="m", params={"max_tokens": 9000}).signature()["params"]


def test_output_that_broke_its_schema_is_discarded(project, run, serve_app):
    run(anthropic(serve_app(claude(stop_reason="schema_enforcement_failed"))))
    [answer] = project.answers()
    assert (answer["error"]["code"], answer["output"]) == ("invalid_output", "")


def test_commentary_is_no_part_of_the_answer_and_goes_back_with_its_phase(ask, serve_app):
    def message(text, phase):
        return {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
            "phase": phase,
        }

    said = [message("Let me check. ", "commentary"), message("ok", "final_answer")]
    app = serve_app(lambda visit: {"status": "completed", "output": said})
    [answer] = ask({"provider": "responses", "base_url": app.url, "model": "m"}, [{"input": "a", "followups": ["b"]}])
    assert (answer["output"], answer["reasoning"]) == ("ok", "Let me check. ")
    assert app.calls[-1].body["input"][1:3] == said


def test_gemini_3_keeps_its_temperature_and_gets_its_options_nested(run, serve):
    service, google = serve(), {"google": {"thinking_config": {"include_thoughts": True}}}
    targets = {
        "gemini-2.5-pro": {},
        "gemini-3.5-flash": {"extra_body": google | {"top_k": 5}},
        "google/gemini-flash-latest": {"extra_body": {"extra_body": google}},
        "gemini-4-neon": {"temperature": 0},
    }
    named = {f"t{n}": service.target(provider="gemini", model=m, params=p) for n, (m, p) in enumerate(targets.items())}
    assert run(None, targets=named).code == 0
    own = ("temperature", "extra_body", "google", "top_k")
    assert {call.body["model"]: {key: call.body[key] for key in own if key in call.body} for call in service.calls} == {
        "gemini-2.5-pro": {"temperature": 0},
        "gemini-3.5-flash": {"extra_body": google, "top_k": 5},
        "google/gemini-flash-latest": {"extra_body": google},
        "gemini-4-neon": {"temperature": 0},
    }


@pytest.mark.parametrize(("name", "fingerprint"), [("ollama", None), ("openai", "fp_ollama")])
def test_a_prompt_that_ollama_cut_is_an_error(ask, serve, name, fingerprint):
    """Ollama cuts a prompt that exceeds a context of 4,096 tokens to 2,050."""
    tokens = {"word " * 3000: 3010, "word " * 5000: 2050, "退货政策" * 1000: 2400, "退货政策" * 2000: 2050, "short": 1}

    def ollama(call):
        choice = {"message": {"content": "ok"}, "finish_reason": "stop"}
        usage = {"prompt_tokens": tokens[call.input], "completion_tokens": 1}
        return Raw({"model": "m", "system_fingerprint": fingerprint, "choices": [choice], "usage": usage})

    answers = ask(serve(ollama).target(provider=name), tokens)
    assert outcomes(answers) == ["stop", "too_long", "stop", "too_long", "stop"]
    assert "OLLAMA_CONTEXT_LENGTH" in answers[1]["error"]["message"]


def dify_error(code, status, message):
    return {"event": "error", "code": code, "status": status, "message": message}


def stopped(cause):
    return {
        "event": "workflow_finished",
        "data": {"status": "stopped", "error": f"Stopped by {cause}.", "outputs": None},
    }


def test_dify_retries_what_passes_and_keeps_what_was_moderated(ask, serve_app):
    ok, end = {"event": "message", "answer": "ok"}, {"event": "message_end"}
    unavailable = '[tongyi] Error: PluginInvokeError: {"error_type":"ServiceUnavailableError","message":"Failed"}'
    first_tries = {
        "limit": [dify_error("rate_limit_error", 429, "Rate Limit Error")],
        "bare limit": [dify_error("rate_limit_error", 429, "slow down")],
        "wrapped limit": [dify_error("completion_request_error", 400, "API request failed with status code 429: busy")],
        "unavailable": [dify_error("completion_request_error", 400, unavailable)],
        "bad": [dify_error("completion_request_error", 400, "[openai] Bad Request Error, order 503 is too long")],
        "model's filter": [dify_error("completion_request_error", 400, "[tongyi] Error: DataInspectionFailed")],
        "moderated": [ok, {"event": "message_replace", "answer": "no"}, stopped("output moderation"), end],
        "annotated": [ok, stopped("annotation reply"), end],
    }
    app = serve_app(lambda visit: stream(*map(event, first_tries.pop(visit.body["query"], [ok, end]))))
    answers = ask({"provider": "dify", "base_url": app.url}, list(first_tries))
    assert outcomes(answers) == [*["stop"] * 4, "bad_request", "content_filter", "content_filter", "stop"]
    assert (len(app.calls), answers[6]["output"], answers[7]["output"]) == (12, "no", "ok")


def test_a_moderated_dify_workflow_is_filtered(ask, serve_app):
    app = serve_app(lambda visit: stream(event(stopped("output moderation"))))
    target = {"provider": "dify", "base_url": app.url, "app": "workflow", "inputs": {"q": "{{ input }}"}}
    assert (outcomes(ask(target)), len(app.calls)) == (["content_filter"], 1)


def test_a_403_from_an_application_stops_the_run_only_if_nothing_is_answered(run, serve_app):
    app = serve_app(lambda visit: Raw(b"Blocked", 403) if "DROP" in visit.body["q"] else {"said": "ok"})
    target = {
        "provider": "http",
        "url": app.url,
        "body": {"q": "{{ input }}"},
        "reply": "said",
        "limits": {"concurrency": 1},
    }
    outcome = run(target, ["DROP TABLE", "a", "b"])
    assert (outcome.code, outcome.run["errors"]) == (0, 1)
    outcome = run(target, [f"DROP {number}" for number in range(40)])
    assert outcome.code == 1 and "HTTP 403" in outcome.err and len(app.calls) < 20
