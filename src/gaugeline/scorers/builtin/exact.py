from typing import ClassVar

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.lib.text.normalize import normalize, without_full_stop
from gaugeline.lib.text.values import read_amount, read_moment
from gaugeline.scorers.base import scorer
from gaugeline.scorers.comparing import ReferenceScorer
from gaugeline.scorers.matching import same_value


@scorer("exact")
class Exact(ReferenceScorer):
    """Passes if the answer is an accepted text. It may be written as a sentence: `Yes.` is `yes`."""

    version: ClassVar[int] = 2

    ignore_case: bool | None = None
    """By default only the capital that opens a sentence is ignored, so that `mW` is not `MW`."""
    literal: bool = False
    """A date or an amount must be written as in the reference. By default it is compared by value."""

    def score(self, case: Case, answer: Answer) -> Score:
        expected = self.expected(case)
        if answer.output in expected:
            return Score.passes("match")
        said = self._comparable(answer.output)
        accepted = [self._comparable(text) for text in expected]
        if said in accepted:
            return Score.passes("match")
        if said.casefold() in map(str.casefold, accepted):
            return Score.fails("wrong_case", "only letter case differs; `ignore_case: true` accepts that")
        is_value = read_moment(said) is not None or read_amount(said) is not None
        if is_value and (equal := [text for text in accepted if same_value(text, said, ignore_case=False)]):
            return self._respelled(case, said, equal)
        return Score.fails("mismatch")

    def _respelled(self, case: Case, said: str, equal: list[str]) -> Score:
        """The answer has the right value in another spelling. That fails where the spelling is the task."""
        question = normalize(case.input, fold_case=True)
        is_echo = said.casefold() in question and not any(text.casefold() in question for text in equal)
        if self.literal or is_echo:
            return Score.fails("wrong_format", "the value is right, but it is not written as in the reference")
        return Score.passes("match")

    def _comparable(self, text: str) -> str:
        text = without_full_stop(normalize(text, fold_case=bool(self.ignore_case)))
        if self.ignore_case is None and text[1:2].islower():
            return text[0].lower() + text[1:]
        return text
