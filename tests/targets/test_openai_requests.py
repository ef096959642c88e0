import pytest

from support.service import Reply, error


def test_by_default_history_context_and_input_are_sent_as_they_are(ask, serve):
    service = serve()
    history = [{"role": "user", "content": "你好"}, {"role": "assistant", "content": "您好"}]
    text = 'say "{{ 1 + 1 }}" \\ ${HOME}\nplease'
    context = [{"id": "faq-7", "text": "七天无理由退货"}, "Free delivery"]
    ask(service.target(), [{"input": text, "history": history, "context": context, "system": "Be brief."}])
    [call] = service.calls
    assert call.path == "/v1/chat/completions"
    assert call.body == {
        "model": "mock",
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": [
            {"role": "system", "content": "Be brief."},
            *history,
            {"role": "user", "content": f"[faq-7] 七天无理由退货\n\n[2] Free delivery\n\n{text}"},
        ],
    }


def test_templates_replace_the_system_column_and_the_context(ask, serve):
    service = serve()
    prompt = {"system": "Shop.", "user": "Q: {{ input }}"}
    ask(service.target(), [{"input": "q", "context": ["unused"], "system": "unused"}], prompt=prompt)
    assert service.calls[0].messages == [{"role": "system", "content": "Shop."}, {"role": "user", "content": "Q: q"}]


def test_params_and_tools_reach_the_service(ask, serve):
    service = serve()
    params = {"temperature": None, "tool_choice": "auto", "extra_body": {"enable_thinking": False}}
    tool = {"name": "stock", "description": "In stock?", "parameters": {"type": "object"}}
    ask(service.target(params=params, stream=False), [{"input": "with", "tools": [tool]}, "without"])
    bodies = {call.input: call.body for call in service.calls}
    assert bodies["without"].keys() == {"model", "messages", "enable_thinking"}
    assert bodies["with"]["tools"] == [{"type": "function", "function": tool}]
    assert bodies["with"]["tool_choice"] == "auto"


@pytest.mark.parametrize("ending", ["/", "/chat/completions", "?api-version=1"])
def test_the_address_may_be_written_in_several_ways(ask, serve, ending):
    service = serve()
    ask(service.target(base_url=service.url + ending))
    assert service.calls[0].path == "/v1/chat/completions" + (ending if "?" in ending else "")


@pytest.mark.parametrize(
    ("case", "named"),
    [
        ({"tools": [{"name": "stock", "results": ["3"]}]}, "{when, result}"),
        ({"tools": [{"name": "stock", "results": [{"if": {}, "result": "3"}]}]}, "{when, result}"),
    ],
)
def test_what_cannot_be_sent_is_refused_before_any_call(run, serve, case, named):
    service = serve()
    outcome = run(service.target(), [{"input": "q"} | case])
    assert outcome.code == 2
    assert "cases.jsonl:1" in outcome.err and named in outcome.err
    assert not service.calls and not service.probes


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"base_url": "localhost:8000/v1"}, "web address"),
        ({"params": {"stream": False}}, "beside `params`"),
        ({"params": {"n": 3}}, "repeats"),
        ({"params": {"max_tokens": "many"}}, "whole number"),
        ({"limits": {"concurrency": 0}}, "`auto` or a whole number"),
        ({"limits": {"timeuot": 3}}, "Did you mean 'timeout'?"),
        ({"price": {"input": 1}}, "needs the key 'output'"),
    ],
)
def test_bad_options_name_their_line(run, serve, options, said):
    outcome = run(serve().target(**options), command="check")
    assert outcome.code == 2
    assert "suite.yaml:" in outcome.err and said in outcome.err


def reasoning_model(call):
    if "max_tokens" in call.body:
        return error(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
    if "temperature" in call.body:
        return error(400, "Only the default (1) value is supported.", "unsupported_value", param="temperature")
    return error(422, "extra field: stream_options") if "stream_options" in call.body else "ok"


def test_refused_defaults_are_given_up_and_recorded(ask, serve):
    service = serve(reasoning_model, on_probe=None)
    answers = ask(service.target(params={"max_tokens": 99}, limits={"concurrency": 1}), ["a", "b", "c"])
    assert [answer["output"] for answer in answers] == ["ok"] * 3
    assert all("refused temperature" in str(answer["notes"]) for answer in answers)
    assert service.calls[-1].attempt == 1
    assert service.calls[-1].body["max_completion_tokens"] == 99


def test_a_temperature_that_the_suite_sets_is_never_dropped(run, serve):
    service = serve(reasoning_model, on_probe=None)
    outcome = run(service.target(params={"temperature": 0.2}))
    assert outcome.code == 1 and "temperature" in outcome.err
    assert not service.calls


def test_an_error_that_quotes_the_case_changes_no_parameter(ask, serve):
    service = serve(lambda call: error(400, f"bad input: {call.input}") if "temperature" in call.input else "ok")
    ask(service.target(limits={"concurrency": 1}), ["temperature?", *"abcdefghij"], seed=1)
    assert [call.body.get("temperature") for call in service.calls if len(call.input) == 1] == [0] * 10


def test_targets_on_one_service_share_one_probe_which_is_no_case(run, serve):
    service = serve(lambda call: Reply("ok", usage=(1000, 200)))
    price = {"input": 0.8, "output": 2.0, "currency": "CNY"}
    targets = {"a": service.target(price=price), "b": service.target(params={"top_p": 0.5})}
    priced, unpriced = run(None, ["x", "y"], targets=targets).json["runs"]
    assert len(service.probes) == 1
    assert (priced["usage"]["input_tokens"], priced["usage"]["output_tokens"]) == (2000, 400)
    assert priced["usage"]["cost"] == pytest.approx(0.0024)
    assert unpriced["usage"]["cost"] is None


def test_check_estimates_without_asking_a_case(run, serve):
    service = serve()
    target = service.target(params={"max_tokens": 50}, price={"input": 1, "output": 2})
    forecast = run(target, ["退" * 96, "a" * 384], command="check").json["targets"]["it"]
    assert (forecast["calls"], forecast["input_tokens"], forecast["output_tokens"]) == (2, 200, 100)
    assert forecast["cost"] == pytest.approx(0.0004)
    assert not service.calls


def test_reuse_ignores_limits_but_not_parameters(project, run, serve):
    service = serve()
    run(service.target())
    for options, calls in (({"limits": {"rpm": 6000}, "stream": False}, 1), ({"params": {"top_p": 0.5}}, 2)):
        project.suite(targets={"it": service.target(**options)})
        assert project.cli("run", "suite.yaml", "--reuse", "latest").code == 0
        assert len(service.calls) == calls


@pytest.mark.parametrize("stream", [True, False])
def test_a_real_model_answers(ask, model_url, stream):
    target = {"provider": "openai", "base_url": model_url, "model": "local", "stream": stream}
    answered, too_long = ask(target | {"params": {"max_tokens": 4}}, ["Tell a long story.", "word " * 6000])
    assert answered["output"].strip() and answered["finish_reason"] == "length"
    assert answered["output_tokens"] == 4 and answered["input_tokens"] > 5
    assert too_long["error"]["code"] == "too_long"
