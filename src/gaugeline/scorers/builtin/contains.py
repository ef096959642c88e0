from typing import ClassVar

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.lib.text.affirming import Affirming
from gaugeline.lib.text.negation import Stance
from gaugeline.lib.text.normalize import excerpt
from gaugeline.lib.text.phrases import phrase_finder
from gaugeline.scorers.base import scorer
from gaugeline.scorers.comparing import SearchScorer

_FAILURES = {
    Stance.NEGATED: ("negated", "the answer negates {}"),
    Stance.GUESSED: ("several_answers", "{} is only one of several guesses"),
}


@scorer("contains")
class Contains(SearchScorer):
    """Passes if the answer holds an accepted text. A reference does not count where the answer negates it."""

    version: ClassVar[int] = 2

    ignore_case: bool = True
    whole_words: bool = True
    """A text is not found inside another word or number, such as `18` in `118`. English endings are allowed."""
    literal: bool | None = None
    """Count every occurrence, even a negated one, and no other spelling. By default only keyword lists are literal."""

    def score(self, case: Case, answer: Answer) -> Score:
        if self._is_literal:
            return self.outcome(case, phrase_finder(answer.output, self.ignore_case, self.whole_words))
        reading = Affirming(answer.output, case.input, ignore_case=self.ignore_case, whole_words=self.whole_words)
        failures = []

        def found(reference: str) -> bool:
            stance = reading.stance_on(reference)
            if stance is not None and stance in _FAILURES:
                reason, comment = _FAILURES[stance]
                failures.append(Score.fails(reason, comment.format(excerpt(reference))))
                return False
            return stance is not None

        score = self.outcome(case, found)
        return failures[0] if failures and not score.passed and self.match != "none" else score

    @property
    def _is_literal(self) -> bool:
        is_keyword_list = self.value is not None or self.column not in (None, "reference") or self.match == "none"
        return is_keyword_list if self.literal is None else self.literal
