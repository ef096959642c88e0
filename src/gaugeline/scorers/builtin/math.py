import re
from fractions import Fraction
from functools import lru_cache
from importlib.util import find_spec
from itertools import product
from typing import ClassVar

from pydantic import Field

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.messages import msg
from gaugeline.core.suite import Suite
from gaugeline.lib.text.formulas import (
    MAX_STATEMENT,
    Formula,
    as_latex,
    final_formula,
    reference_formula,
    without_exclamations,
    word_key,
)
from gaugeline.lib.text.normalize import excerpt, fold_width
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.scorers.algebra.process import WorkerError, WorkerTimeoutError, worker
from gaugeline.scorers.base import scorer
from gaugeline.scorers.comparing import ReferenceScorer

_INTEGER = lazy_re(r"-?[1-9]\d*|0")
_OPTION = lazy_re(r"(?<![A-Za-z])\(([A-J])\)")
_HEDGED = lazy_re(r"\bor\b|或|还是")
_NEGATED = lazy_re(r"\b(?:not|never|neither)\b|n't|[不非]")
_FAILURES = {
    "different": "wrong_answer",
    "rounded": "rounded_differently",
    "unreadable": "unreadable",
    "unreadable_reference": "unreadable_reference",
    "other_unit": "wrong_unit",
    "other_text": "different_text",
    "no_formula": "no_answer",
}
_reference = lru_cache(maxsize=1024)(reference_formula)


@scorer("math")
class Math(ReferenceScorer):
    """Passes if the answer is mathematically equal to the reference, in LaTeX or in plain notation."""

    needs: ClassVar[str] = msg("a formula as its reference")

    timeout: float = Field(default=10, gt=0, le=60)
    """Seconds for one comparison. Past them the answer is unscored."""

    def prepare(self, suite: Suite) -> None:
        if not find_spec("math_verify"):
            hint = "Install the extra gaugeline[math]: `pip install math-verify`."
            raise InputError("the scorer `math` needs the package math-verify, which is not installed", hint=hint)

    def check(self, case: Case) -> None:
        for text in self.expected(case):
            if len(_reference(text).written) > MAX_STATEMENT:
                hint = "Give only the final answer, or mark it with \\boxed{…}."
                raise InputError(f"the reference {excerpt(text)} has over {MAX_STATEMENT:,} characters", hint=hint)

    def score(self, case: Case, answer: Answer) -> Score:
        scores = []
        readings = dict.fromkeys([without_exclamations(answer.output), answer.output])
        for text, output in product(self.expected(case), readings):
            scores.append(self._against(text, case, output))
            if scores[-1].passed:
                return scores[-1]
        return next((score for score in scores if score.passed is None), scores[0])

    def _against(self, text: str, case: Case, output: str) -> Score:
        reference, question = _reference(text), case.input[-MAX_STATEMENT:]
        if not (said := final_formula(output, question, several=reference.is_list)):
            return Score.fails("no_answer")
        shown = excerpt(said.latex or said.written)
        try:
            outcome = self._outcome(reference, said, question)
        except WorkerTimeoutError:
            return Score.unscored("timeout", f"comparing {shown} took over {self.timeout:g} s")
        except WorkerError:
            return Score.unscored("scorer_error", f"the process that compares formulas ended while reading {shown}")
        if outcome == "too_large":
            return Score.unscored("over_limit", f"{shown} is too large to compare")
        if outcome == "equal" and _repeats(said.latex, reference.latex, question):
            return Score.fails("repeats_question", f"{shown} is what the question gave")
        if outcome == "equal":
            return Score.passes("match")
        return Score.fails(_FAILURES[outcome], f"{shown}, not {excerpt(text)}")

    def signature(self) -> object:
        # The timeout changes no score that was given. The library sets these scores apart from a plug-in's "math".
        return self.model_dump(exclude={"timeout"}) | {"library": "math-verify"}

    def _outcome(self, reference: Formula, said: Formula, question: str) -> str:
        # A reference such as "(C)" is an option's letter, to which the answer may add the option's text.
        if (letters := _OPTION.findall(said.written)) and word_key(reference.written) == "".join(set(letters)).lower():
            return "equal"
        if not reference.latex:
            return "equal" if _says(said.written, reference.written) else "other_text"
        if not said.latex:
            return "equal" if word_key(said.written) == word_key(reference.written) else "no_formula"
        latex = said.latex
        if reference.unit and said.unit and reference.unit != said.unit:
            if reference.unit.measures != said.unit.measures:
                return "other_unit"
            scale: Fraction = said.unit.size / reference.unit.size
            latex = rf"({latex.rpartition('=')[2]}) \cdot \frac{{{scale.numerator}}}{{{scale.denominator}}}"
        outcome = self._compared(reference.latex, latex, question)
        # A percentage also equals its bare number, as it does for `number`.
        if outcome != "equal" and (r"\%" in latex) != (r"\%" in reference.latex):
            bare = self._compared(reference.latex.replace(r"\%", ""), latex.replace(r"\%", ""), question)
            return bare if bare == "equal" else outcome
        return outcome

    def _compared(self, reference: str, answer: str, question: str) -> str:
        if reference == answer:
            return "equal"
        if _INTEGER.fullmatch(reference) and _INTEGER.fullmatch(answer):
            return "different"
        return worker.compare(reference, answer, question, self.timeout)


def _repeats(latex: str, reference: str, question: str) -> bool:
    """Whether the answer is only the calculation that was set, which is equal to its result but no answer."""
    if not re.search(r"[\w)}] *(?:[-+*!]|\^(?! *\\circ)|\\(?:times|cdot))", latex):
        return False
    asked = word_key(as_latex(fold_width(question)))
    return word_key(latex) in asked and word_key(latex) != word_key(reference)


def _says(statement: str, words: str) -> bool:
    """Whether the statement is these words, opens with them as in "No, …", or ends as in "it is an even function"."""
    key = word_key(words)
    if key == word_key(statement):
        return True
    if _HEDGED.search(statement):
        return False
    if key == word_key(statement.partition(",")[0]):
        return True
    said = re.split(r"\b(?:is|are|be) (?:an? |the )?|[是为]", statement.partition("\n")[0])
    if len(said) < 2 or _NEGATED.search(said[-2][-3:] + said[-1]):
        return False
    last = said[-1].partition(",")[0].strip()
    return key in map(word_key, (last, last.rpartition(" ")[0], last.rpartition(" ")[2]))
