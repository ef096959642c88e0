from functools import cached_property
from typing import ClassVar, Self

from pydantic import Field, model_validator

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.messages import msg
from gaugeline.lib.text.lengths import Unit
from gaugeline.scorers.base import Scorer, scorer
from gaugeline.scorers.checks.kinds import Length
from gaugeline.scorers.checks.reading import read_checks


@scorer("length")
class WithinLength(Scorer):
    """Passes if the answer is within the metric's limits, and those in the case's `checks`."""

    version: ClassVar[int] = 2
    needs: ClassVar[str] = msg("a length limit in its checks, and the metric has no `min` or `max`")

    min: int | None = Field(default=None, ge=0)
    max: int | None = Field(default=None, ge=1)
    unit: Unit = "words"
    """Each Chinese character or punctuation mark is a word, as in 字数."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        _ = self._common
        return self

    @cached_property
    def _common(self) -> list[Length]:
        return [] if self.min is None and self.max is None else [Length(self.unit, self.min, self.max)]

    def _limits(self, case: Case) -> list[Length]:
        """Raises InputError for a check that is not understood, since it may be a limit."""
        return self._common + [check for check in read_checks(case.checks) if isinstance(check, Length)]

    def applies(self, case: Case) -> bool:
        try:
            return bool(self._limits(case))
        except InputError:
            return True  # so that `check` reports it

    def check(self, case: Case) -> None:
        self._limits(case)

    def score(self, case: Case, answer: Answer) -> Score:
        breach = next(filter(None, (limit.breach(answer.output) for limit in self._limits(case))), None)
        return Score.fails(*breach) if breach else Score.passes("within_limits")
