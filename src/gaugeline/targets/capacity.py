"""The algorithm behind `concurrency: auto`, which finds how many calls a service can work on at once.

Up to its capacity a service's latency is flat, and beyond it latency grows in proportion. So if `high` calls at
once take `slowdown` times as long as fewer do, the capacity is `high / slowdown`. A rise is checked by trying
a lower limit, so a service that has become slower at any load is not mistaken for a full one.
"""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field
from itertools import islice
from math import inf, log, sqrt
from typing import TypeVar

from gaugeline.targets.overload import NEGLIGIBLE, RISE, RunningStats

START = 5
STEP = 1.25  # between the two limits of a comparison
SMALL_STEP = 1.02  # where going too far is refused
SMALL_RISE = 1.06  # acted on if a few calls bear all of it, since they would decide P95
SLOW_CALL = 0.4  # seconds, from which rounds cost enough time to risk larger ramp steps
NARROW_EVIDENCE = 8  # answers for each slot, before a service is believed to have only one or two
SAMPLE = 30  # calls that give a fair mean
MAX_ROUND_SIZE = 300  # calls in a round, however widely their latencies spread
MAX_COOLDOWN = 16  # rounds between two tries of a higher limit
NOISY = 0.05  # relative variance, from which a small step would take too many calls to judge
QUEUE_NOISE = 0.15  # the most relative variance that waiting for one other call explains; more is an outlier
EVEN = 1.2  # calls within this of the quickest took the same time
FEW = 12  # calls

Result = TypeVar("Result")
Search = Generator[None, None, Result]  # yields whenever it waits for the next answer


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
        """Return the number of slots that the burst reveals: that many took equally long, and later ones waited."""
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


@dataclass(slots=True)
class TrackedCall:
    """What the estimator knows about a call in flight."""

    number: int
    started: float
    concurrency: int
    above_safe_limit: bool
    ramp_step: RampStep | None = None


class CapacityEstimator:
    """Adjusts `limit` from the outcomes of calls. It has no clock and does no I/O.

    The search is a generator that is resumed after each answer.
    """

    def __init__(self, most: int) -> None:
        self.most = most
        self.timeout = inf
        self.limit = self._safe_limit = min(START, most)
        self._now = 0.0
        self._round = Round(self.limit)
        self._to_skip = 0
        self._ramp_step: RampStep | None = None
        self._cooldown = 1
        self._unloaded: Round | None = None
        self._stable_limit = 0  # the last limit that lasted a round
        self._trying_higher = False
        self._refused: deque[int] = deque(maxlen=32)
        self._failed: deque[int] = deque(maxlen=32)
        self._begin(self._from_scratch(self.limit))
        self._opening = self._ramp_step

    def start(self, number: int, concurrency: int, now: float) -> TrackedCall:
        """Register a call. Calls are numbered in the order in which they start, and `concurrency` includes this one."""
        if concurrency > self._round.peak:
            self._round.peak = concurrency
        if self._ramp_step:
            self._ramp_step.started[number], self._ramp_step.latencies[number] = now, None
        return TrackedCall(number, now, concurrency, concurrency > self._safe_limit, self._ramp_step)

    def answered(self, call: TrackedCall, first_token: float, latency: float, now: float) -> bool:
        """Record an answer, and return whether its call ran above capacity.

        That is judged by its concurrency and by other calls, never by its own slowness.
        """
        self._now = now
        above = call.above_safe_limit or call.concurrency > self._safe_limit
        if ramp_step := call.ramp_step:
            above = above or (call.concurrency > START and ramp_step.is_overloaded(now, excluding=call.number))
            ramp_step.add(call.number, first_token, latency)
            if ramp_step is self._opening and len(ramp_step.latencies) >= START:
                above |= self._queued_at_opening(ramp_step, call, latency)
        if self._to_skip:
            self._to_skip -= 1
        else:
            self._round.add(first_token, latency)
        next(self._search)
        return above

    def dropped(self, call: TrackedCall) -> None:
        """Forget a call that ended without an answer."""
        if call.ramp_step:
            del call.ramp_step.started[call.number], call.ramp_step.latencies[call.number]

    def refused(self, call: TrackedCall, others: int, rate_limited: bool = True) -> bool:
        """Record a refusal, and return whether the service is full with `others` calls in flight.

        A full service refuses several calls in a row. Fewer refusals are treated as chance.
        """
        failed = self._refused if rate_limited else self._failed
        failed.append(call.number)
        in_a_row = (2 if self._trying_higher else 3) if rate_limited else 5
        starts = range(call.number - in_a_row + 1, call.number + 1)
        if not any(all(start + each in failed for each in range(in_a_row)) for start in starts):
            return False
        if others == 0:  # not about concurrency, such as a limit per minute
            self._begin(self._from_scratch(1))
        elif others < self.limit:
            if self._trying_higher:
                self._cooldown = min(4 * self._cooldown, MAX_COOLDOWN)
            elif others < self._stable_limit:
                self._cooldown = 1
            self._begin(self._under_ceiling(others))
        return True

    def _queued_at_opening(self, opening: RampStep, call: TrackedCall, latency: float) -> bool:
        """Return whether one of the first calls queued, judging by their pattern, as there is no baseline yet."""
        width = opening.even_width()
        if width and width > 1:  # one quick first call is too often chance
            self._opening = None
            self._begin(self._follow(width, None))
        width = width or opening.narrow_width(self._now)
        if not width or call.concurrency <= width:
            return False
        waited = sorted(opening.elapsed(self._now, START))[min(call.concurrency, START) - width - 1]
        return waited > latency / 4  # else it was slow by itself

    def _begin(self, search: Search[None]) -> None:
        self._ramp_step = None
        self._trying_higher = False
        self._search = search
        next(search)

    def _from_scratch(self, level: int) -> Search[None]:
        self._cooldown = 1
        level, base = yield from self._ramp(level)
        yield from self._follow(level, base)

    def _under_ceiling(self, level: int) -> Search[None]:
        """Stay under a limit at which calls were refused. Latency is still watched, as a service may queue first."""
        self._safe_limit = level
        base = self._unloaded or (yield from self._measure(level))
        yield from self._follow(level, base, ceiling=True)

    def _follow(self, level: int, base: Round | None, ceiling: bool = False) -> Search[None]:
        """Stay at `level`. Try a lower limit when latency rises over `base`, and a higher one less and less often."""
        rounds = 0
        while True:
            before = level
            self._safe_limit = level if base else min(level, START)
            self._unloaded = base
            step = STEP if level > 2 * FEW or (base and base.noise < NOISY) else 1.5
            here = yield from self._measure(level, base, step)
            self._stable_limit = level
            rounds += 1
            if base is None or here.slowdown(base) > (SMALL_RISE if here.has_tail(base) else RISE):
                level, base = yield from self._descend(here, base)
            elif rounds >= self._cooldown and here.filled and level < self.most:
                rounds, self._cooldown = 0, min(2 * self._cooldown, MAX_COOLDOWN)
                level, base = yield from self._climb(here, base, SMALL_STEP if ceiling else step)
                if level == before < START and base and base.noise < NOISY:
                    self._cooldown = MAX_COOLDOWN  # with so few slots, one call more makes many wait
                if ceiling:  # the refusals have ended, and may have hidden a queue
                    ceiling, base = False, None
            if not before / STEP < level < before * STEP:
                rounds, self._cooldown = 0, 1

    def _ramp(self, level: int) -> Search[tuple[int, Round | None]]:
        """Multiply the limit until latency rises. Return the level, and a baseline unless the level may be too high."""
        steps: list[RampStep] = []
        size = self.limit = level
        while True:
            ramp_step, slowdown = yield from self._run_ramp_step(size, steps)
            if not steps and (width := ramp_step.narrow_width(self._now)):
                return width, None
            if slowdown > RISE and self.limit > steps[0].round.limit:
                found = yield from self._step_back(ramp_step, slowdown)
                if found:
                    return found
            steps = [*steps[-3:], ramp_step]
            self._unloaded = _pooled(steps)
            elapsed = [took for each in steps for took in each.elapsed(self._now)]
            latency = max(RunningStats.of(elapsed).mean, NEGLIGIBLE)
            if len(steps) == 1:  # the later calls may have queued
                latency = max(min(latency, RunningStats.of(ramp_step.elapsed(self._now, 2)).mean), NEGLIGIBLE)
            level = self.limit
            if level == self.most or (not self._round.filled and len(steps) > 3):  # such as under `rpm`
                return level, _pooled(steps)
            if self._round.filled and (len(steps) > 1 or latency > SLOW_CALL):  # fast calls are measured twice
                factor = 4 if latency > SLOW_CALL and level < 50 else 2
                self.limit = self._above(level, max(min(factor, self.timeout / latency / 2), STEP))
                self._trying_higher = True
            affordable = min(round(self.limit * SLOW_CALL / latency), SAMPLE)
            size = self.limit - level if latency > SLOW_CALL and self.limit > level else max(self.limit, affordable)

    def _run_ramp_step(self, size: int, earlier: list[RampStep]) -> Search[tuple[RampStep, float]]:
        """Watch a burst of `size` calls at the current limit, and return it with its slowdown."""
        self._to_skip = 0
        self._safe_limit = self.most  # until other calls show otherwise, so that a short run keeps its latencies
        self._round = Round(self.limit)
        ramp_step = self._ramp_step = RampStep(Round(self.limit), size, earlier)
        while not (judged := ramp_step.is_mostly_done()):
            usual = ramp_step.base(self._now).mean if self.limit < 100 else 0
            if usual > SLOW_CALL and ramp_step.has_fast_late_call(usual):
                break
            yield
        while not earlier and (width := ramp_step.narrow_width(self._now)):  # it may be chance
            self._safe_limit = width
            if ramp_step.round.first.count >= NARROW_EVIDENCE * width:
                break
            yield
        self._ramp_step = None
        errors = 2.5 if ramp_step.base(self._now).mean > SLOW_CALL else 1.5  # a false alarm costs a few rounds
        return ramp_step, ramp_step.slowdown(self._now, errors=errors) if judged else 1

    def _step_back(self, ramp_step: RampStep, slowdown: float) -> Search[tuple[int, Round | None] | None]:
        """Refine a burst's rough capacity with a round a little above it. Return None if the slowdown was noise."""
        self._trying_higher = False
        rough = self.limit / slowdown
        first, last = ramp_step.baseline_steps[0].round.limit, ramp_step.earlier[-1].round.limit
        if first == ramp_step.baseline_steps[-1].round.limit and slowdown > (self.limit / first) ** 0.5:
            return max(first, round(rough / STEP)), None
        self._safe_limit = max(min(last, round(rough)), first)
        unit = max(round(rough), first)
        high = yield from self._measure(min(self._above(unit, STEP), self.limit), unit=unit)
        base = _pooled(ramp_step.baseline_steps)
        if (slowdown := high.slowdown(base)) == 1:
            return None
        level = max(round(high.limit / slowdown), 1)
        return level, base if level > base.limit * 1.1 else None

    def _climb(self, low: Round, base: Round, step: float) -> Search[tuple[int, Round | None]]:
        """Try limits above `low`, and return the new level and baseline. Two tries with no slowdown start a ramp."""
        for _ in range(2):
            high = self._above(low.limit, step)
            self._safe_limit, self._trying_higher = low.limit, True
            tried = yield from self._measure(high, base, high / low.limit, unit=low.limit)
            self._trying_higher = False
            slowdown = tried.slowdown(low)
            if not tried.filled:
                return low.limit, base
            if slowdown > (high / low.limit) ** 0.3 or high == self.most:
                if low.has_tail(base):
                    return round(low.limit / min(low.slowdown(base), SMALL_RISE)), base
                return high if slowdown == 1 else max(int(high / slowdown / SMALL_STEP), low.limit), base
            low, step = tried, STEP if step < STEP else 1.5
        if low.slowdown(base) > RISE:
            return low.limit, base
        return (yield from self._ramp(low.limit))

    def _descend(self, high: Round, base: Round | None) -> Search[tuple[int, Round]]:
        """Lower the limit while that makes calls faster. Return the level, and a round that was under capacity."""
        level = min(high.limit, high.peak or high.limit)
        step = min(high.slowdown(base) * RISE, 4) if base else STEP if level > FEW else 2
        while level > 1:
            lower = max(min(round(level / step), level - 1), 1)
            low = yield from self._measure(lower, base, level / lower)
            slowdown = high.slowdown(low)
            if slowdown < (level / lower) ** 0.6:
                return round(level / slowdown), low
            if base and low.slowdown(base) == 1:
                return max(round(level / slowdown), lower), low
            self._safe_limit = 1  # fewer calls were faster in proportion, and fewer still may be
            level, high, step = lower, low, min(step * STEP, 2)
        return level, high

    def _measure(self, limit: int, base: Round | None = None, step: float = STEP, unit: int = 0) -> Search[Round]:
        """Run a round at `limit`, until its mean is precise enough to distinguish limits that are `step` apart.

        A queue evens out latencies without making their mean any surer, so the noise is that of `base`, if known.
        A full service answers in waves as large as its capacity, so a round is a multiple of `unit`, the best guess.
        """
        self._to_skip = 0 if limit == self.limit else max(limit, self.limit)  # these ran under the old limit
        self.limit = limit
        measured = self._round = Round(limit)
        unit = unit or limit
        precision = log(max(step, STEP, 1 + 1 / limit)) / 6
        while True:
            for _ in range(unit + self._to_skip):
                yield
            needed = min((base or measured).noise / precision**2, MAX_ROUND_SIZE)
            if measured.first.count >= max(2 * unit, FEW, needed):
                return measured

    def _above(self, level: int, step: float) -> int:
        return min(max(round(level * step), level + 1), self.most)


def _pooled(steps: list[RampStep]) -> Round:
    return sum((each.round for each in steps), Round(0))
