"""Where a figure lies in a drawing. The rows of a table share one axis, so their intervals can be compared."""

from collections.abc import Iterable
from dataclasses import dataclass

from gaugeline.analysis.shapes import Comparison, Difference

_REACHES = (1, 2, 5, 10, 15, 20, 30, 40, 50, 75, 100)
_MARGIN = 3  # percent of the width, so that a dot at either end is whole


@dataclass(frozen=True)
class Axis:
    low: int
    high: int

    @property
    def middle(self) -> int:
        return (self.low + self.high) // 2

    def x(self, value: float) -> str:
        share = min(1, max(0, (value - self.low) / (self.high - self.low)))
        return f"{_MARGIN + share * (100 - 2 * _MARGIN):.1f}%"


SCORES = Axis(0, 100)


def of_comparison(comparison: Comparison) -> Axis:
    """Centred on zero, and just wide enough for every interval."""
    of_tasks = (each for task in comparison.tasks.values() for each in (task, *task.metrics.values()))
    return _around_zero([comparison.overall, *comparison.metrics.values(), *of_tasks])


def _around_zero(differences: Iterable[Difference]) -> Axis:
    farthest = max(abs(end or 0) for each in differences for end in (each.low, each.delta, each.high))
    reach = next((reach for reach in _REACHES if reach >= farthest), _REACHES[-1])
    return Axis(-reach, reach)
