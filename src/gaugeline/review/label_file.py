"""Puts the labels of a file on their answers. A file is taken whole or not at all."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.label import Label, LabelSubject, QueueItem, current_labels, reviewer_key
from gaugeline.core.run import PlannedCase, Run
from gaugeline.db.store import Store
from gaugeline.review.instructions import find_metric
from gaugeline.review.label_rows import label_rows, verdict_of
from gaugeline.review.population import Population
from gaugeline.review.subjects import Subjects, token
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.scorers.judging.rubric import normalize_label
from gaugeline.verdicts.models import ResultModel

UNLIKELY = 1e-4  # that a sample of one's own has so many of the queue's cases


class LabelsImported(ResultModel):
    run: str
    added: int
    changed: int  # of those added: they take the place of the same person's earlier label
    unchanged: int
    blank: int  # rows that name an answer and give no verdict
    random: int  # labels of this file on answers of the random sample
    reviewers: list[str]


def import_file(
    store: Store,
    run: Run,
    path: Path,
    by: str | None,
    random_sample: bool | None,
    actor: str,
    credited: Callable[[str], str],
) -> LabelsImported:
    finder, problems, located, blank = _Finder(store, run), Problems(), [], 0
    for row in label_rows(path, by, problems):
        with problems.caught(row.where):
            if row.cells["label"]:
                located.append((finder.find(row.cells), row))
            elif row.cells["reason"]:
                raise InputError("the row has a reason and no label")
            else:
                blank += 1
    located.sort(key=lambda each: (each[0].source or "", each[0].slot))
    given: dict[tuple[str, str], tuple[Label, Location]] = {}
    unnamed = []
    for subject, (_, (where, cells)) in zip(finder.subjects.each(a for a, _ in located), located, strict=True):
        with problems.caught(where):
            if (passed := verdict_of(cells["label"], subject.guide)) is None:
                blank += 1
                continue
            if not (author := cells["annotator"] or by):
                unnamed.append(where)
                continue
            label = subject.label(author, passed, cells["reason"], cells["comment"])
            label.author, label.imported_by = credited(label.author), actor
            first, place = given.setdefault((label.key, reviewer_key(author)), (label, where))
            if first.passed != passed:
                raise InputError(f"{label.author} gave this answer the opposite label at {place}")
    if unnamed:
        others = f", nor do {len(unnamed) - 1:,} more" if len(unnamed) > 1 else ""
        error = InputError(f"the row names no annotator{others}", hint="Fill it in, or give --by NAME.")
        problems.add(error, min(unnamed, key=lambda where: where.line or 0))
    problems.raise_any()
    if not given:
        raise InputError("no row has a label", where=Location(path), hint="Fill the column `label` with pass or fail.")
    return _add(store, run, [label for label, _ in given.values()], finder, random_sample, blank)


def _add(
    store: Store, run: Run, labels: list[Label], finder: "_Finder", random_sample: bool | None, blank: int
) -> LabelsImported:
    with LabelQueries.of(store).changing(run) as ledger:
        held = (label for each in current_labels(ledger.labels()).values() for label in each if not label.adjudication)
        before = {(label.key, reviewer_key(label.author)): label for label in held}
        earlier = [before.get((label.key, reviewer_key(label.author))) for label in labels]
        new = [(label, old) for label, old in zip(labels, earlier, strict=True) if not label.says_the_same(old)]
        ledger.add(label for label, _ in new)
        items = {item.key: item for item in ledger.items(withdrawn_too=True)}
        if random_sample is not None:
            if random_sample:
                _declare_random(labels, items, finder.population, finder.read_items)
            else:
                _take_back(items[label.key] for label in labels if label.key in items)
            finder.population.weigh(items.values())
            ledger.put(items.values())
    return LabelsImported(
        run=run.id,
        added=len(new),
        changed=sum(old is not None for _, old in new),
        unchanged=len(labels) - len(new),
        blank=blank,
        random=sum(label.key in items and items[label.key].is_random for label in labels),
        reviewers=sorted({reviewer_key(label.author): label.author for label in labels}.values()),
    )


def _declare_random(
    labels: list[Label], items: dict[str, QueueItem], population: Population, from_workbook: bool
) -> None:
    if any((item := items.get(label.key)) and item.why and not item.is_random for label in labels):
        queued = {item.slot for item in items.values() if not item.source and set(item.why) - {"random_file"}}
        slots = {label.slot for label in labels if not label.source}
        if from_workbook or not slots or population.chance_of(slots, queued) < UNLIKELY:
            message = "these labels are on the queue's answers, and some of those were not drawn at random"
            raise InputError(message, hint="Leave out --random-sample: the queue knows which were.")
    for label in labels:
        if not label.source and label.repeat in population.repeats[label.slot]:
            item = items.setdefault(label.key, population.item(*label.place))
            if "random_file" not in item.why:
                item.why.append("random_file")


def _take_back(items: Iterable[QueueItem]) -> None:
    for item in items:
        if "random_file" in item.why:
            item.why.remove("random_file")
            item.probability, item.withdrawn = None, time.time()


class _Finder:
    """Tells which answer a row is about."""

    def __init__(self, store: Store, run: Run) -> None:
        self.subjects = Subjects(store, run)
        self.read_items = False  # some row came from an exported workbook
        self._run = run
        self.population = Population(store, run)
        self._queue = {
            token(run, item): item for item in LabelQueries.of(store).queue(run) if self.subjects.at_hand(item)
        }
        self._queued = {item.place for item in self._queue.values() if not item.source}
        self._by_id = defaultdict(list)
        for case in self.population.plan:
            self._by_id[case.case_id].append(case)

    def find(self, cells: dict[str, str]) -> LabelSubject:
        if cells["item"] and (item := self._queue.get(cells["item"].lower())):
            if cells["case_id"] not in ("", item.case_id.strip()):
                raise InputError(f"this item is about the case {item.case_id!r}", hint="Sort whole rows, not columns.")
            self.read_items = True
            return item
        if cells["item"] and (not cells["case_id"] or re.fullmatch("i[0-9a-f]{12}", cells["item"])):
            raise InputError("the item is not in this run's queue", hint="Was the workbook exported from another run?")
        case, metric = self._case(cells["case_id"], cells["dataset"]), self._metric(cells["metric"])
        if metric not in case.metrics:
            raise InputError(f"the metric {metric!r} does not apply to the case {case.case_id!r}")
        if not (repeats := sorted(self.population.repeats[case.slot])):
            raise InputError(f"the case {case.case_id!r} has no answer in this run")
        answers = [self.population.item(case.slot, repeat, metric) for repeat in repeats]
        if not (
            answers := [a for a in answers if normalize_label(cells["repeat"]) in ("", normalize_label(str(a.repeat)))]
        ):
            hint = f"Choose from: {', '.join(map(str, repeats))}."
            raise InputError(f"the case {case.case_id!r} has no answer in repeat {cells['repeat']!r}", hint=hint)
        answers = [each for each in answers if each.place in self._queued] or answers
        if len(answers) > 1 and len({subject.digest for subject in self.subjects.each(answers)}) > 1:
            hint = "Say in a column `repeat` which was labelled."
            raise InputError(f"the case {case.case_id!r} has different answers in its repeats", hint=hint)
        return answers[0]

    def _case(self, case_id: str, dataset: str) -> PlannedCase:
        found = self._by_id.get(case_id) or self._by_id.get(case_id.removesuffix(".0"))
        if not found:
            raise InputError(f"the run has no case {case_id!r}" if case_id else "the row has no case_id")
        if len(found) > 1:
            versions = [self._run.datasets[case.dataset] for case in found]
            found = [case for case, each in zip(found, versions, strict=True) if dataset in (each.name, str(each))]
            if len(found) != 1:
                hint = f"Say in a column `dataset` which is meant: {', '.join(map(str, versions))}."
                raise InputError(f"several of the run's datasets have a case {case_id!r}", hint=hint)
        return found[0]

    def _metric(self, name: str) -> str:
        if not name and len(self._run.signatures) > 1:
            raise InputError("the row has no metric", hint=f"Choose from: {', '.join(self._run.signatures)}.")
        return find_metric(self._run, name or next(iter(self._run.signatures)))
