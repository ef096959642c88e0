"""The figures of one run."""

from statistics import median_low

import numpy as np

from gaugeline.core.jsonio import Json
from gaugeline.core.run import Run
from gaugeline.core.suite import USAGE_FIGURES
from gaugeline.db.store import Store
from gaugeline.lib.stats.estimates import Ints
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.verdicts.arrays import METERS, Layout, Observed
from gaugeline.verdicts.consistency import consistency
from gaugeline.verdicts.details import details, tables
from gaugeline.verdicts.loading import Calls, load, load_layout
from gaugeline.verdicts.rejudging import with_rejudging
from gaugeline.verdicts.scores import Scores, metrics_of, most_first, task_shares
from gaugeline.verdicts.shapes import MetricFigure, RunSummary, TaskFigure, Usage
from gaugeline.verdicts.slices import contamination
from gaugeline.verdicts.usage import UsageFigure


def summarize(store: Store, run: Run) -> RunSummary:
    layout = load_layout(store, run, run.signatures)
    observed, calls = load(store, run, layout, run.signatures)
    everything, shares = layout.everything, task_shares(layout)
    overall = Scores(layout, everything, every_task=True)
    unscored = int((observed.gaps(layout) & observed.answered[:, None, : run.repeats]).sum())
    return RunSummary(
        **run.model_dump(include={"id", "name", "target", "status", "stop_reason", "created_at", "selection", "cases"}),
        suite=run.suite.name,
        datasets=list(map(str, run.datasets)),
        models=sorted(calls.models),
        scored=overall.cases(observed),
        repeats=run.repeats,
        answers=int(observed.asked[:, : run.repeats].sum()),
        errors=calls.errors.total(),
        error_reasons=most_first(calls.errors),
        unscored=unscored,
        unscored_reasons=most_first(ResultQueries.of(store).unscored_reasons(run)) if unscored else {},
        overall=overall.figure(observed),
        metrics={name: _metric(layout, observed, everything, column) for column, name in enumerate(layout.metrics)},
        tasks={name: _task(layout, observed, name, shares[name]) for name in layout.task_rows},
        usage=_usage(store, run, layout, observed, calls),
        consistency=consistency(layout, observed),
        judge_usage=with_rejudging(store, run, calls.judges).total(),
        contamination=contamination(store, run, layout, observed),
    )


def failed_cases(store: Store, run: Run) -> set[str]:
    """The ids of the cases that failed, errored or were unscored in any repeat."""
    layout = load_layout(store, run, run.signatures)
    observed, _ = load(store, run, layout, run.signatures)
    own = np.s_[..., : run.repeats]
    wrong = (observed.failed[own] | observed.gaps(layout)).any(axis=1) | ~(observed.answered[own] | observed.unasked)
    return {layout.ids[row] for row in np.flatnonzero(wrong.any(axis=1))}


def _metric(layout: Layout, observed: Observed, rows: Ints, column: int) -> MetricFigure:
    scores = Scores(layout, rows, column)
    return MetricFigure(
        **dict(scores.figure(observed)),
        scored=scores.cases(observed),
        of=int(layout.applies[rows, column].sum()),
        details=details(layout, observed, layout.metrics[column], rows),
        tables=tables(layout, observed, layout.metrics[column], rows),
        reasons=scores.reasons(observed),
    )


def _task(layout: Layout, observed: Observed, task: str, share: float) -> TaskFigure:
    rows = layout.task_rows[task]
    scores = Scores(layout, rows)
    return TaskFigure(
        **dict(scores.figure(observed)),
        cases=len(rows),
        scored=scores.cases(observed),
        weight=share,
        metrics={name: _metric(layout, observed, rows, column) for name, column in metrics_of(layout, task).items()},
        reasons=scores.reasons(observed),
    )


def _usage(store: Store, run: Run, layout: Layout, observed: Observed, calls: Calls) -> Usage:
    figures: Json = {name: UsageFigure(layout, layout.everything, name).value(observed) for name in USAGE_FIGURES}
    own = np.s_[:, : observed.repeats]
    lacking = [np.isnan(observed.meters[name]) for name in METERS if figures.get(name) is not None]
    reused = observed.meters["reused"][observed.asked[own]]
    answers, retries = int(observed.asked[own].sum()), _retries(store, run) if figures["retry_rate"] else 0
    return Usage(
        **figures,
        attempts=None if figures["retry_rate"] is None else answers + retries,
        reused=int(np.nansum(reused)) or (None if np.isnan(reused).any() else 0),
        untimed=int((observed.answered[own] & np.isnan(observed.meters["latency_ms"])).sum()),
        calls=answers,
        concurrency=median_low(calls.in_flight.elements()) if calls.in_flight else None,
        currency=observed.currency,
        unmetered=int((np.logical_or.reduce(lacking) & observed.answered[own]).sum()) if lacking else 0,
    )


def _retries(store: Store, run: Run) -> int:
    return sum((row.attempts or 1) - 1 for row in ResultQueries.of(store).answer_rows(run) if row.repeat <= run.repeats)
