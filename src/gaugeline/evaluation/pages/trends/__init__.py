"""A suite's scores over time."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from gaugeline.auth.parameters import MAX_OFFSET, Export, Paging, Place
from gaugeline.evaluation.pages.trends.drawing import MOST_RUNS, Drawing
from gaugeline.evaluation.service.trends import Trend, trend
from gaugeline.ui.rendering import Entry, gettext_for, render
from gaugeline.ui.transfers import table_file

router = APIRouter()
NAVIGATION = [Entry("Trends", "/trends", 20)]


@router.get("/trends")
def trends(
    request: Request,
    workspace: Place,
    suite: str = "",
    task: str = "",
    metric: str = "",
    target: str = "",
    last: Annotated[int, Query(ge=1, le=MOST_RUNS)] = 30,
    page: Annotated[int, Query(ge=1, le=MAX_OFFSET)] = 1,
    export: Export = None,
    before: Annotated[int, Query(ge=0, le=MAX_OFFSET)] = 0,
) -> Response:
    """The drawing has the `last` runs but the `before` newest. `page` is of the table under it."""
    found = trend(suite, task=task, metric=metric, target=target, offset=before, limit=last, workspace=workspace)
    if export:
        return _export(request, export, found)
    values: dict[str, Any] = {
        "task": task,
        "metric": metric,
        "last": last,
        "before": before,
        "paging": Paging(page, 10),
    }
    return render(request, "evaluation/trends/trends.html", found=found, drawing=Drawing(found.points), **values)


def _export(request: Request, kind: str, found: Trend) -> Response:
    _ = gettext_for(request)
    figure = [_("Score"), _("95% low"), _("95% high")]
    header = ["ID", _("Name"), _("Target"), _("Started"), *figure, _("Cases"), _("Partial run"), _("What changed")]
    header += [f"{_('Calibrated by the anchor')} · {title}" for title in figure]
    rows = (
        [
            *(each.run, each.name, each.target, each.created_at.isoformat(timespec="seconds")),
            *(each.score, each.low, each.high, each.cases, each.partial, ", ".join(each.marks)),
            *(each.calibrated.model_dump().values() if each.calibrated else [None] * 3),
        ]
        for each in found.points
    )
    return table_file("trend", kind, header, rows)
