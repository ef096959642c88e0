"""The verb that follows a suite's scores over its runs."""

from collections import defaultdict
from typing import Literal

import orjson

from gaugeline.analysis.shapes import Figure, Shape
from gaugeline.api.workspace import Need, Workspace, opened
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.jsonio import Json, loads
from gaugeline.core.rule import OVERALL
from gaugeline.core.run import Selection, UtcTime
from gaugeline.pipelines.recording import close_run
from gaugeline.store import Store
from gaugeline.store.lookups import Lookups, PastRun
from gaugeline.store.overview import Overview

MAX_POINTS = 1_000
Mark = Literal["dataset", "judge", "scorer", "baseline"]


class Point(Figure):
    run: str
    name: str | None
    target: str
    created_at: UtcTime
    cases: int  # that the score rests on
    partial: bool  # only a part of the cases was asked or answered
    calibrated: Figure | None
    marks: list[Mark]  # what differs from the run before; and `baseline` if it was made one


class Trend(Shape):
    suite: str
    total: int  # runs
    points: list[Point]  # oldest first; a run that lacks the figure has no score
    suites: list[str]
    targets: list[str]
    tasks: list[str]  # these two are of the runs in `points`
    metrics: list[str]


def trend(
    suite: str = "",
    *,
    task: str = "",
    metric: str = "",
    target: str = "",
    offset: int = 0,
    limit: int = 30,
    workspace: Workspace | None = None,
) -> Trend:
    """Of the newest `limit` runs after `offset`. By default the overall score of the suite that ran last."""
    if not 1 <= limit <= MAX_POINTS:
        raise InputError(f"a trend has from 1 to {MAX_POINTS:,} runs")
    with opened(workspace, Need.READ) as place:
        store, lookups = place.store, Lookups(place.store)
        suites = list(Overview(store).suites())
        if suite and suite not in suites:
            raise NotFound(f"there is no suite {suite!r}", hint=suggest(suite, suites))
        suite = suite or next(iter(suites), "")
        total, rows = lookups.over_time(suite, target, offset, limit + 1)
        bodies = [loads(row.body) for row in rows]
        baselines = store.baselines.ever([row.id for row in rows])
        points, names = [], defaultdict[str, Json](dict)
        for age, (row, run) in enumerate(zip(rows[:limit], bodies, strict=False)):
            summary = _summary(store, row)
            for kind in ("tasks", "metrics"):
                names[kind] |= dict.fromkeys(summary.get(kind, ()))
            marks = _changes(bodies[age + 1], run, metric) if age + 1 < len(bodies) else []
            points.append(_point(run, summary, task, metric, [*marks, "baseline"] if row.id in baselines else marks))
        return Trend(
            suite=suite,
            total=total,
            points=points[::-1],
            suites=sorted(suites),
            targets=lookups.targets(suite),
            tasks=list(names["tasks"]),
            metrics=list(names["metrics"]),
        )


def _summary(store: Store, row: PastRun) -> Json:
    """As plain JSON, since a trend reads one figure of many summaries. A run in progress has none."""
    if not row.summary and (run := store.runs.get(row.id)) and store.runs.imported(run):
        return close_run(store, run).model_dump(mode="json")
    summary: Json = orjson.loads(row.summary or "{}")
    return summary


def _point(run: Json, summary: Json, task: str, metric: str, marks: list[Mark]) -> Point:
    whole = summary.get("tasks", {}).get(task, {}) if task else summary | summary.get(OVERALL, {})
    figure = whole.get("metrics", {}).get(metric, {}) if metric else whole
    calibrated = (summary.get("calibrated") or {}).get("scores", {})
    return Point(
        **{name: figure.get(name) for name in ("score", "low", "high")},
        **{name: run[name] for name in ("name", "target", "created_at")},
        run=run["id"],
        cases=figure.get("scored", 0),
        partial=run["status"] != "complete" or Selection(**run["selection"]).partial,
        calibrated=None if task else calibrated.get(metric or OVERALL),
        marks=marks,
    )


def _changes(before: Json, now: Json, metric: str) -> list[Mark]:
    datasets = [[version["digest"] for version in run["datasets"]] for run in (before, now)]
    old, new = before["signatures"], now["signatures"]
    changed = {name for name in old | new if old.get(name) != new.get(name) and metric in ("", name)}
    judged = {*before["judged"], *now["judged"]}
    found: dict[Mark, object] = {
        "dataset": datasets[0] != datasets[1],
        "judge": changed & judged,
        "scorer": changed - judged,
    }
    return [mark for mark, holds in found.items() if holds]
