"""The verbs that find production traces, add to them, and say how long they stay."""

import re
from collections.abc import Callable
from itertools import islice

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError, NotFound
from gaugeline.db.store import Store
from gaugeline.traces import adding, reading
from gaugeline.traces.batches import Batch
from gaugeline.traces.masked_view import masked_summary, masked_trace, with_keys_hidden
from gaugeline.traces.masking import Masker
from gaugeline.traces.models import Feedback, Trace, TraceFilter, TraceSummary
from gaugeline.traces.queries import TraceQueries

MAX_LIMIT = 1000
MAX_DAYS = 36_500
MAX_FEEDBACK = 100_000  # characters
_CURSOR = re.compile(r"(-?[0-9]{1,18})_([0-9]{1,18})")


class TracePage(BaseModel, defer_build=True):
    traces: list[TraceSummary]  # newest first
    next: str | None = None  # give it as `before` for the next page; None on the last


class TraceChoices(BaseModel, defer_build=True):
    """What there is to filter by, up to 50 of each."""

    services: list[str]
    names: list[str]
    models: list[str]


class TraceId(BaseModel, defer_build=True):
    id: str


class TraceExpiry(BaseModel, defer_build=True):
    days: int  # after the last span or feedback arrived; 0 keeps traces for ever


def list_traces(
    filter: TraceFilter | None = None,
    *,
    before: str | None = None,
    limit: int = 50,
    search_masked: bool = False,
    workspace: Workspace | None = None,
) -> TracePage:
    """Lists traces, newest first, with personal data masked.

    With `search_masked`, the filter also matches the masked values. That is for admins, and is on the audit log.
    """
    if search_masked:
        with authorize(workspace, Permission.ADMIN, "trace.search") as place:
            place.store.database.check_writable()  # or the audit log could not have it
    with authorize(workspace, Permission.READ) as place:
        if not 1 <= limit <= MAX_LIMIT:
            raise InputError(f"--limit must be from 1 to {MAX_LIMIT:,}")
        if not (cursor := _CURSOR.fullmatch(before or "")) and before:
            raise InputError("`before` must be the `next` of an earlier page")
        position = (int(cursor[1]), int(cursor[2])) if cursor else None
        found = reading.positioned(place.store, filter or TraceFilter(), position, limit + 1, hidden=search_masked)
        lines = [(at, masked_summary(trace)) for at, trace in islice(found, limit + 1)]
        following = "{}_{}".format(*lines[limit - 1][0]) if len(lines) > limit else None
        return TracePage(traces=[line for _, line in lines[:limit]], next=following)


def trace_choices(*, workspace: Workspace | None = None) -> TraceChoices:
    with authorize(workspace, Permission.READ) as workspace:
        values = TraceQueries.of(workspace.store).values
        names = [each for each in values("name") if Masker()(each) == each]
        return TraceChoices(services=values("service"), names=names, models=values("model"))


def show_trace(trace_id: str, *, reveal: bool = False, workspace: Workspace | None = None) -> Trace:
    """Returns a trace with personal data masked. An admin can `reveal` that data, which is on the audit log."""
    if reveal:
        with authorize(workspace, Permission.ADMIN, "trace.reveal", trace_id) as place:
            place.store.database.check_writable()  # or the audit log could not have it
            return with_keys_hidden(find_trace(place.store, trace_id))
    with authorize(workspace, Permission.READ, "trace.read", trace_id) as place:
        return masked_trace(find_trace(place.store, trace_id))


def ingest(decode: Callable[[], Batch], *, workspace: Workspace | None = None) -> Batch:
    """What a tracing SDK reports. All that was not rejected is stored when this returns."""
    with authorize(workspace, Permission.TRACE) as workspace:
        batch = decode()
        if batch.arrivals:
            TraceQueries.of(workspace.store).add(batch.arrivals)
        return batch


def add_feedback(trace_id: str, feedback: Feedback, *, workspace: Workspace | None = None) -> TraceId:
    """From the application. The trace may come later.

    The same feedback is kept once, and the reply tells nothing of the trace.
    """
    with authorize(workspace, Permission.TRACE) as workspace:
        if not (feedback.thumb or feedback.score is not None or feedback.comment.strip() or feedback.reference):
            raise InputError("feedback needs a `thumb`, a `score`, a `comment` or a `reference`")
        if sum(map(len, (feedback.comment, feedback.reference or "", feedback.label, feedback.by))) > MAX_FEEDBACK:
            raise InputError(f"feedback is limited to {MAX_FEEDBACK:,} characters")
        adding.add_traces(workspace.store, {}, {trace_id: [feedback]})
        return TraceId(id=adding.trace_id_of(trace_id))


def delete_trace(trace_id: str, *, workspace: Workspace | None = None) -> TraceId:
    """With its feedback and scores. Cases that were made from it stay."""
    with authorize(workspace, Permission.EDIT, "trace.delete", trace_id) as workspace:
        if not TraceQueries.of(workspace.store).delete(stored_id := adding.trace_id_of(trace_id)):
            raise _missing(trace_id)
        return TraceId(id=stored_id)


def trace_expiry(days: int | None = None, *, workspace: Workspace | None = None) -> TraceExpiry:
    """Shows how long this workspace keeps traces, or with `days` sets it."""
    if days is None:
        with authorize(workspace, Permission.READ) as place:
            return TraceExpiry(days=TraceQueries.of(place.store).days_kept())
    with authorize(workspace, Permission.ADMIN, "trace.expiry", f"{days} days") as place:
        if not 0 <= days <= MAX_DAYS:
            raise InputError(f"traces are kept for 1 to {MAX_DAYS:,} days, or with 0 for ever")
        TraceQueries.of(place.store).keep_for(days)
        return TraceExpiry(days=days)


def find_trace(store: Store, trace_id: str) -> Trace:
    if not (trace := reading.trace_named(store, trace_id)):
        raise _missing(trace_id)
    return trace


def _missing(trace_id: str) -> NotFound:
    return NotFound(f"there is no trace {trace_id[:200]!r}", hint="It may have expired, or not have arrived yet.")
