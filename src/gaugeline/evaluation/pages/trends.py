"""The page of a suite's scores over time, and the geometry of its chart."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.evaluation.pages import exports
from gaugeline.evaluation.service.trends import NEW_SCALE, Mark, Point, trend
from gaugeline.reports.charts import linear_scale
from gaugeline.ui.parameters import MAX_OFFSET, ExportFormat, Paging
from gaugeline.ui.rendering import NavigationItem, render
from gaugeline.verdicts.models import Figure

COLOURS = 6
MAX_RUNS = 100  # in one chart; more dots would merge
MAX_MARKS = 40  # nearer ones are drawn as one

router = APIRouter()


@dataclass
class Series:
    """One target's runs in the chart. Each list holds the commands of an SVG path."""

    target: str
    colour: int
    steps: list[str] = field(default_factory=list)
    spans: list[str] = field(default_factory=list)
    calibrated_steps: list[str] = field(default_factory=list)
    calibrated_spans: list[str] = field(default_factory=list)


class TrendChart:
    """Places the runs at even intervals, in percent of the chart's width and height."""

    def __init__(self, points: Sequence[Point]) -> None:
        figures = [each for point in points for each in (point, point.calibrated) if each and each.score is not None]
        ends = [end for each in figures for end in (each.low, each.score, each.high) if end is not None]
        self.scale = linear_scale(min(ends, default=0), max(ends, default=100))
        self.series: dict[str, Series] = {}
        self.dots: list[tuple[float, float, Point]] = []
        marks: dict[int, tuple[float, set[Mark]]] = {}
        joined: set[str] = set()  # the targets whose line goes on
        across = [round(100 * (place + 0.5) / len(points), 2) for place in range(len(points))]
        for x, point in zip(across, points, strict=True):
            if point.marks:
                marks.setdefault(int(x * MAX_MARKS / 100), (x, set()))[1].update(point.marks)
            if any(mark in NEW_SCALE for mark in point.marks):
                joined.clear()
            if not point.comparable:  # a line to it would show a change that did not happen
                joined.discard(point.target)
            if point.score is None:
                continue
            series = self.series.setdefault(point.target, Series(point.target, len(self.series) % COLOURS))
            series.spans.append(self._span(x, point))
            if point.comparable:
                pen = "L" if point.target in joined else "M"
                joined.add(point.target)
                series.steps.append(f"{pen}{x:g} {self.y(point.score):g}")
            if point.calibrated and point.comparable:
                pen = pen if series.calibrated_steps else "M"
                series.calibrated_steps.append(f"{pen}{x:g} {self.y(point.calibrated.score):g}")
                series.calibrated_spans.append(self._span(x + 15 / max(len(points), 20), point.calibrated))
            self.dots.append((x, self.y(point.score), point))
        self.marks = [(x, sorted(kinds)) for x, kinds in marks.values()]

    def y(self, score: float | None) -> float:
        return round(100 - self.scale.at(score or 0), 1)

    def _span(self, x: float, figure: Figure) -> str:
        if figure.low is None:  # a raw number of a single case
            return ""
        return f"M{x:.4g} {self.y(figure.low):g}V{self.y(figure.high):g}"


NAVIGATION = [NavigationItem("Trends", "/trends", 20)]


@router.get("/trends")
def trends(
    request: Request,
    workspace: WorkspaceDep,
    suite: str = "",
    task: str = "",
    metric: str = "",
    target: str = "",
    last: Annotated[int, Query(ge=1, le=MAX_RUNS)] = 30,
    page: Annotated[int, Query(ge=1, le=MAX_OFFSET)] = 1,
    export: ExportFormat = None,
    before: Annotated[int, Query(ge=0, le=MAX_OFFSET)] = 0,
) -> Response:
    """Chart the `last` runs, skipping the `before` newest ones. `page` applies to the table under the chart."""
    found = trend(suite, task=task, metric=metric, target=target, offset=before, limit=last, workspace=workspace)
    if export:
        return exports.trend(request, export, found)
    return render(
        request,
        "evaluation/trends/trends.html",
        found=found,
        trend_chart=TrendChart(found.points),
        task=task,
        metric=metric,
        last=last,
        before=before,
        paging=Paging(page, 10),
    )
