"""A row of a Langfuse export: a trace, perhaps with its observations, or one observation."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, as_text
from gaugeline.datasets.parsing.names import fold
from gaugeline.traces.conventions import LANGFUSE_USAGE, completed, tokens_of
from gaugeline.traces.logs import THUMBS, Logged, Spelling, add_texts, is_blank, number
from gaugeline.traces.models import Feedback, Span, SpanKind
from gaugeline.traces.shapes import first, keyed, listed, parsed, unquoted

_KINDS: dict[str, SpanKind] = {
    "GENERATION": "model",
    "RETRIEVER": "retriever",
    "TOOL": "tool",
    "AGENT": "agent",
    "CHAIN": "chain",
    "EMBEDDING": "embedding",
}
_KEPT = ("userId", "release", "version", "environment", "tags", "metadata", "modelParameters", "promptName")
_OTHER_LISTS = ("input", "output", "traceTags", "toolCalls", "toolCallNames", "observations", "scores", *_KEPT)
# Other scores may be a judge's, and of any direction: 0 for `toxicity` is no complaint.
_FROM_USERS = re.compile("feedback|thumb|like$|vote|rating|satisf|csat|反馈|评价|满意")


def is_langfuse(row: Json) -> bool:
    of_trace = "timestamp" in row and ("bookmarked" in row or "observations" in row)
    return "id" in row and (of_trace or row.keys() >= {"traceId", "startTime", "type"})


def read_langfuse(row: Json, spelling: Spelling) -> Logged:
    spelling = replace(spelling, zone=spelling.zone or UTC)
    # Langfuse writes times as JSON in CSV, and in some releases texts too, so they have quotes of their own.
    row = {name: unquoted(value) for name, value in row.items()}
    span = _span(row, spelling)
    below = [_span(each, spelling) for each in listed(parsed(row.get("observations"))) if isinstance(each, dict)]
    trace = as_text(row.get("traceId") or row["id"])
    for each in (span, *below):
        if each.id != trace and "providedModelName" not in row:  # an export of events has no rows for traces
            each.parent = each.parent or trace
    return Logged(trace, [span, *below], _feedback(row, spelling, span.started_at))


def _span(row: Json, spelling: Spelling) -> Span:
    if is_blank(row.get("id")):
        raise InputError("the row has no id")
    started, ended = spelling.time(first(row, "startTime", "timestamp")), first(row, "endTime")
    usage, costs = (keyed(parsed(row.get(name))) for name in ("usageDetails", "costDetails"))
    reported = {LANGFUSE_USAGE: usage} if usage else {}  # the cached tokens in it are priced later
    tokens = tokens_of(reported)
    span = Span(
        id=as_text(row["id"]),
        parent=as_text(row.get("parentObservationId")) or None,
        name=as_text(row.get("name")),
        kind=_KINDS.get(as_text(row.get("type")), "other"),
        service=spelling.service,
        session=as_text(row.get("sessionId")) or None,
        started_at=started,
        duration_ms=max(0, (spelling.time(ended) - started).total_seconds() * 1000) if ended else 0,
        error=(as_text(row.get("statusMessage")) or "error") if row.get("level") == "ERROR" else None,
        input=as_text(row.get("input")),
        output=as_text(row.get("output")),
        model=as_text(first(row, "model", "providedModelName")) or None,
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cost=number(costs.get("total", row.get("totalCost")), "cost") or None,
        attributes={name: value for name in _KEPT if not is_blank(value := parsed(row.get(name)))} | reported,
    )
    if span.kind == "model":
        add_texts(span, row.get("input"), row.get("output") or None, [])
    return completed(span)


def _feedback(row: Json, spelling: Spelling, at: datetime) -> list[Feedback]:
    said = [
        Feedback(
            label="comment",  # a teammate's note, which may as well be praise
            comment=as_text(each.get("content")),
            by=as_text(each.get("author_email")),
            at=spelling.time(each["created_at"]) if each.get("created_at") else at,
        )
        for each in map(keyed, listed(parsed(row.get("comments"))))
    ]
    for name in (name for name in row if name not in (*_OTHER_LISTS, "comments")):
        said += (_score(name, value, "", spelling, at) for value in listed(parsed(row[name])))
    for each in filter(None, map(keyed, listed(parsed(row.get("scores"))))):
        value = each.get("stringValue") if each.get("dataType") in ("CATEGORICAL", "TEXT") else each.get("value")
        said.append(_score(as_text(each.get("name")), value, as_text(each.get("comment")), spelling, at))
    return said


def _score(name: str, value: Any, comment: str, spelling: Spelling, at: datetime) -> Feedback:
    said: Json = {}
    chosen = spelling.mapped.get("score")
    if _FROM_USERS.search(name.lower()) if chosen is None else fold(chosen) == fold(name):
        spelling.found["score"] = name
        if value == -1 and spelling.scale[0] >= 0:
            said["thumb"] = "down"
        elif isinstance(value, int | float):
            said["score"] = spelling.score(+value)  # True is 1
        else:
            said["thumb"] = THUMBS.get(fold(as_text(value)))
    return Feedback(**said, label=f"{name}: {as_text(value)}", comment=comment, by=name, at=at)
