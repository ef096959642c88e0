"""Overload detection: which refusals and slow answers were caused by sending too many calls at once.

A load is a number of calls in flight.
"""

from collections import Counter, defaultdict
from math import log
from typing import NamedTuple

from gaugeline.targets.latency import NEGLIGIBLE, RISE, RunningStats

REFUSAL_WEIGHT = 2  # a load is too high when more than one call in three is refused at it
MAX_REFUSED_BELOW = 0.1  # of the calls at lighter loads; more than this means that load is not the cause
MAX_BY_CHANCE = 0.03  # the chance of so many accepted calls at lighter loads, if load made no difference


class RefusalCounts:
    """Counts the calls that a service accepted and refused, by load."""

    def __init__(self) -> None:
        self.accepted: Counter[int] = Counter()
        self.refused: Counter[int] = Counter()

    def overload(self) -> int | None:
        """Return the load from which the service refuses calls, or None if it also refuses calls at lighter loads."""
        threshold, best, balance = None, 0, 0
        for load in sorted(self.accepted.keys() | self.refused.keys(), reverse=True):
            balance += REFUSAL_WEIGHT * self.refused[load] - self.accepted[load]
            if balance > best:
                threshold, best = load, balance
        if threshold is None:
            return None
        accepted = sum(count for load, count in self.accepted.items() if load < threshold)
        refused = sum(count for load, count in self.refused.items() if load < threshold)
        accepted_above, refused_above = self.accepted.total() - accepted, self.refused.total() - refused
        by_chance = (accepted_above / (accepted_above + refused_above)) ** accepted
        return threshold if refused < MAX_REFUSED_BELOW * (accepted + refused) and by_chance < MAX_BY_CHANCE else None


BATCH_SIZE = 500  # answers that are compared with each other; over more, the service itself may change
MIN_TIMED_ANSWERS = 10  # fewer would understate P95
EVIDENCE = 9  # how much better than flat latency a rise must fit, in variances: three standard errors

AnswerKey = tuple[int, int]  # a slot and a repeat


class _Timing(NamedTuple):
    key: AnswerKey
    load: int
    started: float
    log_latency: float
    marked: bool


class OverloadDetector:
    """Finds, after the fact, the answers that `concurrency: auto` requested above the service's capacity.

    All answers at one load are treated alike, so that none is picked for being slow.
    """

    def __init__(self) -> None:
        self._found: list[AnswerKey] = []
        self._batch: list[_Timing] = []

    def add(self, key: AnswerKey, load: int, seconds: float, marked: bool, now: float) -> None:
        """Record an answer's load and latency. `marked` means that it is already known to be above capacity."""
        self._batch.append(_Timing(key, load, now - seconds, log(max(seconds, NEGLIGIBLE)), marked))
        if len(self._batch) == BATCH_SIZE:
            self.overloaded()

    def overloaded(self) -> list[AnswerKey]:
        """Return the answers so far that were above capacity, but were not marked as such."""
        answers, self._batch = self._batch, []
        counted = sorted(each.load for each in answers if not each.marked)
        if len(counted) > MIN_TIMED_ANSWERS and (capacity := _fit_capacity(answers)):
            max_load = max(capacity * RISE, counted[MIN_TIMED_ANSWERS - 1])
            if max_load < counted[-1] and _recovered(answers, max_load):
                self._found += [each.key for each in answers if each.load > max_load and not each.marked]
        return self._found


def _fit_capacity(answers: list[_Timing]) -> int | None:
    """Return the load up to which latency is flat and beyond which it grows in proportion, if there is one."""
    by_load: defaultdict[int, RunningStats] = defaultdict(RunningStats)
    for each in answers:
        by_load[each.load].add(each.log_latency)
    loads = sorted(by_load)
    lighter = [RunningStats()]
    for load in loads:
        lighter.append(lighter[-1] + by_load[load])
    residuals, heavier = {}, RunningStats()  # latencies at heavier loads are divided by their load
    for load, below in zip(reversed(loads), reversed(lighter), strict=False):
        residuals[load] = (below + heavier.shifted(log(load))).variance
        heavier += by_load[load].shifted(-log(load))
    best = min(residuals, key=residuals.__getitem__)
    gain = (residuals[loads[-1]] - residuals[best]) * (len(answers) - 1)
    return best if gain > EVIDENCE * residuals[best] + 1e-9 else None


def _recovered(answers: list[_Timing], max_load: float) -> bool:
    """Return whether calls got faster when the load fell again. If not, the service may be slow at any load."""
    peak = max(each.load for each in answers)
    since = min(each.started for each in answers if each.load > max(peak / 2, max_load))
    return _fit_capacity([each for each in answers if each.started >= since]) is not None
