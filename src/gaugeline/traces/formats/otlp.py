"""Read OTLP spans in protobuf and JSON. A stored part is a line of resource attributes, followed by the spans."""

import re
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from io import BytesIO
from operator import attrgetter
from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, as_text, loads
from gaugeline.core.messages import msg
from gaugeline.traces.credentials import may_hold_credential, redact_credentials
from gaugeline.traces.formats import conventions
from gaugeline.traces.formats.batches import MAX_SPANS, Batch, TooLarge, encode_json, parse_micros
from gaugeline.traces.formats.payloads import MAX_DEPTH, clean, dict_or_empty, list_or_empty
from gaugeline.traces.queries import MAX_NAME, TraceUpdate

_RESOURCE_ATTRIBUTES = ("service.name", "service.version", "deployment.environment", "deployment.environment.name")
_ERROR = (2, "2", "STATUS_CODE_ERROR")
_HEX = re.compile("[0-9a-fA-F]*").fullmatch
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
_ROOT = (b"", _NO_SPAN)
_KEY = attrgetter("key")
_BAD_ID = msg("a span needs a trace id of 16 bytes and a span id of 8, in JSON as hexadecimal digits")
_BAD_TIME = msg("a span needs the time of its start")


class _AttributeIndex(NamedTuple):
    """The positions of the span attributes that are read at ingest, the preferred one first."""

    models: list[int]
    sessions: list[int]
    kinds: list[int]
    keys: list[int]  # attributes that may hold a credential
    annotated: bool


def from_protobuf(body: bytes) -> Batch:
    """Read a protobuf export request. For speed it touches few fields, and copies protobuf's containers to lists."""
    batch, request = Batch(), ExportTraceServiceRequest()
    _parse(request, body)
    if len(request.resource_spans) > MAX_SPANS:
        raise TooLarge("a request is limited to {limit:,} resources", code="too_many_resources", limit=MAX_SPANS)
    for resource in request.resource_spans:
        service, line = _resource_header(_attributes(resource.resource.attributes))
        by_trace = defaultdict[str, list[bytes]]([line].copy)
        for scope in resource.scope_spans:
            batch.expect(len(scope.spans))
            for span in scope.spans[:]:
                trace, span_id, started = span.trace_id, span.span_id, span.start_time_unix_nano // 1000
                if len(trace) != 16 or len(span_id) != 8 or trace == _NO_TRACE or span_id == _NO_SPAN or not started:
                    batch.reject(_BAD_ID if started else _BAD_TIME)
                    continue
                trace_id, pairs = trace.hex(), span.attributes[:]
                models, sessions, kinds, keys, annotated = _attribute_index(tuple(map(_KEY, pairs)))
                for position in keys:
                    if (text := _redacted(pairs[position].key, _value(pairs[position].value))) is not None:
                        pairs[position].value.string_value = text
                if annotated or (span.events and any(each.name == conventions.EVALUATION for each in span.events)):
                    links = [link.trace_id.hex() for link in span.links]
                    if _collect_feedback(batch, trace_id, _raw_span(span, {}), links):
                        continue
                update = batch.updates[trace_id]
                update.note_span(span.name, service, started, span.parent_span_id in _ROOT, span.status.code == 2)
                if sessions and not update.session:
                    update.session = _text(pairs, sessions)
                if models:
                    _note_model(update, _text(pairs, models), _text(pairs, kinds), span.end_time_unix_nano // 1000)
                data = span.SerializeToString()
                by_trace[trace_id] += len(data).to_bytes(4), data
        for trace_id, pieces in by_trace.items():
            batch.updates[trace_id].parts.append(("otlp", b"".join(pieces)))
    return batch


def from_json(request: Any) -> Batch:
    """Read a JSON export request. Protobuf's own reader is ten times slower, and reads hex ids as base64."""
    batch = Batch()
    for resource in _resources(request, "resourceSpans"):
        service, line = _resource_header(_json_attributes(dict_or_empty(resource.get("resource")).get("attributes")))
        by_trace = defaultdict[str, list[Any]](list)
        for scope in list_or_empty(resource.get("scopeSpans")):
            batch.expect(len(spans := list_or_empty(dict_or_empty(scope).get("spans"))))
            for span in map(dict_or_empty, spans):
                trace_id, started = _id(span.get("traceId"), 32), parse_micros(span.get("startTimeUnixNano"), 1000)
                has_ids = trace_id and _id(span.get("spanId"), 16)
                if not (has_ids and started):
                    batch.reject(_BAD_TIME if has_ids else _BAD_ID)
                    continue
                pairs, events = _pairs(span.get("attributes")), list_or_empty(span.get("events"))
                models, sessions, kinds, keys, annotated = _attribute_index(tuple([pair["key"] for pair in pairs]))
                for pair in (pairs[position] for position in keys):
                    if (text := _redacted(pair["key"], _json_value(pair.get("value"), 0))) is not None:
                        pair["value"] = {"stringValue": text}
                if annotated or any(dict_or_empty(each).get("name") == conventions.EVALUATION for each in events):
                    links = [_id(dict_or_empty(link).get("traceId"), 32) for link in list_or_empty(span.get("links"))]
                    if _collect_feedback(batch, trace_id, _json_raw_span(span, {}), links):
                        continue
                update, root = batch.updates[trace_id], not _id(span.get("parentSpanId"), 16)
                failed = dict_or_empty(span.get("status")).get("code") in _ERROR
                update.note_span(as_text(clean(span.get("name"))), service, started, root, failed)
                if sessions and not update.session:
                    update.session = _json_text(pairs, sessions)
                if models:
                    ended = parse_micros(span.get("endTimeUnixNano"), 1000)
                    _note_model(update, _json_text(pairs, models), _json_text(pairs, kinds), ended)
                by_trace[trace_id].append(span)
        for trace_id, spans in by_trace.items():
            batch.updates[trace_id].parts.append(("otlp-json", line + encode_json(spans)))
    return batch


def logs_from_protobuf(body: bytes) -> Batch:
    _parse(request := ExportLogsServiceRequest(), body)
    fields = MessageToDict(request)
    for record in _records(fields):
        record.update({name: b64decode(record.get(name, "")).hex() for name in ("traceId", "spanId")})
    return logs_from_json(fields)


def logs_from_json(request: Any) -> Batch:
    """Read the log records in which some SDKs report a span's model messages. Other records are rejected."""
    batch, by_trace = Batch(), defaultdict[str, list[Any]](list)
    for record in _records(request):
        batch.expect(1)
        fields = _json_attributes(record.get("attributes")) | dict_or_empty(_json_value(record.get("body"), 0))
        name = as_text(clean(record.get("eventName")) or fields.get("event.name"))
        trace_id, span_id = _id(record.get("traceId"), 32), _id(record.get("spanId"), 16)
        at = parse_micros(record.get("timeUnixNano"), 1000) or parse_micros(record.get("observedTimeUnixNano"), 1000)
        if not (trace_id and span_id and name.startswith("gen_ai.")):
            batch.reject(msg("only GenAI events that belong to a span are kept"))
        elif name == conventions.EVALUATION:
            batch.updates[trace_id].feedback.extend(conventions.extract_feedback({}, [(name, fields)], at))
        else:
            by_trace[trace_id].append([at, span_id, name, fields])
    for trace_id, events in by_trace.items():
        batch.updates[trace_id].parts.append(("otlp-events", encode_json(events)))
    return batch


def read_protobuf(part: bytes) -> Iterator[conventions.RawSpan]:
    """Decode a stored part, in which each span follows its length."""
    stream = BytesIO(part)
    resource_info = loads(stream.readline().decode())
    while length := int.from_bytes(stream.read(4)):
        yield _raw_span(Span.FromString(stream.read(length)), resource_info)


def read_json(part: bytes) -> list[conventions.RawSpan]:
    resource_info, spans = map(loads, part.decode().split("\n"))
    return [_json_raw_span(span, resource_info) for span in spans]


def read_events(parts: Iterable[bytes]) -> dict[str, list[conventions.Event]]:
    """Decode stored events, by span id. An event that was sent again in another batch counts once."""
    events = {repr(event): event for part in parts for event in loads(part.decode())}
    by_span = defaultdict[str, list[conventions.Event]](list)
    for _, span_id, name, fields in sorted(events.values(), key=lambda event: event[0]):
        by_span[span_id].append((name, fields))
    return by_span


def _parse(request: Message, body: bytes) -> None:
    try:
        request.ParseFromString(body)
    except DecodeError:
        message = "the body is not a valid protobuf {name}"
        raise InputError(message, code="invalid_protobuf", name=type(request).__name__) from None


def _resources(request: Any, name: str) -> Iterator[Json]:
    if not isinstance(request, dict) or (request and not isinstance(request.get(name), list)):
        raise InputError("the body must be an object with a list {name!r}", code="missing_span_list", name=name)
    return map(dict_or_empty, request.get(name, ()))


def _records(request: Any) -> Iterator[Json]:
    for resource in _resources(request, "resourceLogs"):
        for scope in list_or_empty(resource.get("scopeLogs")):
            yield from map(dict_or_empty, list_or_empty(dict_or_empty(scope).get("logRecords")))


def _resource_header(resource: Json) -> tuple[str, bytes]:
    """Return the service name and a part's first line. Other attributes are bulky, and may hold a command line."""
    kept = {name: as_text(resource[name])[:MAX_NAME] for name in _RESOURCE_ATTRIBUTES if name in resource}
    return kept.get("service.name", ""), encode_json(kept) + b"\n"


def _attribute_index(names: tuple[str, ...]) -> _AttributeIndex:
    """Index a list of attribute names. It is cached, because an application's spans repeat a few such lists."""
    return (_cached_index if len("".join(names)) < 20_000 else _build_index)(names)


def _build_index(names: tuple[str, ...]) -> _AttributeIndex:
    models, sessions, kinds = (
        [names.index(each) for each in some if each in names]
        for some in (conventions.MODEL_ATTRIBUTES, conventions.SESSION_ATTRIBUTES, conventions.KIND_ATTRIBUTES)
    )
    keys = [position for position, name in enumerate(names) if may_hold_credential(name)]
    return _AttributeIndex(models, sessions, kinds, keys, not conventions.ANNOTATION_ATTRIBUTES.isdisjoint(names))


_cached_index = lru_cache(maxsize=512)(_build_index)


def _redacted(name: str, value: Any) -> str | None:
    """Return the value with its credentials redacted, or None if it has none."""
    return None if (kept := redact_credentials(value, name)) == value else as_text(kept)


def _text(pairs: Sequence[KeyValue], positions: list[int]) -> str:
    for position in positions:
        if text := pairs[position].value.string_value or as_text(_value(pairs[position].value)):
            return text
    return ""


def _json_text(pairs: list[Json], positions: list[int]) -> str:
    return next(filter(None, (as_text(_json_value(pairs[position].get("value"), 0)) for position in positions)), "")


def _note_model(update: TraceUpdate, model: str, stated: str, ended: int) -> None:
    if model and (kind := conventions.KINDS.get(stated.lower() or "model")) != "embedding":
        update.note_model(model, ended if kind == "model" else 0)


def _collect_feedback(batch: Batch, trace_id: str, span: conventions.RawSpan, links: list[str]) -> bool:
    """Collect a span's feedback. Return True if the span only carries late feedback for a trace that it links to."""
    linked = [each for each in links if _id(each, 32)]
    worked = conventions.span_kind(span.attributes) != "other"
    target = linked[0] if linked and not worked else trace_id
    batch.updates[target].feedback.extend(
        conventions.extract_feedback(span.attributes, span.events, span.ended or span.started)
    )
    return target != trace_id and not span.parent


def _raw_span(span: Any, resource_info: Json) -> conventions.RawSpan:
    return conventions.RawSpan(
        id=span.span_id.hex(),
        parent=_id(span.parent_span_id.hex(), 16),
        name=clean(span.name),
        started=span.start_time_unix_nano // 1000,
        ended=parse_micros(span.end_time_unix_nano, 1000),
        error=clean(span.status.message) if span.status.code == 2 else None,
        attributes=_attributes(span.attributes) | resource_info,
        events=[(event.name, _attributes(event.attributes)) for event in span.events],
    )


def _attributes(pairs: Sequence[KeyValue], depth: int = 0) -> Json:
    return {clean(pair.key): _value(pair.value, depth) for pair in pairs[:]}


def _value(wrapped: AnyValue, depth: int = 0) -> Any:
    if text := wrapped.string_value:
        return text.replace("\x00", "\ufffd")  # protobuf holds no lone surrogate
    if (kind := wrapped.WhichOneof("value")) is None or depth >= MAX_DEPTH:
        return None
    value = getattr(wrapped, kind)
    if kind == "array_value":
        return [_value(each, depth + 1) for each in value.values]
    if kind == "kvlist_value":
        return _attributes(value.values, depth + 1)
    return b64encode(value).decode() if kind == "bytes_value" else clean(value)


def _id(text: Any, digits: int) -> str:
    """Return a valid hexadecimal id in lower case, or else an empty string."""
    return text.lower() if isinstance(text, str) and len(text) == digits and _HEX(text) and text.strip("0") else ""


def _json_raw_span(span: Json, resource_info: Json) -> conventions.RawSpan:
    status, events = dict_or_empty(span.get("status")), map(dict_or_empty, list_or_empty(span.get("events")))
    return conventions.RawSpan(
        id=_id(span["spanId"], 16),
        parent=_id(span.get("parentSpanId"), 16),
        name=as_text(clean(span.get("name"))),
        started=parse_micros(span["startTimeUnixNano"], 1000),
        ended=parse_micros(span.get("endTimeUnixNano"), 1000),
        error=as_text(clean(status.get("message"))) if status.get("code") in _ERROR else None,
        attributes=_json_attributes(span.get("attributes")) | resource_info,
        events=[(as_text(clean(each.get("name"))), _json_attributes(each.get("attributes"))) for each in events],
    )


def _pairs(given: Any) -> list[Json]:
    return [pair for pair in list_or_empty(given) if type(pair) is dict and type(pair.get("key")) is str]


def _json_attributes(pairs: Any, depth: int = 0) -> Json:
    return {clean(pair["key"]): _json_value(pair.get("value"), depth) for pair in _pairs(pairs)}


def _json_value(wrapped: Any, depth: int) -> Any:
    if not isinstance(wrapped, dict) or not wrapped or depth >= MAX_DEPTH:
        return None
    kind, value = next(iter(wrapped.items()))
    if kind == "arrayValue":
        return [_json_value(each, depth + 1) for each in list_or_empty(dict_or_empty(value).get("values"))]
    if kind == "kvlistValue":
        return _json_attributes(dict_or_empty(value).get("values"), depth + 1)
    if kind == "intValue" and isinstance(value, str) and re.fullmatch("-?[0-9]{1,40}", value):
        return int(value)
    return clean(value, depth)
