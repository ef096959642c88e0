"""Weighted means of scores from 0 to 1, over independent units. Weights are positive and add up to 1.

Each end of an interval supposes one more unit, as heavy as the heaviest, that lies at that extreme, and lets all
weights vary at random (Gaffke's bound, here by matching moments). For equal units that pass or fail, that is exactly
Clopper-Pearson. It has width even when all units agree.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy  # it loads `special` on first use

from gaugeline.lib.stats.estimates import ALPHA, TAIL, Change, Estimate, Floats, Ints

NEGLIGIBLE = 1e-12  # a difference this small comes from rounding


def mean(values: Floats, weights: Floats) -> Estimate:
    value = min(float((weights * values).sum()), 1.0)
    return Estimate(value, min(_lowest(values, weights), value), max(1 - _lowest(1 - values, weights), value))


def paired(base: Floats, candidate: Floats, weights: Floats) -> Change:
    differences = candidate - base
    differences[np.abs(differences) < NEGLIGIBLE] = 0
    return Change(
        base=float((weights * base).sum()),
        candidate=float((weights * candidate).sum()),
        low=-_highest_difference(-differences, weights),
        high=_highest_difference(differences, weights),
        p=sign_test(weights * differences),
    ).agreeing()


def sign_test(changes: Floats) -> float:
    """The two-sided chance of so uneven a total, if each change could as well have gone the other way.

    Changes of one size give McNemar's exact test. Others count as fewer, equal changes of the same total and variance.
    """
    gains, losses = changes[changes > 0].sum(), -changes[changes < 0].sum()
    if not gains + losses:
        return 1.0
    size = (changes**2).sum() / (gains + losses)
    return min(1.0, 2 * float(scipy.special.betainc(max(gains, losses) / size, min(gains, losses) / size + 1, 0.5)))


def _moments(values: Floats, weights: Floats, extreme: float) -> tuple[float, float, float]:
    """Mean, variance and third central moment of the randomly weighted mean, with one more unit at `extreme`."""
    values, weights = np.append(values, extreme), np.append(weights, weights.max())
    weights /= weights.sum()
    centre = float((weights * values).sum())
    pulls = weights * (values - centre)
    squares = pulls * pulls
    lumpiness = float((weights * weights).sum())
    third = 2 * float((squares * pulls).sum()) / ((1 + lumpiness) * (1 + 2 * lumpiness))
    return centre, float(squares.sum()) / (1 + lumpiness), third


def _lowest(values: Floats, weights: Floats) -> float:
    centre, variance, _ = _moments(values, weights, 0)
    if centre < NEGLIGIBLE:
        return 0.0
    size = centre * (1 - centre) / variance - 1
    return float(scipy.special.betaincinv(centre * size, (1 - centre) * size, TAIL))


def _highest_difference(differences: Floats, weights: Floats) -> float:
    return min(1.0, upper_quantile(*_moments(differences, weights, 1)))


def upper_quantile(centre: float, variance: float, third: float, tail: float = TAIL) -> float:
    """Of the shifted gamma distribution that has these three moments."""
    spread = math.sqrt(variance)
    skew = third / spread**3 if spread > NEGLIGIBLE else 0
    if abs(skew) < 1e-3:
        reach = scipy.special.ndtri(1 - tail)
    else:
        shape = 4 / skew**2
        reach = (scipy.special.gammaincinv(shape, 1 - tail if skew > 0 else tail) - shape) * skew / 2
    return centre + spread * float(reach)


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
class _Correction:
    value: float
    pulls: Floats  # by unit: its part in the error of `value`
    rise: float  # how far one more labelled unit could move it
    fall: float

    def __sub__(self, other: "_Correction") -> "_Correction":
        moves = max(self.rise, other.fall), max(self.fall, other.rise)
        return _Correction(self.value - other.value, self.pulls - other.pulls, *moves)

    def reach(self, sign: int, tail: float = TAIL) -> float:
        """Of the interval, upward or downward."""
        unseen = self.rise if sign > 0 else self.fall
        pulls = np.append(sign * self.pulls, unseen)
        return max(upper_quantile(unseen, float((pulls**2).sum()), 2 * float((pulls**3).sum()), tail), 0)


def corrected(answers: Sampled) -> Estimate:
    fit = _fit_correction(answers, int(answers.unit.max()) + 1)
    return Estimate(fit.value, max(fit.value - fit.reach(-1), 0), min(fit.value + fit.reach(1), 1))


def corrected_change(base: Sampled, candidate: Sampled) -> Change:
    """Both number their units alike. Their samples may overlap wholly, partly or not at all."""
    units = int(max(base.unit.max(), candidate.unit.max())) + 1
    before, after = _fit_correction(base, units), _fit_correction(candidate, units)
    fit = after - before
    low, high = max(fit.value - fit.reach(-1), -1), min(fit.value + fit.reach(1), 1)
    return Change(before.value, after.value, low, high, _p_value(fit))


def _fit_correction(answers: Sampled, units: int) -> _Correction:
    held = ~np.isnan(answers.probability)
    whole, judged = answers.weight.sum(), np.average(answers.verdict, weights=answers.weight)
    weight = answers.weight[held] / answers.probability[held]
    weight *= whole / weight.sum()
    trust = _judge_weight(answers.verdict[held], answers.label[held], weight)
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
    return _Correction(value, pulls.astype(float), float(rise), float(fall))


def _judge_weight(verdict: Floats, label: Floats, weight: Floats) -> float:
    """The slope of labels on verdicts. Where the sample's verdicts are all alike, nothing speaks against the judge."""
    apart = weight * (verdict - np.average(verdict, weights=weight))
    spread = float(apart @ verdict)
    return float(np.clip(apart @ label / spread, 0, 1)) if spread > NEGLIGIBLE else 1.0


def _p_value(fit: _Correction) -> float:
    """The level at which the interval would end at zero."""
    toward_zero, distance = -1 if fit.value > 0 else 1, abs(fit.value)
    if fit.reach(toward_zero, 0.5) >= distance:
        return 1.0
    low, high = (SMALLEST_P, ALPHA) if fit.reach(toward_zero) < distance else (ALPHA, 1.0)
    for _ in range(20):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if fit.reach(toward_zero, middle / 2) < distance else (middle, high)
    return math.sqrt(low * high)
