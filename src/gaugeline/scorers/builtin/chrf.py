from collections.abc import Mapping, Sequence
from operator import add
from typing import ClassVar

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.lib.text.tokens import characters, in_common
from gaugeline.scorers.base import SetLevelScorer, scorer
from gaugeline.scorers.graded import ThresholdScorer

LONGEST = 6  # characters in a run
RECALL_WEIGHT = 4  # beta squared

_COUNTS = [f"{kind}_{order}" for order in range(1, LONGEST + 1) for kind in ("said", "wanted", "shared")]


@scorer("chrf")
class Chrf(ThresholdScorer, SetLevelScorer):
    """chrF2: runs of 1 to 6 characters shared with the nearest reference. `corpus` is the figure of all cases."""

    detail_names: ClassVar[tuple[str, ...]] = ("corpus",)

    ignore_case: bool = False

    def score(self, case: Case, answer: Answer) -> Score:
        said = self._characters(answer.output)
        best = max((_counted(said, self._characters(reference)) for reference in self.expected(case)), key=_points)
        score = self.graded(_points(best) / 100)
        score.counts = dict(zip(_COUNTS, best, strict=True))
        return score

    def _characters(self, text: str) -> str:
        return characters(text.lower() if self.ignore_case else text)

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        return {"corpus": _points([totals.get(name, 0) for name in _COUNTS])}


def _counted(said: str, wanted: str) -> list[float]:
    """Only the shorter text's runs are held in memory, and of one length at a time."""
    shorter, longer = sorted((said, wanted), key=len)
    held: Sequence[str] = shorter
    shifted: list[str] = []
    counts: list[float] = []
    for start in range(LONGEST):
        if start:
            held = list(map(add, held, shorter[start:]))
        shifted.append(longer[start:])
        ours, theirs = max(len(said) - start, 0), max(len(wanted) - start, 0)
        counts += [ours if theirs else 0, theirs, in_common(held, map("".join, zip(*shifted, strict=False)))]
    return counts


def _points(counts: Sequence[float]) -> float:
    """Lengths of run that either text is too short for are left out."""
    orders = [each for each in zip(counts[::3], counts[1::3], counts[2::3], strict=True) if each[0] and each[1]]
    if not any(shared for _, _, shared in orders):
        return 0.0
    precision = sum(shared / said for said, _, shared in orders) / len(orders)
    recall = sum(shared / wanted for _, wanted, shared in orders) / len(orders)
    return 100 * ((1 + RECALL_WEIGHT) * precision * recall / (RECALL_WEIGHT * precision + recall))
