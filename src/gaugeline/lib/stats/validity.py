"""How well verdicts match labels, where answers are weighted and the answers to one case go together."""

import numpy as np

from gaugeline.lib.stats import means, resampling
from gaugeline.lib.stats.agreement import kappa_of
from gaugeline.lib.stats.estimates import TAIL, Estimate, Floats, Ints

DRAWS = 4_000
_ONE_DISAGREEING, _ONE_AGREEING = np.array([0, 0.5, 0.5, 0]), np.array([0.5, 0, 0, 0.5])


def share(values: Floats, weight: Floats, unit: Ints) -> Estimate:
    """The mean of values from 0 to 1."""
    index = np.unique(unit, return_inverse=True)[1]
    weights = np.bincount(index, weight)
    return means.mean(np.bincount(index, weight * values) / weights, weights / weights.sum())


def kappa(verdict: Floats, label: Floats, weight: Floats, unit: Ints) -> Estimate | None:
    """Cohen's. None if both sides only ever say the same one thing.

    The interval lets the units' weights vary at random, with one more unit that disagrees, or agrees.
    """
    index = np.unique(unit, return_inverse=True)[1]
    table = resampling.tabulate(index, (2 * verdict + label).astype(np.intp), weight, (int(index.max()) + 1, 4))
    value = float(kappa_of(table.sum(axis=0)))
    if np.isnan(value):
        return None
    # By kind of unit, so that the same labels in another order give the same interval.
    kinds, counts = np.unique((table / table.sum(axis=1).max()).round(9), axis=0, return_counts=True)
    draws = np.random.default_rng(resampling.SEED).gamma([1, *counts], size=(DRAWS, len(kinds) + 1))
    drawn, unseen = draws[:, 1:] @ kinds, draws[:, :1]
    low = float(np.quantile(kappa_of(drawn + unseen * _ONE_DISAGREEING), TAIL))
    high = float(np.quantile(kappa_of(drawn + unseen * _ONE_AGREEING), 1 - TAIL))
    return Estimate(value, min(low, value), max(high, value))
