"""Prediction-powered inference: a judge's verdicts on all answers, corrected by people's on a random sample.

The estimate is `trust` times the judge's mean, plus the sample's mean of label minus `trust` times verdict. That is
right whatever `trust` is, so it is set where the variance is least: 1 for a judge that is never wrong, 0 for one that
guesses. As in `means`, each end of an interval supposes one more labelled unit, at that extreme.
"""

import math
from dataclasses import dataclass

import numpy as np

from gaugeline.lib.stats.estimates import ALPHA, TAIL, Change, Estimate, Floats, Ints
from gaugeline.lib.stats.means import NEGLIGIBLE, upper_quantile

SMALLEST_P = 1e-12
_UNSEEN_UNITS = -math.log(TAIL)  # how many an interval leaves room for, of a kind that was not seen


@dataclass(frozen=True)
class Sampled:
    """An entry for each answer. Its weights add up to 1, less the share of answers that are known to fail."""

    unit: Ints
    weight: Floats
    verdict: Floats  # 1 for a pass
    label: Floats  # the share of its reviewers who passed it
    probability: Floats  # of being in the sample; NaN for an answer that is not


@dataclass(frozen=True)
class _Fit:
    value: float
    pulls: Floats  # by unit: its part in the error of `value`
    rise: float  # how far one more labelled unit could move it
    fall: float

    def __sub__(self, other: "_Fit") -> "_Fit":
        moves = max(self.rise, other.fall), max(self.fall, other.rise)
        return _Fit(self.value - other.value, self.pulls - other.pulls, *moves)

    def reach(self, sign: int, tail: float = TAIL) -> float:
        """Of the interval, upward or downward."""
        unseen = self.rise if sign > 0 else self.fall
        pulls = np.append(sign * self.pulls, unseen)
        return max(upper_quantile(unseen, float((pulls**2).sum()), 2 * float((pulls**3).sum()), tail), 0)


def corrected(answers: Sampled) -> Estimate:
    fit = _fit(answers, int(answers.unit.max()) + 1)
    return Estimate(fit.value, max(fit.value - fit.reach(-1), 0), min(fit.value + fit.reach(1), 1))


def corrected_change(base: Sampled, candidate: Sampled) -> Change:
    """Both number their units alike. Their samples may overlap wholly, partly or not at all."""
    units = int(max(base.unit.max(), candidate.unit.max())) + 1
    before, after = _fit(base, units), _fit(candidate, units)
    fit = after - before
    low, high = max(fit.value - fit.reach(-1), -1), min(fit.value + fit.reach(1), 1)
    return Change(before.value, after.value, low, high, _p(fit))


def _fit(answers: Sampled, units: int) -> _Fit:
    held = ~np.isnan(answers.probability)
    whole, judged = answers.weight.sum(), np.average(answers.verdict, weights=answers.weight)
    weight = answers.weight[held] / answers.probability[held]
    weight *= whole / weight.sum()
    trust = _trust(answers.verdict[held], answers.label[held], weight)
    errors = answers.label[held] - trust * answers.verdict[held]
    error = np.average(errors, weights=weight)
    pulls = np.bincount(answers.unit, trust * answers.weight * (answers.verdict - judged), units)
    pulls += np.bincount(answers.unit[held], weight * (errors - error), units)
    heaviest = np.bincount(answers.unit[held], weight).max()
    unseen = heaviest / (1 + heaviest)
    value = float(np.clip(whole * (trust * judged + error), 0, 1))
    # Such a unit would also move the judge's mean, the more so the larger the sample's share of the run.
    overlap = trust * answers.probability[held].min()
    passed, failed = trust - overlap * (1 - judged) + error, overlap * judged + error  # the labels that are expected
    # The farthest unit is one that the judge got wrong, but those are no commoner than its fails, or its passes.
    rise = max(min(unseen * (1 - failed), (1 - judged) / _UNSEEN_UNITS), unseen * (1 - passed))
    fall = max(min(unseen * passed, judged / _UNSEEN_UNITS), unseen * failed)
    return _Fit(value, pulls.astype(float), float(rise), float(fall))


def _trust(verdict: Floats, label: Floats, weight: Floats) -> float:
    """The slope of labels on verdicts. Where the sample's verdicts are all alike, nothing speaks against the judge."""
    apart = weight * (verdict - np.average(verdict, weights=weight))
    spread = float(apart @ verdict)
    return float(np.clip(apart @ label / spread, 0, 1)) if spread > NEGLIGIBLE else 1.0


def _p(fit: _Fit) -> float:
    """The level at which the interval would end at zero."""
    toward_zero, distance = -1 if fit.value > 0 else 1, abs(fit.value)
    if fit.reach(toward_zero, 0.5) >= distance:
        return 1.0
    low, high = (SMALLEST_P, ALPHA) if fit.reach(toward_zero) < distance else (ALPHA, 1.0)
    for _ in range(20):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if fit.reach(toward_zero, middle / 2) < distance else (middle, high)
    return math.sqrt(low * high)
