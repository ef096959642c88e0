"""The reports of the CozeLoop SDK."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, as_text, loads
from gaugeline.traces.adding import trace_id_of
from gaugeline.traces.batches import Batch, encoded, time_in
from gaugeline.traces.conventions import KINDS, amount, completed, count
from gaugeline.traces.keys import may_hold_key, without_keys
from gaugeline.traces.models import MAX_ID, Span
from gaugeline.traces.queries import moment_at
from gaugeline.traces.shapes import clean, keyed

_TAGS = (
    *(f"system_tags_{kind}" for kind in ("string", "long", "double")),
    "tags_string",
    "tags_long",
    "tags_double",
    "tags_bool",
)
_ROOT = (None, "", "0")
_LONG_TEXT = re.compile(r"(.+)_([^_]+)_(input|output)_text_large_text")


def from_json(request: Any) -> Batch:
    if not isinstance(spans := keyed(request).get("spans"), list):
        raise InputError("the body must be an object with a list 'spans'")
    batch, by_trace = Batch(), defaultdict[str, list[Json]](list)
    batch.expect(len(spans))
    for span in map(keyed, spans):
        trace, own, started = span.get("trace_id"), span.get("span_id"), time_in(span.get("started_at_micros"))
        try:
            if not (isinstance(trace, str) and isinstance(own, str) and 0 < len(own) <= MAX_ID and started):
                raise InputError("a span needs `trace_id`, `span_id` and `started_at_micros`")
            trace_id = trace if trace in by_trace else trace_id_of(trace)
        except InputError as error:
            batch.reject(error.message)
            continue
        arrival, tags = batch.arrivals[trace_id], keyed(span.get("tags_string"))
        for tag in filter(may_hold_key, tags):
            tags[tag] = without_keys(clean(tags[tag]), tag)
        name, service = _text(span.get("span_name")), _text(span.get("service_name"))
        arrival.note(name, service, started, span.get("parent_id") in _ROOT, bool(span.get("status_code")))
        if not arrival.session and (session := tags.get("thread_id")):
            arrival.session = _text(session)
        if (model := tags.get("model_name")) and span.get("span_type") != "embedding":
            arrival.note_model(_text(model), started + time_in(span.get("duration_micros")))
        by_trace[trace_id].append(span)
    for trace_id, spans in by_trace.items():
        batch.arrivals[trace_id].parts.append(("cozeloop", encoded(spans)))
    return batch


def from_file(name: str, content: bytes) -> Batch:
    """An input or output that was too long for its span. Pictures and other files are not kept."""
    batch = Batch()
    if found := _LONG_TEXT.fullmatch(name[: 3 * MAX_ID]):
        text = [found[2], found[3], content.decode(errors="replace")]
        batch.arrivals[trace_id_of(found[1])].parts.append(("cozeloop-text", encoded(text)))
    return batch


def read_texts(parts: Iterable[bytes]) -> dict[str, Json]:
    """By span id, the fields that they replace."""
    texts = defaultdict[str, Json](dict)
    for span_id, name, text in (loads(part.decode()) for part in parts):
        texts[span_id][name] = text
    return texts


def read_json(part: bytes, texts: dict[str, Json]) -> list[Span]:
    return [_span(clean(span | texts.get(span["span_id"], {}))) for span in loads(part.decode())]


def _span(span: Json) -> Span:
    tags = {name: value for group in _TAGS for name, value in keyed(span.get(group)).items()}
    made = Span(
        id=span["span_id"],
        parent=None if span.get("parent_id") in _ROOT else as_text(span["parent_id"]),
        name=as_text(span.get("span_name")),
        kind=KINDS.get(as_text(span.get("span_type")).lower(), "other"),
        service=as_text(span.get("service_name")),
        session=as_text(tags.get("thread_id")) or None,
        started_at=moment_at(time_in(span["started_at_micros"])),
        duration_ms=time_in(span.get("duration_micros")) / 1000,
        error=as_text(tags.get("error")) or "error" if span.get("status_code") else None,
        input=as_text(span.get("input")),
        output=as_text(span.get("output")),
        model=as_text(tags.get("model_name")) or None,
        input_tokens=count(tags.get("input_tokens")),
        output_tokens=count(tags.get("output_tokens")),
        cost=amount(tags.get("cost")),
        attributes=tags,
    )
    return completed(made, call=as_text(tags.get("tool_call_id")))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else as_text(clean(value))
