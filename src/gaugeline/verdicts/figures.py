"""The shapes that all others are made of. None means missing."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

ECHO = "requirement_failed"  # only repeats another metric's failure, so beside that one it explains nothing


class Shape(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Figure(Shape):
    """A score from 0 to 100 and its 95% interval."""

    score: float | None = None
    low: float | None = None
    high: float | None = None


class Difference(Shape):
    """Candidate minus baseline, on paired cases. `low` and `high` bound `delta`; `p` is two-sided."""

    base: float | None = None
    candidate: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    cases: int = 0

    @property
    def trend(self) -> Literal["better", "worse", "unclear"]:
        """Which way the score moved, if its whole interval lies on one side of zero."""
        if self.low is not None and self.low > 0:
            return "better"
        return "worse" if self.high is not None and self.high < 0 else "unclear"
