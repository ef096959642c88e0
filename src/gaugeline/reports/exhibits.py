"""The cases that a page shows, each with the one answer of each run that makes its point."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.label import ScoreRef
from gaugeline.core.run import CaseRecord, Run, Signatures
from gaugeline.db.store import Store
from gaugeline.reports.sampling import causes_of_case, spread, spread_changes
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.arrays import NO_REASON
from gaugeline.verdicts.labels import apply_labels
from gaugeline.verdicts.models import CaseChange, Comparison

Reasons = dict[str, str]  # a reason code by metric; the metric is empty for a call that failed


@dataclass
class Side:
    """What one run made of a case."""

    answer: Answer
    scores: dict[str, Score]
    repeat: int
    repeats: int
    failed_repeats: int

    def at(self, run: Run, record: CaseRecord, repeat: int) -> "Side":
        """The same, showing another repeat."""
        return replace(self, answer=record.answers[repeat], scores=_scores(run, record, repeat), repeat=repeat)


@dataclass
class Exhibit:
    case: Case
    reasons: Reasons
    sides: list[Side]  # the baseline's first


@dataclass
class Gallery:
    """The chosen cases, which are read one at a time as the page is written, and how many there are in all."""

    exhibits: Iterator[Exhibit]  # those of one task together
    shown: Counter[str | None]  # both by task
    totals: Counter[str | None]

    @property
    def by_task(self) -> Iterator[tuple[str | None, Iterator[Exhibit]]]:
        return groupby(self.exhibits, lambda exhibit: exhibit.case.task)


class _Fault(NamedTuple):
    slot: int
    task: str | None
    reasons: Reasons


def regressed_by_layer(
    store: Store, base: Run, run: Run, comparison: Comparison, changes: list[CaseChange], most: int
) -> dict[str, Gallery]:
    """`most` is for all layers together. The layer with most cases comes first."""
    chosen = spread(changes, most, lambda change: (change.layer, change.task), lambda c: causes_of_case(c.reasons))
    galleries: dict[str, Gallery] = {}
    for group in comparison.explanation.layers:
        every, shown = ([change for change in each if change.layer == group.layer] for each in (changes, chosen))
        if every:
            galleries[group.layer] = _changes(store, base, run, comparison.signatures, every, shown, worse=True)
    return galleries


def changed_cases(
    store: Store, base: Run, run: Run, signatures: Signatures, changes: list[CaseChange], most: int, *, worse: bool
) -> Gallery:
    return _changes(store, base, run, signatures, changes, spread_changes(changes, most), worse=worse)


def _changes(
    store: Store,
    base: Run,
    run: Run,
    signatures: Signatures,
    every: list[CaseChange],
    chosen: list[CaseChange],
    *,
    worse: bool,
) -> Gallery:
    totals = Counter(change.task for change in every)
    chosen.sort(key=lambda change: _task_order(totals, change.task))

    exhibits = changed_exhibits(store, base, run, signatures, chosen, worse=worse)
    return Gallery(exhibits, Counter(change.task for change in chosen), totals)


def changed_exhibits(
    store: Store, base: Run, run: Run, signatures: Signatures, changes: list[CaseChange], *, worse: bool
) -> Iterator[Exhibit]:
    """Reads each case with the answer of both runs, in the given order."""
    then, now = (LabelQueries.of(store).settled(each) if changes else {} for each in (base, run))
    for change in changes:
        [old] = apply_labels(ResultQueries.of(store).records(base, [change.base_slot], signatures), then)
        [new] = apply_labels(ResultQueries.of(store).records(run, [change.candidate_slot], signatures), now)
        sides = [side_of(base, old, change.reasons, passed=worse), side_of(run, new, change.reasons, passed=not worse)]
        yield Exhibit(new.case, change.reasons, sides)


def failed_cases(store: Store, run: Run, most: int) -> Gallery:
    rows = ResultQueries.of(store).score_rows(run, run.signatures)
    failures = {ScoreRef(row.slot, row.repeat, row.metric): row.reason for row in rows if row.passed is False}
    for place, label in LabelQueries.of(store).settled(run).items():
        if label.passed:
            failures.pop(place, None)
        else:
            failures[place] = label.reason or failures.get(place, NO_REASON)
    faults = ((slot, metric, reason) for (slot, repeat, metric), reason in failures.items() if repeat <= run.repeats)
    return _gallery(store, run, run.signatures, faults, most, passed=False)


def errored_cases(store: Store, run: Run, signatures: Signatures, most: int) -> Gallery:
    """Those with a call that failed, or an answer that could not be scored."""

    def faults() -> Iterator[tuple[int, str, str]]:
        for answer in ResultQueries.of(store).answer_rows(run):
            if answer.error and answer.repeat <= run.repeats:
                yield answer.slot, "", answer.error
        for score in ResultQueries.of(store).score_rows(run, signatures):
            if score.value is None and score.repeat <= run.repeats:
                yield score.slot, score.metric, score.reason

    return _gallery(store, run, signatures, faults(), most, passed=None)


def _gallery(
    store: Store,
    run: Run,
    signatures: Signatures,
    found: Iterable[tuple[int, str, str]],
    most: int,
    *,
    passed: bool | None,
) -> Gallery:
    by_slot: dict[int, Reasons] = {}
    for slot, metric, reason in found:
        by_slot.setdefault(slot, {}).setdefault(metric, reason)
    plan = sorted(RunQueries.of(store).plan(run), key=lambda case: (case.dataset, case.position)) if by_slot else []
    faults = [_Fault(case.slot, case.task, by_slot[case.slot]) for case in plan if case.slot in by_slot]
    totals = Counter(fault.task for fault in faults)
    chosen = spread(faults, most, lambda fault: fault.task, lambda fault: causes_of_case(fault.reasons))
    chosen.sort(key=lambda fault: _task_order(totals, fault.task))

    def exhibits() -> Iterator[Exhibit]:
        settled = LabelQueries.of(store).settled(run) if chosen else {}
        for fault in chosen:
            [record] = apply_labels(ResultQueries.of(store).records(run, [fault.slot], signatures), settled)
            yield Exhibit(record.case, fault.reasons, [side_of(run, record, fault.reasons, passed=passed)])

    return Gallery(exhibits(), Counter(fault.task for fault in chosen), totals)


def _task_order(totals: Counter[str | None], task: str | None) -> tuple[int, str]:
    return -totals[task], task or ""


def side_of(run: Run, record: CaseRecord, metrics: Iterable[str], *, passed: bool | None) -> Side:
    """The first repeat in which most of `metrics` came out as `passed`. None stands for an error or no score."""
    repeats = [repeat for repeat in record.answers if repeat <= run.repeats]

    def matches(repeat: int, outcome: bool | None) -> int:
        if record.answers[repeat].error:
            return outcome is None
        scores = record.scores.get(repeat, {})
        return sum(scores[metric].passed is outcome for metric in metrics if metric in scores)

    shown = max(repeats, key=lambda repeat: matches(repeat, passed))
    failed = sum(any(each.passed is False for each in record.scores.get(repeat, {}).values()) for repeat in repeats)
    return Side(record.answers[shown], _scores(run, record, shown), shown, len(repeats), failed)


def _scores(run: Run, record: CaseRecord, repeat: int) -> dict[str, Score]:
    """In the suite's order."""
    scores = record.scores.get(repeat, {})
    return {name: scores[name] for name in (*run.signatures, *scores) if name in scores}
