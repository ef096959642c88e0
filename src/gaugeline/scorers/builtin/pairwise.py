"""A model compares the answer with another, in both orders."""

import asyncio
from collections.abc import Mapping
from statistics import fmean
from typing import Any, ClassVar

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.options import Text
from gaugeline.scorers.base import Scorer, ScoringContext, scorer
from gaugeline.scorers.defaults import REFERENCE
from gaugeline.scorers.judging import prompts
from gaugeline.scorers.judging.asking import Vote
from gaugeline.scorers.judging.panel import LIKELY_ANSWER, JudgeScorer, by_majority, held_to_length
from gaugeline.scorers.judging.prompts import Prompt
from gaugeline.scorers.judging.replies import NoVerdictError
from gaugeline.scorers.judging.scale import Label, Scale
from gaugeline.targets.models import Estimate

_SIDES = [Label("A", 1, True), Label("B", 0, False)]  # worth as much to the answer that is shown first
_TIE = Label("tie", 0.5, True)
_SIDE_FORMS = ("({})", "answer {}", "response {}", "output {}", "output ({})", "回答{}")
CHOICES = Scale(
    [*_SIDES, _TIE],
    {form.format(side.name): side for side in _SIDES for form in _SIDE_FORMS}
    | dict.fromkeys(("equal", "draw", "平局", "持平", "难分高下"), _TIE),
)


@scorer("pairwise")
class Pairwise(JudgeScorer):
    """A win is worth 1, a tie 0.5 and a loss 0, averaged over both orders. It passes unless it loses."""

    detail_names: ClassVar[tuple[str, ...]] = ("wins", "ties", "losses", "order_dependent", "disputed")
    error_rates: ClassVar[tuple[str, ...]] = ("losses", "order_dependent", "disputed")

    rubric: Text = "overall_quality"
    """A rubric file, or the name of a built-in rubric. Its rules say what is better; its labels are not used."""
    against: Text = REFERENCE
    """`reference`, or a run whose answers to compare with."""

    @property
    def needs(self) -> str:  # type: ignore[override]
        return Scorer.needs if self.against == REFERENCE else super().needs

    def applies(self, case: Case) -> bool:
        return super().applies(case) and (self.against != REFERENCE or bool(case.references))

    def signature(self) -> Any:
        return super().signature() | {"against": self.against}

    def estimate(self, case: Case) -> dict[str, Estimate]:
        return self.estimates(self._prompt(case, Answer(LIKELY_ANSWER), Answer(LIKELY_ANSWER)), times=2)

    async def score_async(self, case: Case, answer: Answer, context: ScoringContext) -> Score:
        rival: Answer | None
        if self.against == REFERENCE:  # it has no documents or earlier turns of its own
            rival = Answer(case.references[0], documents=answer.documents, turns=answer.turns)
        else:
            rival = await asyncio.to_thread(
                context.other_runs.answer, self.against, case, context.store, context.repeat, context.turn
            )
        if rival is None:
            return Score.unscored("nothing_to_compare", f"run {self.against} has no answer to this case")
        orders = [self._prompt(case, answer, rival), self._prompt(case, rival, answer)]
        if orders[0].text == orders[1].text:
            score = Score(0.5, True, "tied", "the answers are the same", {})
        else:
            votes = await self.votes(orders, CHOICES, context)
            score = by_majority([_score(*both) for both in votes], votes)
            asked = {"rubric": self.rubric_for(case).digest, "prompt": orders[0].text, "prompt_swapped": orders[1].text}
            score.evidence = asked | (score.evidence or {})
        score = held_to_length(score, case, answer)
        if score.value is not None:
            outcome = "losses" if not score.passed else "wins" if score.value > 0.5 else "ties"
            score.counts = {**(score.counts or {}), "compared": 1, outcome: 1}
        return score

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        compared = totals.get("compared")
        shares = {name: 100 * totals.get(name, 0) / compared for name in cls.detail_names[:-1] if compared}
        return shares | super().details(totals)

    def _prompt(self, case: Case, first: Answer, second: Answer) -> Prompt:
        return prompts.comparing(self.rubric_for(case), case, first, second, with_reference=self.against != REFERENCE)


def _score(shown_first: Vote, shown_second: Vote) -> Score:
    readings = []
    for swapped, vote in enumerate((shown_first, shown_second)):
        if isinstance(vote.outcome, NoVerdictError):
            return Score.unscored(vote.outcome.reason, vote.outcome.comment)
        readings.append((abs(swapped - (vote.outcome.label.value or 0)), vote.outcome.reason))
    value = fmean(worth for worth, _ in readings)
    reason = "won" if value > 0.5 else "tied" if value == 0.5 else "lost"
    # The first order's reason, in which this answer is A, unless only the second order decided.
    (first, comment), (second, other) = readings
    if first == 0.5 != second:
        comment = other
    return Score(value, value >= 0.5, reason, comment, {"order_dependent": int(first != second)})
