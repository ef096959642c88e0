"""The cases that a page shows, each with the one answer of each run that makes its point."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.label import ScoreRef
from gaugeline.core.run import CaseRecord, Run, Signatures
from gaugeline.datasets.images import _RASTER, BLOB
from gaugeline.db.store import Store
from gaugeline.reports.excerpts import case_causes, pick_changes, pick_evenly
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.arrays import NO_REASON
from gaugeline.verdicts.labels import apply_labels
from gaugeline.verdicts.models import CaseChange, Comparison

Reasons = dict[str, str]  # a reason code by metric; the metric is empty for a call that failed


@dataclass
class ShownAnswer:
    """What one run made of a case."""

    answer: Answer
    scores: dict[str, Score]
    repeat: int
    repeats: int
    failed_repeats: int

    def at(self, run: Run, record: CaseRecord, repeat: int) -> "ShownAnswer":
        """The same, showing another repeat."""
        return replace(self, answer=record.answers[repeat], scores=_scores(run, record, repeat), repeat=repeat)


@dataclass
class ExampleCase:
    case: Case
    reasons: Reasons
    sides: list[ShownAnswer]  # the baseline's first


@dataclass
class ExampleCases:
    """The chosen cases, which are read one at a time as the page is written, and how many there are in all."""

    exhibits: Iterator[ExampleCase]  # those of one task together
    shown: Counter[str | None]  # both by task
    totals: Counter[str | None]

    @property
    def by_task(self) -> Iterator[tuple[str | None, Iterator[ExampleCase]]]:
        return groupby(self.exhibits, lambda exhibit: exhibit.case.task)


class _Failure(NamedTuple):
    slot: int
    task: str | None
    reasons: Reasons


def regressed_by_layer(
    store: Store, base: Run, run: Run, comparison: Comparison, changes: list[CaseChange], most: int
) -> dict[str, ExampleCases]:
    """`most` is for all layers together. The layer with most cases comes first."""
    chosen = pick_evenly(changes, most, lambda change: (change.layer, change.task), lambda c: case_causes(c.reasons))
    galleries: dict[str, ExampleCases] = {}
    for group in comparison.explanation.layers:
        every, shown = ([change for change in each if change.layer == group.layer] for each in (changes, chosen))
        if every:
            galleries[group.layer] = _changed_examples(
                store, base, run, comparison.signatures, every, shown, worse=True
            )
    return galleries


def changed_cases(
    store: Store, base: Run, run: Run, signatures: Signatures, changes: list[CaseChange], most: int, *, worse: bool
) -> ExampleCases:
    return _changed_examples(store, base, run, signatures, changes, pick_changes(changes, most), worse=worse)


def _changed_examples(
    store: Store,
    base: Run,
    run: Run,
    signatures: Signatures,
    every: list[CaseChange],
    chosen: list[CaseChange],
    *,
    worse: bool,
) -> ExampleCases:
    totals = Counter(change.task for change in every)
    chosen.sort(key=lambda change: _task_order(totals, change.task))

    exhibits = read_changed_cases(store, base, run, signatures, chosen, worse=worse)
    return ExampleCases(exhibits, Counter(change.task for change in chosen), totals)


def read_changed_cases(
    store: Store, base: Run, run: Run, signatures: Signatures, changes: list[CaseChange], *, worse: bool
) -> Iterator[ExampleCase]:
    """Reads each case with the answer of both runs, in the given order."""
    then, now = (LabelQueries.of(store).consensus(each) if changes else {} for each in (base, run))
    for change in changes:
        [old] = apply_labels(ResultQueries.of(store).records(base, [change.base_slot], signatures), then)
        [new] = apply_labels(ResultQueries.of(store).records(run, [change.candidate_slot], signatures), now)
        sides = [
            shown_answer(base, old, change.reasons, passed=worse),
            shown_answer(run, new, change.reasons, passed=not worse),
        ]
        yield ExampleCase(new.case, change.reasons, sides)


def failed_cases(store: Store, run: Run, most: int) -> ExampleCases:
    rows = ResultQueries.of(store).score_rows(run, run.signatures)
    failures = {ScoreRef(row.slot, row.repeat, row.metric): row.reason for row in rows if row.passed is False}
    for place, label in LabelQueries.of(store).consensus(run).items():
        if label.passed:
            failures.pop(place, None)
        else:
            failures[place] = label.reason or failures.get(place, NO_REASON)
    faults = ((slot, metric, reason) for (slot, repeat, metric), reason in failures.items() if repeat <= run.repeats)
    return _single_run_examples(store, run, run.signatures, faults, most, passed=False)


def errored_cases(store: Store, run: Run, signatures: Signatures, most: int) -> ExampleCases:
    """Those with a call that failed, or an answer that could not be scored."""

    def faults() -> Iterator[tuple[int, str, str]]:
        for answer in ResultQueries.of(store).answer_rows(run):
            if answer.error and answer.repeat <= run.repeats:
                yield answer.slot, "", answer.error
        for score in ResultQueries.of(store).score_rows(run, signatures):
            if score.value is None and score.repeat <= run.repeats:
                yield score.slot, score.metric, score.reason

    return _single_run_examples(store, run, signatures, faults(), most, passed=None)


def _single_run_examples(
    store: Store,
    run: Run,
    signatures: Signatures,
    found: Iterable[tuple[int, str, str]],
    most: int,
    *,
    passed: bool | None,
) -> ExampleCases:
    by_slot: dict[int, Reasons] = {}
    for slot, metric, reason in found:
        by_slot.setdefault(slot, {}).setdefault(metric, reason)
    plan = sorted(RunQueries.of(store).plan(run), key=lambda case: (case.dataset, case.position)) if by_slot else []
    faults = [_Failure(case.slot, case.task, by_slot[case.slot]) for case in plan if case.slot in by_slot]
    totals = Counter(fault.task for fault in faults)
    chosen = pick_evenly(faults, most, lambda fault: fault.task, lambda fault: case_causes(fault.reasons))
    chosen.sort(key=lambda fault: _task_order(totals, fault.task))

    def exhibits() -> Iterator[ExampleCase]:
        settled = LabelQueries.of(store).consensus(run) if chosen else {}
        for fault in chosen:
            [record] = apply_labels(ResultQueries.of(store).records(run, [fault.slot], signatures), settled)
            yield ExampleCase(record.case, fault.reasons, [shown_answer(run, record, fault.reasons, passed=passed)])

    return ExampleCases(exhibits(), Counter(fault.task for fault in chosen), totals)


def _task_order(totals: Counter[str | None], task: str | None) -> tuple[int, str]:
    return -totals[task], task or ""


def shown_answer(run: Run, record: CaseRecord, metrics: Iterable[str], *, passed: bool | None) -> ShownAnswer:
    """The first repeat in which most of `metrics` came out as `passed`. None stands for an error or no score."""
    repeats = [repeat for repeat in record.answers if repeat <= run.repeats]

    def matches(repeat: int, outcome: bool | None) -> int:
        if record.answers[repeat].error:
            return outcome is None
        scores = record.scores.get(repeat, {})
        return sum(scores[metric].passed is outcome for metric in metrics if metric in scores)

    shown = max(repeats, key=lambda repeat: matches(repeat, passed))
    failed = sum(any(each.passed is False for each in record.scores.get(repeat, {}).values()) for repeat in repeats)
    return ShownAnswer(record.answers[shown], _scores(run, record, shown), shown, len(repeats), failed)


def _scores(run: Run, record: CaseRecord, repeat: int) -> dict[str, Score]:
    """In the suite's order."""
    scores = record.scores.get(repeat, {})
    return {name: scores[name] for name in (*run.signatures, *scores) if name in scores}


MAX_PICTURE = 4_000_000  # characters of a data URL, which is 3 MB of picture
MAX_PAGE = 20_000_000
MAX_PER_CASE = 6


class Pictures:
    def __init__(self, load_blob: Callable[[str], bytes]) -> None:
        self._load_blob = load_blob
        self._room = MAX_PAGE

    def embedded(self, images: list[str]) -> list[str]:
        """Data URLs of those that fit. A web address is never among them: opening a report asks nothing of anyone."""
        urls = []
        for image in [each for each in images if each.startswith(BLOB)][:MAX_PER_CASE]:
            url = self._load_blob(image.removeprefix(BLOB))
            if len(url) <= min(MAX_PICTURE, self._room) and _RASTER.match(url):
                self._room -= len(url)
                urls.append(url.decode())
        return urls
