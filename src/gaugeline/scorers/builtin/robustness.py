from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from pydantic import Field, PrivateAttr

from gaugeline.core.answer import Answer, Score, total_usage
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, suggest
from gaugeline.core.messages import msg
from gaugeline.core.options import Texts
from gaugeline.scorers.base import (
    ScoringContext,
    SetLevelScorer,
    scorer,
    sum_estimates,
)
from gaugeline.scorers.scoring import Metric, Scores, Scoring, VariantScorer
from gaugeline.targets.base import Provider
from gaugeline.targets.models import Estimate


@scorer("robustness")
class Robustness(VariantScorer, SetLevelScorer):
    """The share of its parent's metrics that pass on both the parent and the variant.

    A metric that the parent failed stays in the divisor: else failing there would raise the score.
    """

    needs: ClassVar[str] = msg("a parent to compare with (see `gaugeline dataset perturb`)")
    detail_names: ClassVar[tuple[str, ...]] = ("survival",)

    of: Texts = Field(default_factory=list)
    """The metrics that should survive. By default all others that apply to the parent."""

    _scoring: Scoring = PrivateAttr()
    _watched: dict[str, Metric] = PrivateAttr(default_factory=dict)

    def bind(self, scoring: Scoring) -> None:
        others = {name: metric for name, metric in scoring.metrics.items() if not metric.needs_parent}
        for name in self.of:
            if name not in others:
                raise InputError(f"`of` names {name!r}, which is no metric of a parent", hint=suggest(name, others))
        if not others:
            raise InputError("robustness needs another metric, whose passes should survive")
        self._scoring = scoring
        self._watched = {name: metric for name, metric in others.items() if name in (self.of or others)}

    def applies(self, case: Case) -> bool:
        return bool(case.parent and self._watched and self._applying(case))

    def handles(self, answer: Answer) -> bool:
        return answer.empty  # The watched metrics fail it.

    def _applying(self, variant: Case) -> list[Metric]:
        """Those of its parent, as far as the variant shows them."""
        inherited = {"id": variant.parent, "source": variant.get("parent_source") or variant.source}
        parent = Case(variant.without("parent").fields | inherited)
        wanted = self._scoring.metrics_for(parent)
        return [metric for name, metric in wanted if name in self._watched and metric.scorer.applies(parent)]

    def providers(self) -> dict[str, Provider]:
        return {name: each for metric in self._watched.values() for name, each in metric.providers.items()}

    def estimate(self, case: Case) -> dict[str, Estimate]:
        found = [metric.estimate(case) for metric in self._applying(case)]
        names = {name for each in found for name in each}
        return {name: sum_estimates([each[name] for each in found if name in each]) for name in names}

    def signature(self) -> Any:
        return sorted(metric.signature for metric in self._watched.values())

    async def score_async(self, case: Case, answer: Answer, context: ScoringContext) -> Score:
        if context.parent is None:
            return Score.unscored("parent_missing", "the parent is not part of this run")
        names = [name for name in context.parent.metrics if name in self._watched]
        before = context.parent.scores.get(context.repeat, {})
        if not names:
            return Score.unscored("parent_unscored", "none of the metrics applies to the parent")
        if unknown := [name for name in names if name not in before or before[name].passed is None]:
            return Score.unscored("parent_unscored", f"the parent has no score for {', '.join(unknown)}")
        passed = [name for name in names if before[name].passed]
        after = await self._scoring.score_unrecorded(case, answer, passed, context) if passed else {}
        score = _survival(names, passed, after)
        score.usage = total_usage(each.usage for each in after.values())
        score.evidence = {"metrics": {name: _outcome(each) for name, each in after.items()}}
        return score

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        passed = totals.get("parent_passed")
        return {"survival": 100 * totals.get("survived", 0) / passed} if passed else {}


def _survival(names: list[str], passed: list[str], after: Scores) -> Score:
    if unknown := [name for name in passed if name not in after or after[name].passed is None]:
        return Score.unscored("variant_unscored", _with_reasons(unknown, after))
    lost = [name for name in passed if not after[name].passed]
    survived = len(passed) - len(lost)
    if lost:
        score = Score(survived / len(names), False, "lost_on_variant", _with_reasons(lost, after))
    elif failed := [name for name in names if name not in passed]:
        score = Score(survived / len(names), False, "parent_failed", f"the parent failed {', '.join(failed)}")
    else:
        score = Score.passes("survived")
    score.counts = {"parent_passed": len(passed), "survived": survived}
    return score


def _with_reasons(names: Iterable[str], scores: Scores) -> str:
    return "; ".join(f"{name}: {scores[name].reason if name in scores else 'does not apply'}" for name in names)


def _outcome(score: Score) -> dict[str, Any]:
    outcome = {"value": score.value, "passed": score.passed, "reason": score.reason, "comment": score.comment}
    return outcome | ({"evidence": score.evidence} if score.evidence else {})
