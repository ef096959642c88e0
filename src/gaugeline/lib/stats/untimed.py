"""Decides which of the answers that were marked as above capacity are really left out of the latency figures.

A mark is an estimate, and leaving slow answers out can pass a slow release. So in doubt, a latency counts.
"""

import numpy as np

from gaugeline.lib.stats.estimates import Mask

OPENING = 5  # the calls with which `concurrency: auto` starts, before it knows anything of the service
ENOUGH_FOLLOWERS = 10


def left_out(marked: Mask) -> Mask:
    """Takes the marks of a run's successful answers, in the order in which they were asked.

    A service that turns slow at every load looks overloaded at first. Only later answers can show that it stayed slow,
    so a mark holds only if as many unmarked answers follow it as precede it, or else `ENOUGH_FOLLOWERS`.
    """
    if marked.sum() > max(len(marked) / 2, OPENING):  # the others would be the lucky few
        return np.zeros_like(marked)
    before = np.cumsum(~marked)
    followed = (~marked).sum() - before >= np.minimum(before, ENOUGH_FOLLOWERS)
    followed[:OPENING] = True
    confirmed: Mask = marked & followed & (~marked).any()
    return confirmed
