"""Figures that are no mean of scores, such as macro-F1, cost or P95: any function of totals that add up over units.

A table has a row of tallies for each block of units. Seeds are fixed, so the same runs give the same verdict.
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
"""From rows of totals to a figure for each row, NaN where it is undefined."""


def blocks(units: Ints) -> Ints:
    """Deals units out at random into blocks, which are as independent as the units were."""
    distinct, index = np.unique(units, return_inverse=True)
    return np.random.default_rng(SEED).permutation(len(distinct))[index] % MAX_BLOCKS


def tabulate(rows: Ints, columns: Ints, amounts: Floats, shape: tuple[int, int]) -> Floats:
    cells = np.bincount(rows * shape[1] + columns, amounts, minlength=shape[0] * shape[1])
    return cells.reshape(shape).astype(float)


def estimate(statistic: Statistic, table: Floats, units: int, room: tuple[float, float]) -> Estimate:
    """`room` is how far below and above the figure a unit that was not seen might lie.

    Some figures lean one way in a small sample, as macro-F1 comes out low with rare classes. Resamples lean likewise
    but less, so the interval reaches further on the other side by twice their lean.
    """
    value, resampled = figure(statistic, table), statistic(_bootstrap(len(table)) @ table)
    noise = _noise(resampled, min(units, len(table)))
    lean = 2 * (float(np.nanmean(np.append(resampled, value))) - value)
    below, above = _half_width(noise + max(lean, 0), room[0], units), _half_width(noise + max(-lean, 0), room[1], units)
    return Estimate(value, value - below, value + above)


def paired(statistic: Statistic, base: Floats, candidate: Floats, units: int, room: float) -> Change:
    """The interval is from a bootstrap of blocks; `p` is from swapping the two runs within blocks at random."""
    before, after = figure(statistic, base), figure(statistic, candidate)
    delta = after - before
    draws = _bootstrap(len(base))
    noise = _noise(statistic(draws @ candidate) - statistic(draws @ base), min(units, len(base)))
    reach = _half_width(noise, room, units)
    return Change(before, after, delta - reach, delta + reach, _swap_test(statistic, base, candidate))


def figure(statistic: Statistic, table: Floats) -> float:
    return float(statistic(table.sum(axis=0, keepdims=True))[0])


def quantile(values: Floats, share: float, units: int) -> Estimate:
    """Of values from 0 up. The interval is between ranks, so it holds for any distribution."""
    ordered = np.sort(values)
    below = share * units
    first = math.floor(scipy.special.betaincinv(below, units - below + 1, TAIL) * len(values))
    last = math.ceil(scipy.special.betaincinv(below + 1, units - below, 1 - TAIL) * len(values))
    value = float(np.quantile(ordered, share))
    least = value * unseen_share(units)
    low = ordered[first - 1] if first else 0
    return Estimate(value, min(float(low), value - least), max(float(ordered[last - 1]), value + least))


def binned_quantile(values: Floats, share: float) -> tuple[Floats, Statistic]:
    """Edges of bins, finest around the quantile of `values`, and the quantile as a statistic of counts in them."""
    steps = np.linspace(-1, 1, MAX_BINS) ** 3
    edges = np.unique(np.quantile(values, share + steps * np.where(steps < 0, share, 1 - share), method="nearest"))

    def statistic(counts: Floats) -> Floats:
        running = counts.cumsum(axis=1)
        bins: Ints = (running < share * running[:, -1:] * (1 - 1e-12)).sum(axis=1)
        return edges[bins]

    return edges, statistic


def _swap_test(statistic: Statistic, base: Floats, candidate: Floats) -> float:
    """Tries every way to swap where few blocks differ, which is exact. The first way swaps nothing."""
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
    """How often each row is drawn, for each resample."""
    drawn = np.random.default_rng(SEED).integers(rows, size=DRAWS * rows)
    return tabulate(np.arange(DRAWS).repeat(rows), drawn, np.ones(len(drawn)), (DRAWS, rows))


def _noise(resampled: Floats, rows: int) -> float:
    """Half the width of Student's interval."""
    defined = resampled[~np.isnan(resampled)]
    if rows < 2 or not len(defined):
        return 0.0
    return float(scipy.special.stdtrit(rows - 1, 1 - TAIL) * defined.std()) * math.sqrt(rows / (rows - 1))


def _half_width(noise: float, room: float, units: int) -> float:
    """Resampling knows nothing of the units that were not seen, so room is left for them."""
    return max(noise + room / (units + 1), room * unseen_share(units))
