"""Several runs on the cases that they share: ranks with ties, and quality against cost and latency."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, combinations
from math import inf, isclose
from typing import NamedTuple

import numpy as np

from gaugeline.analysis.arrays import Layout, Observed
from gaugeline.analysis.evidence import Evidence
from gaugeline.analysis.explanation_shapes import RankedPair, RankedRun, Ranking
from gaugeline.analysis.loading import load, load_layout
from gaugeline.analysis.narrowing import matching
from gaugeline.analysis.scores import Scores
from gaugeline.analysis.settings import settings
from gaugeline.analysis.shapes import RunSummary
from gaugeline.analysis.usage import UsageFigure
from gaugeline.core.case import Where
from gaugeline.core.errors import InputError
from gaugeline.core.run import Run, Signatures
from gaugeline.stats.estimates import Ints, Mask
from gaugeline.store import Store

SIGNIFICANCE = 0.05  # the chance that any two equal runs are told apart, over all pairs together
TRADED = ("cost_per_request", "latency_p95_ms")
SAME_LATENCY, SAME_LATENCY_MS = 0.05, 10  # P95s this near count as equal, or jitter would decide what is beaten


class Entrant(NamedTuple):
    run: Run
    slots: Mapping[int, int] | None  # from its own to those of the last entrant, which has None
    signatures: Signatures


def rankable(summary: RunSummary) -> bool:
    """A run that mostly failed, or stopped very early, would leave the others few cases to be ranked on."""
    return summary.scored > 0 and 2 * summary.scored >= summary.cases


def rank(store: Store, entrants: Sequence[Entrant], runs: Sequence[tuple[Run, RunSummary]], where: Where) -> Ranking:
    """The last entrant's tasks, weights and metrics hold for all. Other `runs` are listed without a rank."""
    model = entrants[-1]
    layout = load_layout(store, model.run, model.signatures)
    sides = {
        each.run.id: load(store, each.run, layout, each.signatures, each.slots)[0].fair(layout.everything)
        for each in entrants
    }
    rows = _keep_shared(list(sides.values()), np.isin(layout.everything, list(matching(store, model.run, where))))
    if not len(rows):
        hint = "Runs are matched by case id and content. `gaugeline compare` of two of them lists what differs."
        raise InputError("no case has a score in all of these runs, so they cannot be ranked", hint=hint)
    labels = _labels([run for run, _ in runs])
    listed = [
        RankedRun(id=run.id, name=run.name, target=run.target, label=labels[run.id], errors=summary.errors)
        for run, summary in runs
    ]
    for run in listed:
        if run.id in sides:
            _measure(run, layout, rows, sides[run.id])
    listed.sort(key=lambda run: inf if run.overall.score is None else -run.overall.score)
    ranked = [run for run in listed if run.overall.score is not None]
    pairs = _pairs(ranked, layout, rows, sides)
    weighed = [name for name in TRADED if any(getattr(run, name) is not None for run in ranked)]
    for run in ranked:
        own = [pair for pair in pairs if run.id in (pair.better, pair.worse)]
        run.rank = 1 + sum(pair.significant and pair.worse == run.id for pair in own)
        run.tied_with = [pair.worse if pair.better == run.id else pair.better for pair in own if not pair.significant]
        run.beaten_by = [other.id for other in ranked if _beats(other, run, weighed)]
        run.frontier = not run.beaten_by
    by_id = {run.id: (run, summary.models) for run, summary in runs}
    return Ranking(
        shared=len(rows),
        runs=listed,
        pairs=pairs,
        weighed=weighed,
        settings=[setting for setting in settings([by_id[run.id] for run in listed]) if setting.differs],
        where={field: list(values) for field, values in where.items()},
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Each corrected for the number of tests."""
    order = sorted(range(len(p_values)), key=p_values.__getitem__)
    stepped = accumulate((min(1, (len(order) - step) * p_values[n]) for step, n in enumerate(order)), max)
    return [p for _, p in sorted(zip(order, stepped, strict=True))]


def _keep_shared(sides: Sequence[Observed], wanted: Mask) -> Ints:
    """Blanks each score that some run lacks, and gives the cases that are left."""
    shared = wanted[:, None] & np.logical_and.reduce(
        [~np.isnan(side.values[:, :, : side.repeats]).all(axis=2) for side in sides]
    )
    for side in sides:
        side.values[~shared] = np.nan
    return np.flatnonzero(shared.any(axis=1))


def _labels(runs: Sequence[Run]) -> dict[str, str]:
    counts = Counter(run.name or run.target for run in runs)
    names = {run.id: run.name or run.target for run in runs}
    return {id_: name if counts[name] == 1 else f"{name} ({id_[:6]})" for id_, name in names.items()}


def _measure(run: RankedRun, layout: Layout, rows: Ints, observed: Observed) -> None:
    run.overall = Scores(layout, rows).figure(observed)
    metrics = {name: Scores(layout, rows, column).figure(observed) for column, name in enumerate(layout.metrics)}
    tasks = {name: np.intersect1d(held, rows, assume_unique=True) for name, held in layout.task_rows.items()}
    run.metrics = {name: figure for name, figure in metrics.items() if figure.score is not None}
    run.tasks = {name: Scores(layout, held).figure(observed) for name, held in tasks.items() if len(held)}
    run.cost_per_request, run.latency_p95_ms = (UsageFigure(layout, rows, name).value(observed) for name in TRADED)
    run.currency = observed.currency


def _pairs(ranked: Sequence[RankedRun], layout: Layout, rows: Ints, sides: Mapping[str, Observed]) -> list[RankedPair]:
    ids = list(combinations([run.id for run in ranked], 2))
    overall, paired = Scores(layout, rows), np.isin(layout.everything, rows)
    found = [Evidence(layout, sides[worse], sides[better], paired).difference(overall) for better, worse in ids]
    corrected = holm([1 if each.p is None else each.p for each in found])
    return [
        RankedPair(better=better, worse=worse, difference=difference, corrected_p=p, significant=p < SIGNIFICANCE)
        for (better, worse), difference, p in zip(ids, found, corrected, strict=True)
    ]


def _beats(one: RankedRun, other: RankedRun, weighed: Sequence[str]) -> bool:
    """As good in everything and better in something. What is unknown, or in another currency, beats nothing."""
    ours, theirs = ([-(run.overall.score or 0), *(getattr(run, name) for name in weighed)] for run in (one, other))
    currencies = {run.currency for run in (one, other) if run.cost_per_request}
    if None in ours + theirs or len(currencies) > 1:
        return False
    if "latency_p95_ms" in weighed and isclose(ours[-1], theirs[-1], rel_tol=SAME_LATENCY, abs_tol=SAME_LATENCY_MS):
        ours, theirs = ours[:-1], theirs[:-1]
    return ours != theirs and all(a <= b for a, b in zip(ours, theirs, strict=True))
