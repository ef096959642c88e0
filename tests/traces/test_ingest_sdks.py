"""The real SDKs, pointed at a server on loopback."""

import json
import os
import subprocess
import sys

import pytest
from openinference.instrumentation import (
    OITracer,
    TraceConfig,
    get_annotation_attributes,
    get_evaluation_attributes,
    get_llm_attributes,
    get_retriever_attributes,
    using_session,
)
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import Link

from gaugeline.core.answer import ToolCall
from gaugeline.core.case import Document
from gaugeline.traces.exchange import Exchange, extract_exchange
from gaugeline.traces.options import TraceFilter
from gaugeline.traces.service import list_traces, show_trace
from support.server import TOKEN, serving, shared_project

AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}
ORDER = 9007199254740993
QUESTION, ANSWER, POLICY = "我的订单到哪了？", "已发货，明天到。", "下单后两天内发货。"
PROMPT = f"资料：{POLICY}\n问题：{QUESTION}"
HISTORY = [{"role": "user", "content": "你好"}, {"role": "assistant", "content": "您好！"}]
SENT = [{"role": "system", "content": "你是客服。"}, *HISTORY, {"role": "user", "content": PROMPT}]
EXCHANGE = Exchange(
    question=QUESTION,
    history=HISTORY,
    system="你是客服。",
    documents=[Document("d1", POLICY)],
    tool_calls=[ToolCall("track", {"order": ORDER}, None, "在路上")],
    answer=ANSWER,
    model="m-0125",
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with shared_project(tmp_path_factory) as project, serving(project, "--no-worker") as started:
        yield started


def tracer_for(server, compression=Compression.NoCompression):
    """It sends each span as it ends, so children come first and alone."""
    provider = TracerProvider(resource=Resource({"service.name": "shop"}), shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"{server.url}/v1/traces", headers=AUTHORISED, compression=compression)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider.get_tracer("tests")


def stored(span):
    return show_trace(f"{span.get_span_context().trace_id:032x}")


def in_parts(messages):
    return json.dumps([{"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in messages])


@pytest.mark.parametrize("compression", list(Compression))
def test_genai_spans(server, compression):
    tracer, usage = tracer_for(server, compression), {"gen_ai.usage.input_tokens": 90, "gen_ai.usage.output_tokens": 7}
    steps = {
        "retrieval": {
            "retrieval.query.text": QUESTION,
            "retrieval.documents": json.dumps([{"id": "d1", "content": POLICY}]),
        },
        "execute_tool": {
            "tool.name": "track",
            "tool.call.arguments": f'{{"order": {ORDER}}}',
            "tool.call.result": "在路上",
        },
        "chat": {
            "request.model": "m",
            "response.model": "m-0125",
            "system_instructions": json.dumps([{"type": "text", "content": "你是客服。"}]),
            "input.messages": in_parts(SENT[1:]),
            "output.messages": in_parts([{"role": "assistant", "content": ANSWER}]),
            "usage.input_tokens": 90,
            "usage.output_tokens": 7,
        },
    }
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": "c1", "gen_ai.request.model": "m"}
    with tracer.start_as_current_span("support", attributes=agent | usage) as root:
        for name, fields in steps.items():
            attributes = {f"gen_ai.{key}": value for key, value in fields.items()}
            tracer.start_span(name, attributes=attributes | {"gen_ai.operation.name": name}).end()
    trace = stored(root)
    assert extract_exchange(trace) == EXCHANGE
    assert [span.kind for span in trace.spans] == ["agent", "retriever", "tool", "model"]
    assert (trace.name, trace.service, trace.session, trace.model) == ("support", "shop", "c1", "m-0125")
    assert (trace.input_tokens, trace.output_tokens, trace.failed) == (90, 7, False)
    assert trace.id in [each.id for each in list_traces(TraceFilter(text="您好 明天到")).traces]  # sent as \\u escapes


def test_openinference_spans_and_late_feedback(server):
    tracer = OITracer(tracer_for(server), TraceConfig())

    @tracer.tool
    def track(order):
        return "在路上"

    reply = [{"role": "assistant", "content": ANSWER}]
    tokens = {"prompt": 90, "completion": 7}
    call = get_llm_attributes(model_name="m-0125", input_messages=SENT, output_messages=reply, token_count=tokens)
    found = get_retriever_attributes(documents=[{"id": "d1", "content": POLICY}])
    with using_session("c2"), tracer.start_as_current_span("support", openinference_span_kind="chain") as root:
        root.set_input({"question": QUESTION, "user": "u1"})
        tracer.start_span("search", openinference_span_kind="retriever", attributes=found).end()
        track(order=ORDER)
        tracer.start_span("chat", openinference_span_kind="llm", attributes=call | {"llm.cost.total": 0.25}).end()
        root.set_output({"answer": ANSWER})
        root.set_attributes(get_evaluation_attributes(evaluations=[{"name": "toxicity", "score": 0.0}]))
    trace = stored(root)
    assert extract_exchange(trace) == EXCHANGE
    assert (trace.session, trace.input_tokens, trace.cost) == ("c2", 90, 0.25)
    assert (trace.rating, trace.feedback[0].label) == (None, "toxicity: 0.0")

    remark = {"name": "quality", "score": 0, "explanation": "根本没发货", "annotator_kind": "HUMAN"}
    attributes = get_annotation_attributes(annotations=[remark], scope="trace")
    tracer_for(server).start_span("feedback", links=[Link(root.get_span_context())], attributes=attributes).end()
    assert (stored(root).rating, stored(root).feedback[-1].comment) == ("bad", "根本没发货")
    assert list_traces(TraceFilter(name="feedback")).traces == []


def test_messages_and_evaluations_that_travel_as_logs(server):
    provider = LoggerProvider(shutdown_on_exit=False)
    provider.add_log_record_processor(
        SimpleLogRecordProcessor(OTLPLogExporter(f"{server.url}/v1/logs", headers=AUTHORISED))
    )
    logger = provider.get_logger("tests")
    with tracer_for(server).start_as_current_span("chat", attributes={"gen_ai.operation.name": "chat"}) as root:
        for message in SENT:
            logger.emit(event_name=f"gen_ai.{message['role']}.message", body={"content": message["content"]})
        logger.emit(event_name="gen_ai.choice", body={"index": 0, "message": {"content": ANSWER}})
        verdict = {"gen_ai.evaluation.name": "correctness", "gen_ai.evaluation.score.label": "fail"}
        logger.emit(event_name="gen_ai.evaluation.result", attributes=verdict)
        logger.emit(body="an ordinary line")
    assert extract_exchange(stored(root)) == Exchange(PROMPT, HISTORY, "你是客服。", answer=ANSWER)
    assert stored(root).rating == "bad"


def test_an_exception_fails_the_trace(server):
    with pytest.raises(KeyError), tracer_for(server).start_as_current_span("support") as root:
        raise KeyError("stock")
    assert (stored(root).failed, extract_exchange(stored(root)).error) == (True, "KeyError: 'stock'")


LOOP_APP = f"""
import cozeloop
from cozeloop.decorator import observe

client = cozeloop.new_client(ultra_large_report=True)
cozeloop.set_default_client(client)

def step(name, kind, given, output, **tags):
    with client.start_span(name, kind) as span:
        span.set_input(given)
        span.set_output(output)
        span.set_tags(tags)

@observe
def support(question):
    step("search", "retriever", {{"query": question}}, {{"documents": [{{"id": "d1", "content": {POLICY!r}}}]}})
    step("track", "tool", {{"order": {ORDER}}}, "在路上")
    reply = {{"choices": [{{"message": {{"role": "assistant", "content": {ANSWER!r}}}}}]}}
    step("chat", "model", {{"messages": {SENT!r}}}, reply, model_name="m-0125", input_tokens=90, thread_id="c3")
    return {ANSWER!r}

support({QUESTION!r})
with client.start_span("long", "custom") as span:
    span.set_input("长" * 1_200_000)
    span.set_error(ValueError("too long"))
client.close()
"""


def run_loop_app(server, token):
    settings = {"COZELOOP_API_BASE_URL": server.url, "COZELOOP_WORKSPACE_ID": "any", "COZELOOP_API_TOKEN": token}
    done = subprocess.run([sys.executable, "-c", LOOP_APP], env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_the_cozeloop_sdk(server):
    assert "Send the token" in run_loop_app(server, "wrong")
    assert "fail" not in run_loop_app(server, TOKEN).lower()
    [line] = list_traces(TraceFilter(session="c3")).traces
    assert extract_exchange(show_trace(line.id)) == EXCHANGE
    assert (line.name, line.input, line.output, line.input_tokens) == ("support", QUESTION, ANSWER, 90)
    [long] = show_trace(list_traces(TraceFilter(name="long", failed=True)).traces[0].id).spans
    assert (len(long.input), long.error) == (1_200_000, "too long")
