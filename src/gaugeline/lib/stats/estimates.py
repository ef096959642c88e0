"""What the methods give: a figure or a difference, each with its 95% interval."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

ALPHA = 0.05
TAIL = ALPHA / 2

_normal_quantile = NormalDist().inv_cdf


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Change:
    """`low` and `high` bound `delta`; `p` is two-sided."""

    base: float
    candidate: float
    low: float
    high: float
    p: float

    @property
    def delta(self) -> float:
        return self.candidate - self.base

    def agreeing(self) -> "Change":
        """Where the interval and `p` disagree about zero, the end nearer zero moves to where `p` puts it."""
        if (self.p < ALPHA) == (self.low > 0 or self.high < 0):
            return self
        distance = max(_normal_quantile(max(self.p / 2, 1e-300)) / _normal_quantile(TAIL), 0.5)
        near = self.delta * (1 - 1 / distance)
        return replace(self, low=near) if self.delta > 0 else replace(self, high=near)


def sigmas(level: float) -> float:
    """How many standard deviations a two-sided test at `level` demands."""
    return -_normal_quantile(level / 2)


def stretch(level: float) -> float:
    """How much further than a 95% interval one at `level` reaches."""
    return sigmas(level) / sigmas(ALPHA)


def unseen_share(units: int) -> float:
    """How common a kind of unit may be although none was among `units`. About 3.7 / units."""
    return float(1 - TAIL ** (1 / units))


POWER = sigmas(0.4)  # standard deviations to spare, so that a test succeeds four times in five


@dataclass(frozen=True)
class Noise:
    """Of a difference, in its own unit."""

    spread: float  # its standard deviation, if nothing has changed
    seen: float  # its standard error, with the changes that were seen
    step: float = 0  # what one unit is worth, from pass to fail
    grain: float = 0  # what one noisy unit typically adds
    per_answer: float | None = None  # the variance of a run that asks each case once, if repeats tell

    def threshold(self, level: float) -> float:
        """The drop past which noise is significant. Too few noisy units never are."""
        drop = sigmas(level) * self.spread + self.grain
        return drop if drop * self.grain <= self.spread**2 else math.inf

    def detectable(self, level: float) -> float | None:
        """The smallest drop, by units that break outright, that is significant four times in five."""
        z, slack = sigmas(level), POWER * self.spread + self.step
        half = z * z * self.step / 2
        drop = slack + half + math.sqrt(half * half + z * z * (self.spread**2 + slack * self.step))
        if not self.step:
            return drop
        drop = round(math.ceil(drop / self.step) * self.step, 6)
        return drop if drop <= 100 else None

    def to_show(self, drop: float, level: float) -> "PrecisionTarget":
        return PrecisionTarget(self, drop, sigmas(level) + POWER, self.step)

    def to_exclude(self, room: float) -> "PrecisionTarget":
        return PrecisionTarget(self, room, sigmas(ALPHA), -math.log(TAIL) * self.step)


@dataclass(frozen=True)
class PrecisionTarget:
    """That `distance` be at least `errors` standard errors plus `slack`."""

    noise: Noise
    distance: float
    errors: float
    slack: float

    def times_the_cases(self) -> float:
        if self.distance <= 0:
            return math.inf
        reach = self.errors * self.noise.seen
        return ((reach + math.sqrt(reach**2 + 4 * self.distance * self.slack)) / (2 * self.distance)) ** 2

    def met_by(self, repeats: int) -> bool:
        """Repeats shrink only the part of the error that flakiness causes."""
        noise = self.noise
        if not noise.per_answer:
            return False
        variance = max(noise.seen**2 - noise.spread**2, 0) + 2 * noise.per_answer / repeats
        return self.errors * math.sqrt(variance) + self.slack <= self.distance
