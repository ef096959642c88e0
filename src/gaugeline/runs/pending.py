"""Turns steps of a run's plan into what is still to do for each answer. All of it blocks, so runs off the loop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json
from gaugeline.core.run import CaseRecord, Run, Signatures
from gaugeline.db.store import Store
from gaugeline.runs.planning import BATCH_SIZE
from gaugeline.runs.queries.results import ResultQueries, stored_request
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.target import Target
from gaugeline.targets.base import Provider


class Step(NamedTuple):
    """One repeat of a batch of cases."""

    slots: Sequence[int]
    repeat: int


def whole_plan(store: Store, run: Run) -> list[Step]:
    """Every case once before any twice."""
    batches = RunQueries.of(store).batches(run)
    return [Step(slots, repeat) for repeat in range(1, run.repeats + 1) for slots in batches]


def steps_of(answers: Iterable[tuple[int, int]]) -> Iterator[Step]:
    """From pairs of slot and repeat."""
    by_repeat: dict[int, list[int]] = {}
    for slot, repeat in sorted(answers):
        by_repeat.setdefault(repeat, []).append(slot)
    for repeat, slots in sorted(by_repeat.items()):
        yield from (Step(slots[start : start + BATCH_SIZE], repeat) for start in range(0, len(slots), BATCH_SIZE))


@dataclass(slots=True)
class Pending:
    slot: int
    repeat: int
    case: Case
    metrics: tuple[str, ...]
    scores: dict[str, Score]  # those that it has so far
    answer: Answer | None  # stored, or reused
    request: Json | None = None  # set if the answer is yet to be stored
    failed: Answer | None = None  # the error that the new answer replaces
    parent: CaseRecord | None = None
    unscored: dict[str, Score] = field(default_factory=dict)  # those that new scores replace
    provider: Provider | None = None  # whom the request is for


class Reuse:
    """Another run's answers to identical requests."""

    def __init__(self, store: Store, source: Run, hide: Callable[[str], str]) -> None:
        self._store, self._source, self._hide = store, source, hide
        self._slots: dict[tuple[str, int], dict[str, int]] = {}
        for digest, repeat, slot, case_id in ResultQueries.of(store).requests(source):
            self._slots.setdefault((digest, repeat), {})[case_id] = slot

    def fill(self, items: list[Pending], repeat: int) -> None:
        found = []
        for item in items:
            if item.request and (slots := self._slots.get((stored_request(item.request, self._hide)[1], repeat))):
                # Cases that share a request each keep their own answer.
                found.append((item, slots.get(item.case.id, next(iter(slots.values())))))
        answers = ResultQueries.of(self._store).answers(self._source, [slot for _, slot in found], repeat)
        for (item, _), by_repeat in zip(found, answers, strict=True):
            item.answer = replace(by_repeat[repeat], reused=True)
            if item.provider:
                item.provider.reprice(item.answer, self._source.currency)


@dataclass(frozen=True)
class PendingSource:
    """With no target, only stored answers are scored."""

    store: Store
    run: Run
    signatures: Signatures
    target: Target | None = None
    reuse: Reuse | None = None
    seen_as: tuple[Run, dict[int, int]] | None = None  # another run, and its slot for each of ours: score as it does

    def items(self, step: Step) -> list[Pending]:
        records = self._records(step.slots, step.repeat)
        items = [item for record in records if (item := self._item(record, step.repeat))]
        if self.reuse:
            self.reuse.fill(items, step.repeat)
        return items

    def add_parents(self, items: list[Pending], repeat: int) -> None:
        variants = [item for item in items if item.slot in self._parent_slots]
        slots = [self._parent_slots[item.slot] for item in variants]
        for item, parent in zip(variants, self._records(slots, repeat), strict=True):
            item.parent = parent

    @cached_property
    def _parent_slots(self) -> dict[int, int]:
        plan = RunQueries.of(self.store).plan(self.run)
        slots = {(case.dataset, case.case_id): case.slot for case in plan}
        found = ((case.slot, slots.get((case.dataset, case.parent or ""))) for case in plan)
        known = self.seen_as[1] if self.seen_as else range(len(plan))
        return {slot: parent for slot, parent in found if parent is not None and parent in known}

    def _records(self, slots: Sequence[int], repeat: int) -> list[CaseRecord]:
        records = list(ResultQueries.of(self.store).records(self.run, slots, self.signatures, repeat))
        if self.seen_as:
            other, other_slots = self.seen_as
            twins = ResultQueries.of(self.store).records(other, [other_slots[slot] for slot in slots], {}, repeat=0)
            for record, twin in zip(records, twins, strict=True):
                record.case, record.metrics = twin.case, twin.metrics
        return records

    def _item(self, record: CaseRecord, repeat: int) -> Pending | None:
        answer = record.answers.get(repeat)
        if answer and not answer.error:
            scores = {name: score for name, score in record.scores.get(repeat, {}).items() if score.value is not None}
            if all(name in scores for name in record.metrics):
                return None
            unscored = {name: score for name, score in record.scores.get(repeat, {}).items() if name not in scores}
            return Pending(record.slot, repeat, record.case, record.metrics, scores, answer, unscored=unscored)
        if self.target is None:
            return None
        request = self.target.request(record.case)
        return Pending(
            record.slot, repeat, record.case, record.metrics, {}, None, request, answer, provider=self.target.provider
        )
