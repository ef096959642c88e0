"""What scorers share that measure how near an answer is to its references."""

from typing import Annotated, ClassVar

from pydantic import Field

from gaugeline.core.answer import Score
from gaugeline.scorers.comparing import ReferenceScorer

Threshold = Annotated[float, Field(ge=0, le=1, description="The least value that passes, from 0 to 1.")]


class ThresholdScorer(ReferenceScorer):
    failure: ClassVar[str] = "low_overlap"

    threshold: Threshold = 0.5

    def graded(self, value: float) -> Score:
        return threshold_score(value, self.threshold, self.failure)


def threshold_score(value: float, threshold: float, failure: str) -> Score:
    """Rounding error neither takes a value past 1 nor fails one that is at the threshold."""
    if value >= threshold - 1e-9:
        return Score(value if value < 1 - 1e-9 else 1.0, True, "close")
    return Score(value, False, failure)
