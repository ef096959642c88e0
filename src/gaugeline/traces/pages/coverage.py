"""The kinds of real questions that a dataset does not cover."""

from fastapi import APIRouter, Request, Response

from gaugeline.auth.parameters import Place
from gaugeline.datasets.service.versions import list_datasets
from gaugeline.traces.service.backflow import trace_coverage
from gaugeline.ui.rendering import render

router = APIRouter()


@router.get("/coverage")
def coverage_page(request: Request, workspace: Place, dataset: str = "", since: str = "") -> Response:
    found = trace_coverage(dataset, since=since, workspace=workspace) if dataset else None
    names = [each.name for each in list_datasets(workspace=workspace).datasets]
    return render(request, "traces/coverage/coverage.html", found=found, dataset=dataset, names=names)
