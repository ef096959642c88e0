"""Agreement between raters, between a judge and human labels, and between two rankings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from gaugeline.lib.stats import resampling
from gaugeline.lib.stats.estimates import TAIL, Estimate, Floats, Ints
from gaugeline.lib.stats.means import mean

AGREEMENT_DRAWS = 2_000
PRIOR = 0.5

Ratings = Mapping[str, bool]  # whether one answer passed, by rater


@dataclass(frozen=True, slots=True)
class Agreement:
    """How well raters agree on pass or fail. Kappa and alpha are None where chance alone gives full agreement."""

    cases: int
    share: Estimate  # the share of all pairs of ratings that agree
    kappa: Estimate | None  # Cohen's; for more raters, the mean over pairs, weighted by shared answers
    alpha: Estimate | None  # Krippendorff's, nominal


def agreement(cases: Iterable[Sequence[Ratings]]) -> Agreement | None:
    """Measure agreement from the ratings of each case's answers. Return None if no answer has two ratings.

    Intervals come from a seeded Bayesian bootstrap over cases. It adds half a case of each of the four ways in which
    two raters can answer (Jeffreys' prior), so an interval has width even when they always agree.
    """
    rated = (tuple(sorted(tuple(sorted(each.items())) for each in case if len(each) > 1)) for case in cases)
    kinds = Counter(filter(None, rated))
    if not kinds:
        return None
    counts = np.array(list(kinds.values()))
    cells: dict[tuple[str, str], dict[int, Floats]] = defaultdict(lambda: defaultdict(lambda: np.zeros(4)))
    tallies = np.zeros((len(kinds), 5))  # ratings, passes, alpha's disagreements, pairs, agreeing pairs
    for kind, answers in enumerate(kinds):
        for ratings in answers:
            size, passes = len(ratings), sum(passed for _, passed in ratings)
            disagreements, pairs = passes * (size - passes), size * (size - 1) / 2
            tallies[kind] += size, passes, disagreements / (size - 1), pairs, pairs - disagreements
            for (one, first_passed), (other, second_passed) in combinations(ratings, 2):
                cells[one, other][kind][2 * first_passed + second_passed] += 1

    random = np.random.default_rng(0)
    drawn_counts = random.gamma(counts, size=(AGREEMENT_DRAWS, len(counts)))
    weights = np.vstack([counts, drawn_counts])  # the first row is the observed data
    prior = np.vstack([np.zeros(4), random.gamma(PRIOR, size=(AGREEMENT_DRAWS, 4))])
    kappas, shared = np.zeros(AGREEMENT_DRAWS + 1), 0.0
    for by_kind in cells.values():
        table = weights[:, list(by_kind)] @ np.array(list(by_kind.values()))
        if not np.isnan((drawn := kappa_of(table + prior / len(cells)))[0]):
            kappas += table[0].sum() * np.nan_to_num(drawn, nan=drawn[0])
            shared += table[0].sum()
    total, passed, disagreed = (weights @ tallies[:, :3] + prior @ [[2, 0, 0], [2, 1, 1], [2, 1, 1], [2, 2, 0]]).T
    varies = 0 < passed[0] < total[0]
    compared, agreed = np.repeat(tallies[:, 3:], counts, axis=0).T
    return Agreement(
        cases=int(counts.sum()),
        share=replace(mean(agreed / compared, compared / compared.sum()), value=float(agreed.sum() / compared.sum())),
        kappa=_estimate(kappas / shared) if shared else None,
        alpha=_estimate(1 - (total - 1) * disagreed / (passed * (total - passed))) if varies else None,
    )


def kappa_of(cells: Floats) -> Floats:
    """Return Cohen's kappa, or NaN.

    The last axis counts: both fail, only the second passes, only the first, both pass.
    """
    neither, second, first, both = np.moveaxis(cells, -1, 0)
    chance = (both + first) * (first + neither) + (both + second) * (second + neither)
    with np.errstate(invalid="ignore"):
        return np.asarray(2 * (both * neither - first * second) / chance)


def _estimate(values: Floats) -> Estimate:
    seen = float(values[0])
    low, high = np.quantile(values[1:], [TAIL, 1 - TAIL])
    return Estimate(seen, min(float(low), seen), max(float(high), seen))


KAPPA_DRAWS = 4_000
_ONE_DISAGREEING, _ONE_AGREEING = np.array([0, 0.5, 0.5, 0]), np.array([0.5, 0, 0, 0.5])


def weighted_share(values: Floats, weight: Floats, unit: Ints) -> Estimate:
    """Return the weighted mean of values from 0 to 1, treating the answers of one unit as a cluster."""
    index = np.unique(unit, return_inverse=True)[1]
    weights = np.bincount(index, weight)
    return mean(np.bincount(index, weight * values) / weights, weights / weights.sum())


def weighted_kappa(verdict: Floats, label: Floats, weight: Floats, unit: Ints) -> Estimate | None:
    """Return Cohen's kappa between verdicts and labels, or None if both always have the same one value.

    The interval lets the units' weights vary at random, with one more unit that disagrees, or agrees.
    """
    index = np.unique(unit, return_inverse=True)[1]
    table = resampling.tabulate(index, (2 * verdict + label).astype(np.intp), weight, (int(index.max()) + 1, 4))
    value = float(kappa_of(table.sum(axis=0)))
    if np.isnan(value):
        return None
    # By kind of unit, so that the same labels in another order give the same interval.
    kinds, counts = np.unique((table / table.sum(axis=1).max()).round(9), axis=0, return_counts=True)
    draws = np.random.default_rng(resampling.SEED).gamma([1, *counts], size=(KAPPA_DRAWS, len(kinds) + 1))
    drawn, unseen = draws[:, 1:] @ kinds, draws[:, :1]
    low = float(np.quantile(kappa_of(drawn + unseen * _ONE_DISAGREEING), TAIL))
    high = float(np.quantile(kappa_of(drawn + unseen * _ONE_AGREEING), 1 - TAIL))
    return Estimate(value, min(low, value), max(high, value))


def ranks(values: Floats) -> Floats:
    """Return ranks that start at 0. Equal values share the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    found: Floats = (np.cumsum(sizes) - (sizes + 1) / 2)[group]
    return found


def rank_correlation(first: Floats, second: Floats) -> float | None:
    """Return Spearman's correlation, or None if either array is constant."""
    return float(np.corrcoef(ranks(first), ranks(second))[0, 1]) if np.ptp(first) and np.ptp(second) else None
