"""When a run that may stop early looks at its results, and what those looks cost its intervals."""

import math
from dataclasses import replace

import numpy as np

from gaugeline.lib.stats.estimates import ALPHA, Change, Estimate, Ints, stretch

# In passes over the cases: 1.5 is every case once, and half of them twice. Every whole pass ends in a look too.
LOOKS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 1.2, 1.5, 2.5)
FEWEST_UNITS = 50  # a look that would add up to less of a pass is skipped
LOOK_SHARE = 0.2  # of a chance of error, for one look: noise gets a try at each (Pocock's bound for about ten)
WIDER = stretch(ALPHA * LOOK_SHARE)


def schedule(unit: Ints, repeats: int) -> Ints:
    """By case and repeat, the number of the look that first sees the answer. Cases are in their order of asking.

    It depends on no result, so the answers up to any look are a fair sample.
    """
    _, first, index = np.unique(unit, return_index=True, return_inverse=True)
    rank, units = first.argsort().argsort()[index], len(first)
    parts = [look for look in LOOKS if look < repeats and look % 1 * units >= FEWEST_UNITS]
    ends = sorted(math.ceil(look * units) for look in (*parts, *range(1, repeats + 1)))
    return np.searchsorted(ends, rank[:, None] + units * np.arange(repeats), side="right")


def level_after_looks(found: Estimate, most: float) -> Estimate:
    """Of a figure from 0 to `most`."""
    low, high = (found.value + WIDER * (end - found.value) for end in (found.low, found.high))
    return Estimate(found.value, max(low, 0), min(high, most))


def change_after_looks(found: Change, most: float) -> Change:
    """Likewise. It is significant just where the look's own `p` is small enough to block early."""
    low, high = (found.delta + WIDER * (end - found.delta) for end in (found.low, found.high))
    return replace(found, low=max(low, -most), high=min(high, most), p=min(found.p / LOOK_SHARE, 1)).agreeing()
