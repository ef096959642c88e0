"""The figures that are means of scores: a metric, a task and `overall`."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaugeline.lib.stats import means
from gaugeline.lib.stats.estimates import Change, Estimate, Floats, Ints, Mask
from gaugeline.verdicts.arrays import Layout, Observed, some
from gaugeline.verdicts.figures import ECHO, Figure
from gaugeline.verdicts.reported import reported_level


@dataclass
class Scores:
    """One metric over `rows`, each case weighing the same; or, with no `metric`, all of them by the suite's weights."""

    layout: Layout
    rows: Ints
    metric: int | None = None
    every_task: bool = False  # a task of the tree that has no case among `rows` makes the figure missing

    rises_when_worse = False
    most = 100

    def level(self, observed: Observed) -> Estimate | None:
        units = self._units(observed)
        if units is None:
            return None
        weights, values = units
        found = means.mean(values, weights)
        return Estimate(*points(found.value, found.low, found.high))

    def change(self, base: Observed, candidate: Observed) -> Change | None:
        units = self._units(base, candidate)
        if units is None:
            return None
        weights, before, after = units
        found = means.paired(before, after, weights)
        old, new, low, high = points(found.base, found.candidate, found.low, found.high)
        return Change(old, new, low, high, found.p)

    def figure(self, observed: Observed) -> Figure:
        level = reported_level(self, observed)
        return Figure(score=level.value, low=level.low, high=level.high) if level else Figure()

    def weights(self, *sides: Observed) -> Floats | None:
        """By row and metric, over what has a score on every side. None if the figure is missing."""
        return self._shares(self._scored(sides))

    def weights_as_planned(self) -> Floats | None:
        """By row and metric, were every score there."""
        return self._shares(self.layout.applies[self.rows, self.columns])

    def planned_weights(self) -> Floats | None:
        """The same by case and metric of the whole layout."""
        planned = np.zeros(self.layout.applies.shape)
        if (weights := self.weights_as_planned()) is None:
            return None
        planned[self.rows, self.columns] = weights
        return planned

    def cases(self, *sides: Observed) -> int:
        """How many have a score on every side."""
        return int(self._scored(sides).any(axis=1).sum())

    def reasons(self, observed: Observed) -> dict[str, int]:
        """Cases that failed in any repeat, by reason code. A case counts once for each code that it got."""
        place = (self.rows, self.columns, slice(observed.repeats))
        failed, kinds = observed.failed[place], len(observed.reason_codes)
        pairs = np.unique(np.nonzero(failed)[0] * kinds + observed.reasons[place][failed])
        counts = Counter(observed.reason_codes[pair % kinds] for pair in pairs.tolist())
        if self.metric is None:
            del counts[ECHO]
        return most_first(counts)

    @property
    def columns(self) -> slice:
        return slice(None) if self.metric is None else slice(self.metric, self.metric + 1)

    @cached_property
    def bearing(self) -> Ints:
        """Those of `rows` whose answers count."""
        return self.rows if self.metric is None else self.layout.applying(self.rows, self.metric)

    def _means(self, observed: Observed) -> Floats:
        return observed.fair(self.bearing).means[self.rows, self.columns]

    def _shares(self, scored: Mask) -> Floats | None:
        if not scored.any():
            return None
        return self._weights(scored) if self.metric is None else scored / scored.sum()

    def _scored(self, sides: tuple[Observed, ...]) -> Mask:
        scored: Mask = ~np.isnan(sum(map(self._means, sides)))
        return scored

    def _units(self, *sides: Observed) -> list[Floats] | None:
        """The weight of each unit, then its score on each side."""
        scored = self._scored(sides)
        weights = self._shares(scored)
        if weights is None:
            return None
        unit = np.unique(self.layout.unit[self.rows], return_inverse=True)[1]
        weight = np.bincount(unit, weights.sum(axis=1))
        parts = (np.where(scored, self._means(side), 0) * weights for side in sides)
        held = weight > 0
        return [weight[held].astype(float), *(np.bincount(unit, p.sum(axis=1))[held] / weight[held] for p in parts)]

    def _weights(self, scored: Mask) -> Floats | None:
        """By case and metric. None if a task or metric that has weight has no score."""
        layout = self.layout
        tasks, task = np.unique(layout.task[self.rows], return_inverse=True)
        counts, applying = (_by_task(task, cells) for cells in (scored, layout.applies[self.rows]))
        shares = layout.metric_weights[tasks] * (applying > 0)
        if layout.task_weights is None:
            of_task = np.bincount(task, (scored & (shares > 0)[task]).any(axis=1)).astype(float)
            missing = bool((shares.any(axis=0) & ~counts.any(axis=0)).any())
        else:
            of_task = layout.task_weights[tasks] if self.every_task or len(tasks) > 1 else np.ones(1)
            measured = np.count_nonzero(of_task * shares.sum(axis=1))
            missing = self.every_task and bool(measured < np.count_nonzero(layout.task_weights))
        cells = of_task[:, None] * shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        if missing or not cells.any() or cells[counts == 0].any():
            return None
        weights: Floats = (cells / cells.sum() / np.maximum(counts, 1))[task] * scored
        return weights


def task_shares(layout: Layout) -> dict[str | None, float]:
    """Each task's share of `overall`: its weight in the tree, or else its share of the cases."""
    weights = np.bincount(layout.task) if layout.task_weights is None else layout.task_weights
    return dict(zip(layout.tasks, (weights / (weights.sum() or 1)).tolist(), strict=True))


def metrics_of(layout: Layout, task: str) -> dict[str, int]:
    """Those that apply to some case of the task or that the tree names for it, each with its column."""
    named = layout.suite.task_tree[task].capabilities if task in layout.suite.task_tree else {}
    applying = some(layout.applies[layout.task_rows[task]].T)
    return {name: column for column, name in enumerate(layout.metrics) if applying[column] or name in named}


def most_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _by_task(task: Ints, cells: Mask) -> Floats:
    return np.column_stack([np.bincount(task, column) for column in cells.T]).astype(float)


def points(*shares: float) -> list[float]:
    """Rounded far below any real difference, so that the order of adding leaves no trace."""
    return [round(100 * share, 11) + 0.0 for share in shares]
