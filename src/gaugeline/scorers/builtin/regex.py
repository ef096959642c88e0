from typing import ClassVar, Self

from pydantic import Field, model_validator

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.messages import msg
from gaugeline.lib.text.patterns import compile_pattern, lazy_re
from gaugeline.lib.text.phrases import phrase_finder
from gaugeline.scorers.base import scorer
from gaugeline.scorers.comparing import SearchScorer

# Nobody means such a reference as a pattern, in which `1.5` would find 125 and `$5` nothing at all.
_PLAIN_NUMBER = lazy_re(r"[-$¥€£]?\d++(?:[.,]\d++)*+(?:%| ?[^\W\d_]{1,20})?")


@scorer("regex")
class Regex(SearchScorer):
    """Passes if a pattern is found in the answer. Anchor it with ^ and $ to match the whole."""

    version: ClassVar[int] = 2
    needs: ClassVar[str] = msg("a pattern as its reference")

    ignore_case: bool = False
    timeout: float = Field(default=1, gt=0, le=60)
    """Seconds for one search. Past them the answer is unscored."""

    @model_validator(mode="after")
    def _patterns_are_valid(self) -> Self:
        self._check(self.value or [])
        return self

    def check(self, case: Case) -> None:
        if self.value is None:
            self._check(self.expected(case))

    def _check(self, patterns: list[str]) -> None:
        for pattern in patterns:
            try:
                compile_pattern(pattern, self.ignore_case)
            except ValueError as error:
                raise InputError(str(error), hint="To look for plain text, use the scorer `contains`.") from None

    def score(self, case: Case, answer: Answer) -> Score:
        said = answer.output.strip()

        def found(pattern: str) -> bool:
            if self.value is None and _PLAIN_NUMBER.fullmatch(pattern):
                return phrase_finder(said, self.ignore_case)(pattern)
            return compile_pattern(pattern, self.ignore_case).search(said, timeout=self.timeout) is not None

        try:
            return self.outcome(case, found)
        except TimeoutError:
            return Score.unscored("timeout", f"the search took over {self.timeout:g} s")

    def signature(self) -> object:
        return self.model_dump(exclude={"timeout"})  # it changes no score that was given
