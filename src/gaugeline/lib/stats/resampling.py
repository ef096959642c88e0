"""Intervals and tests for statistics that are not means, such as macro-F1, cost or P95.

A statistic is any function of totals that add up over units. A table has a row of totals for each block of units. Seeds
are fixed, so the same runs give the same verdict.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy  # it loads `special` on first use

from gaugeline.lib.stats.estimates import TAIL, Change, Estimate, Floats, Ints, unseen_share

DRAWS = 1024
MAX_BLOCKS = 400  # more units than this are pooled, so that the time for resampling stays the same
MAX_BINS = 200
SEED = 0

Statistic = Callable[[Floats], Floats]
"""Maps rows of totals to one value for each row, which is NaN where it is undefined."""


def blocks(units: Ints) -> Ints:
    """Assign units at random to blocks, which are as independent as the units were."""
    distinct, index = np.unique(units, return_inverse=True)
    return np.random.default_rng(SEED).permutation(len(distinct))[index] % MAX_BLOCKS


def tabulate(rows: Ints, columns: Ints, amounts: Floats, shape: tuple[int, int]) -> Floats:
    """Sum `amounts` into a table, by row and column."""
    cells = np.bincount(rows * shape[1] + columns, amounts, minlength=shape[0] * shape[1])
    return cells.reshape(shape).astype(float)


def estimate(statistic: Statistic, table: Floats, units: int, room: tuple[float, float]) -> Estimate:
    """Return a statistic and its bootstrap interval. `room` is how far below and above it an unobserved unit may lie.

    Some statistics are biased in a small sample, as macro-F1 is low with rare classes. Resamples show part of that
    bias, so the interval is extended on the other side by twice their bias.
    """
    value, resampled = figure(statistic, table), statistic(_bootstrap(len(table)) @ table)
    noise = _noise(resampled, min(units, len(table)))
    bias = 2 * (float(np.nanmean(np.append(resampled, value))) - value)
    below, above = _half_width(noise + max(bias, 0), room[0], units), _half_width(noise + max(-bias, 0), room[1], units)
    return Estimate(value, value - below, value + above)


def paired(statistic: Statistic, base: Floats, candidate: Floats, units: int, room: float) -> Change:
    """Compare a statistic of two runs, with a block bootstrap for the interval and a permutation test for `p`."""
    before, after = figure(statistic, base), figure(statistic, candidate)
    delta = after - before
    draws = _bootstrap(len(base))
    noise = _noise(statistic(draws @ candidate) - statistic(draws @ base), min(units, len(base)))
    half_width = _half_width(noise, room, units)
    return Change(before, after, delta - half_width, delta + half_width, _swap_test(statistic, base, candidate))


def figure(statistic: Statistic, table: Floats) -> float:
    """Return the statistic of the whole table."""
    return float(statistic(table.sum(axis=0, keepdims=True))[0])


def quantile(values: Floats, share: float, units: int) -> Estimate:
    """Return a quantile of non-negative values, with a distribution-free interval from order statistics."""
    ordered = np.sort(values)
    below = share * units
    first = math.floor(scipy.special.betaincinv(below, units - below + 1, TAIL) * len(values))
    last = math.ceil(scipy.special.betaincinv(below + 1, units - below, 1 - TAIL) * len(values))
    value = float(np.quantile(ordered, share))
    least = value * unseen_share(units)
    low = ordered[first - 1] if first else 0
    return Estimate(value, min(float(low), value - least), max(float(ordered[last - 1]), value + least))


def binned_quantile(values: Floats, share: float) -> tuple[Floats, Statistic]:
    """Return bin edges that are finest around the quantile, and the quantile as a statistic of bin counts."""
    steps = np.linspace(-1, 1, MAX_BINS) ** 3
    edges = np.unique(np.quantile(values, share + steps * np.where(steps < 0, share, 1 - share), method="nearest"))

    def statistic(counts: Floats) -> Floats:
        running = counts.cumsum(axis=1)
        bins: Ints = (running < share * running[:, -1:] * (1 - 1e-12)).sum(axis=1)
        return edges[bins]

    return edges, statistic


def _swap_test(statistic: Statistic, base: Floats, candidate: Floats) -> float:
    """Return the p-value from swapping the runs within blocks, exact if few differ. Row 0 swaps nothing."""
    differing = np.flatnonzero((base != candidate).any(axis=1))
    if 2 ** len(differing) <= DRAWS:
        swaps = (np.arange(2 ** len(differing))[:, None] >> np.arange(len(differing))) & 1
    else:
        swaps = np.random.default_rng(SEED).integers(2, size=(DRAWS, len(differing)))
        swaps[0] = 0
    moved = swaps.astype(float) @ (candidate - base)[differing]
    before, after = statistic(base.sum(axis=0) + moved), statistic(candidate.sum(axis=0) - moved)
    gaps = np.abs(after - before)
    return 1 - float(np.mean(gaps < gaps[0] - 1e-9 * max(abs(before[0]), abs(after[0]))))


def _bootstrap(rows: int) -> Floats:
    """Return how often each row is drawn in each resample."""
    drawn = np.random.default_rng(SEED).integers(rows, size=DRAWS * rows)
    return tabulate(np.arange(DRAWS).repeat(rows), drawn, np.ones(len(drawn)), (DRAWS, rows))


def _noise(resampled: Floats, rows: int) -> float:
    """Return the half-width of Student's interval."""
    defined = resampled[~np.isnan(resampled)]
    if rows < 2 or not len(defined):
        return 0.0
    return float(scipy.special.stdtrit(rows - 1, 1 - TAIL) * defined.std()) * math.sqrt(rows / (rows - 1))


def _half_width(noise: float, room: float, units: int) -> float:
    """Widen a half-width to allow for unobserved units, which resampling knows nothing about."""
    return max(noise + room / (units + 1), room * unseen_share(units))
