"""A suite's metrics, ready to score answers."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from gaugeline.core.answer import Answer, Score, total_usage
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Problems, Stopped, suggest
from gaugeline.core.jsonio import digest
from gaugeline.core.suite import MetricSpec, Suite
from gaugeline.scorers.base import Scorer, scorer
from gaugeline.scorers.by_turn import ByTurn
from gaugeline.scorers.context import ScoringContext
from gaugeline.scorers.guarding import of_empty, safely, safely_waiting

Scores = dict[str, Score]

PERTURBED = "perturbed"  # the tag of a variant that only tests robustness


@dataclass(frozen=True, slots=True)
class Metric:
    spec: MetricSpec
    scorer: Scorer
    signature: str


class Scoring:
    """A faulty metric is recorded in `problems` and left out."""

    def __init__(self, suite: Suite, problems: Problems) -> None:
        self._suite = suite
        self.metrics: dict[str, Metric] = {}  # each after those that it requires
        for name in _required_first(suite, problems):
            spec = suite.metrics[name]
            with problems.caught(suite.at("metrics", name, "scorer")):
                configured = suite.configure(scorer.get(spec.scorer), "metrics", name)
                configured.prepare(suite)
                if spec.turn != "last":
                    configured = ByTurn(inner=configured, turn=spec.turn)
                signature = "" if configured.needs_parent else self._signature(spec, configured)
                self.metrics[name] = Metric(spec, configured, signature)
        self.needing_parent = {name for name, metric in self.metrics.items() if metric.scorer.needs_parent}
        for name, metric in self.metrics.items():
            if name in self.needing_parent:
                with problems.caught(suite.at("metrics", name)):
                    metric.scorer.meet(self)
                    self.metrics[name] = replace(metric, signature=self._signature(metric.spec, metric.scorer))
        self.signatures = {name: self.metrics[name].signature for name in suite.metrics if name in self.metrics}
        self.callers = {
            name: each for metric in self.metrics.values() for name, each in metric.scorer.callers().items()
        }
        self._unasked = {name for name, metric in self.metrics.items() if metric.scorer.in_every_task}
        self._of_task: dict[str | None, list[tuple[str, Metric]]] = {}

    def wanted(self, case: Case) -> list[tuple[str, Metric]]:
        """The metrics of the case's task that neither the case nor their `where` rules out."""
        task, only = case.task, case.fields.get("metrics")
        if task not in self._of_task:
            names = self.with_requirements({*self._suite.metric_weights(task), *self._unasked})
            self._of_task[task] = [(name, metric) for name, metric in self.metrics.items() if name in names]
        perturbed = bool(case.parent) and PERTURBED in case.tags
        named = self.with_requirements(set(only)) if only and not perturbed else self.metrics
        return [
            (name, metric)
            for name, metric in self._of_task[task]
            if (metric.scorer.applies(case) if name in self._unasked else name in named)
            and (metric.scorer.needs_parent or not perturbed)
            and (not metric.spec.where or case.matches(metric.spec.where))
        ]

    def score_by_rules(self, case: Case, answer: Answer, names: tuple[str, ...], scores: Scores) -> bool:
        """Adds to `scores` each of `names` that needs no waiting. True if none is left for `score_the_rest`."""
        finished = True
        for name in names:
            if name in scores:
                continue
            metric = self.metrics[name]
            if any(each in names and each not in scores for each in metric.spec.requires):
                finished = False
            elif score := _settled_unasked(metric, case, answer, scores):
                scores[name] = score
            elif metric.scorer.waits:
                finished = False
            else:
                scores[name] = safely(metric.scorer, case, answer)
        return finished

    async def score_the_rest(self, case: Case, answer: Answer, names: tuple[str, ...], scene: ScoringContext) -> None:
        scores, scene = scene.scores, replace(scene, scoring=self)
        while missing := [name for name in names if name not in scores]:
            waiting = self.metrics[missing[0]].scorer  # it has all its requirements, so it is one that waits
            earlier = len(scene.spent)
            try:
                scores[missing[0]] = await safely_waiting(waiting, case, answer, scene)
            except Stopped:
                if usage := total_usage(scene.spent[earlier:]):
                    scores[missing[0]] = Score(None, None, "judge_error", "the run was stopped", usage=usage)
                raise
            if len(missing) > 1:
                await asyncio.to_thread(self.score_by_rules, case, answer, names, scores)

    async def score_aside(self, case: Case, answer: Answer, names: Iterable[str], scene: ScoringContext) -> Scores:
        """Scores that enter no figure, by those of `names` and their requirements that apply to the case."""
        wanted = self.with_requirements(set(names)) - self.needing_parent
        applying = tuple(name for name, each in self.metrics.items() if name in wanted and each.scorer.applies(case))
        scores: Scores = {}
        if not await asyncio.to_thread(self.score_by_rules, case, answer, applying, scores):
            await self.score_the_rest(case, answer, applying, replace(scene, scores=scores, parent=None))
        return scores

    def _signature(self, spec: MetricSpec, configured: Scorer) -> str:
        required = sorted(self.metrics[each].signature for each in spec.requires if each in self.metrics)
        return digest([spec.scorer, configured.version, configured.signature(), required])[:16]

    def with_requirements(self, names: set[str]) -> set[str]:
        for name, metric in reversed(self.metrics.items()):
            if name in names:
                names.update(metric.spec.requires)
        return names


def _required_first(suite: Suite, problems: Problems) -> list[str]:
    for name, spec in suite.metrics.items():
        for unknown in (each for each in spec.requires if each not in suite.metrics):
            error = InputError(f"metric {name!r} requires {unknown!r}, which is no metric")
            error.hint = suggest(unknown, suite.metrics)
            problems.add(error, suite.at("metrics", name, "requires"))
    try:
        order = TopologicalSorter({name: spec.requires for name, spec in suite.metrics.items()}).static_order()
        return [name for name in order if name in suite.metrics]
    except CycleError as error:
        circle = error.args[1]
        problem = InputError(f"metrics require each other in a circle: {' → '.join(circle)}")
        problems.add(problem, suite.at("metrics", circle[0], "requires"))
        return [name for name in suite.metrics if name not in circle]


def _settled_unasked(metric: Metric, case: Case, answer: Answer, scores: Scores) -> Score | None:
    if metric.scorer.is_empty(answer):
        return of_empty(metric.scorer, case, answer)
    if metric.spec.requires:
        outcomes = {name: scores[name].passed for name in metric.spec.requires if name in scores}
        if failed := [name for name, passed in outcomes.items() if passed is False]:
            return Score.fails("requirement_failed", f"{failed[0]} failed")
        if unknown := [name for name, passed in outcomes.items() if passed is None]:
            return Score.unscored("requirement_unscored", f"{unknown[0]} is unscored")
    return None
