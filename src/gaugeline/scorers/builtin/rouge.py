from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Literal

from rapidfuzz.distance.LCSseq import similarity as longest_common

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.lib.text.tokens import ASCII_WORDS, characters, in_common, is_chinese, rouge_words, words
from gaugeline.scorers.base import scorer
from gaugeline.scorers.graded import Threshold, ThresholdScorer, threshold_score

Tokens = Sequence[str | bytes]


class Rouge(ThresholdScorer):
    tokens: Literal["auto", "words", "characters"] = "auto"
    """By default characters, punctuation included, against a Chinese reference, and rouge-score's words otherwise."""

    def score(self, case: Case, answer: Answer) -> Score:
        return self._score(case, answer)

    @cached_property
    def _score(self) -> Callable[[Case, Answer], Score]:
        """Options are read once, and a lone reference directly: else they take a fifth of the time for a sentence."""
        f1, unit, threshold, failure = self.f1, self.tokens, self.threshold, self.failure
        by_reference = self.value is None and self.column is None

        def score(case: Case, answer: Answer) -> Score:
            best, lone = 0.0, case.fields.get("reference")
            for reference in (lone,) if by_reference and type(lone) is str else self.expected(case):
                said, wanted = _tokenized(answer.output, reference, unit)
                if (value := f1(said, wanted)) > best:
                    best = value
            return threshold_score(best, threshold, failure)

        return score

    @staticmethod
    def f1(said: Tokens, wanted: Tokens) -> float:
        raise NotImplementedError


@scorer("rouge1")
class Rouge1(Rouge):
    """F1 of the tokens shared with the nearest reference."""

    @staticmethod
    def f1(said: Tokens, wanted: Tokens) -> float:
        return 2 * in_common(wanted, said) / (len(said) + len(wanted))


@scorer("rouge2")
class Rouge2(Rouge):
    """F1 of the pairs of neighbouring tokens shared with the nearest reference."""

    threshold: Threshold = 0.3

    @staticmethod
    def f1(said: Tokens, wanted: Tokens) -> float:
        if len(said) < 2 or len(wanted) < 2:
            return 0.0
        distinct = set(pairwise(wanted))
        if len(distinct) == len(wanted) - 1:  # as in most sentences, and then no counting is needed
            shared = len(distinct.intersection(pairwise(said)))
        else:
            shared = in_common(list(pairwise(wanted)), list(pairwise(said)))
        return 2 * shared / (len(said) + len(wanted) - 2)


@scorer("rougeL")
class RougeL(Rouge):
    """F1 of the longest common subsequence with the nearest reference."""

    @staticmethod
    def f1(said: Tokens, wanted: Tokens) -> float:
        return 2 * longest_common(said, wanted) / (len(said) + len(wanted))


@lru_cache(maxsize=16)  # the three are mostly used together
def _tokenized(answer: str, reference: str, unit: str) -> tuple[Tokens, Tokens]:
    # Plain English is cut as bytes, which is a third quicker.
    if unit != "characters" and answer.isascii() and reference.isascii():
        if plain := reference.encode().translate(ASCII_WORDS).split():
            return answer.encode().translate(ASCII_WORDS).split(), plain
    elif unit == "words" or (unit == "auto" and not is_chinese(reference)):
        cut = words if unit == "words" else rouge_words
        if wanted := cut(reference):
            return cut(answer), wanted
    return characters(answer.lower()), characters(reference.lower())
