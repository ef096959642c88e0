"""How a judge's scores move with the length of the answers."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.lib.stats import means
from gaugeline.lib.stats.agreement import rank_correlation, ranks
from gaugeline.lib.stats.estimates import Floats
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.verdicts.models import REQUIREMENT_FAILED, Figure

JUDGING = ("judge", "pairwise")
MOST_BANDS = 5
LEAST_PER_BAND = 10  # cases, on average


@dataclass(frozen=True)
class Band:
    shortest: float  # characters
    longest: float
    cases: int
    figure: Figure


@dataclass(frozen=True)
class ByLength:
    bands: list[Band]  # shortest first
    correlation: float | None  # Spearman's; None if the lengths or the scores are all equal


def judged_by_length(store: Store, run: Run) -> dict[str, ByLength]:
    """For each judged metric. A case counts once, with its mean length and score. Unjudged failures are left out."""
    judged = {name: each for name, each in run.signatures.items() if run.suite.metrics[name].scorer in JUDGING}
    if not judged:
        return {}
    lengths = {(row.slot, row.repeat): row.length for row in ResultQueries.of(store).answer_rows(run)}
    seen: dict[str, defaultdict[int, list[tuple[int, float]]]] = {name: defaultdict(list) for name in judged}
    for row in ResultQueries.of(store).score_rows(run, judged):
        length = lengths.get((row.slot, row.repeat))
        if length and row.value is not None and row.repeat <= run.repeats and row.reason != REQUIREMENT_FAILED:
            seen[row.metric][row.slot].append((length, row.value))
    return {name: _by_length(list(cases.values())) for name, cases in seen.items()}


def _by_length(cases: list[list[tuple[int, float]]]) -> ByLength:
    if not cases:
        return ByLength([], None)
    lengths, scores = np.array([[sum(each) / len(each) for each in zip(*case, strict=True)] for case in cases]).T
    number = min(MOST_BANDS, max(2, len(cases) // LEAST_PER_BAND))
    band_of = (ranks(lengths) * number / len(cases)).astype(int)  # equal lengths share a rank, and so a band
    bands = [_band(lengths[band_of == band], scores[band_of == band]) for band in np.unique(band_of)]
    return ByLength(bands, rank_correlation(lengths, scores))


def _band(lengths: Floats, scores: Floats) -> Band:
    mean = means.mean(scores, np.full(len(scores), 1 / len(scores)))
    figure = Figure(score=100 * mean.value, low=100 * mean.low, high=100 * mean.high)
    return Band(float(lengths.min()), float(lengths.max()), len(scores), figure)
