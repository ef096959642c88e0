"""The scorers that ask a judge model: `judge` grades by a rubric, and `pairwise` compares two answers."""

import asyncio
from collections.abc import Mapping
from statistics import fmean
from typing import Any, ClassVar

from pydantic import PrivateAttr

from gaugeline.core.answer import EXAMPLE, Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.options import Text
from gaugeline.core.suite import Suite
from gaugeline.scorers.base import Scorer, ScoringContext, scorer
from gaugeline.scorers.defaults import REFERENCE
from gaugeline.scorers.judging import prompts
from gaugeline.scorers.judging.panel import TYPICAL_ANSWER, JudgeScorer, Vote, apply_length_limit, majority_score
from gaugeline.scorers.judging.prompts import Prompt
from gaugeline.scorers.judging.replies import NoVerdictError
from gaugeline.scorers.judging.rubric import Label, Scale, normalize_label
from gaugeline.targets.models import Estimate


@scorer("judge")
class Judge(JudgeScorer):
    """Asks a judge, or several, for one of a rubric's labels."""

    _failure_modes: dict[str | None, list[str]] = PrivateAttr(default_factory=dict)  # by task

    def prepare(self, suite: Suite) -> None:
        super().prepare(suite)
        self._failure_modes = {name: task.failure_modes for name, task in suite.task_tree.items() if task.failure_modes}

    def signature(self) -> Any:
        return super().signature() | {"failure_modes": self._failure_modes}  # They are part of the prompt.

    def codes_for(self, case: Case) -> dict[str, str]:
        """Return the reason codes that a failure may have, with their meanings."""
        reasons = self.rubric_for(case).reasons
        return reasons | {mode: "" for mode in self._failure_modes.get(case.task, ()) if mode not in reasons}

    def estimate(self, case: Case) -> dict[str, Estimate]:
        return self.estimates(
            prompts.grading_prompt(self.rubric_for(case), self.codes_for(case), case, Answer(TYPICAL_ANSWER))
        )

    async def score_async(self, case: Case, answer: Answer, context: ScoringContext) -> Score:
        rubric, codes = self.rubric_for(case), self.codes_for(case)
        prompt = prompts.grading_prompt(rubric, codes, case, answer)
        votes = await self.votes([prompt], rubric.scale, context)
        score = majority_score([_rubric_score(vote, codes) for [vote] in votes], votes)
        score.evidence = {"rubric": rubric.digest, "prompt": prompt.text, **(score.evidence or {})}
        if rubric.has_example(case.input, answer.output):
            score.counts = {**(score.counts or {}), EXAMPLE: 1}
        return apply_length_limit(score, case, answer)


def _rubric_score(vote: Vote, codes: dict[str, str]) -> Score:
    """Convert one judge's vote into a score."""
    verdict = vote.outcome
    if isinstance(verdict, NoVerdictError):
        return Score.unscored(verdict.reason, verdict.comment)
    if verdict.label.passed:
        return Score(verdict.label.value, True, "meets_rubric", verdict.reason)
    given = normalize_label(verdict.code or "")
    code = next(
        (code for code, meaning in codes.items() if given and given in map(normalize_label, (code, meaning))), "other"
    )
    return Score(verdict.label.value, False, code, verdict.reason)


_SIDES = [Label("A", 1, True), Label("B", 0, False)]  # The values are for the answer shown first.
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
        return self.estimates(self._prompt(case, Answer(TYPICAL_ANSWER), Answer(TYPICAL_ANSWER)), times=2)

    async def score_async(self, case: Case, answer: Answer, context: ScoringContext) -> Score:
        other_answer: Answer | None
        if self.against == REFERENCE:  # it has no documents or earlier turns of its own
            other_answer = Answer(case.references[0], documents=answer.documents, turns=answer.turns)
        else:
            other_answer = await asyncio.to_thread(
                context.other_runs.answer, self.against, case, context.store, context.repeat, context.turn
            )
        if other_answer is None:
            return Score.unscored("nothing_to_compare", f"run {self.against} has no answer to this case")
        orders = [self._prompt(case, answer, other_answer), self._prompt(case, other_answer, answer)]
        if orders[0].text == orders[1].text:
            score = Score(0.5, True, "tied", "the answers are the same", {})
        else:
            votes = await self.votes(orders, CHOICES, context)
            score = majority_score([_pairwise_score(*both) for both in votes], votes)
            asked = {"rubric": self.rubric_for(case).digest, "prompt": orders[0].text, "prompt_swapped": orders[1].text}
            score.evidence = asked | (score.evidence or {})
        score = apply_length_limit(score, case, answer)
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
        return prompts.comparison_prompt(
            self.rubric_for(case), case, first, second, with_reference=self.against != REFERENCE
        )


def _pairwise_score(shown_first: Vote, shown_second: Vote) -> Score:
    """Convert one judge's votes on both orders of the answers into a score."""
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
