"""Set-level figures, such as macro-F1, which a scorer works out from the counts of many answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gaugeline.core.jsonio import Json
from gaugeline.lib.stats import resampling
from gaugeline.lib.stats.estimates import Change, Estimate, Floats, Ints
from gaugeline.runs.rules import scorer_of
from gaugeline.verdicts.arrays import Layout, Observed

WorkedOut = dict[tuple[str, int], list[dict[str, float]]]
"""A scorer gives all its figures at once, so they share the work on each table of resampled totals."""


def details(layout: Layout, observed: Observed, metric: str, rows: Ints) -> dict[str, float]:
    counts = _total(layout, observed, metric, rows)
    return scorer_of(layout.suite, metric).details(counts) if counts else {}


def tables(layout: Layout, observed: Observed, metric: str, rows: Ints) -> Json:
    counts = _total(layout, observed, metric, rows)
    return scorer_of(layout.suite, metric).tables(counts) if counts else {}


def _total(layout: Layout, observed: Observed, metric: str, rows: Ints) -> dict[str, float]:
    if metric not in observed.tallies:
        return {}
    observed = _fair(layout, observed, metric, rows)
    names = observed.tallies[metric].names
    [totals] = _table(layout, observed, metric, rows, np.zeros_like(rows), names)
    return _counts(names, totals)


@dataclass
class Detail:
    layout: Layout
    rows: Ints
    metric: str
    name: str
    worked_out: WorkedOut

    most = 100

    @property
    def bearing(self) -> Ints:
        return self.layout.applying(self.rows, self.layout.metrics.index(self.metric))

    @property
    def rises_when_worse(self) -> bool:
        return self.name in scorer_of(self.layout.suite, self.metric).error_rates

    def level(self, observed: Observed) -> Estimate | None:
        observed = _fair(self.layout, observed, self.metric, self.rows)
        if not (sample := self._sample(observed)):
            return None
        statistic, [table], units = sample
        value = resampling.figure(statistic, table)
        found = resampling.estimate(statistic, table, units, (value, 100 - value))
        shift = self._worst_shift(observed, value, units)
        return Estimate(value + shift, max(found.low + shift, 0), min(found.high + shift, 100))

    def change(self, base: Observed, candidate: Observed) -> Change | None:
        candidate = _fair(self.layout, candidate, self.metric, self.rows)
        if not (sample := self._sample(base, candidate)):
            return None
        statistic, [before, after], units = sample
        found = resampling.paired(statistic, before, after, units, 100).agreeing()
        if shift := self._worst_shift(candidate, found.candidate, units):
            low, high = found.low + shift, found.high + shift
            return Change(found.base, found.candidate + shift, low, high, 0 if low > 0 or high < 0 else 1)
        return replace(found, low=max(found.low, -100), high=min(found.high, 100))

    def cases(self, *sides: Observed) -> int:
        return len(self._counted([_fair(self.layout, side, self.metric, self.rows) for side in sides]))

    def _counted(self, sides: Sequence[Observed]) -> Ints:
        if any(self.metric not in side.tallies for side in sides):
            return self.rows[:0]
        counted = [np.isin(self.rows, side.tallies[self.metric].row) for side in sides]
        rows: Ints = self.rows[np.logical_and.reduce(counted)]
        return rows

    def _sample(self, *sides: Observed) -> tuple[resampling.Statistic, list[Floats], int] | None:
        """The figure as a statistic, a table for each side, and the number of units that bear on it."""
        rows = self._counted(sides)
        if not len(rows):
            return None
        names = sorted({name for side in sides for name in side.tallies[self.metric].names})

        def statistic(totals: Floats) -> Floats:
            key = (self.metric, hash((*names, totals.tobytes())))
            if key not in self.worked_out:
                figures = scorer_of(self.layout.suite, self.metric).details
                self.worked_out[key] = [figures(counts) if (counts := _counts(names, row)) else {} for row in totals]
            return np.array([each.get(self.name, math.nan) for each in self.worked_out[key]])

        block = resampling.blocks(self.layout.unit[rows])
        tables = [_table(self.layout, side, self.metric, rows, block, names) for side in sides]
        if any(math.isnan(resampling.figure(statistic, table)) for table in tables):
            return None
        # A rate of missed refusals rests on the negative cases alone, however many others there are.
        bearing = ~np.isnan(statistic(tables[-1]))
        units = len(np.unique(self.layout.unit[rows])) if bearing.all() else max(int(bearing.sum()), 1)
        return statistic, tables, units

    def _worst_shift(self, observed: Observed, value: float, units: int) -> float:
        """A missing score has no counts, so it pulls the figure toward its worst by its share of the cases."""
        if observed.supposed is None:
            return 0
        supposed = observed.supposed[self.rows, self.layout.metrics.index(self.metric)].sum(axis=1)
        missing = float((supposed / np.maximum((~observed.unasked[self.rows]).sum(axis=1), 1)).sum())
        return (100 * self.rises_when_worse - value) * missing / (units + missing)


def _fair(layout: Layout, observed: Observed, metric: str, rows: Ints) -> Observed:
    return observed.fair(layout.applying(rows, layout.metrics.index(metric)))


def _table(layout: Layout, observed: Observed, metric: str, rows: Ints, block: Ints, names: list[str]) -> Floats:
    tallies = observed.tallies[metric]
    block_of = np.full(len(layout.ids), -1)
    block_of[rows] = block
    columns = {name: column for column, name in enumerate(names)}
    kept = block_of[tallies.row] >= 0
    column = np.array([columns[name] for name in tallies.names])[tallies.name[kept]]
    shape = (int(block.max(initial=0)) + 1, len(names))
    return resampling.tabulate(block_of[tallies.row[kept]], column, tallies.amount[kept], shape)


def _counts(names: Sequence[str], totals: Floats) -> dict[str, float]:
    totals = totals.round(9)  # thirds of a count, added and taken away again, must leave nothing
    held = np.flatnonzero(totals)
    amounts = zip(held.tolist(), totals[held].tolist(), strict=True)
    return _Totals((names[column], amount) for column, amount in amounts)


class _Totals(dict[str, float]):
    """Lists only what occurred, so that a label of other cases enters no average."""

    def __missing__(self, name: str) -> float:
        return 0.0
