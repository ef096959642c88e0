"""What a paired test can find. All of it is by the normal curve, corrected for scores that move in steps."""

import math
from dataclasses import dataclass

from gaugeline.lib.stats.estimates import ALPHA, TAIL, sigmas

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

    def to_show(self, drop: float, level: float) -> "Need":
        return Need(self, drop, sigmas(level) + POWER, self.step)

    def to_exclude(self, room: float) -> "Need":
        return Need(self, room, sigmas(ALPHA), -math.log(TAIL) * self.step)


@dataclass(frozen=True)
class Need:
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
