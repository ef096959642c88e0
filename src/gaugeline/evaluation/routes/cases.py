"""Cases of a run or a comparison, and trends. None of these scores anything."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from gaugeline.auth.parameters import Place, Windowed
from gaugeline.evaluation.case_lists import CaseFilter
from gaugeline.evaluation.service import run_cases, trends
from gaugeline.evaluation.service.run_views import named_runs

router = APIRouter(tags=["cases"])


@router.get("/cases")
def list_cases(
    workspace: Place,
    run: Annotated[list[str], Query(max_length=2)],
    wanted: Annotated[CaseFilter, Depends()],
    window: Windowed,
) -> run_cases.CasePage:
    """Of one run, or of a baseline and then a candidate. Texts are cut to previews."""
    runs = named_runs(run, workspace=workspace)
    return run_cases.browse_cases(runs, wanted, offset=window.offset, limit=window.limit, workspace=workspace)


@router.get("/cases/history")
def case_history(
    workspace: Place, run: str, case: str, window: Windowed, dataset: int | None = None
) -> run_cases.CaseHistory:
    """What every run of this run's suite made of the case, newest first."""
    [*_, found] = named_runs([run], workspace=workspace)
    return run_cases.case_history(
        found, case, dataset=dataset, offset=window.offset, limit=window.limit, workspace=workspace
    )


@router.get("/trends")
def trend(
    workspace: Place, window: Windowed, suite: str = "", task: str = "", metric: str = "", target: str = ""
) -> trends.Trend:
    """The page counts from the newest run, and its points come oldest first."""
    return trends.trend(
        suite, task=task, metric=metric, target=target, offset=window.offset, limit=window.limit, workspace=workspace
    )
