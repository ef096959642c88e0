"""A run's judges against people's settled labels."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gaugeline.core.answer import Score
from gaugeline.core.label import Consensus, ScoreRef
from gaugeline.core.run import CaseRecord, Run
from gaugeline.db.store import Store
from gaugeline.lib.stats import agreement
from gaugeline.lib.stats.estimates import Floats, Ints
from gaugeline.review import bias
from gaugeline.review.audit_shapes import Audit, MetricAudit, Miss
from gaugeline.review.gold import Gold, is_example, is_own_verdict, labelled_answers
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.resources import OtherRunAnswers
from gaugeline.scorers.defaults import REFERENCE
from gaugeline.verdicts.arrays import Layout, Observations
from gaugeline.verdicts.labels import CorrectedScore, label_comment, random_sample, scored_answers
from gaugeline.verdicts.loading import load_layout, load_observations
from gaugeline.verdicts.measures import to_points
from gaugeline.verdicts.models import Figure

MOST_MISSES = 200


class _Seen(NamedTuple):
    verdict: float
    label: float
    unit: int
    length: float
    confidence: float
    picked: bool


def audit(store: Store, run: Run) -> Audit:
    settled = LabelQueries.of(store).settled(run)
    labelled = {place.metric for place in settled}
    metrics = {}
    if names := [name for name in run.signatures if name in labelled or name in run.judged]:
        auditor = _Auditor(store, run, settled)
        metrics = {name: auditor.of(name) for name in names}
    return Audit(run=run.id, name=run.name, suite=run.suite.name, metrics=metrics)


class _Auditor:
    def __init__(self, store: Store, run: Run, settled: Mapping[ScoreRef, Consensus]) -> None:
        self._store, self._run, self._settled = store, run, settled
        self._layout: Layout = load_layout(store, run, run.signatures)
        self._observed: Observations = load_observations(store, run, self._layout, run.signatures)[0]
        self._gold = Gold(store, run.suite.name, run)
        self._rivals = OtherRunAnswers()

    def of(self, metric: str) -> MetricAudit:
        layout, observed, column = self._layout, self._observed, self._layout.metrics.index(metric)
        own = _once({place: label for place, label in self._settled.items() if place.metric == metric})
        seen, misses, examples = [], [], 0
        for record, place, label in labelled_answers(self._store, self._run, own):
            score = record.scores.get(place.repeat, {}).get(metric)
            if score and is_example(score):
                examples += 1
            elif score and is_own_verdict(score):
                seen.append(self._seen(record, place, score, label))
                misses += [_miss(record, place, score, label)] if score.passed != label.passed else []
        verdicts, labels, units, lengths, confidences, chosen = np.array(seen, dtype=float).reshape(-1, 6).T
        unit, picked, measured = units.astype(np.intp), chosen > 0, ~np.isnan(lengths)

        corrected = CorrectedScore(layout, layout.everything, column)
        answers = scored_answers(layout, observed.fair(corrected.bearing), layout.everything, column)
        sampled, level, lack = answers.sampled, corrected.level(observed), corrected.lack(observed)
        drawn = ~np.isnan(sampled.probability) & (lack is None)
        return MetricAudit(
            **dict(bias.match(verdicts, labels, None, unit)),
            basis="none" if not seen else "picked" if picked.all() else "mixed" if picked.any() else "random",
            random=bias.match(*random_sample(answers)),
            picked=bias.match(verdicts[picked], labels[picked], None, unit[picked]),
            examples=examples,
            unjudged=len(own) - len(seen) - examples,
            unsettled=int(((sampled.label > 0) & (sampled.label < 1)).sum()),
            raw=_figure(sampled.verdict, sampled.weight, sampled.unit),
            corrected=Figure(score=level.value, low=level.low, high=level.high) if level else Figure(),
            labels_alone=_figure(
                sampled.label[drawn], (sampled.weight / sampled.probability)[drawn], sampled.unit[drawn]
            ),
            sampled=corrected.sampled(observed),
            lack=lack,
            length=bias.by_length(lengths[measured], verdicts[measured], labels[measured], unit[measured]),
            position=bias.by_position(list(self._orders(metric))),
            confidence=bias.by_confidence(confidences, (verdicts == labels).astype(float)),
            misses=misses[:MOST_MISSES],
            history=self._gold.history(self._run, metric),
        )

    def _seen(self, record: CaseRecord, workspace: ScoreRef, score: Score, label: Consensus) -> _Seen:
        confidence = (score.evidence or {}).get("confidence")
        return _Seen(
            verdict=bool(score.passed),
            label=label.passed,
            unit=self._layout.unit[workspace.slot],
            length=len(record.answers[workspace.repeat].output) - self._rival_length(record, workspace),
            confidence=confidence if isinstance(confidence, int | float) else np.nan,
            picked=label.probability is None,
        )

    def _rival_length(self, record: CaseRecord, workspace: ScoreRef) -> float:
        spec = self._run.suite.metrics[workspace.metric]
        if spec.scorer != "pairwise":
            return 0
        if (against := spec.options.get("against", REFERENCE)) == REFERENCE:
            return len(next(iter(record.case.references), ""))
        if not RunQueries.of(self._store).get(against):  # as for a run that was imported alone
            return np.nan
        rival = self._rivals.answer(against, record.case, self._store, workspace.repeat, None)
        return len(rival.output) if rival else np.nan

    def _orders(self, metric: str) -> Iterator[bias.Orders]:
        """Of all the run's answers: leaning to one position shows without labels."""
        run = self._run
        if run.suite.metrics[metric].scorer != "pairwise":
            return
        for record in ResultQueries.of(self._store).records(run, range(run.cases), {metric: run.signatures[metric]}):
            for repeat in (repeat for repeat in record.scores if repeat <= run.repeats):
                votes = (record.scores[repeat][metric].evidence or {}).get("votes", [])
                first_wins = [vote.get("value", np.nan) for vote in votes]
                label = self._settled.get(ScoreRef(record.slot, repeat, metric))
                for given, swapped in zip(first_wins[::2], first_wins[1::2], strict=False):
                    yield bias.Orders(
                        given, 1 - swapped, label.passed if label else np.nan, self._layout.unit[record.slot]
                    )


def _once(settled: Mapping[ScoreRef, Consensus]) -> dict[ScoreRef, Consensus]:
    """A label that carries over to a case's identical repeats is still one label: the random one, if any is."""
    kept: dict[tuple[int, str], ScoreRef] = {}
    for place in sorted(settled, key=lambda at: (not settled[at].probability, bool(settled[at].carried_from), at)):
        kept.setdefault((place.slot, settled[place].labels[-1].id), place)
    return {place: settled[place] for place in kept.values()}


def _miss(record: CaseRecord, workspace: ScoreRef, score: Score, label: Consensus) -> Miss:
    return Miss(
        case_id=record.case.id,
        dataset=record.dataset,
        repeat=workspace.repeat,
        judge_passed=bool(score.passed),
        judge_reason=score.comment or score.reason,
        reason=label.reason,
        comment=label_comment(label),
        random=label.probability is not None,
    )


def _figure(values: Floats, weight: Floats, unit: Ints) -> Figure:
    if not len(values):
        return Figure()
    found = agreement.weighted_share(values, weight, unit)
    score, low, high = to_points(found.value, found.low, found.high)
    return Figure(score=score, low=low, high=high)
