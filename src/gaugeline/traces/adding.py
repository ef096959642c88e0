"""Adds spans that are already in our own shape, such as an importer's, and feedback."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import dumps, loads
from gaugeline.db.store import Store
from gaugeline.traces.keys import without_keys
from gaugeline.traces.models import MAX_ID, Feedback, Span
from gaugeline.traces.queries import Arrival, TraceQueries, micros
from gaugeline.traces.shapes import clean

_HEX = re.compile("[0-9A-Fa-f]{32}")


def trace_id_of(text: str) -> str:
    """As it is stored. A hexadecimal id is the same in either letter case."""
    if not (0 < len(text) <= MAX_ID and text.isprintable() and text.strip()):
        raise InputError(f"a trace's id must be printable text of 1 to {MAX_ID} characters")
    return text.lower() if _HEX.fullmatch(text) else text


def add_traces(
    store: Store, spans: Mapping[str, Iterable[Span]], feedback: Mapping[str, Iterable[Feedback]] | None = None
) -> None:
    """Both by trace id, in one transaction. A span replaces any earlier one of its id."""
    arrivals: dict[str, Arrival] = {}
    for trace_id, given in spans.items():
        if some := list(given):
            arrival = arrivals.setdefault(trace_id_of(trace_id), Arrival())
            noted(some, arrival).parts.append(("spans", dumps([clean(_plain(span)) for span in some]).encode()))
    for trace_id, said in (feedback or {}).items():
        arrivals.setdefault(trace_id_of(trace_id), Arrival()).feedback.extend(said)
    TraceQueries.of(store).add(arrivals)


def noted(spans: Iterable[Span], arrival: Arrival) -> Arrival:
    for span in spans:
        started = micros(span.started_at)
        arrival.note(span.name, span.service, started, not span.parent, span.error is not None)
        arrival.session = arrival.session or span.session
        if span.model and span.kind != "embedding":
            arrival.note_model(span.model, started + round(span.duration_ms * 1000))
    return arrival


def read_spans(data: bytes) -> list[Span]:
    return [Span(**fields) for fields in loads(data.decode())]


def _plain(span: Span) -> dict[str, Any]:
    fields = span.model_dump(exclude_defaults=True) | {"started_at": span.started_at.isoformat()}
    # Where there are messages, the input is only their wrapping, such as a logged request with its headers.
    for name in fields.keys() & ({"attributes", "input"} if span.messages else {"attributes"}):
        fields[name] = without_keys(clean(fields[name]))
    return fields
