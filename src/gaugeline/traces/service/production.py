"""The verbs that score production's traces, and follow those scores over time."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.files import expanded
from gaugeline.core.suite_file import load_suite
from gaugeline.runs.resources import run_with_resources
from gaugeline.targets.budget import Budget
from gaugeline.targets.registry import with_registered_judges
from gaugeline.traces.production import ProductionScoring, Scored
from gaugeline.traces.production_metrics import ProductionMetrics, for_production
from gaugeline.traces.production_models import Alert, Sampling
from gaugeline.traces.production_queries import ProductionQueries
from gaugeline.traces.production_trends import Period, periods
from gaugeline.traces.service.backflow import check_unmasking
from gaugeline.verdicts.figures import Shape

MAX_PERIODS = 400
By = Literal["hour", "day", "week"]
_STEPS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}


class ProductionTrend(Shape):
    series: str
    metrics: dict[str, list[Period]]  # oldest first, without the periods that have no score
    alerts: list[Alert]  # within those periods, newest first
    all_series: list[str]
    all_metrics: list[str]


def score_traces(
    suite: str | Path,
    sampling: Sampling | None = None,
    *,
    max_cost: float | None = None,
    workspace: Workspace | None = None,
) -> Scored:
    """Scores a random sample of the traces that are not yet scored. It calls judges, and no target."""
    sampling = sampling or Sampling()
    with authorize(workspace, Permission.EDIT, "trace.score") as place:
        if (store := place.store).served:
            raise InputError("the server reads no suite from its own files")
        check_unmasking(place, sampling)
        loaded = with_registered_judges(for_production(load_suite(expanded(suite))), store)
        metrics, budget = ProductionMetrics(loaded, sampling, store), Budget(max_cost)
        metrics.ready(budget)
        store.note_access(sampling.series(loaded.name))
        return run_with_resources(
            store, [loaded], None, lambda resources: ProductionScoring(metrics, resources).score(), budget
        )


def trace_trend(
    series: str = "", *, metric: str = "", by: By = "day", last: int = 30, workspace: Workspace | None = None
) -> ProductionTrend:
    """Of the `last` periods, by this computer's time zone. By default of the series that was scored last."""
    if not 1 <= last <= MAX_PERIODS:
        raise InputError(f"a trend has from 1 to {MAX_PERIODS} periods")
    now = datetime.now().astimezone()
    start = now.replace(hour=now.hour if by == "hour" else 0, minute=0, second=0, microsecond=0)
    start -= timedelta(days=now.weekday() if by == "week" else 0) + (last - 1) * _STEPS[by]
    with authorize(workspace, Permission.READ) as place:
        gauges = ProductionQueries.of(place.store).gauges()
        known = list(dict.fromkeys(each.series for each in gauges))
        if series and series not in known:
            raise NotFound(f"no trace was scored by {series!r}", hint=suggest(series, known))
        series = series or next(iter(known), "")
        names = list(dict.fromkeys(each.metric for each in gauges if each.series == series))
        if metric and metric not in names:
            raise NotFound(f"no trace was scored on {metric!r}", hint=suggest(metric, names))
        metrics: dict[str, list[Period]] = {name: [] for name in names if metric in ("", name)}
        for gauge in reversed(gauges):
            if gauge.series == series and gauge.metric in metrics:
                metrics[gauge.metric] += periods(place.store, gauge, start, _STEPS[by])
        alerts = ProductionQueries.of(place.store).alerts(series)
        return ProductionTrend(
            series=series,
            metrics={name: sorted(found, key=lambda each: each.since) for name, found in metrics.items()},
            alerts=[each for each in alerts if each.until >= start and each.metric in metrics],
            all_series=sorted(known),
            all_metrics=names,
        )
