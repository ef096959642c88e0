import math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, Literal

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json
from gaugeline.lib.text.tokens import is_chinese
from gaugeline.scorers.base import InferringScorer, SetLevelScorer, scorer
from gaugeline.scorers.graded import Threshold, ThresholdScorer

_COUNTS = (*(f"{kind}_{order}" for kind in ("shared", "said") for order in (1, 2, 3, 4)), "reference_length")


@scorer("bleu")
class Bleu(ThresholdScorer, SetLevelScorer, InferringScorer):
    """sacrebleu's sentence BLEU against all references, with its corpus BLEU as the figure `corpus`."""

    detail_names: ClassVar[tuple[str, ...]] = ("corpus",)

    threshold: Threshold = 0.3
    tokenize: Literal["13a", "zh", "intl", "char"] | None = None
    """By default `zh` if at least half of the references are Chinese, else `13a`."""
    ignore_case: bool = False

    def infer_options(self, cases: Iterable[Case]) -> Json:
        return {} if self.tokenize else {"tokenize": self._tokenizer_for(cases)}

    def _tokenizer_for(self, cases: Iterable[Case]) -> str:
        chinese = [is_chinese(reference) for case in cases for reference in self.expected(case)]
        return "zh" if chinese and 2 * sum(chinese) >= len(chinese) else "13a"

    def score(self, case: Case, answer: Answer) -> Score:
        metric = _metric(self.tokenize or self._tokenizer_for([case]), self.ignore_case)
        found = metric.sentence_score(answer.output, self.expected(case))
        # Its tokenizers would keep the last 65,536 texts in memory.
        for tokenizer in filter(None, (metric.tokenizer, getattr(metric.tokenizer, "_post_tokenizer", None))):
            tokenizer.__call__.cache_clear()
        score = self.graded(found.score / 100)
        score.counts = dict(zip(_COUNTS, [*found.counts, *found.totals, found.ref_len], strict=True))
        return score

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        """Worked out here, since counts that are averaged over repeats are no integers."""
        *counts, wanted = (totals.get(name, 0) for name in _COUNTS)
        shared, said = counts[:4], counts[4:]
        if not (any(shared) and all(said)):
            return {"corpus": 0.0}
        precision, smoothing = 1.0, 1.0
        for matches, total in zip(shared, said, strict=True):
            smoothing /= 1 if matches else 2
            precision *= min((matches or smoothing) / total, 1)
        return {"corpus": 100 * math.exp(min(1 - wanted / said[0], 0)) * precision**0.25}


@cache
def _metric(tokenize: str, lowercase: bool) -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(tokenize=tokenize, lowercase=lowercase, effective_order=True, force=True)
