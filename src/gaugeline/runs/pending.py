"""Find the remaining work for each answer, and reuse another run's results. It blocks, so call it in a thread."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json, digest
from gaugeline.core.keys import KeyHider
from gaugeline.core.label import answer_digest
from gaugeline.core.run import CaseRecord, Run, Signatures
from gaugeline.db.store import Store
from gaugeline.runs.planning import BATCH_SIZE
from gaugeline.runs.queries.results import PAGE, NewAnswer, NewScore, ResultQueries, stored_request
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.target import Target
from gaugeline.scorers.scoring import Metric, Scoring
from gaugeline.targets.base import Provider


class Step(NamedTuple):
    """One repeat of a batch of cases."""

    slots: Sequence[int]
    repeat: int


def all_steps(store: Store, run: Run) -> list[Step]:
    """Return the steps of the whole plan. Every case is run once before any is repeated."""
    batches = RunQueries.of(store).batches(run)
    return [Step(slots, repeat) for repeat in range(1, run.repeats + 1) for slots in batches]


def steps_of(answers: Iterable[tuple[int, int]]) -> Iterator[Step]:
    """Group (slot, repeat) pairs into steps."""
    by_repeat: dict[int, list[int]] = {}
    for slot, repeat in sorted(answers):
        by_repeat.setdefault(repeat, []).append(slot)
    for repeat, slots in sorted(by_repeat.items()):
        yield from (Step(slots[start : start + BATCH_SIZE], repeat) for start in range(0, len(slots), BATCH_SIZE))


@dataclass(slots=True)
class WorkItem:
    """One repeat of one case that still needs an answer or scores."""

    slot: int
    repeat: int
    case: Case
    metrics: tuple[str, ...]
    scores: dict[str, Score]  # the scores so far
    answer: Answer | None  # stored, or reused
    request: Json | None = None  # set if the answer is yet to be stored
    failed: Answer | None = None  # the error that the new answer replaces
    parent: CaseRecord | None = None
    unscored: dict[str, Score] = field(default_factory=dict)  # failed scores, which new ones replace


@dataclass(frozen=True)
class WorkSource:
    """Reads the remaining work of a run from the store. Without a target, only stored answers are scored."""

    store: Store
    run: Run
    signatures: Signatures
    target: Target | None = None
    reuse: "Reuse | None" = None
    scored_like: tuple[Run, dict[int, int]] | None = None  # use this run's cases and metrics, by a slot map

    def items(self, step: Step) -> list[WorkItem]:
        records = self._records(step.slots, step.repeat)
        items = [item for record in records if (item := self._item(record, step.repeat))]
        if self.reuse and self.target:
            self.reuse.fill_answers(items, step.repeat, self.target.provider)
            self.reuse.fill_scores(items, step.repeat)
        return items

    def add_parents(self, items: list[WorkItem], repeat: int) -> None:
        variants = [item for item in items if item.slot in self._parent_slots]
        slots = [self._parent_slots[item.slot] for item in variants]
        for item, parent in zip(variants, self._records(slots, repeat), strict=True):
            item.parent = parent

    @cached_property
    def _parent_slots(self) -> dict[int, int]:
        plan = RunQueries.of(self.store).plan(self.run)
        slots = {(case.dataset, case.case_id): case.slot for case in plan}
        found = ((case.slot, slots.get((case.dataset, case.parent or ""))) for case in plan)
        known = self.scored_like[1] if self.scored_like else range(len(plan))
        return {slot: parent for slot, parent in found if parent is not None and parent in known}

    def _records(self, slots: Sequence[int], repeat: int) -> list[CaseRecord]:
        records = list(ResultQueries.of(self.store).records(self.run, slots, self.signatures, repeat))
        if self.scored_like:
            other, other_slots = self.scored_like
            originals = ResultQueries.of(self.store).records(other, [other_slots[slot] for slot in slots], {}, repeat=0)
            for record, original in zip(records, originals, strict=True):
                record.case, record.metrics = original.case, original.metrics
        return records

    def _item(self, record: CaseRecord, repeat: int) -> WorkItem | None:
        answer = record.answers.get(repeat)
        if answer and not answer.error:
            scores = {name: score for name, score in record.scores.get(repeat, {}).items() if score.value is not None}
            if all(name in scores for name in record.metrics):
                return None
            unscored = {name: score for name, score in record.scores.get(repeat, {}).items() if name not in scores}
            return WorkItem(record.slot, repeat, record.case, record.metrics, scores, answer, unscored=unscored)
        if self.target is None:
            return None
        request = self.target.request(record.case)
        return WorkItem(record.slot, repeat, record.case, record.metrics, {}, None, request, failed=answer)


class ReusableScores:
    """The judge scores of `source` that are valid for answers scored the way `reference` is.

    A score is valid for the same answer to the same case under the same signature, so it is not paid for twice.
    """

    def __init__(self, store: Store, source: Run, reference: Run, scoring: Scoring) -> None:
        self._store, self._source, self._reference = store, source, reference
        self.signatures = {
            name: metric.signature
            for name, metric in scoring.metrics.items()
            if metric.providers
            and metric.signature == source.signatures.get(name)
            # These also depend on another answer, which may have changed.
            and not metric.needs_parent
            and metric.spec.options.get("against", "reference") == "reference"
        }
        own_code = {name for name, metric in scoring.metrics.items() if _is_own_code(metric)}
        self._reading_all = {name for name in self.signatures if scoring.with_requirements({name}) & own_code}

    def copy_to(self, run: Run, slots: Mapping[int, int], signatures: Signatures) -> int:
        """Copy the scores to the stored answers of `run`, and count them. `slots` maps its slots to the source's."""
        copied, remaining, hide = 0, iter(slots), KeyHider()
        while self.signatures and (page := list(islice(remaining, PAGE))):
            originals = self.records([slots[slot] for slot in page])
            records = ResultQueries.of(self._store).records(run, page, signatures)
            new = [
                NewScore(record.slot, repeat, name, signatures[name], score)
                for record, original in zip(records, originals, strict=True)
                for repeat, answer in record.answers.items()
                for name, score in self.matching(record.case, answer, repeat, original).items()
                if name not in record.scores.get(repeat, {}) and (run is not self._reference or name in record.metrics)
            ]
            if new:
                ResultQueries.of(self._store).write(run, [], new, hide)
            copied += len(new)
        return copied

    def records(self, slots: list[int]) -> Iterator[CaseRecord]:
        return ResultQueries.of(self._store).records(self._source, slots, self.signatures)

    def matching(self, case: Case, answer: Answer, repeat: int, original: CaseRecord) -> dict[str, Score]:
        """Return the valid scores for an answer, preferring the same repeat. Their usage is cleared."""
        found: dict[str, Score] = {}
        for number in sorted(original.scores, key=lambda number: number != repeat):
            for name, score in original.scores[number].items():
                if name not in found and score.value is not None and not answer.error:
                    judged = self._fingerprint(original.case, original.answers[number], name)
                    if judged == self._fingerprint(case, answer, name):
                        found[name] = replace(score, usage=None)
        return found

    def _fingerprint(self, case: Case, answer: Answer, metric: str) -> object:
        parts = (*answer.turns, answer) if metric in self._reading_all else ()
        extras = digest([[part.metadata, part.reasoning] for part in parts])
        return answer_digest(self._reference, case, answer, metric), case.task, answer.documents is None, extras


def _is_own_code(metric: Metric) -> bool:
    """Return whether it is a function or a plug-in, which may read what no built-in scorer does."""
    return metric.spec.scorer == "python" or not type(metric.unwrapped).__module__.startswith("gaugeline.")


class Reuse:
    """Fills work items with another run's answers to identical requests and, if wanted, its judges' scores of them."""

    def __init__(
        self, store: Store, source: Run, hide: KeyHider, run: Run, scoring: Scoring, with_scores: bool
    ) -> None:
        self._results, self._source, self._hide, self._run = ResultQueries.of(store), source, hide, run
        self._slots: dict[tuple[str, int], dict[str, int]] = {}
        for request, repeat, slot, case_id in self._results.requests(source):
            self._slots.setdefault((request, repeat), {})[case_id] = slot
        self._scores = ReusableScores(store, source, run, scoring)
        plan = RunQueries.of(store).plan(source) if with_scores and self._scores.signatures else ()
        self._by_id = {case.case_id: case.slot for case in plan}

    def fill_answers(self, items: list[WorkItem], repeat: int, provider: Provider) -> None:
        found = []
        for item in items:
            if item.request and (slots := self._slots.get((stored_request(item.request, self._hide)[1], repeat))):
                # Cases that share a request each keep their own answer.
                found.append((item, slots.get(item.case.id, next(iter(slots.values())))))
        answers = self._results.answers(self._source, [slot for _, slot in found], repeat)
        for (item, _), by_repeat in zip(found, answers, strict=True):
            item.answer = replace(by_repeat[repeat], reused=True)
            provider.reprice(item.answer, self._source.currency)

    def fill_scores(self, items: list[WorkItem], repeat: int) -> None:
        reused = [item for item in items if item.request and item.answer and item.case.id in self._by_id]
        originals = self._scores.records([self._by_id[item.case.id] for item in reused])
        answers, scores = [], []
        for item, original in zip(reused, originals, strict=True):
            assert item.answer and item.request
            reusable = self._scores.matching(item.case, item.answer, repeat, original)
            item.scores |= {name: score for name, score in reusable.items() if name in item.metrics}
            answers.append(NewAnswer(item.slot, repeat, item.answer, item.request))
            for name, score in item.scores.items():
                scores.append(NewScore(item.slot, repeat, name, self._run.signatures[name], score))
        if scores:
            self._results.write(self._run, answers, scores, self._hide)
