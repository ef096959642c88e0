import re
from fractions import Fraction
from functools import lru_cache
from typing import ClassVar, NamedTuple, Self

from pydantic import Field, model_validator

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.messages import msg
from gaugeline.lib.text.arithmetic import CLOSE_DIGITS, is_rounding
from gaugeline.lib.text.final_number import asked_unit, final_number, is_announced
from gaugeline.lib.text.normalize import excerpt, listed
from gaugeline.lib.text.quantities import Quantity, quantities, readable
from gaugeline.lib.text.units import Unit, converted
from gaugeline.scorers.base import scorer
from gaugeline.scorers.comparing import ReferenceScorer

FLOAT_DECIMALS = 13  # a reference with this many came from a spreadsheet or a program
FLOAT_ERROR = Fraction(1, 10**14)


class Reference(NamedTuple):
    value: Fraction
    unit: Unit | None
    decimal: str


@scorer("number")
class Number(ReferenceScorer):
    """Passes if the number that the answer settles on is the expected one."""

    version: ClassVar[int] = 2
    needs: ClassVar[str] = msg("a number as its reference")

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
        if not (final := final_number(answer.output, references[0].unit, case.input)):
            return Score.fails("no_number")
        said, written = final.quantity, excerpt(final.written)
        if said is None or said.value is None:
            return Score.fails("not_a_number", f"{written} is no plain number")
        if said.is_expression and _repeats(final.written, case.input):
            return Score.fails("not_a_number", f"{written} only repeats the question")
        if final.exact and final.exact.value is not None and is_rounding(said.decimal, final.exact.value):
            said = final.exact if self._fits(final.exact, references, case) else said
        restated = [said, *(each for each in final.others if _restates(each, said) or _restates(said, each))]
        if any(self._fits(each, references, case) for each in restated):
            others = [
                str(each) for each in final.others if not (each in restated or self._fits(each, references, case))
            ]
            return Score.fails("several_numbers", listed([str(said), *others])) if others else Score.passes("match")
        return Score.fails(_reason(said, references), f"{written}, not {listed(expected)}")

    def _fits(self, said: Quantity, references: list[Reference], case: Case) -> bool:
        if said.value is None:
            return False
        for reference in references:
            readings = converted(said.value, said.unit, reference.unit)
            if said.unit and not reference.unit and (asked := asked_unit(case.input)):
                readings += converted(said.value, said.unit, asked)
            if any(self._is_near(value, reference) for value in readings):
                return True
            rounds = said.value in readings and is_rounding(said.decimal, reference.value, CLOSE_DIGITS)
            if rounds and _never_ends(reference.value):
                return True
        return False

    def _is_near(self, value: Fraction, reference: Reference) -> bool:
        if value == reference.value:
            return True
        if _never_ends(value) and is_rounding(reference.decimal, value, CLOSE_DIGITS):
            return True
        share = Fraction(str(self.relative_tolerance))
        if len(reference.decimal.partition(".")[2]) >= FLOAT_DECIMALS:
            share = max(share, FLOAT_ERROR)
        return abs(value - reference.value) <= max(Fraction(str(self.tolerance)), share * abs(reference.value))


@lru_cache(maxsize=1024)
def _reference(text: str) -> Reference:
    hint = "Give one number, or limit the metric by `where`. The scorer `math` compares formulas, lists and intervals."
    announced = is_announced(text)
    # In a reference, "1,2" is more likely a list than a decimal, and "4!" a factorial than an exclamation.
    plain = readable(text if announced else re.sub(r"(?<=\d),(?=\d\d?\b)", ", ", re.sub(r"(\d+!)", r"(\1)", text)))
    found = quantities(plain) or quantities(plain, in_words=True)
    if not found:
        raise InputError(f"the reference {excerpt(text)} holds no number", hint=hint)
    final = final_number(text) if announced else None
    quantity = final.quantity if final else found[0]
    if quantity is None or quantity.value is None or (not announced and _has_symbols(plain, quantity)):
        raise InputError(f"the reference {excerpt(text)} is no plain number", hint=hint)
    if final.others if final else found[-1].found.start() >= quantity.end:
        raise InputError(f"the reference {excerpt(text)} holds several numbers", hint=hint)
    return Reference(quantity.value, quantity.unit, quantity.decimal)


def _has_symbols(text: str, quantity: Quantity) -> bool:
    """Whether there is mathematics beside the number, as in `≥ 5` or `(3, ∞)`."""
    return bool(re.search(r"[\\<>≤≥≠±π√∞]", text[: quantity.start] + text[quantity.end :]))


def _repeats(expression: str, question: str) -> bool:
    """Whether it is a sum that the question set. A fraction is a number, wherever else it stands."""
    if re.fullmatch(r"[-\d.()]+/[-\d.()]+", expression):
        return False
    return expression.replace(" ", "").strip("()") in readable(question).replace(" ", "")


def _restates(rounded: Quantity, exact: Quantity) -> bool:
    """Whether the two are one number, as in "1/3 or 0.33" and "500 g or 0.5 kg"."""
    readings = [] if exact.value is None else converted(exact.value, exact.unit, rounded.unit)
    return any(each == rounded.value or (_never_ends(each) and is_rounding(rounded.decimal, each)) for each in readings)


def _never_ends(value: Fraction) -> bool:
    """Whether no decimal can write it exactly."""
    return bool(pow(10, value.denominator.bit_length(), value.denominator))


def _reason(said: Quantity, references: list[Reference]) -> str:
    if any(said.value == each.value for each in references):
        return "wrong_unit"
    assert said.value is not None
    if any(is_rounding(said.decimal, each.value) or is_rounding(each.decimal, said.value) for each in references):
        return "rounded_differently"
    return "wrong_number"
