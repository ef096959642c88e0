"""Runs a candidate judge or rubric on the gold set, and compares it with the one in use."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gaugeline.core.answer import Answer, Score, total_usage
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Stopped
from gaugeline.core.run import Run
from gaugeline.core.suite import Suite
from gaugeline.db.store import Store
from gaugeline.lib.stats.means import sign_test
from gaugeline.review.models import JudgeComparison, JudgeTrialResult, MetricTrial
from gaugeline.review.validation import GoldAnswer, GoldSet, Verdicts, is_example, is_own_verdict
from gaugeline.runs.execution import MIN_SCORING_CONCURRENCY
from gaugeline.runs.preflight import EstimateTotals
from gaugeline.runs.queries.results import NewScore, ResultQueries
from gaugeline.runs.resources import OtherRunAnswers, Resources, judged_metrics
from gaugeline.scorers.base import ScoringContext
from gaugeline.scorers.scoring import Scoring
from gaugeline.verdicts.usage import JudgeCalls


@dataclass
class _Task:
    metric: str
    digest: str
    gold: GoldAnswer
    case: Case
    answer: Answer


class JudgeTrial:
    """One `judge try`. Verdicts are stored with the labelled runs, by signature, so none is paid for twice."""

    def __init__(self, store: Store, suite: Suite, scoring: Scoring, wanted: list[str], against: Run | None) -> None:
        self._store, self._suite, self._scoring, self._against = store, suite, scoring, against
        self._labelled_suite = against.suite.name if against else suite.name
        self._gold = GoldSet(store, self._labelled_suite, against)
        self._metrics = wanted or [name for name in judged_metrics(scoring) if name in self._gold.answers]
        if not self._metrics or not self._gold.answers.keys() >= set(self._metrics):
            hint = "Label some with `gaugeline review queue RUN`, or set {option.against} to a labelled suite's run."
            if not (missing := [name for name in wanted if name not in self._gold.answers]):
                message = "no run of the suite {suite!r} has a human label on a judged metric"
                raise InputError(message, code="no_gold_set", suite=self._labelled_suite, hint=hint)
            message = "no run of the suite {suite!r} has a human label on {metrics!r:list}"
            raise InputError(message, code="no_gold_labels", suite=self._labelled_suite, metrics=missing, hint=hint)
        self._verdicts: dict[str, Verdicts] = {name: {} for name in self._metrics}
        self._calls = JudgeCalls()
        estimates: defaultdict[str, EstimateTotals] = defaultdict(EstimateTotals)
        for task in self._tasks():
            for name in scoring.with_requirements({task.metric}):
                for judge, estimate in scoring.metrics[name].estimate(task.case).items():
                    estimates[judge].add(estimate)
        self.forecast = {name: each.times(1, scoring.providers[name].currency) for name, each in estimates.items()}

    async def judge(self, resources: Resources) -> None:
        """Judge every gold answer that has no stored verdict from the candidate."""
        tasks = self._tasks()
        stops: list[Stopped] = []

        async def work() -> None:
            try:
                while not stops and (task := next(tasks, None)):
                    await self._judge(resources, task)
            except Stopped as stop:  # Calls in progress are allowed to finish.
                stops.append(stop)

        window = sum(each.window(resources.services) for each in self._scoring.providers.values())
        await asyncio.gather(*(work() for _ in range(max(MIN_SCORING_CONCURRENCY, window))))
        if stops:
            hint = "The verdicts so far are stored. Run the same command again to continue."
            raise Stopped("{cause}", code="judge_trial_stopped", cause=resources.hide(stops[0].as_message()), hint=hint)

    def result(self, *, judged: bool) -> JudgeTrialResult:
        metrics = {name: self._metric_result(name) for name in self._metrics if judged}
        return JudgeTrialResult(
            suite=self._labelled_suite, forecast=self.forecast, metrics=metrics, judge_usage=self._calls.total()
        )

    def _tasks(self) -> Iterator[_Task]:
        """Yield the gold answers that need a call, and record the stored verdicts of the others."""
        for metric in self._metrics:
            scorer, signatures = self._scoring.metrics[metric].scorer, {metric: self._scoring.signatures[metric]}
            against = self._suite.metrics[metric].options.get("against")
            if known := self._gold.judged[metric].get(signatures[metric]):
                self._verdicts[metric] |= known.verdicts
            for digest, gold in self._gold.answers[metric].items():
                slot, repeat, _ = gold.ref
                if digest in self._verdicts[metric] or gold.run.suite.metrics[metric].options.get("against") != against:
                    continue
                [record] = ResultQueries.of(self._store).records(gold.run, [slot], signatures, repeat)
                if (score := record.scores.get(repeat, {}).get(metric)) and score.passed is not None:
                    self._record(metric, digest, score)
                elif scorer.applies(record.case):
                    yield _Task(metric, digest, gold, record.case, record.answers[repeat])

    async def _judge(self, resources: Resources, task: _Task) -> None:
        slot, repeat, metric = task.gold.ref
        context = ScoringContext(
            resources.services, self._store, repeat, {}, None, resources.services.shared(OtherRunAnswers)
        )
        scores = await self._scoring.score_unrecorded(task.case, task.answer, [metric], context)
        if usage := total_usage(score.usage for score in scores.values()):
            self._calls.add(usage)
        if score := scores.get(metric):
            self._record(metric, task.digest, score)
            signature = self._scoring.signatures[metric]
            if signature != task.gold.run.signatures[metric]:  # Only `resume` adds a run's own scores.
                new = [NewScore(slot, repeat, metric, signature, score)]
                await asyncio.to_thread(ResultQueries.of(self._store).write, task.gold.run, [], new, resources.hide)

    def _record(self, metric: str, digest: str, score: Score) -> None:
        if is_own_verdict(score):
            self._verdicts[metric][digest] = None if is_example(score) else score.passed

    def _metric_result(self, metric: str) -> MetricTrial:
        gold, tried = self._gold, self._verdicts[metric]
        in_use = self._against.signatures.get(metric) if self._against else next(reversed(gold.judged[metric]))
        unchanged = in_use == self._scoring.signatures[metric]
        return MetricTrial(
            **dict(gold.accuracy(metric, tried)),
            gold=len(gold.answers[metric]),
            examples=list(tried.values()).count(None),
            unjudged=len(gold.answers[metric]) - len(tried),
            unchanged=unchanged,
            beside=self._compare(metric, in_use) if in_use in gold.judged[metric] and not unchanged else None,
        )

    def _compare(self, metric: str, signature: str) -> JudgeComparison:
        answers = self._gold.answers[metric]
        old, new = self._gold.judged[metric][signature].verdicts, self._verdicts[metric]
        shared = [digest for digest in answers if old.get(digest) is not None and new.get(digest) is not None]
        gains: defaultdict[str, int] = defaultdict(int)  # by case
        for digest in shared:
            label = answers[digest].label.passed
            gains[answers[digest].case_id] += (new[digest] == label) - (old[digest] == label)
        return JudgeComparison(
            in_use=self._gold.version(metric, signature, {digest: old[digest] for digest in shared}),
            tried=self._gold.accuracy(metric, {digest: new[digest] for digest in shared}),
            fixed=sorted(case_id for case_id, gain in gains.items() if gain > 0),
            broken=sorted(case_id for case_id, gain in gains.items() if gain < 0),
            p=sign_test(np.array(list(gains.values()), dtype=float)),
        )
