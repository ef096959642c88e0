from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.score import Score
from gaugeline.scorers.base import scorer
from gaugeline.scorers.comparing import Searching
from gaugeline.text.phrases import phrase_finder


@scorer("contains")
class Contains(Searching):
    """Passes if the answer holds an accepted text."""

    ignore_case: bool = True
    whole_words: bool = True
    """A text is not found inside another word or number, such as `18` in `118`. English endings are allowed."""

    def score(self, case: Case, answer: Answer) -> Score:
        return self.outcome(case, phrase_finder(answer.output, self.ignore_case, self.whole_words))
