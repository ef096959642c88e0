"""Production traces, and feedback on them. Spans arrive at the paths that their SDKs expect, outside this API."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from gaugeline.auth.parameters import Place, Sent
from gaugeline.traces.ingest import queued
from gaugeline.traces.models import Feedback, Trace, TraceFilter
from gaugeline.traces.service import traces

router = APIRouter(tags=["traces"])


class Search(TraceFilter):
    before: str | None = Field(None, description="The `next` of the page before")
    limit: int = Field(50, ge=1, le=traces.MAX_LIMIT)
    search_masked: bool = Field(False, description="Match masked values too. For admins, and on the audit log")


class Keeping(Sent):
    days: int


@router.get("/traces")
def list_traces(workspace: Place, search: Annotated[Search, Query()]) -> traces.TracePage:
    """Newest first, with personal data masked."""
    return traces.list_traces(
        search, before=search.before, limit=search.limit, search_masked=search.search_masked, workspace=workspace
    )


@router.post("/traces/{trace:path}/feedback")
async def add_feedback(workspace: Place, trace: str, feedback: Feedback) -> traces.TraceId:
    """It may come before its trace, and may safely be sent again."""
    return await queued(lambda: traces.add_feedback(trace, feedback, workspace=workspace))


@router.post("/traces/{trace:path}/reveal")
def reveal_trace(workspace: Place, trace: str) -> Trace:
    """The trace with its personal data. It is for admins, and each call is on the audit log."""
    return traces.show_trace(trace, reveal=True, workspace=workspace)


@router.get("/traces/{trace:path}")
def show_trace(workspace: Place, trace: str) -> Trace:
    """Personal data is masked."""
    return traces.show_trace(trace, workspace=workspace)


@router.delete("/traces/{trace:path}")
def delete_trace(workspace: Place, trace: str) -> traces.TraceId:
    """Cases that were made from it stay."""
    return traces.delete_trace(trace, workspace=workspace)


@router.get("/trace-expiry")
def show_expiry(workspace: Place) -> traces.TraceExpiry:
    return traces.trace_expiry(workspace=workspace)


@router.put("/trace-expiry")
def set_expiry(workspace: Place, keeping: Keeping) -> traces.TraceExpiry:
    """0 days keeps traces for ever."""
    return traces.trace_expiry(keeping.days, workspace=workspace)
