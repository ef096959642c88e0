"""A metric's `turn`: its scorer is given one turn of a conversation, or each in order."""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from gaugeline.core.answer import Answer, Score, total_usage
from gaugeline.core.case import Case
from gaugeline.scorers.base import Scorer, summed
from gaugeline.scorers.context import ScoringContext
from gaugeline.scorers.guarding import of_empty, safely, safely_waiting
from gaugeline.scorers.turns import answer_of_turn, case_of_turn
from gaugeline.targets.base import Provider
from gaugeline.targets.models import Estimate

if TYPE_CHECKING:
    from gaugeline.scorers.scoring import Scoring


class ByTurn(Scorer):
    reads_filter = True  # each turn's own score has heeded it

    inner: Scorer
    turn: int | Literal["all"]

    @property
    def needs(self) -> str:  # type: ignore[override]
        if self.turn == "all":
            return self.inner.needs
        own = f" (the column reference_{self.turn})" if self.inner.needs == Scorer.needs else ""
        return f"a turn {self.turn}" + (f" with {self.inner.needs}{own}" if self.inner.needs else "")

    @property
    def needs_parent(self) -> bool:  # type: ignore[override]
        return self.inner.needs_parent

    @property
    def waits(self) -> bool:
        return self.inner.waits

    def applies(self, case: Case) -> bool:
        return bool(self._turns(case, Answer()))

    def check(self, case: Case) -> None:
        for asked in self._turns(case, Answer()).values():
            self.inner.check(asked)

    def is_empty(self, answer: Answer) -> bool:
        return False  # each turn is looked at by itself

    def meet(self, scoring: "Scoring") -> None:
        self.inner.meet(scoring)

    def callers(self) -> dict[str, Provider]:
        return self.inner.callers()

    def estimate(self, case: Case) -> dict[str, Estimate]:
        turns = [self.inner.estimate(asked) for asked in self._turns(case, Answer()).values()]
        return {name: summed([each[name] for each in turns]) for name in self.callers() if turns and name in turns[0]}

    def columns(self) -> None:
        """Any `reference_N`."""

    def signature(self) -> Any:
        return {"turn": self.turn, "version": self.inner.version, "options": self.inner.signature()}

    def score(self, case: Case, answer: Answer) -> Score:
        scores = {}
        for turn, asked in self._turns(case, answer).items():
            said = answer_of_turn(case, answer, turn)
            if said and not self.inner.is_empty(said):
                scores[turn] = safely(self.inner, asked, said)
            else:
                scores[turn] = self._unasked(asked, said)
        return _joined(scores)

    async def score_waiting(self, case: Case, answer: Answer, scene: ScoringContext) -> Score:
        scores = {}
        for turn, asked in self._turns(case, answer).items():
            said = answer_of_turn(case, answer, turn)
            if said and not self.inner.is_empty(said):
                scores[turn] = await safely_waiting(self.inner, asked, said, replace(scene, turn=turn))
            else:
                scores[turn] = self._unasked(asked, said)
        return _joined(scores)

    def _turns(self, case: Case, answer: Answer) -> dict[int, Case]:
        """Those that are wanted, and that the scorer applies to."""
        numbers = (turn for turn in range(1, len(case.followups) + 2) if self.turn in (turn, "all"))
        return {turn: asked for turn in numbers if self.inner.applies(asked := case_of_turn(case, answer, turn))}

    def _unasked(self, asked: Case, said: Answer | None) -> Score:
        if said is None:
            return Score.unscored("turn_missing", "the target did not report this turn")
        return of_empty(self.inner, asked, said)


def _joined(scores: dict[int, Score]) -> Score:
    """The mean. It passes only if every turn does, and has the reason of the worst."""
    turn, worst = min(scores.items(), key=lambda item: (item[1].value is not None, item[1].passed, item[1].value))
    if len(scores) == 1:
        return worst
    counts: defaultdict[str, float] = defaultdict(float)
    for score in scores.values():
        for name, amount in (score.counts or {}).items():
            counts[name] += amount
    evidence = {str(number): score.evidence for number, score in scores.items() if score.evidence}
    return Score(
        None if worst.value is None else fmean(score.value or 0 for score in scores.values()),
        worst.passed,
        worst.reason,
        worst.comment if worst.passed else f"turn {turn}: {worst.comment or worst.reason}",
        dict(counts) or None,
        {**(worst.evidence or {}), "turns": evidence} if evidence else None,
        total_usage(score.usage for score in scores.values()),
    )
