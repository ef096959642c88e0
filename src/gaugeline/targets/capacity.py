"""`concurrency: auto`: finds how many calls a service can work on at once. It has no clock and does no I/O.

Up to its capacity a service's latency is flat, and beyond it latency grows in proportion. So if `high` calls at
once take `slowdown` times as long as fewer do, the capacity is `high / slowdown`. A rise is checked by trying
a lower limit, so a service that has become slower at any load is not mistaken for a full one.
"""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass
from math import inf, log
from typing import TypeVar

from gaugeline.targets.latency import FEW, NEGLIGIBLE, NOISY, RISE, RampStep, Round, RunningStats

START = 5
STEP = 1.25  # between the two limits of a comparison
SMALL_STEP = 1.02  # where going too far is refused
SMALL_RISE = 1.06  # acted on if a few calls bear all of it, since they would decide P95
SLOW_CALL = 0.4  # seconds, from which rounds cost enough time to risk longer strides
NARROW_EVIDENCE = 8  # answers for each slot, before a service is believed to have only one or two
SAMPLE = 30  # calls that give a fair mean
MAX_ROUND_SIZE = 300  # calls in a round, however widely their latencies spread
MAX_COOLDOWN = 16  # rounds between two tries of a higher limit

Found = TypeVar("Found")
Search = Generator[None, None, Found]  # yields whenever it waits for the next answer


@dataclass(slots=True)
class TrackedCall:
    """One call."""

    number: int
    started: float
    concurrency: int
    above_trusted: bool
    stride: RampStep | None = None


class CapacityEstimator:
    def __init__(self, most: int, timeout: float = inf) -> None:
        self.most = most
        self.timeout = timeout
        self.limit = self._trusted = min(START, most)
        self._now = 0.0
        self._round = Round(self.limit)
        self._to_skip = 0
        self._stride: RampStep | None = None
        self._hold = 1
        self._unloaded: Round | None = None
        self._held = 0  # the last limit that lasted a round
        self._trying_higher = False
        self._refused: deque[int] = deque(maxlen=32)
        self._failed: deque[int] = deque(maxlen=32)
        self._begin(self._from_scratch(self.limit))
        self._opening = self._stride

    def start(self, number: int, concurrency: int, now: float) -> TrackedCall:
        """Calls are numbered in the order in which they start. `concurrency` counts this one."""
        if concurrency > self._round.peak:
            self._round.peak = concurrency
        if self._stride:
            self._stride.started[number], self._stride.latencies[number] = now, None
        return TrackedCall(number, now, concurrency, concurrency > self._trusted, self._stride)

    def answered(self, flight: TrackedCall, first_token: float, latency: float, now: float) -> bool:
        """Whether it ran above capacity, judged by its concurrency and by other calls: slowness alone is no sign."""
        self._now = now
        above = flight.above_trusted or flight.concurrency > self._trusted
        if stride := flight.stride:
            above = above or (flight.concurrency > START and stride.is_crowded(now, but=flight.number))
            stride.add(flight.number, first_token, latency)
            if stride is self._opening and len(stride.latencies) >= START:
                above |= self._queued_at_opening(stride, flight, latency)
        if self._to_skip:
            self._to_skip -= 1
        else:
            self._round.add(first_token, latency)
        next(self._search)
        return above

    def dropped(self, flight: TrackedCall) -> None:
        """It ended with no answer."""
        if flight.stride:
            del flight.stride.started[flight.number], flight.stride.latencies[flight.number]

    def refused(self, flight: TrackedCall, others: int, rate_limited: bool = True) -> bool:
        """Whether the service is full, with `others` in flight. It then fails calls in a row; fewer are chance."""
        failed = self._refused if rate_limited else self._failed
        failed.append(flight.number)
        in_a_row = (2 if self._trying_higher else 3) if rate_limited else 5
        starts = range(flight.number - in_a_row + 1, flight.number + 1)
        if not any(all(start + each in failed for each in range(in_a_row)) for start in starts):
            return False
        if others == 0:  # not about concurrency, such as a limit per minute
            self._begin(self._from_scratch(1))
        elif others < self.limit:
            if self._trying_higher:
                self._hold = min(4 * self._hold, MAX_COOLDOWN)
            elif others < self._held:
                self._hold = 1
            self._begin(self._under_ceiling(others))
        return True

    def _queued_at_opening(self, opening: RampStep, flight: TrackedCall, latency: float) -> bool:
        """The first calls have no lighter load to be compared with, so only their pattern shows a queue."""
        width = opening.even_width()
        if width and width > 1:  # one quick first call is too often chance
            self._opening = None
            self._begin(self._follow(width, None))
        width = width or opening.narrow_width(self._now)
        if not width or flight.concurrency <= width:
            return False
        waited = sorted(opening.so_far(self._now, START))[min(flight.concurrency, START) - width - 1]
        return waited > latency / 4  # else it was slow by itself

    def _begin(self, search: Search[None]) -> None:
        self._stride = None
        self._trying_higher = False
        self._search = search
        next(search)

    def _from_scratch(self, level: int) -> Search[None]:
        self._hold = 1
        level, base = yield from self._ramp(level)
        yield from self._follow(level, base)

    def _under_ceiling(self, level: int) -> Search[None]:
        """A service may queue some calls before it refuses any, so latency is still compared with a lighter load's."""
        self._trusted = level
        base = self._unloaded or (yield from self._measure(level))
        yield from self._follow(level, base, ceiling=True)

    def _follow(self, level: int, base: Round | None, ceiling: bool = False) -> Search[None]:
        """Stays at `level`, tries a lower one when latency rises over `base`, and a higher one ever more rarely."""
        rounds = 0
        while True:
            before = level
            self._trusted = level if base else min(level, START)
            self._unloaded = base
            step = STEP if level > 2 * FEW or (base and base.noise < NOISY) else 1.5
            here = yield from self._measure(level, base, step)
            self._held = level
            rounds += 1
            if base is None or here.slowdown(base) > (SMALL_RISE if here.has_tail(base) else RISE):
                level, base = yield from self._descend(here, base)
            elif rounds >= self._hold and here.filled and level < self.most:
                rounds, self._hold = 0, min(2 * self._hold, MAX_COOLDOWN)
                level, base = yield from self._climb(here, base, SMALL_STEP if ceiling else step)
                if level == before < START and base and base.noise < NOISY:
                    self._hold = MAX_COOLDOWN  # with so few slots, one call more makes many wait
                if ceiling:  # it has lifted, and may have hidden a queue
                    ceiling, base = False, None
            if not before / STEP < level < before * STEP:
                rounds, self._hold = 0, 1

    def _ramp(self, level: int) -> Search[tuple[int, Round | None]]:
        """Multiplies the limit until latency rises. Gives the level, and a base unless the level may be too high."""
        strides: list[RampStep] = []
        size = self.limit = level
        while True:
            stride, slowdown = yield from self._take_stride(size, strides)
            if not strides and (width := stride.narrow_width(self._now)):
                return width, None
            if slowdown > RISE and self.limit > strides[0].round.limit:
                found = yield from self._step_back(stride, slowdown)
                if found:
                    return found
            strides = [*strides[-3:], stride]
            self._unloaded = _pooled(strides)
            latency = max(
                RunningStats.of([took for each in strides for took in each.so_far(self._now)]).mean, NEGLIGIBLE
            )
            if len(strides) == 1:  # the later calls may have queued
                latency = max(min(latency, RunningStats.of(stride.so_far(self._now, 2)).mean), NEGLIGIBLE)
            level = self.limit
            if level == self.most or (not self._round.filled and len(strides) > 3):  # such as under `rpm`
                return level, _pooled(strides)
            if self._round.filled and (len(strides) > 1 or latency > SLOW_CALL):  # quick calls get a second look
                factor = 4 if latency > SLOW_CALL and level < 50 else 2
                self.limit = self._above(level, max(min(factor, self.timeout / latency / 2), STEP))
                self._trying_higher = True
            affordable = min(round(self.limit * SLOW_CALL / latency), SAMPLE)
            size = self.limit - level if latency > SLOW_CALL and self.limit > level else max(self.limit, affordable)

    def _take_stride(self, size: int, earlier: list[RampStep]) -> Search[tuple[RampStep, float]]:
        self._to_skip = 0
        self._trusted = self.most  # until other calls show otherwise, so that a short run keeps its latencies
        self._round = Round(self.limit)
        stride = self._stride = RampStep(Round(self.limit), size, earlier)
        while not (judged := stride.is_mostly_back()):
            usual = stride.base(self._now).mean if self.limit < 100 else 0
            if usual > SLOW_CALL and stride.has_quick_latecomer(usual):
                break
            yield
        while not earlier and (width := stride.narrow_width(self._now)):  # it may be chance
            self._trusted = width
            if stride.round.first.count >= NARROW_EVIDENCE * width:
                break
            yield
        self._stride = None
        errors = 2.5 if stride.base(self._now).mean > SLOW_CALL else 1.5  # a false alarm costs a few rounds
        return stride, stride.slowdown(self._now, errors=errors) if judged else 1

    def _step_back(self, stride: RampStep, slowdown: float) -> Search[tuple[int, Round | None] | None]:
        """A burst gives only a rough capacity, so a round a little above that settles it. None if it was noise."""
        self._trying_higher = False
        rough, first, last = self.limit / slowdown, stride.lightest[0].round.limit, stride.earlier[-1].round.limit
        if first == stride.lightest[-1].round.limit and slowdown > (self.limit / first) ** 0.5:
            return max(first, round(rough / STEP)), None
        self._trusted = max(min(last, round(rough)), first)
        unit = max(round(rough), first)
        high = yield from self._measure(min(self._above(unit, STEP), self.limit), unit=unit)
        base = _pooled(stride.lightest)
        if (slowdown := high.slowdown(base)) == 1:
            return None
        level = max(round(high.limit / slowdown), 1)
        return level, base if level > base.limit * 1.1 else None

    def _climb(self, low: Round, base: Round, step: float) -> Search[tuple[int, Round | None]]:
        """The level that a try above `low` finds, and its base. Two tries with no slowdown start a ramp."""
        for _ in range(2):
            high = self._above(low.limit, step)
            self._trusted, self._trying_higher = low.limit, True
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
        """Lowers the limit while calls get faster for it. Gives the level, and a round under no strain."""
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
            self._trusted = 1  # fewer calls were faster in proportion, and fewer still may be
            level, high, step = lower, low, min(step * STEP, 2)
        return level, high

    def _measure(self, limit: int, base: Round | None = None, step: float = STEP, unit: int = 0) -> Search[Round]:
        """Goes on until the mean is precise enough to tell limits `step` apart.

        A queue evens out latencies without making their mean any surer, so the noise is that of `base`, if known.
        A full service answers in waves as large as its capacity, so a round is a multiple of `unit`, the best guess.
        """
        self._to_skip = 0 if limit == self.limit else max(limit, self.limit)  # these met the old load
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


def _pooled(strides: list[RampStep]) -> Round:
    return sum((each.round for each in strides), Round(0))
