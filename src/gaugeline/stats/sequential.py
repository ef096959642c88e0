"""When a run that may stop early looks at its results."""

import math

import numpy as np

from gaugeline.stats.estimates import Ints

# In passes over the cases: 1.5 is every case once, and half of them twice. Every whole pass ends in a look too.
LOOKS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 1.2, 1.5, 2.5)
FEWEST_UNITS = 50  # a look that would add up to less of a pass is skipped


def schedule(unit: Ints, repeats: int) -> Ints:
    """By case and repeat, the number of the look that first sees the answer. Cases are in their order of asking.

    It depends on no result, so the answers up to any look are a fair sample.
    """
    _, first, index = np.unique(unit, return_index=True, return_inverse=True)
    rank, units = first.argsort().argsort()[index], len(first)
    parts = [look for look in LOOKS if look < repeats and look % 1 * units >= FEWEST_UNITS]
    ends = sorted(math.ceil(look * units) for look in (*parts, *range(1, repeats + 1)))
    return np.searchsorted(ends, rank[:, None] + units * np.arange(repeats), side="right")
