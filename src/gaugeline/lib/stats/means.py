"""Weighted means of scores from 0 to 1, over independent units. Weights are positive and add up to 1.

Each end of an interval supposes one more unit, as heavy as the heaviest, that lies at that extreme, and lets all
weights vary at random (Gaffke's bound, here by matching moments). For equal units that pass or fail, that is exactly
Clopper-Pearson. It has width even when all units agree.
"""

import math

import numpy as np
import scipy  # it loads `special` on first use

from gaugeline.lib.stats.estimates import TAIL, Change, Estimate, Floats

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
