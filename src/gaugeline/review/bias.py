"""Where a judge goes wrong: with the length of an answer, its place in a pair, and its own confidence."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaugeline.lib.stats import agreement
from gaugeline.lib.stats.agreement import rank_correlation, ranks
from gaugeline.lib.stats.estimates import ALPHA, Floats, Ints, sigmas
from gaugeline.lib.stats.means import sign_test
from gaugeline.review.audit_shapes import (
    Confidence,
    ConfidenceBand,
    Confusion,
    LengthBand,
    LengthBias,
    Match,
    PositionBias,
)

FEWEST = 10  # labelled answers in a band of lengths
MOST_BANDS = 4
SHUFFLES = 1_999
FEWEST_OF_EACH = 5  # right and wrong verdicts, to say anything of confidence
CONFIDENCE_EDGES = (0, 0.7, 0.85, 0.95, math.inf)


class Orders(NamedTuple):
    """One judge on one pair: what each order's verdict is worth to the run's answer. NaN for none."""

    given: float
    swapped: float
    label: float
    unit: int


def match(verdict: Floats, label: Floats, weight: Floats | None, unit: Ints) -> Match:
    if not len(verdict):
        return Match()
    weight = np.ones(len(verdict)) if weight is None else weight
    accuracy = agreement.weighted_share((verdict == label).astype(float), weight, unit)
    both_fail, too_harsh, too_kind, both_pass = np.bincount((2 * verdict + label).astype(int), minlength=4).tolist()
    found = Match(
        labelled=len(verdict),
        accuracy=round(accuracy.value, 12),
        accuracy_low=accuracy.low,
        accuracy_high=accuracy.high,
        confusion=Confusion(both_pass=both_pass, both_fail=both_fail, too_kind=too_kind, too_harsh=too_harsh),
    )
    if kappa := agreement.weighted_kappa(verdict, label, weight, unit):
        found.kappa, found.kappa_low, found.kappa_high = kappa.value, kappa.low, kappa.high
    return found


def by_length(lengths: Floats, verdict: Floats, label: Floats, unit: Ints) -> LengthBias | None:
    """Long answers may well be better, so the judge is only held to what people made of the same ones."""
    if len(lengths) < 2 * FEWEST:
        return None
    band_of = (ranks(lengths) * min(MOST_BANDS, len(lengths) // FEWEST) / len(lengths)).astype(int)
    bands = [
        LengthBand(
            shortest=int(lengths[held].min()),
            longest=int(lengths[held].max()),
            labelled=int(held.sum()),
            judge_passes=float(verdict[held].mean()),
            people_pass=float(label[held].mean()),
        )
        for held in (band_of == band for band in np.unique(band_of))
    ]
    # A judge can be too kind only to a bad answer, so answers are compared with others of the same label.
    once = np.unique(unit, return_index=True)[1]  # one answer of each case
    label = label[once]
    length, passed = (_within(label, each) for each in (ranks(lengths[once]), verdict[once]))
    if not (scale := math.sqrt(float(length @ length) * float(passed @ passed))):
        return LengthBias(bands=bands, correlation=None, p=None, favours=None)
    correlation = float(length @ passed) / scale
    chance, groups = np.random.default_rng(0), (label == 0, label == 1)
    shuffled = np.array(
        [sum(length[each] @ chance.permutation(passed[each]) for each in groups) for _ in range(SHUFFLES)]
    )
    p = (1 + int((np.abs(shuffled) >= abs(correlation) * scale * (1 - 1e-9)).sum())) / (1 + SHUFFLES)
    favours = None if p >= ALPHA else "long" if correlation > 0 else "short"
    return LengthBias(bands=bands, correlation=correlation, p=p, favours=favours)


def by_position(pairs: Sequence[Orders]) -> PositionBias | None:
    if not pairs:
        return None
    given, swapped, label, unit = np.array(pairs, dtype=float).T
    unit = unit.astype(np.intp)

    def against_labels(worth: Floats) -> Match:
        held = ~np.isnan(worth + label)
        return match((worth[held] >= 0.5).astype(float), label[held], None, unit[held])

    leaning = np.bincount(unit, np.nan_to_num(given - swapped)).astype(float)
    p = sign_test(leaning)
    return PositionBias(
        pairs=len(pairs),
        same_winner=int((given == swapped).sum()),
        choices=int(np.isin([given, swapped], (0, 1)).sum()),
        picked_first=int((given == 1).sum() + (swapped == 0).sum()),
        p=p,
        favours=None if p >= ALPHA else "first" if leaning.sum() > 0 else "second",
        as_given=against_labels(given),
        swapped=against_labels(swapped),
        correct_both=int((((given >= 0.5) == label) & ((swapped >= 0.5) == label) & ~np.isnan(given + swapped)).sum()),
    )


def by_confidence(stated: Floats, right: Floats) -> Confidence | None:
    """`stated` is NaN where the judge gave none."""
    stated, right = stated[~np.isnan(stated)], right[~np.isnan(stated)]
    if not len(stated):
        return None
    bands = [
        ConfidenceBand(
            lowest=float(stated[held].min()),
            highest=float(stated[held].max()),
            labelled=int(held.sum()),
            stated=float(stated[held].mean()),
            accuracy=float(right[held].mean()),
        )
        for low, high in pairwise(CONFIDENCE_EDGES)
        if (held := (low <= stated) & (stated < high)).any()
    ]
    hits, misses = int(right.sum()), int((1 - right).sum())
    auroc = float(ranks(stated) @ right - hits * (hits - 1) / 2) / (hits * misses) if hits * misses else None
    informative = None
    if min(hits, misses) >= FEWEST_OF_EACH:  # the Mann-Whitney test
        correlation = rank_correlation(stated, right) or 0
        informative = correlation * math.sqrt(len(stated) - 1) > sigmas(ALPHA)
    return Confidence(
        bands=bands, stated=float(stated.mean()), accuracy=float(right.mean()), auroc=auroc, informative=informative
    )


def _within(group: Floats, values: Floats) -> Floats:
    """Each value less the mean of its group."""
    index = np.unique(group, return_inverse=True)[1]
    apart: Floats = values - (np.bincount(index, values) / np.bincount(index))[index]
    return apart
