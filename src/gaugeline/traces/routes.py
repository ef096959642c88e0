"""Production traces, and feedback on them. Spans arrive at the paths that their SDKs expect, outside this API."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, UploadFile
from pydantic import Field, Json

from gaugeline.auth.parameters import Place, Sent
from gaugeline.core.times import DateOrder
from gaugeline.traces import service as traces
from gaugeline.traces.ingest import run_queued
from gaugeline.traces.models import (
    Backflow,
    BackflowResult,
    Coverage,
    Feedback,
    ImportedTraces,
    PeriodLength,
    Trace,
    TraceExpiry,
    TraceFilter,
    TraceId,
    TracePage,
)
from gaugeline.traces.service import trace_trend
from gaugeline.traces.trends import ProductionTrend
from gaugeline.ui.transfers import takes_upload, uploaded

router = APIRouter(tags=["traces"])


class TraceQuery(TraceFilter):
    before: str | None = Field(None, description="The `next` of the page before")
    limit: int = Field(50, ge=1, le=traces.MAX_LIMIT)
    search_masked: bool = Field(False, description="Match masked values too. For admins, and on the audit log")


class ExpiryUpdate(Sent):
    days: int


@router.get("/traces")
def list_traces(workspace: Place, search: Annotated[TraceQuery, Query()]) -> TracePage:
    """Newest first, with personal data masked."""
    return traces.list_traces(
        search, before=search.before, limit=search.limit, search_masked=search.search_masked, workspace=workspace
    )


@router.post("/traces/{trace:path}/feedback")
async def add_feedback(workspace: Place, trace: str, feedback: Feedback) -> TraceId:
    """It may come before its trace, and may safely be sent again."""
    return await run_queued(lambda: traces.add_feedback(trace, feedback, workspace=workspace))


@router.post("/traces/{trace:path}/reveal")
def reveal_trace(workspace: Place, trace: str) -> Trace:
    """The trace with its personal data. It is for admins, and each call is on the audit log."""
    return traces.show_trace(trace, reveal=True, workspace=workspace)


@router.get("/traces/{trace:path}")
def show_trace(workspace: Place, trace: str) -> Trace:
    """Personal data is masked."""
    return traces.show_trace(trace, workspace=workspace)


@router.delete("/traces/{trace:path}")
def delete_trace(workspace: Place, trace: str) -> TraceId:
    """Cases that were made from it stay."""
    return traces.delete_trace(trace, workspace=workspace)


@router.get("/trace-expiry")
def show_expiry(workspace: Place) -> TraceExpiry:
    return traces.trace_expiry(workspace=workspace)


@router.put("/trace-expiry")
def set_expiry(workspace: Place, keeping: ExpiryUpdate) -> TraceExpiry:
    """0 days keeps traces for ever."""
    return traces.trace_expiry(keeping.days, workspace=workspace)


@router.post("/backflow")
def traces_to_cases(workspace: Place, options: Backflow) -> BackflowResult:
    """As `gaugeline traces to-cases`."""
    return traces.traces_to_cases(**options.model_dump(), workspace=workspace)


@router.get("/coverage")
def trace_coverage(
    workspace: Place,
    dataset: Annotated[list[str], Query(max_length=20)],
    since: str = "",
    until: str = "",
    service: str = "",
) -> Coverage:
    """As `gaugeline traces coverage`."""
    return traces.trace_coverage(dataset, since=since, until=until, service=service, workspace=workspace)


@router.get("/production")
def production_trend(
    workspace: Place, series: str = "", metric: str = "", by: PeriodLength = "day", last: int = 30
) -> ProductionTrend:
    """Each metric's score in the `last` periods, and the alerts among them."""
    return trace_trend(series, metric=metric, by=by, last=last, workspace=workspace)


@router.post("/traces/import")
@takes_upload
def import_file(
    workspace: Place,
    file: UploadFile,
    mapping: Annotated[Json[dict[str, str]] | None, Form(alias="map", description='{"input": "COLUMN"}')] = None,
    sheet: Annotated[str | None, Form()] = None,
    service: Annotated[str, Form()] = "",
    timezone: Annotated[str | None, Form(description="Of times that name none; by default the server's")] = None,
    dates: Annotated[DateOrder | None, Form()] = None,
    scale: Annotated[str | None, Form(description="Of scores, such as `1-5`")] = None,
) -> ImportedTraces:
    """A log, a Langfuse export or OTLP JSON. The ending of the file's name gives its format."""
    with uploaded(file) as path:
        return traces.import_traces(
            path,
            map=mapping,
            sheet=sheet,
            service=service,
            timezone=timezone,
            dates=dates,
            scale=scale,
            workspace=workspace,
        )
