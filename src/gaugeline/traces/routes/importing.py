"""Traces that come in a file."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile
from pydantic import Json

from gaugeline.auth.parameters import Place
from gaugeline.lib.times import DateOrder
from gaugeline.traces.importing import ImportedTraces
from gaugeline.traces.service import importing
from gaugeline.ui.transfers import takes_upload, uploaded

router = APIRouter(tags=["traces"])


@router.post("/traces/import")
@takes_upload
def import_traces(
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
        return importing.import_traces(
            path,
            map=mapping,
            sheet=sheet,
            service=service,
            timezone=timezone,
            dates=dates,
            scale=scale,
            workspace=workspace,
        )
