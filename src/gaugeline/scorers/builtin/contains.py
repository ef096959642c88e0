from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.score import Score
from gaugeline.scorers.base import scorer
from gaugeline.scorers.comparing import Searching
from gaugeline.text.normalize import normalize, without_full_stop
from gaugeline.text.phrases import holds, searchable


@scorer("contains")
class Contains(Searching):
    """Passes if the answer holds an accepted text."""

    ignore_case: bool = True
    whole_words: bool = True
    """A text is not found inside another word or number, such as `18` in `118`. English endings are allowed."""

    def score(self, case: Case, answer: Answer) -> Score:
        said = searchable(answer.output, fold_case=self.ignore_case)
        return self.outcome(case, lambda text: self._found(text, said, answer.output))

    def _found(self, text: str, said: str, as_written: str) -> bool:
        phrase = without_full_stop(searchable(text, fold_case=self.ignore_case))
        if not phrase or "`" in text or "**" in text:  # the Markdown itself is wanted
            fold = self.ignore_case
            return normalize(text, fold_case=fold) in normalize(as_written, fold_case=fold)
        return holds(said, phrase) if self.whole_words else phrase in said
