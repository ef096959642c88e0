"""What the methods give: a figure or a difference, each with its 95% interval."""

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
