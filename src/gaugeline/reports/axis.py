"""Where a figure lies in a drawing. The rows of a table share one axis, so their intervals can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gaugeline.verdicts.models import Comparison, Difference, Parts, Ranking, Slices

_REACHES = (1, 2, 5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 100)
_MARGIN = 3  # percent of the width, so that a dot at either end is whole


@dataclass(frozen=True)
class Axis:
    low: float
    middle: float  # the one tick between the ends
    high: float

    def x(self, value: float) -> str:
        share = min(1, max(0, (value - self.low) / (self.high - self.low)))
        return f"{_MARGIN + share * (100 - 2 * _MARGIN):.1f}%"


SCORES = Axis(0, 50, 100)


def of_comparison(comparison: Comparison) -> Axis:
    of_tasks = (each for task in comparison.tasks.values() for each in (task, *task.metrics.values()))
    sets, tagged = comparison.explanation.datasets, comparison.explanation.contamination
    apart = [*([sets.frozen, sets.rolling] if sets else []), *([tagged.without] if tagged else [])]
    return _around_zero(
        [comparison.overall, *comparison.metrics.values(), *comparison.calibrated.values(), *apart, *of_tasks]
    )


def of_ranking(ranking: Ranking) -> Axis:
    lowest = min((run.overall.low for run in ranking.runs if run.overall.low is not None), default=0)
    low = min(int(lowest // 20) * 20, 80)
    return Axis(low, (low + 100) // 2, 100)


def of_slices(fields: Mapping[str, Slices]) -> Axis:
    return _around_zero([Difference(), *(each for slices in fields.values() for each in slices.values.values())])


def of_parts(parts: Parts) -> Axis:
    points = [0, *(part.points for _, split in parts for part in split)]
    return Axis(min(points), 0, max(points) if any(points) else 1)


def _around_zero(differences: Sequence[Difference]) -> Axis:
    """Just wide enough for every interval. Neither side of zero is so short that its label would touch the zero."""
    down, up = max(-(each.low or 0) for each in differences), max(each.high or 0 for each in differences)
    return Axis(-_reach(max(down, up / 3)), 0, _reach(max(up, down / 3)))


def _reach(points: float) -> int:
    return next((reach for reach in _REACHES if reach >= points), _REACHES[-1])
