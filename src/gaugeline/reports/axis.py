"""Where a figure lies in a drawing. The rows of a table share one axis, so their intervals can be compared."""

from dataclasses import dataclass

from gaugeline.analysis.shapes import Comparison

_REACHES = (1, 2, 5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 100)
_MARGIN = 3  # percent of the width, so that a dot at either end is whole


@dataclass(frozen=True)
class Axis:
    low: int
    middle: int  # the one tick between the ends
    high: int

    def x(self, value: float) -> str:
        share = min(1, max(0, (value - self.low) / (self.high - self.low)))
        return f"{_MARGIN + share * (100 - 2 * _MARGIN):.1f}%"


SCORES = Axis(0, 50, 100)


def of_comparison(comparison: Comparison) -> Axis:
    """Just wide enough for every interval. Neither side of zero is so short that its label would touch the zero."""
    of_tasks = (each for task in comparison.tasks.values() for each in (task, *task.metrics.values()))
    differences = [comparison.overall, *comparison.metrics.values(), *of_tasks]
    down, up = max(-(each.low or 0) for each in differences), max(each.high or 0 for each in differences)
    return Axis(-_reach(max(down, up / 3)), 0, _reach(max(up, down / 3)))


def _reach(points: float) -> int:
    return next((reach for reach in _REACHES if reach >= points), _REACHES[-1])
