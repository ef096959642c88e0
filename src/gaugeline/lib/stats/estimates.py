"""Estimates and differences with 95% intervals, and the power of a paired test.

Power is computed by the normal approximation, corrected for scores that move in steps.
"""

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
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Change:
    """The difference between two runs. `low` and `high` bound `delta`, and `p` is two-sided."""

    base: float
    candidate: float
    low: float
    high: float
    p: float

    @property
    def delta(self) -> float:
        return self.candidate - self.base

    def aligned_with_p(self) -> "Change":
        """Return a copy whose interval excludes zero exactly when `p` is significant, by moving the end nearer zero."""
        if (self.p < ALPHA) == (self.low > 0 or self.high < 0):
            return self
        distance = max(_normal_quantile(max(self.p / 2, 1e-300)) / _normal_quantile(TAIL), 0.5)
        near = self.delta * (1 - 1 / distance)
        return replace(self, low=near) if self.delta > 0 else replace(self, high=near)


def critical_z(level: float) -> float:
    """Return the critical z value of a two-sided test at `level`."""
    return -_normal_quantile(level / 2)


def width_ratio(level: float) -> float:
    """Return how many times wider than a 95% interval an interval at `level` is."""
    return critical_z(level) / critical_z(ALPHA)


def unseen_share(units: int) -> float:
    """Return the upper bound on the rate of something that none of `units` showed. It is about 3.7 / units."""
    return float(1 - TAIL ** (1 / units))


POWER = critical_z(0.4)  # the z value for 80% power


@dataclass(frozen=True)
class Noise:
    """The random variation of a difference, in the unit of that difference."""

    spread: float  # its standard deviation, if nothing has changed
    seen: float  # its standard error, with the changes that were seen
    step: float = 0  # what one unit is worth, from pass to fail
    grain: float = 0  # what one noisy unit typically adds
    per_answer: float | None = None  # the variance of a run with one answer per case, if repeats show it

    def threshold(self, level: float) -> float:
        """Return the smallest drop that is significant at `level`. It is infinite if too few units vary."""
        drop = critical_z(level) * self.spread + self.grain
        return drop if drop * self.grain <= self.spread**2 else math.inf

    def detectable(self, level: float) -> float | None:
        """Return the smallest drop that is detected with 80% power, if it comes from units going from pass to fail."""
        z, slack = critical_z(level), POWER * self.spread + self.step
        half = z * z * self.step / 2
        drop = slack + half + math.sqrt(half * half + z * z * (self.spread**2 + slack * self.step))
        if not self.step:
            return drop
        drop = round(math.ceil(drop / self.step) * self.step, 6)
        return drop if drop <= 100 else None

    def target_to_detect(self, drop: float, level: float) -> "PrecisionTarget":
        """Return the precision that is needed to detect `drop` with 80% power."""
        return PrecisionTarget(self, drop, critical_z(level) + POWER, self.step)

    def target_to_exclude(self, room: float) -> "PrecisionTarget":
        """Return the precision that is needed for the 95% interval to reach no further than `room`."""
        return PrecisionTarget(self, room, critical_z(ALPHA), -math.log(TAIL) * self.step)


@dataclass(frozen=True)
class PrecisionTarget:
    """The requirement that `distance` is at least `errors` standard errors plus `slack`."""

    noise: Noise
    distance: float
    errors: float
    slack: float

    def case_multiplier(self) -> float:
        """Return the factor by which the number of cases must grow to meet the requirement."""
        if self.distance <= 0:
            return math.inf
        reach = self.errors * self.noise.seen
        return ((reach + math.sqrt(reach**2 + 4 * self.distance * self.slack)) / (2 * self.distance)) ** 2

    def met_by(self, repeats: int) -> bool:
        """Return whether this many repeats meet it. They shrink only the part of the error that flakiness causes."""
        noise = self.noise
        if not noise.per_answer:
            return False
        variance = max(noise.seen**2 - noise.spread**2, 0) + 2 * noise.per_answer / repeats
        return self.errors * math.sqrt(variance) + self.slack <= self.distance
