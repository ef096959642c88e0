"""The gold set: every answer of a suite that has a settled label, and what each judge and rubric made of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from gaugeline.core.answer import EXAMPLE, Score
from gaugeline.core.label import Consensus, ScoreRef
from gaugeline.core.options import as_list
from gaugeline.core.run import CaseRecord, Run
from gaugeline.db.store import Store
from gaugeline.review.audit_shapes import Match, Version
from gaugeline.review.bias import match
from gaugeline.review.instructions import Instructions
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunFilter, RunListQueries, RunQueries
from gaugeline.scorers.defaults import default_judge
from gaugeline.verdicts.models import REQUIREMENT_FAILED

RUNS_SEARCHED = 100  # the newest, for versions of a judge that met a labelled answer only by a label carried over

Verdicts = dict[str, bool | None]  # by the answer's digest; None for an example of the rubric


@dataclass
class GoldAnswer:
    label: Consensus
    run: Run
    place: ScoreRef

    @property
    def case_id(self) -> str:
        return self.label.labels[-1].case_id


@dataclass
class Judged:
    run: Run  # the newest that was scored this way
    verdicts: Verdicts = field(default_factory=dict)


def is_example(score: Score) -> bool:
    return EXAMPLE in (score.counts or ())


def is_own_verdict(score: Score) -> bool:
    return score.passed is not None and score.reason != REQUIREMENT_FAILED


class Gold:
    """Identical answers to a case count once, with the newest label."""

    def __init__(self, store: Store, suite: str, also: Run | None = None) -> None:
        self._store = store
        self.answers: dict[str, dict[str, GoldAnswer]] = {}  # by metric and digest
        self.judged: dict[str, dict[str, Judged]] = {}  # by metric and signature, in the order of their last use
        labelled = LabelQueries.of(store).labelled_runs(suite)
        for run in _runs(store, suite, labelled, also):
            self._read(run)

    def match(self, metric: str, verdicts: Mapping[str, bool | None]) -> Match:
        held = [(passed, self.answers[metric][digest]) for digest, passed in verdicts.items() if passed is not None]
        verdict, label = np.array([(passed, each.label.passed) for passed, each in held], dtype=float).reshape(-1, 2).T
        return match(verdict, label, None, np.unique([each.case_id for _, each in held], return_inverse=True)[1])

    def version(self, metric: str, signature: str, verdicts: Verdicts | None = None) -> Version:
        judged = self.judged[metric][signature]
        run, spec = judged.run, judged.run.suite.metrics[metric]
        rubrics = Instructions(self._store, run).rubrics(metric)
        names = as_list(spec.options.get("judge") or default_judge(run.suite)) if rubrics else []
        return Version(
            **dict(self.match(metric, judged.verdicts if verdicts is None else verdicts)),
            signature=signature,
            judges=[str(run.suite.judges[name].options.get("model", name)) for name in names] or [spec.scorer],
            rubric=str(spec.options.get("rubric", rubrics["en"].metric)) if rubrics else None,
            rubric_version=rubrics["en"].digest if rubrics else None,
            run=run.id,
            used_at=run.created_at,
        )

    def history(self, run: Run, metric: str) -> list[Version]:
        versions = (self.version(metric, signature) for signature in self.judged.get(metric, ()))
        return [each.model_copy(update={"current": each.signature == run.signatures[metric]}) for each in versions]

    def _read(self, run: Run) -> None:
        settled = LabelQueries.of(self._store).settled(run)
        for record, place, label in labelled_answers(self._store, run, settled):
            digest, signature = label.labels[-1].answer, run.signatures[place.metric]
            answers, versions = self.answers.setdefault(place.metric, {}), self.judged.setdefault(place.metric, {})
            if digest not in answers or answers[digest].label.labels[-1].id < label.labels[-1].id:
                answers[digest] = GoldAnswer(label, run, place)
            earlier = versions.pop(signature, Judged(run))
            versions[signature] = Judged(run, earlier.verdicts)
            if (score := record.scores.get(place.repeat, {}).get(place.metric)) and is_own_verdict(score):
                earlier.verdicts[digest] = None if is_example(score) else score.passed


def labelled_answers(
    store: Store, run: Run, settled: Mapping[ScoreRef, Consensus]
) -> Iterator[tuple[CaseRecord, ScoreRef, Consensus]]:
    for record in ResultQueries.of(store).records(run, sorted({place.slot for place in settled})):
        for place in (ScoreRef(record.slot, repeat, metric) for repeat in record.answers for metric in record.metrics):
            if place in settled:
                yield record, place, settled[place]


def _runs(store: Store, suite: str, labelled: list[str], also: Run | None) -> list[Run]:
    """Oldest first: those with labels, and the newest of each way of scoring."""
    if not labelled:
        return []
    recent = (
        RunQueries.of(store).get(each.id)
        for each in RunListQueries.of(store).runs(RunFilter(suite=suite), 0, RUNS_SEARCHED)
    )
    newest = {signed: run for run in reversed(list(filter(None, recent))) for signed in run.signatures.items()}
    runs = {run.id: run for run in filter(None, [*map(RunQueries.of(store).get, labelled), *newest.values(), also])}
    return sorted(runs.values(), key=lambda run: run.created_at)
