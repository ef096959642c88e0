"""Latency statistics of calls at one concurrency, for the capacity estimator. Times are in seconds."""

from dataclasses import dataclass, field
from itertools import islice
from math import sqrt
from operator import mul

RISE = 1.15  # a slowdown that is acted on
NOISY = 0.05  # relative variance, from which a small step would take too many calls to judge
QUEUE_NOISE = 0.15  # the most relative variance that waiting for one other call explains; more is an outlier
EVEN = 1.2  # calls within this of the quickest took the same time
FEW = 12  # calls
NEGLIGIBLE = 0.01  # below this, latency is mostly our own event loop, and no faster for fewer calls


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


@dataclass(slots=True)
class Round:
    """The latencies of calls at one concurrency limit.

    The time to the first token is tracked separately: queueing shows there, and the answer's length adds no noise.
    """

    limit: int
    first: RunningStats = field(default_factory=RunningStats)  # the whole call, if it is not streamed
    rest: RunningStats = field(default_factory=RunningStats)
    peak: int = 0  # the most calls that really were in flight

    def add(self, first: float, whole: float) -> None:
        self.first.add(first)
        self.rest.add(whole - first)

    def __add__(self, other: "Round") -> "Round":
        return Round(other.limit, self.first + other.first, self.rest + other.rest, other.peak)

    @property
    def mean(self) -> float:
        return self.first.mean + self.rest.mean

    @property
    def filled(self) -> bool:
        return self.peak >= self.limit

    @property
    def noise(self) -> float:
        """The variance of the part that shows queueing, relative to the whole."""
        return self.first.variance / max(self.mean, NEGLIGIBLE) ** 2

    def has_tail(self, base: "Round") -> bool:
        """Return whether latencies that were uniform in `base` now vary, which means that some calls are queueing."""
        return base.noise < NOISY and 4 * base.noise + 0.005 < self.noise < QUEUE_NOISE

    def slowdown(self, base: "Round") -> float:
        """Return how many times as long its calls took as those of `base`, ignoring noise. It is at least 1."""
        rise = self.first.rise_over(base.first, 0 if self.has_tail(base) else 1.5) + self.rest.rise_over(base.rest, 3)
        unloaded = self.mean - rise if rise else base.mean
        return max((unloaded + rise) / max(unloaded, NEGLIGIBLE), 1)


@dataclass(slots=True)
class RampStep:
    """The calls that started at one limit while the limit was being ramped up.

    It is judged by its first `size` calls, the burst, before the slowest finish. Unfinished calls count at their age.
    """

    round: Round
    size: int
    earlier: list["RampStep"]
    started: dict[int, float] = field(default_factory=dict)  # start times of unfinished calls, by call number
    latencies: dict[int, float | None] = field(default_factory=dict)  # in the order of starting
    most_overtaken: int = 0

    @property
    def baseline_steps(self) -> list["RampStep"]:
        """The earlier steps to compare with. The last is left out if possible, as it may have been over capacity."""
        return self.earlier[:-1] if sum(len(each.latencies) for each in self.earlier[:-1]) >= FEW else self.earlier

    def add(self, number: int, first_token: float, latency: float) -> None:
        del self.started[number]
        self.latencies[number] = latency
        self.round.add(first_token, latency)
        if self.most_overtaken < 2:
            self.most_overtaken = max(self.most_overtaken, sum(other < number for other in self.started))

    def elapsed(self, now: float, most: int | None = None, excluding: int | None = None) -> list[float]:
        """Return the latency, or else the age, of each of the first `most` calls."""
        return [self._elapsed(number, now) for number in islice(self.latencies, most) if number != excluding]

    def _elapsed(self, number: int, now: float) -> float:
        took = self.latencies[number]
        return now - self.started[number] if took is None else took

    def base(self, now: float) -> RunningStats:
        return RunningStats.of([latency for each in self.baseline_steps for latency in each.elapsed(now, 100)])

    def is_mostly_done(self) -> bool:
        return sum(took is not None for took in islice(self.latencies.values(), self.size)) >= 0.8 * self.size

    def has_fast_late_call(self, usual: float) -> bool:
        """Return whether one of the burst's last calls finished early, so those before it met no queue."""
        last = islice(self.latencies.values(), self.size * 3 // 4, self.size)
        return any(took is not None and took < 0.6 * usual for took in last)

    def slowdown(self, now: float, excluding: int | None = None, errors: float = 2.5) -> float:
        base, burst = self.base(now), RunningStats.of(self.elapsed(now, self.size, excluding))
        return max((base.mean + burst.rise_over(base, errors)) / max(base.mean, NEGLIGIBLE), 1)

    def is_overloaded(self, now: float, excluding: int) -> bool:
        """Return whether the calls other than `excluding` show overload."""
        base = self.base(now)
        if not base.count:
            return False
        late = RISE * base.mean + 3 * sqrt(base.variance) + NEGLIGIBLE
        overdue = sum(latency > late for latency in self.elapsed(now, self.size, excluding))
        if overdue > max(self.size / 5, 2) or self.slowdown(now, excluding) > RISE:
            return True
        if sqrt(base.variance) > (EVEN - 1) / 2 * base.mean:
            return False
        # Where calls take the same time, a neighbour that took twice as long has waited for a slot.
        near = [each for each in (excluding - 1, excluding + 1) if each in self.latencies]
        return any(_waited_once(self._elapsed(each, now), base.mean) for each in near)

    def even_width(self) -> int | None:
        """Return the number of slots that the first calls reveal: that many took equally long, and the next ones
        waited.
        """
        burst = list(islice(self.latencies.values(), self.size))
        usual = min(filter(None, burst), default=0)
        width = sum(took is not None and took < EVEN * usual for took in burst)
        waited = [took for took in burst[width : 2 * width] if took is not None]
        return width if waited and all(_waited_once(took, usual) for took in waited) else None

    def narrow_width(self, now: float) -> int | None:
        """Return 1 or 2 if the service seems to have that many slots: later calls wait, and none overtakes two."""
        latencies = self.elapsed(now, self.size)
        if self.most_overtaken > 1 or len(latencies) < 5:
            return None
        quicker, slower = sorted(latencies[:2])
        later = [took for took in islice(self.latencies.values(), self.size, None) if took is not None]
        if min(latencies[3:] + later) < 1.6 * max(quicker, NEGLIGIBLE):
            return None
        return 2 if self.most_overtaken or slower < 1.1 * quicker else 1


def _waited_once(latency: float, usual: float) -> bool:
    """Return whether a latency is about twice the usual one, as after waiting for one other call."""
    return usual > NEGLIGIBLE and 1.7 * usual < latency < 2.4 * usual
