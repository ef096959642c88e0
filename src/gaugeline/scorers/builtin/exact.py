from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.score import Score
from gaugeline.scorers.base import scorer
from gaugeline.scorers.comparing import Comparing
from gaugeline.text.normalize import normalize, without_full_stop


@scorer("exact")
class Exact(Comparing):
    """Passes if the answer is an accepted text. It may be written as a sentence: `Yes.` is `yes`."""

    ignore_case: bool | None = None
    """By default only the capital that opens a sentence is ignored, so that `mW` is not `MW`."""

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
        return Score.fails("mismatch")

    def _comparable(self, text: str) -> str:
        text = without_full_stop(normalize(text, fold_case=bool(self.ignore_case)))
        if self.ignore_case is None and text[1:2].islower():
            return text[0].lower() + text[1:]
        return text
