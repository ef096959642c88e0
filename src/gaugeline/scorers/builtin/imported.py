"""The scorer of a run that was imported from another tool."""

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.imported import SCORES_KEY
from gaugeline.core.jsonio import Json
from gaugeline.scorers.base import Scorer, scorer


@scorer("imported")
class Imported(Scorer):
    """Repeats the score that another tool gave an imported answer. Only `gaugeline runs import` uses it."""

    method: str
    """A digest of how the scores were made. An answer that has no score made that way is unscored."""

    def handles(self, answer: Answer) -> bool:
        return True  # the other tool has decided what an empty answer is worth

    def score(self, case: Case, answer: Answer) -> Score:
        listed = answer.metadata.get(SCORES_KEY, ()) if isinstance(answer.metadata, dict) else ()
        given: Json = next((each for each in listed if each["method"] == self.method), {})
        value, comment = given.get("value"), given.get("comment", "")
        if value is None:
            return Score.unscored("imported_no_score", comment)
        if self._is_raw_metric:
            return Score(value, None, "imported_number", comment)
        passed = value > 0.5  # so that a partly correct answer fails
        return Score(value, passed, "imported_pass" if passed else "imported_fail", comment)
