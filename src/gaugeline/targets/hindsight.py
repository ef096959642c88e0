"""Finds, once they are back, the answers that `auto` asked above capacity before it could know.

A load is a number of calls in flight. All answers at one load share their fate, so none is picked for being slow.
"""

from collections import defaultdict
from math import log
from typing import NamedTuple

from gaugeline.targets.rounds import NEGLIGIBLE, RISE, Spread

STRETCH = 500  # answers that are compared with each other; over a longer one the service itself may change
LEAST_KEPT = 10  # fewer would understate P95
EVIDENCE = 9  # by which a rise must fit better than none, in variances: three standard errors

Place = tuple[int, int]  # a slot and a repeat


class _Timed(NamedTuple):
    place: Place
    load: int
    started: float
    slowness: float  # the logarithm of its latency
    marked: bool


class Hindsight:
    def __init__(self) -> None:
        self._found: list[Place] = []
        self._stretch: list[_Timed] = []

    def add(self, workspace: Place, load: int, seconds: float, marked: bool, now: float) -> None:
        self._stretch.append(_Timed(workspace, load, now - seconds, log(max(seconds, NEGLIGIBLE)), marked))
        if len(self._stretch) == STRETCH:
            self.overloaded()

    def overloaded(self) -> list[Place]:
        """Those so far that were not marked, and should be."""
        answers, self._stretch = self._stretch, []
        counted = sorted(each.load for each in answers if not each.marked)
        if len(counted) > LEAST_KEPT and (capacity := _capacity(answers)):
            most = max(capacity * RISE, counted[LEAST_KEPT - 1])
            if most < counted[-1] and _recovered(answers, most):
                self._found += [each.place for each in answers if each.load > most and not each.marked]
        return self._found


def _capacity(answers: list[_Timed]) -> int | None:
    """The load up to which latency is flat and beyond which it grows in proportion, if that clearly fits best."""
    by_load: defaultdict[int, Spread] = defaultdict(Spread)
    for each in answers:
        by_load[each.load].add(each.slowness)
    loads = sorted(by_load)
    lighter = [Spread()]
    for load in loads:
        lighter.append(lighter[-1] + by_load[load])
    misfits, heavier = {}, Spread()  # the heavier are divided by their load
    for load, below in zip(reversed(loads), reversed(lighter), strict=False):
        misfits[load] = (below + heavier.shifted(log(load))).variance
        heavier += by_load[load].shifted(-log(load))
    best = min(misfits, key=misfits.__getitem__)
    gain = (misfits[loads[-1]] - misfits[best]) * (len(answers) - 1)
    return best if gain > EVIDENCE * misfits[best] + 1e-9 else None


def _recovered(answers: list[_Timed], most: float) -> bool:
    """Whether calls got quicker when the load fell again. Else the service may have turned slow at any load."""
    peak = max(each.load for each in answers)
    since = min(each.started for each in answers if each.load > max(peak / 2, most))
    return _capacity([each for each in answers if each.started >= since]) is not None
