"""From traces to cases, and what the cases do not cover."""

from typing import Annotated

from fastapi import APIRouter, Query

from gaugeline.auth.parameters import Place
from gaugeline.traces.backflow import Flowed
from gaugeline.traces.coverage import Coverage
from gaugeline.traces.models import Backflow
from gaugeline.traces.service import backflow

router = APIRouter(tags=["traces"])


@router.post("/backflow")
def traces_to_cases(workspace: Place, options: Backflow) -> Flowed:
    """As `gaugeline traces to-cases`."""
    return backflow.traces_to_cases(**options.model_dump(), workspace=workspace)


@router.get("/coverage")
def trace_coverage(
    workspace: Place,
    dataset: Annotated[list[str], Query(max_length=20)],
    since: str = "",
    until: str = "",
    service: str = "",
) -> Coverage:
    """As `gaugeline traces coverage`."""
    return backflow.trace_coverage(dataset, since=since, until=until, service=service, workspace=workspace)
