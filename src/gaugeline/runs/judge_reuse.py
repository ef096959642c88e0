"""A judge's verdict holds for the same answer to the same case under the same signature, and is not paid for twice."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.keys import KeyHider
from gaugeline.core.label import answer_digest
from gaugeline.core.run import CaseRecord, Run, Signatures
from gaugeline.db.store import Store
from gaugeline.runs.pending import Pending, Reuse
from gaugeline.runs.queries.results import PAGE, NewAnswer, NewScore, ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.scorers.scoring import Scoring


class KeptVerdicts:
    """Those of `source` that hold for answers which are scored as those of `model` are."""

    def __init__(self, store: Store, source: Run, model: Run, scoring: Scoring) -> None:
        self._store, self._source, self._model = store, source, model
        self.signatures = {
            name: metric.signature
            for name, metric in scoring.metrics.items()
            if metric.scorer.callers()
            and metric.signature == source.signatures.get(name)
            # These also rest on another answer, which may have changed.
            and not metric.scorer.needs_parent
            and metric.spec.options.get("against", "reference") == "reference"
        }

    def give(self, run: Run, slots: Mapping[int, int], signatures: Signatures) -> int:
        """To the stored answers of `run`, and tells how many. `slots` gives the source's slot for each of the run's."""
        given, remaining, hide = 0, iter(slots), KeyHider()
        while self.signatures and (page := list(islice(remaining, PAGE))):
            twins = self.records([slots[slot] for slot in page])
            new = [
                NewScore(record.slot, repeat, name, signatures[name], score)
                for record, twin in zip(
                    ResultQueries.of(self._store).records(run, page, signatures), twins, strict=True
                )
                for repeat, answer in record.answers.items()
                for name, score in self.on(record.case, answer, repeat, twin).items()
                if name not in record.scores.get(repeat, {}) and (run is not self._model or name in record.metrics)
            ]
            if new:
                ResultQueries.of(self._store).write(run, [], new, hide)
            given += len(new)
        return given

    def records(self, slots: list[int]) -> Iterator[CaseRecord]:
        return ResultQueries.of(self._store).records(self._source, slots, self.signatures)

    def on(self, case: Case, answer: Answer, repeat: int, twin: CaseRecord) -> dict[str, Score]:
        """That of the same repeat comes first. None of them costs this run anything."""
        found: dict[str, Score] = {}
        for number in sorted(twin.scores, key=lambda number: number != repeat):
            for name, score in twin.scores[number].items():
                if name not in found and score.value is not None and not answer.error:
                    judged = self._mark(twin.case, twin.answers[number], name)
                    if judged == self._mark(case, answer, name):
                        found[name] = replace(score, usage=None)
        return found

    def _mark(self, case: Case, answer: Answer, metric: str) -> object:
        return answer_digest(self._model, case, answer, metric), case.task, answer.documents is None


class JudgedReuse(Reuse):
    """Another run's answers, with what judges said of them."""

    def __init__(self, store: Store, source: Run, hide: KeyHider, run: Run, scoring: Scoring) -> None:
        super().__init__(store, source, hide)
        self._run, self._verdicts = run, KeptVerdicts(store, source, run, scoring)
        plan = RunQueries.of(store).plan(source) if self._verdicts.signatures else ()
        self._by_id = {case.case_id: case.slot for case in plan}

    def fill(self, items: list[Pending], repeat: int) -> None:
        super().fill(items, repeat)
        reused = [item for item in items if item.request and item.answer and item.case.id in self._by_id]
        answers, scores = [], []
        for item, twin in zip(
            reused, self._verdicts.records([self._by_id[item.case.id] for item in reused]), strict=True
        ):
            assert item.answer and item.request
            kept = self._verdicts.on(item.case, item.answer, repeat, twin)
            item.scores |= {name: score for name, score in kept.items() if name in item.metrics}
            answers.append(NewAnswer(item.slot, repeat, item.answer, item.request))
            scores += [
                NewScore(item.slot, repeat, name, self._run.signatures[name], s) for name, s in item.scores.items()
            ]
        if scores:
            ResultQueries.of(self._store).write(self._run, answers, scores, self._hide)
