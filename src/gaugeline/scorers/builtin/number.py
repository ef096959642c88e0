from fractions import Fraction
from functools import lru_cache
from typing import ClassVar, Self

from pydantic import Field, model_validator

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.score import Score
from gaugeline.scorers.base import scorer
from gaugeline.scorers.comparing import Comparing
from gaugeline.text.normalize import excerpt, listed
from gaugeline.text.quantities import PERCENT, Quantity, final_quantity, is_announced, quantities


@scorer("number")
class Number(Comparing):
    """Passes if the number that the answer settles on is the expected one."""

    needs: ClassVar[str] = "a number as its reference"

    tolerance: float = Field(default=0, ge=0)
    """How far off it may be, in the reference's unit."""
    relative_tolerance: float = Field(default=0, ge=0)
    """How far off it may be, as a share of the reference: 0.01 is 1%."""

    @model_validator(mode="after")
    def _value_is_a_number(self) -> Self:
        for text in self.value or ():
            _reference(text)
        return self

    def check(self, case: Case) -> None:
        for text in self.expected(case):
            _reference(text)

    def score(self, case: Case, answer: Answer) -> Score:
        expected = self.expected(case)
        references = list(map(_reference, expected))
        if not (said := final_quantity(answer.output, references[0].unit, case.input)):
            return Score.fails("no_number")
        if not said.is_whole_term:
            return Score.fails("wrong_number", f"{excerpt(str(said))} is only a part of a term")
        if self._fits(said, references):
            others = [str(each) for each in said.alternatives() if not self._fits(each, references)]
            return Score.fails("several_numbers", listed([str(said), *others])) if others else Score.passes("match")
        reason = "wrong_unit" if any(said.value == each.value for each in references) else "wrong_number"
        return Score.fails(reason, f"{excerpt(str(said))}, not {listed(expected)}")

    def _fits(self, said: Quantity, references: list[Quantity]) -> bool:
        return any(self._is_near(value, each.value) for each in references for value in _readings(said, each))

    def _is_near(self, value: Fraction, wanted: Fraction) -> bool:
        if value == wanted:
            return True
        allowed = max(Fraction(str(self.tolerance)), Fraction(str(self.relative_tolerance)) * abs(wanted))
        return abs(value - wanted) <= allowed


@lru_cache(maxsize=1024)
def _reference(text: str) -> Quantity:
    found = quantities(text)
    if not found or (len(found) > 1 and not is_announced(text)):
        cause = "several numbers" if found else "no number"
        raise InputError(
            f"the reference {excerpt(text)} holds {cause}", hint="Give one, or limit the metric by `where`."
        )
    reference = final_quantity(text, None) or found[0]
    if not reference.is_whole_term:
        raise InputError(f"the reference {excerpt(text)} is no plain number", hint="Write out its value.")
    return reference


def _readings(said: Quantity, wanted: Quantity) -> list[Fraction]:
    """What was said, in the reference's unit. A unit that one side leaves out is the other's, and 15% is also 0.15."""
    ours, theirs = said.unit, wanted.unit
    if ours and theirs:
        return [said.value * ours.size / theirs.size] if ours.measures == theirs.measures else []
    if (unit := ours or theirs) and unit.measures == PERCENT:
        return [said.value, said.value * unit.size if ours else said.value / unit.size]
    return [said.value]
