"""Tells a service that refuses calls because it is full from one that refuses them at any load."""

from collections import Counter, defaultdict
from math import log
from typing import NamedTuple

from gaugeline.targets.latency import NEGLIGIBLE, RISE, RunningStats

REFUSAL_WEIGHT = 2  # a load is too high when more than one call in three is refused at it
MAX_REFUSED_BELOW = 0.1  # of the calls at lighter loads; more than this means that load is not the cause
MAX_BY_CHANCE = 0.03  # that so many calls at lighter loads were accepted, if load made no difference


class RefusalCounts:
    """How many calls a service accepted and refused, by the number of our calls in flight."""

    def __init__(self) -> None:
        self.accepted: Counter[int] = Counter()
        self.refused: Counter[int] = Counter()

    def overload(self) -> int | None:
        """The load from which the service refuses calls, provided that it accepts nearly all calls below it."""
        threshold, best, balance = None, 0, 0
        for load in sorted(self.accepted.keys() | self.refused.keys(), reverse=True):
            balance += REFUSAL_WEIGHT * self.refused[load] - self.accepted[load]
            if balance > best:
                threshold, best = load, balance
        if threshold is None:
            return None
        accepted, refused = (
            sum(count for load, count in counts.items() if load < threshold) for counts in (self.accepted, self.refused)
        )
        accepted_above, refused_above = self.accepted.total() - accepted, self.refused.total() - refused
        by_chance = (accepted_above / (accepted_above + refused_above)) ** accepted
        return threshold if refused < MAX_REFUSED_BELOW * (accepted + refused) and by_chance < MAX_BY_CHANCE else None


BATCH_SIZE = 500  # answers that are compared with each other; over a longer one the service itself may change
MIN_TIMED_ANSWERS = 10  # fewer would understate P95
EVIDENCE = 9  # by which a rise must fit better than none, in variances: three standard errors

AnswerKey = tuple[int, int]  # a slot and a repeat


class _Timing(NamedTuple):
    place: AnswerKey
    load: int
    started: float
    slowness: float  # the logarithm of its latency
    marked: bool


class OverloadDetector:
    def __init__(self) -> None:
        self._found: list[AnswerKey] = []
        self._stretch: list[_Timing] = []

    def add(self, workspace: AnswerKey, load: int, seconds: float, marked: bool, now: float) -> None:
        self._stretch.append(_Timing(workspace, load, now - seconds, log(max(seconds, NEGLIGIBLE)), marked))
        if len(self._stretch) == BATCH_SIZE:
            self.overloaded()

    def overloaded(self) -> list[AnswerKey]:
        """Those so far that were not marked, and should be."""
        answers, self._stretch = self._stretch, []
        counted = sorted(each.load for each in answers if not each.marked)
        if len(counted) > MIN_TIMED_ANSWERS and (capacity := _fit_capacity(answers)):
            most = max(capacity * RISE, counted[MIN_TIMED_ANSWERS - 1])
            if most < counted[-1] and _recovered(answers, most):
                self._found += [each.place for each in answers if each.load > most and not each.marked]
        return self._found


def _fit_capacity(answers: list[_Timing]) -> int | None:
    """The load up to which latency is flat and beyond which it grows in proportion, if that clearly fits best."""
    by_load: defaultdict[int, RunningStats] = defaultdict(RunningStats)
    for each in answers:
        by_load[each.load].add(each.slowness)
    loads = sorted(by_load)
    lighter = [RunningStats()]
    for load in loads:
        lighter.append(lighter[-1] + by_load[load])
    misfits, heavier = {}, RunningStats()  # the heavier are divided by their load
    for load, below in zip(reversed(loads), reversed(lighter), strict=False):
        misfits[load] = (below + heavier.shifted(log(load))).variance
        heavier += by_load[load].shifted(-log(load))
    best = min(misfits, key=misfits.__getitem__)
    gain = (misfits[loads[-1]] - misfits[best]) * (len(answers) - 1)
    return best if gain > EVIDENCE * misfits[best] + 1e-9 else None


def _recovered(answers: list[_Timing], most: float) -> bool:
    """Whether calls got quicker when the load fell again. Else the service may have turned slow at any load."""
    peak = max(each.load for each in answers)
    since = min(each.started for each in answers if each.load > max(peak / 2, most))
    return _fit_capacity([each for each in answers if each.started >= since]) is not None
