"""Overload detection: which refusals and slow answers were caused by sending too many calls at once.

A load is a number of calls in flight. Times are in seconds.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import log, sqrt
from operator import mul
from typing import NamedTuple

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


RISE = 1.15  # a slowdown that is acted on
NEGLIGIBLE = 0.01  # below this, latency is mostly our own event loop, and no faster for fewer calls
BATCH_SIZE = 500  # answers that are compared with each other; over more, the service itself may change
MIN_TIMED_ANSWERS = 10  # fewer would understate P95
EVIDENCE = 9  # how much better than flat latency a rise must fit, in variances: three standard errors

AnswerKey = tuple[int, int]  # a slot and a repeat


@dataclass(slots=True)
class RunningStats:
    """The count, mean and variance of values that arrive one at a time."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: list[float]) -> "RunningStats":
        return cls(len(values), sum(values), sum(map(mul, values, values)))

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value
        self.squares += value * value

    def __add__(self, other: "RunningStats") -> "RunningStats":
        return RunningStats(self.count + other.count, self.total + other.total, self.squares + other.squares)

    def shifted(self, by: float) -> "RunningStats":
        squares = self.squares + by * (2 * self.total + by * self.count)
        return RunningStats(self.count, self.total + by * self.count, squares)

    @property
    def mean(self) -> float:
        return self.total / max(self.count, 1)

    @property
    def variance(self) -> float:
        return max(self.squares - self.total * self.mean, 0) / max(self.count - 1, 1)

    def rise_over(self, other: "RunningStats", errors: float) -> float:
        """Return the difference of the means, or 0 if it is within `errors` standard errors."""
        if not (self.count and other.count):
            return 0
        # A few calls understate their own spread, so both sides take the wider, relative to their means.
        relative = max(each.variance / max(each.mean, NEGLIGIBLE) ** 2 for each in (self, other))
        error = sqrt(relative * self.mean * other.mean * (1 / self.count + 1 / other.count))
        rise = self.mean - other.mean
        return rise if abs(rise) > errors * error else 0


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
