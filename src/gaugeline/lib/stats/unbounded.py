"""Weighted means of numbers that have no bounds, such as step counts, over independent units.

Weights are positive and add up to 1. An interval is Student's, and reaches further on the side of a long tail, where
Student's alone falls short. A single unit shows no spread, so its interval is infinite.
"""

import math

import numpy as np
import scipy  # it loads `special` on first use

from gaugeline.lib.stats.estimates import TAIL, Change, Estimate, Floats
from gaugeline.lib.stats.means import NEGLIGIBLE, sign_test

TAIL_CAUTION = 2  # a sample shows less skew than its population has, most of all when its mean is too near


def mean(values: Floats, weights: Floats) -> Estimate:
    """Return the weighted mean and its interval."""
    value = _average(values, weights)
    if len(values) < 2:
        return Estimate(value, -math.inf, math.inf)
    influence = weights * (values - value)
    if not (largest := float(np.abs(influence).max())):
        return Estimate(value, value, value)
    influence /= largest  # or the powers of very large and very small numbers would overflow or vanish
    units, squares = 1 / float(weights @ weights), float(influence @ influence)
    freedom = max(units - 1, 1)
    error = largest * math.sqrt(squares * (freedom + 1) / freedom)
    t = float(scipy.special.stdtrit(freedom, 1 - TAIL))
    # The first term of the Cornish-Fisher expansion of the t statistic.
    shift = TAIL_CAUTION * float((influence**3).sum()) / squares**1.5 * (2 * t * t + 1) / 6
    shift = min(max(shift, -t), t)
    return Estimate(value, value - error * (t - min(shift, 0)), value + error * (t + max(shift, 0)))


def paired(base: Floats, candidate: Floats, weights: Floats) -> Change:
    """Compare the weighted means of two runs over the same units. The test assumes no distribution."""
    differences = candidate - base
    differences[np.abs(differences) <= NEGLIGIBLE * np.abs(base)] = 0
    before, found = _average(base, weights), mean(differences, weights)
    after = _average(candidate, weights) if differences.any() else before
    p = sign_test(weights * differences / (np.abs(differences).max() or 1))
    return Change(before, after, found.low, found.high, p).aligned_with_p()


def _average(values: Floats, weights: Floats) -> float:
    """Return the mean without the noise of its last digits, so that the mean of many threes is 3."""
    return float(f"{weights @ values:.14g}") + 0.0
