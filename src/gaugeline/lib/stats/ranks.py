"""Ranks, and Spearman's correlation."""

import numpy as np

from gaugeline.lib.stats.estimates import Floats


def ranks(values: Floats) -> Floats:
    """From 0. Equal values share the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    found: Floats = (np.cumsum(sizes) - (sizes + 1) / 2)[group]
    return found


def rank_correlation(first: Floats, second: Floats) -> float | None:
    """None if the values of either are all equal."""
    return float(np.corrcoef(ranks(first), ranks(second))[0, 1]) if np.ptp(first) and np.ptp(second) else None
