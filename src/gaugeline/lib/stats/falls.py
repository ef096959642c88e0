"""Whether a stream of scores from 0 to 1 has fallen, suddenly or by a slow slide."""

from dataclasses import dataclass
from math import ceil, floor

import numpy as np
from scipy.special import gammaln

from gaugeline.lib.stats.estimates import Floats, Ints

FALSE_ALARMS_A_DAY = 0.1 / 30  # at most, for all metrics together
SMALLEST_WINDOW = 25
LEAST_DROP = 0.01
LEAST_BLOCKS = 16
STEP_CAP = 8  # times the median squared step, about two deviations: one lasting change is no wobble
CAUTION = 3  # the wobble is itself an estimate: about two of its standard errors are added
ROUNDING = 1e-6
NEARER = 4  # times the window: a rise that was lost again shows only against the scores just before


@dataclass(frozen=True, slots=True)
class Fall:
    """Of the newest `recent` scores, against the `earlier` ones before them."""

    recent: int
    earlier: int
    p: float  # one-sided, before any correction


def level_for(days: float, metrics: int) -> float:
    """A look spends the false alarms of the `days` of traffic that are new to it, so looking often gains none."""
    return FALSE_ALARMS_A_DAY * min(max(days, 1 / 24), 30) / metrics


def find_fall(values: Floats, level: float) -> Fall | None:
    """`values` are oldest first. NaN is a missing score: a recent one counts as the best, an earlier one as absent."""
    known, size = ~np.isnan(values), len(values)
    if not known.any() or (span := np.nanmax(values) - np.nanmin(values)) < LEAST_DROP:
        return None
    totals = np.append(0, np.nancumsum((values - np.nanmin(values)) / span))
    counts = np.append(0, np.cumsum(known))
    windows = [SMALLEST_WINDOW << doubling for doubling in range((size // SMALLEST_WINDOW).bit_length())]
    tests = [
        (recent, earlier)
        for recent in windows
        for earlier in sorted({size - recent, min(NEARER * recent, size - recent)})
        if earlier >= SMALLEST_WINDOW
    ]
    falls = []
    for recent, earlier in tests:
        split = size - recent
        cases, before = counts[split] - counts[split - earlier], totals[split] - totals[split - earlier]
        now = totals[size] - totals[split] + recent - (counts[size] - counts[split])
        if cases and (before / cases - now / recent) * span >= LEAST_DROP:
            wobble = _wobble(totals[: split + 1], counts[: split + 1], min(recent, split // LEAST_BLOCKS))
            cases, fewer = round(cases / wobble), max(round(recent / wobble), 1)
            passed = floor(before * cases / (counts[split] - counts[split - earlier]) + ROUNDING)
            falls.append(Fall(recent, earlier, _fisher(passed, cases, ceil(now * fewer / recent - ROUNDING), fewer)))
    return min((each for each in falls if each.p * len(tests) < level), key=lambda each: each.p, default=None)


def _wobble(totals: Floats, counts: Ints, block: int) -> float:
    """How many times more nearby blocks of scores have differed than chance explains. Traffic has its days."""
    if block < SMALLEST_WINDOW or not 0 < (rate := totals[-1] / max(counts[-1], 1)) < 1:
        return 1
    sizes = np.diff(counts[::block])
    means, sizes = np.diff(totals[::block])[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0]
    by_chance = rate * (1 - rate) * (1 / sizes[2:] + 1 / sizes[:-2])  # next but one: neighbours may share a day
    if not len(steps := means[2:] - means[:-2]):
        return 1
    steps = (steps - steps.mean()) ** 2 / by_chance  # a steady slide is no wobble
    seen = np.minimum(steps, STEP_CAP * max(np.median(steps), 0.5)).mean()
    return max(float(seen * (1 + CAUTION / len(steps) ** 0.5)), 1)


def _fisher(passed_before: int, before: int, passed_now: int, now: int) -> float:
    """Exact for passes and fails. Values in between vary less than those, so it errs towards silence."""
    passed = passed_before + passed_now
    as_few = np.arange(max(passed - before, 0), passed_now + 1)
    chances = _log_choose(now, as_few) + _log_choose(before, passed - as_few) - _log_choose(before + now, passed)
    return float(np.exp(chances).sum())


def _log_choose(total: int, chosen: "int | np.ndarray") -> Floats:
    found: Floats = gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)
    return found
