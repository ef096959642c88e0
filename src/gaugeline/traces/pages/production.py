"""Production's scores over time, and its alerts."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from gaugeline.auth.parameters import Place
from gaugeline.core.jsonio import Json
from gaugeline.evaluation.pages.trends import MAX_RUNS, TrendChart
from gaugeline.evaluation.service.trends import Point
from gaugeline.traces.production_trends import Period
from gaugeline.traces.service.production import By, trace_trend
from gaugeline.ui.rendering import render

router = APIRouter()


@router.get("/production")
def production(
    request: Request,
    workspace: Place,
    series: str = "",
    metric: str = "",
    by: By = "day",
    last: Annotated[int, Query(ge=1, le=MAX_RUNS)] = 30,
) -> Response:
    found = trace_trend(series, metric=metric, by=by, last=last, workspace=workspace)
    drawings = {name: TrendChart(_points(periods)) for name, periods in found.metrics.items()}
    return render(request, "traces/production/production.html", found=found, drawings=drawings, by=by, last=last)


def _points(periods: list[Period]) -> list[Point]:
    """Each signature has a line of its own, as a target has. `run` is the period's place in the list."""
    plain: Json = {"name": None, "partial": False, "calibrated": None, "marks": []}
    return [
        Point(**dict(each) | plain, run=str(number), target=each.signature, created_at=each.since, cases=each.scored)
        for number, each in enumerate(periods)
    ]
