"""Made-up traffic of a shop's assistant for the trace benchmarks. A request has five spans and about 7 KB."""

import json
import random
from base64 import b64decode

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

SPANS = 5
START = 1_798_761_600 * 10**9
_WORDS = [
    *("订单", "发货", "退款", "物流", "会员", "优惠券", "发票", "地址", "客服", "商品"),
    *("质量", "七天", "无理由", "运费", "仓库", "签收", "order", "refund", "policy", "days"),
]
_draw = random.Random(1)
_TEXTS = {size: ["".join(_draw.choices(_WORDS, k=size)) for _ in range(500)] for size in (8, 40, 60)}


def steps(number, draw):
    """Each is a name, a kind, an input, an output and other attributes. The root is last, as it ends last."""
    question, answer, system = (draw.choice(_TEXTS[size]) for size in (8, 40, 40))
    documents = [{"id": f"d{n}", "content": text, "score": 0.8} for n, text in enumerate(draw.sample(_TEXTS[60], 3))]
    prompt = "\n".join([*(each["content"] for each in documents), question])
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    model = {"llm.model_name": f"model-{number % 3}", "llm.token_count.prompt": 900, "llm.token_count.completion": 80}
    model |= {"llm.provider": "local", "llm.invocation_parameters": '{"temperature": 0, "max_tokens": 512}'}
    user = {"session.id": f"session-{number // 4}", "user.id": f"user-{number % 997}"}
    return [
        ("embed", "embedding", question, "", {"embedding.model_name": "embedder"} | user),
        ("search", "retriever", question, {"documents": documents}, user),
        ("track", "tool", json.dumps({"order": number}), '{"state": "shipped"}', {"tool.name": "track"} | user),
        ("chat", "llm", {"messages": messages}, {"messages": [{"role": "assistant", "content": answer}]}, model | user),
        (f"route-{number % 7}", "chain", question, answer, user),
    ]


def otlp(numbers, convention="openinference"):
    """One batch, of the requests with these numbers. One in 25 fails."""
    request = ExportTraceServiceRequest()
    resource = request.resource_spans.add()
    for key, value in {"service.name": f"shop-{numbers[0] // 100 % 4}", "telemetry.sdk.language": "python"}.items():
        resource.resource.attributes.add(key=key).value.string_value = value
    spans = resource.scope_spans.add().spans
    for number in numbers:
        draw = random.Random(number)
        trace, root, at = draw.randbytes(16), draw.randbytes(8), START + number * 10**9
        for position, (name, kind, *rest) in enumerate(steps(number, draw), 1):
            own, parent = (root, b"") if position == SPANS else (draw.randbytes(8), root)
            span = spans.add(trace_id=trace, span_id=own, parent_span_id=parent, name=name, kind=1)
            span.start_time_unix_nano, span.end_time_unix_nano = at + position % SPANS * 10**6, at + position * 10**8
            span.status.code = 2 if kind == "tool" and number % 25 == 0 else 1
            for key, value in (_openinference if convention == "openinference" else _genai)(kind, *rest).items():
                setattr(spans[-1].attributes.add(key=key).value, _FIELDS[type(value)], value)
    return request


def otlp_json(request):
    fields = MessageToDict(request, use_integers_for_enums=True)
    for span in fields["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span.update({name: b64decode(span.get(name, "")).hex() for name in ("traceId", "spanId", "parentSpanId")})
    return json.dumps(fields, ensure_ascii=False).encode()


def cozeloop(numbers):
    spans = []
    for number in numbers:
        draw = random.Random(number)
        trace, root = draw.randbytes(16).hex(), draw.randbytes(8).hex()
        for position, (name, kind, given, output, more) in enumerate(steps(number, draw), 1):
            own, parent = (root, "0") if position == SPANS else (draw.randbytes(8).hex(), root)
            tags = {"thread_id": more["session.id"], "user_id": more["user.id"]}
            called = kind == "llm"
            spans.append(
                {"trace_id": trace, "span_id": own, "parent_id": parent, "span_name": name, "log_id": ""}
                | {"span_type": "model" if called else kind, "service_name": "shop", "workspace_id": "1"}
                | {"started_at_micros": START // 1000 + number * 10**6, "duration_micros": position * 10**5}
                | {"status_code": 0, "input": _text(given), "output": _text(output), "object_storage": ""}
                | {"tags_string": tags | ({"model_name": more["llm.model_name"]} if called else {})}
                | {"tags_long": {"input_tokens": 900, "output_tokens": 80} if called else {}}
                | {"system_tags_string": {"runtime": '{"language": "python", "scene": "custom"}'}}
                | {group: {} for group in ("system_tags_long", "system_tags_double", "tags_double", "tags_bool")}
            )
    return json.dumps({"spans": spans}, ensure_ascii=False).encode()


_FIELDS = {str: "string_value", int: "int_value", float: "double_value"}


def _text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _openinference(kind, given, output, more):
    flat = {"openinference.span.kind": kind.upper()} | more
    for side, value in {"input": given, "output": output}.items():
        if isinstance(value, str):
            flat |= {f"{side}.value": value, f"{side}.mime_type": "text/plain"}
            continue
        [(word, items)] = value.items()
        prefix = "retrieval.documents" if word == "documents" else f"llm.{side}_messages"
        flat |= {f"{prefix}.{n}.{word[:-1]}.{key}": each for n, item in enumerate(items) for key, each in item.items()}
    return flat


def _genai(kind, given, output, more):
    flat = {"conversation.id": more["session.id"]}
    if kind == "llm":
        flat |= {"operation.name": "chat", "provider.name": "local", "request.temperature": 0.0}
        flat |= {"request.model": more["llm.model_name"], "response.model": more["llm.model_name"]}
        flat |= {"usage.input_tokens": 900, "usage.output_tokens": 80}
        for side, value in {"input": given, "output": output}.items():
            said = [
                {"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in value["messages"]
            ]
            flat[f"{side}.messages"] = _text(said)
    elif kind == "retriever":
        flat |= {"operation.name": "retrieval", "retrieval.query.text": given}
        flat["retrieval.documents"] = _text(output["documents"])
    elif kind == "tool":
        flat |= {"operation.name": "execute_tool", "tool.name": "track"}
        flat |= {"tool.call.arguments": given, "tool.call.result": output}
    else:
        flat |= {"operation.name": "embeddings" if kind == "embedding" else "invoke_agent", "provider.name": "local"}
    return {f"gen_ai.{key}": value for key, value in flat.items()}
