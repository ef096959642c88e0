import re

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.lib.text.normalize import fold_width
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.tokens import characters, in_common, words_and_numbers
from gaugeline.scorers.base import scorer
from gaugeline.scorers.graded import ThresholdScorer

_ARTICLES = frozenset({"a", "an", "the"})
_FENCE = lazy_re(r"^[ \t]*+(?:`{3,}+|~{3,}+)[\w+-]*+[ \t\r]*+$", re.M)
_PREAMBLE = lazy_re(
    r"\A[\s*#>]*+(?:(?:sure|okay|好的|当然)[,.!。][\s*#]*+)?"
    r"(?:(?:the )?(?:final |correct )?answer(?: is\b|\**:)|(?:最终|正确)?答案?(?:是|为|\**:))",
    re.I,
)


@scorer("token_f1")
class TokenF1(ThresholdScorer):
    """F1 of the words shared with the nearest reference, without letter case, punctuation and English articles."""

    def score(self, case: Case, answer: Answer) -> Score:
        said, best = _tokens(answer.output), 0.0
        for wanted in map(_tokens, self.expected(case)):
            best = max(best, 2 * in_common(wanted, said) / (len(said) + len(wanted) or 1))
        return self.graded(best)


def _tokens(text: str) -> list[str]:
    """Nothing is dropped that is all there is: the option `A`, or a tick."""
    found = words_and_numbers(_PREAMBLE.sub("", _FENCE.sub("", fold_width(text))))
    return [word for word in found if word not in _ARTICLES] or found or list(characters(text))
