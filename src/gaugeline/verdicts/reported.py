"""A run stops when its result looks clear, so a figure that rests on a part of its answers is reported more loosely.

Whatever shows or judges a figure takes it from here. Only the decision to stop reads the measure itself.
"""

from typing import Protocol

from gaugeline.lib.stats.estimates import Change, Estimate, Ints
from gaugeline.lib.stats.sequential import change_after_looks, level_after_looks
from gaugeline.verdicts.arrays import Observed


class Measure(Protocol):
    """A figure over some cases. None means that it is unknown."""

    @property
    def rises_when_worse(self) -> bool: ...

    @property
    def most(self) -> float:
        """The top of its scale."""

    @property
    def bearing(self) -> Ints:
        """The cases whose answers count."""

    def level(self, observed: Observed) -> Estimate | None: ...

    def change(self, base: Observed, candidate: Observed) -> Change | None: ...


def sampled(measure: Measure, observed: Observed) -> bool:
    return observed.due is not None and bool(observed.unasked[measure.bearing].any())


def reported_level(measure: Measure, observed: Observed) -> Estimate | None:
    found = measure.level(observed)
    return level_after_looks(found, measure.most) if found and sampled(measure, observed) else found


def reported_change(measure: Measure, base: Observed, candidate: Observed) -> Change | None:
    found = measure.change(base, candidate)
    return change_after_looks(found, measure.most) if found and sampled(measure, candidate) else found
