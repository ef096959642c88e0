"""How far a raw metric must worsen to count as clearly worse. Its unit is unknown, so the baseline sets the scale."""

import math

import numpy as np
import scipy

from gaugeline.lib.stats.estimates import ALPHA, TAIL, Floats

# Shares of the baseline's mean magnitude.
NOTICEABLE_CHANGE = 0.2  # if significant among all the figures that are watched
LARGE_CHANGE = 0.5  # on weaker evidence
LEAST_SPREAD = 0.05  # a few values may be equal by chance

OUTLYING = 3  # times the margin of error that the baseline's own spread gives
THREE_OF_THREE = 0.26  # just over the p-value of three equal changes in one direction
UNEVEN = 0.7  # changes of unequal size count as about this share of as many equal ones


def raw_limits(baseline: Floats, watched: int, *, is_whole: bool) -> list[tuple[float, float | None]]:
    """Return each amount that is too much, with the bound on `p` that goes with it, if any.

    `baseline` has a value for each sampling unit, and `watched` figures share the chance of a false alarm.
    """
    size, units = float(np.abs(baseline).mean()), len(baseline)
    sharing = 1 if is_whole else watched
    if not size:  # a count of rare events, such as tool errors
        return [(0, THREE_OF_THREE / sharing)]
    limits: list[tuple[float, float | None]] = [(NOTICEABLE_CHANGE * size, ALPHA / watched)]
    if units >= 3:  # a few cases cannot reach significance, even if they all get worse
        limits.append((LARGE_CHANGE * size, 2 * 0.5 ** (UNEVEN * units) / sharing))
    if units >= 3 or is_whole:  # nor can a few runaway cases among many
        spread = max(float((baseline / size).std(ddof=1)) if units > 1 else 0, LEAST_SPREAD)
        spread *= max(spread, 1)  # a long tail has outliers of its own
        margin = float(scipy.special.stdtrit(max(units - 1, 2), 1 - TAIL / sharing)) * spread * math.sqrt(2 / units)
        limits.append((max(LARGE_CHANGE, OUTLYING * margin) * size, None))
    return limits
