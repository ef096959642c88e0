"""A model scores the answer by a rubric."""

from typing import Any

from pydantic import PrivateAttr

from gaugeline.core.answer import EXAMPLE, Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.suite import Suite
from gaugeline.scorers.base import ScoringContext, scorer
from gaugeline.scorers.judging import prompts
from gaugeline.scorers.judging.asking import Vote
from gaugeline.scorers.judging.panel import LIKELY_ANSWER, JudgeScorer, by_majority, held_to_length
from gaugeline.scorers.judging.replies import NoVerdictError
from gaugeline.scorers.judging.scale import label_key
from gaugeline.targets.models import Estimate


@scorer("judge")
class Judge(JudgeScorer):
    """Asks a judge, or several, for one of a rubric's labels."""

    _failure_modes: dict[str | None, list[str]] = PrivateAttr(default_factory=dict)  # by task

    def prepare(self, suite: Suite) -> None:
        super().prepare(suite)
        self._failure_modes = {name: task.failure_modes for name, task in suite.task_tree.items() if task.failure_modes}

    def signature(self) -> Any:
        return super().signature() | {"failure_modes": self._failure_modes}  # they stand in the prompt

    def codes_for(self, case: Case) -> dict[str, str]:
        """The reason codes that a failure may have, with their meanings."""
        reasons = self.rubric_for(case).reasons
        return reasons | {mode: "" for mode in self._failure_modes.get(case.task, ()) if mode not in reasons}

    def estimate(self, case: Case) -> dict[str, Estimate]:
        return self.estimates(prompts.grading(self.rubric_for(case), self.codes_for(case), case, Answer(LIKELY_ANSWER)))

    async def score_async(self, case: Case, answer: Answer, context: ScoringContext) -> Score:
        rubric, codes = self.rubric_for(case), self.codes_for(case)
        prompt = prompts.grading(rubric, codes, case, answer)
        votes = await self.votes([prompt], rubric.scale, context)
        score = by_majority([_score(vote, codes) for [vote] in votes], votes)
        score.evidence = {"rubric": rubric.digest, "prompt": prompt.text, **(score.evidence or {})}
        if rubric.holds(case.input, answer.output):
            score.counts = {**(score.counts or {}), EXAMPLE: 1}
        return held_to_length(score, case, answer)


def _score(vote: Vote, codes: dict[str, str]) -> Score:
    verdict = vote.outcome
    if isinstance(verdict, NoVerdictError):
        return Score.unscored(verdict.reason, verdict.comment)
    if verdict.label.passed:
        return Score(verdict.label.value, True, "meets_rubric", verdict.reason)
    said = label_key(verdict.code or "")
    code = next((code for code, meaning in codes.items() if said and said in map(label_key, (code, meaning))), "other")
    return Score(verdict.label.value, False, code, verdict.reason)
