"""Production's scores. To have traces scored, post a job whose order has `score`."""

from fastapi import APIRouter

from gaugeline.auth.parameters import Place
from gaugeline.traces.service.production import By, ProductionTrend, trace_trend

router = APIRouter(tags=["traces"])


@router.get("/production")
def trend(workspace: Place, series: str = "", metric: str = "", by: By = "day", last: int = 30) -> ProductionTrend:
    """Each metric's score in the `last` periods, and the alerts among them."""
    return trace_trend(series, metric=metric, by=by, last=last, workspace=workspace)
