"""The HTTP API for traces. Spans arrive at the paths that their SDKs expect, which are in `traces.ingest`."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, UploadFile
from pydantic import BaseModel, Field, Json

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.core.parameters import body_options
from gaugeline.traces import models, service
from gaugeline.traces.ingest import run_queued
from gaugeline.traces.options import Backflow, ImportOptions, PeriodLength, TraceFilter
from gaugeline.traces.trends import ProductionTrend
from gaugeline.ui.parameters import JsonBody
from gaugeline.ui.transfers import saved_upload, takes_upload

router = APIRouter(tags=["traces"])


@body_options(TraceFilter)
class TraceQuery(BaseModel, extra="forbid"):
    before: str | None = Field(None, description="The `next` of the previous page")
    limit: int = Field(50, ge=1, le=service.MAX_LIMIT)
    search_masked: bool = Field(False, description="Match masked values too. For admins only, and audited")


class ExpiryUpdate(JsonBody):
    days: int


@router.get("/traces")
def list_traces(workspace: WorkspaceDep, search: Annotated[TraceQuery, Query()]) -> models.TracePage:
    """List traces, newest first, with personal data masked."""
    conditions = dict(search)
    paging = {name: conditions.pop(name) for name in ("before", "limit", "search_masked")}
    return service.list_traces(TraceFilter(**conditions), **paging, workspace=workspace)


@router.post("/traces/{trace:path}/feedback")
async def add_feedback(workspace: WorkspaceDep, trace: str, feedback: models.Feedback) -> models.TraceId:
    """Add feedback. It may arrive before its trace, and is safe to send again."""
    return await run_queued(lambda: service.add_feedback(trace, feedback, workspace=workspace))


@router.post("/traces/{trace:path}/reveal")
def reveal_trace(workspace: WorkspaceDep, trace: str) -> models.Trace:
    """Return a trace with its personal data. Only admins may, and the audit log records each call."""
    return service.show_trace(trace, reveal=True, workspace=workspace)


@router.get("/traces/{trace:path}")
def show_trace(workspace: WorkspaceDep, trace: str) -> models.Trace:
    """Return a trace with personal data masked."""
    return service.show_trace(trace, workspace=workspace)


@router.delete("/traces/{trace:path}")
def delete_trace(workspace: WorkspaceDep, trace: str) -> models.TraceId:
    """Delete a trace. Cases that were made from it stay."""
    return service.delete_trace(trace, workspace=workspace)


@router.get("/trace-expiry")
def show_expiry(workspace: WorkspaceDep) -> models.TraceExpiry:
    return service.trace_expiry(workspace=workspace)


@router.put("/trace-expiry")
def set_expiry(workspace: WorkspaceDep, expiry: ExpiryUpdate) -> models.TraceExpiry:
    """Set how many days traces are kept. 0 keeps them for ever."""
    return service.trace_expiry(expiry.days, workspace=workspace)


@router.post("/backflow")
def traces_to_cases(workspace: WorkspaceDep, options: Backflow) -> models.BackflowResult:
    """Add traces to a dataset as cases, like `gaugeline traces to-cases`."""
    return service.traces_to_cases(options=options, workspace=workspace)


@router.get("/coverage")
def trace_coverage(
    workspace: WorkspaceDep,
    dataset: Annotated[list[str], Query(max_length=20)],
    since: str = "",
    until: str = "",
    application: Annotated[str, Query(alias="service")] = "",
) -> models.Coverage:
    """Find the kinds of question that the datasets do not cover, like `gaugeline traces coverage`."""
    return service.trace_coverage(dataset, since=since, until=until, service=application, workspace=workspace)


@router.get("/production")
def trend(
    workspace: WorkspaceDep, series: str = "", metric: str = "", by: PeriodLength = "day", last: int = 30
) -> ProductionTrend:
    """Return each metric's score in the `last` periods, and their alerts. To score traces, post a job with `score`."""
    return service.trace_trend(series, metric=metric, by=by, last=last, workspace=workspace)


@body_options(ImportOptions)
class TraceUpload(BaseModel):
    file: UploadFile
    map: Json[dict[str, str]] | None = Field(None, description='{"input": "COLUMN"}')


@router.post("/traces/import")
@takes_upload
def import_traces(
    workspace: WorkspaceDep, upload: Annotated[TraceUpload, Form(media_type="multipart/form-data")]
) -> models.ImportedTraces:
    """Import a log, a Langfuse export or OTLP JSON. The extension of the file's name gives its format."""
    options = dict(upload)
    with saved_upload(options.pop("file")) as path:
        return service.import_traces(path, **options, workspace=workspace)
