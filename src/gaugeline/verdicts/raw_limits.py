"""Decide whether a raw metric is clearly worse. Its unit is unknown, so the baseline sets the scale."""

import math

import numpy as np
import scipy

from gaugeline.lib.stats.estimates import ALPHA, TAIL, Floats
from gaugeline.lib.stats.means import sign_test

# Shares of the baseline's mean magnitude.
NOTICEABLE_CHANGE = 0.2  # if significant among all the figures that are watched
LARGE_CHANGE = 0.5  # on weaker evidence
LEAST_SPREAD = 0.05  # a few values may be equal by chance

OUTLYING = 3  # times the margin of error that the baseline's own spread gives
FEW_UNITS = 3
MOST = 0.6  # in a small suite, the evidence of this share of its cases all changing alike is enough


def is_clearly_worse(before: Floats, after: Floats, p: float, watched: int, is_whole: bool) -> bool:
    """Compare two runs' values by sampling unit, where higher is worse. `p` is that of their means.

    `watched` figures share the chance of a false alarm. `is_whole` is false for the figure of one task.
    """
    changes, units = after - before, len(before)
    size, harm, sharing = float(np.abs(before).mean()), float(changes.mean()), 1 if is_whole else watched
    if harm <= 0 or harm < NOTICEABLE_CHANGE * size * (1 - 1e-9):
        return False
    # A long tail drowns a change in the mean, but not the changes relative to each case's own size.
    relative = changes / np.maximum(np.abs(before) + np.abs(after), np.finfo(float).tiny)
    p = min(p, sign_test(relative)) if relative.sum() > 0 else p
    if p < ALPHA / watched:
        return True
    if harm < LARGE_CHANGE * size or not (is_whole or units >= FEW_UNITS):
        return False
    if not size:  # a count of rare events, such as tool errors
        return is_whole and int((changes > 0).sum()) >= min(FEW_UNITS, units)
    # A few cases cannot reach significance, even if they all get worse. Nor can a few runaway cases among many.
    if units >= FEW_UNITS and p < 2 * 0.5 ** (MOST * units) / sharing:
        return True
    beyond = harm if is_whole else float(np.median(changes))  # among many tasks, some will have an outlier
    return beyond > OUTLYING * size * _margin_of_error(before / size, TAIL / sharing)


def _margin_of_error(values: Floats, tail: float) -> float:
    """Return how far the means of two samples may differ by chance, going by one whose mean magnitude is 1."""
    spread = max(float(values.std(ddof=1)) if len(values) > 1 else 0, LEAST_SPREAD)
    spread *= max(spread, 1)  # a long tail has outliers of its own
    return float(scipy.special.stdtrit(max(len(values) - 1, 2), 1 - tail)) * spread * math.sqrt(2 / len(values))
