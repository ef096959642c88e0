"""Spans for `serve`, written by hand as OTLP's JSON and sent in either encoding."""

import json
from base64 import b64encode

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

NOON = 1_798_804_800 * 10**9  # 2027-01-01 12:00 UTC
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def trace_id(number):
    return f"{number:032x}"


def wrapped(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(wrapped, value))}}
    if type(value) is int:
        return {"intValue": str(value)}
    return {{str: "stringValue", float: "doubleValue", bool: "boolValue"}[type(value)]: value}


def pairs(attributes):
    return [{"key": key, "value": wrapped(value)} for key, value in attributes.items()]


def span(trace, number=1, attributes=None, *, parent=0, at=0, lasts=1, name="step", events=(), **more):
    """`at` and `lasts` are seconds."""
    return {
        "traceId": trace_id(trace),
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(NOON + int(at * 1e9)),
        "endTimeUnixNano": str(NOON + int((at + lasts) * 1e9)),
        "attributes": pairs(attributes or {}),
        "events": [{"name": name, "attributes": pairs(fields)} for name, fields in events],
    } | more


def request(*spans, service="shop"):
    resource = {"attributes": pairs({"service.name": service, "service.version": "1.4"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def as_protobuf(fields):
    fields = json.loads(json.dumps(fields))
    for each in fields["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for holder in (each, *each.get("links", ())):
            for name in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
                holder[name] = b64encode(bytes.fromhex(holder[name])).decode()
    return ParseDict(fields, ExportTraceServiceRequest()).SerializeToString()


def send(server, *spans, encoding="protobuf", service="shop", **options):
    fields = request(*spans, service=service)
    if encoding == "protobuf":
        return server.request("POST", "/v1/traces", as_protobuf(fields), headers=PROTOBUF, **options)
    return server.request(
        "POST", "/v1/traces", json.dumps(fields), headers={"Content-Type": "application/json"}, **options
    )
