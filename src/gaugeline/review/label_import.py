"""Imports labels from a spreadsheet or another table. A file is imported whole or not at all."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.label import ItemRef, Label, QueueItem, current_labels, reviewer_key
from gaugeline.core.messages import msg
from gaugeline.core.run import PlannedCase, Run
from gaugeline.db.store import Store
from gaugeline.lib.tables.reading import open_table
from gaugeline.review.models import LabelsImported
from gaugeline.review.queries import QueueQueries
from gaugeline.review.sampling import Population
from gaugeline.review.subjects import Guideline, SubjectLoader, find_metric, item_token
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.scorers.judging.rubric import Scale, normalize_label

OVERLAP_THRESHOLD = 1e-4  # An independent random sample is less likely than this to overlap the queue so much.
MAX_ROWS = 200_000

_COLUMN_ALIASES = {
    "item": "条目",
    "case_id": "sample_id id 编号 用例编号 样本编号",
    "metric": "指标 评测维度 维度",
    "annotator": "reviewer rater 标注人 标注员 评审人 审核人",
    "label": "verdict 标注 标注结果 结论 判定",
    "repeat": "重复 重复序号",
    "reason": "reason_code 原因 原因代码",
    "comment": "comments note notes 备注 说明",
    "dataset": "数据集",
}
_COLUMNS = {
    normalize_label(name): column for column, others in _COLUMN_ALIASES.items() for name in (column, *others.split())
}
_PASS_OR_FAIL = Scale.of(["pass", "fail", "unsure"], None)
_ABBREVIATIONS = {normalize_label(word): True for word in "1 y ok p ✓ ✔ √ ✅ 对".split()}  # noqa: SIM905
_ABBREVIATIONS |= {normalize_label(word): False for word in "0 n f x ✗ ✘ × ❌ 错".split()}  # noqa: SIM905


class Row(NamedTuple):
    where: Location
    cells: defaultdict[str, str]


def _column(heading: str) -> str | None:
    """Return the column that a heading means, ignoring a remark in brackets, as in `label (pass/fail)`."""
    return _COLUMNS.get(normalize_label(re.split(r"[(（]", heading)[0].replace("-", "")))


def read_rows(path: Path, by: str | None, problems: Problems) -> Iterator[Row]:
    """Yield the file's non-empty rows, with cells by column name."""
    with open_table(path, lambda heading: bool(_column(heading)), problems) as table:
        columns: dict[tuple[str, ...], dict[str, str]] = {}
        if table.header:
            _match_columns(table.header, Location(path, table.header_line), complete=True, by=by)
        for count, (line, values) in enumerate(table.rows):
            where = Location(path, line)
            if count >= MAX_ROWS:
                message = "a label file can have at most {limit:,} rows"
                raise InputError(message, code="too_many_label_rows", limit=MAX_ROWS, where=where)
            if (names := tuple(values)) not in columns:
                columns[names] = _match_columns(names, where, complete=False, by=by)
            cells = {column: values[heading] for column, heading in columns[names].items()}
            texts = {column: str(cell).strip() for column, cell in cells.items() if cell is not None}
            if any(texts.values()):
                yield Row(where, defaultdict(str, texts))


def _match_columns(headings: Sequence[str], where: Location, *, complete: bool, by: str | None) -> dict[str, str]:
    """Map each column to its heading in the file. A column's own name wins over an alias."""
    found: defaultdict[str | None, list[str]] = defaultdict(list)
    for heading in headings:
        found[_column(heading)].append(heading)
    chosen = {}
    for column in _COLUMN_ALIASES.keys() & found.keys():
        best = [each for each in found[column] if normalize_label(each) == normalize_label(column)] or found[column]
        if len(best) > 1:
            message = "both {first!r} and {second!r} could be the column `{column}`"
            raise InputError(
                message, code="ambiguous_label_column", first=best[0], second=best[1], column=column, where=where
            )
        chosen[column] = best[0]
    needed = ["label", *(() if "item" in chosen else ("case_id",)), *(() if by else ("annotator",))]
    if complete and (missing := [column for column in needed if column not in chosen]):
        hint = "A label file has the columns case_id, metric, label and, unless you set {option.by}, annotator."
        message = "the file has no column `{column}`"
        raise InputError(message, code="missing_label_column", column=missing[0], where=where, hint=hint)
    return chosen


def parse_verdict(text: str, guideline: Guideline) -> bool | None:
    """Return whether a label cell means a pass, or None if it declines to decide, as `unsure` does."""
    scales = [guideline.rubric.scale] if guideline.rubric and not guideline.pairwise else []
    for scale in (*scales, _PASS_OR_FAIL):
        if found := scale.find(text):
            return found.passed
    if (key := normalize_label(text)) not in _ABBREVIATIONS:
        message = "{text!r} is not a label"
        raise InputError(message, code="invalid_label", text=text[:80], hint="Write pass or fail, or 通过 or 不通过.")
    return _ABBREVIATIONS[key]


def import_file(
    store: Store,
    run: Run,
    path: Path,
    by: str | None,
    random_sample: bool | None,
    actor: str,
    credited: Callable[[str], str],
) -> LabelsImported:
    """Check every row, then store the labels. `credited` maps an annotator's name to the author to record."""
    matcher, problems, located, blank = _RowMatcher(store, run), Problems(), [], 0
    for row in read_rows(path, by, problems):
        with problems.caught(row.where):
            if row.cells["label"]:
                located.append((matcher.find(row.cells), row))
            elif row.cells["reason"]:
                raise InputError("the row has a reason and no label", code="reason_without_label")
            else:
                blank += 1
    located.sort(key=lambda each: (each[0].source or "", each[0].slot))
    given: dict[tuple[str, str], tuple[Label, Location]] = {}
    unnamed = []
    for subject, (_, (where, cells)) in zip(matcher.subjects.load_many(a for a, _ in located), located, strict=True):
        with problems.caught(where):
            if (passed := parse_verdict(cells["label"], subject.guideline)) is None:
                blank += 1
                continue
            if not (author := cells["annotator"] or by):
                unnamed.append(where)
                continue
            label = subject.label(author, passed, cells["reason"], cells["comment"])
            label.author, label.imported_by = credited(label.author), actor
            first, first_at = given.setdefault((label.key, reviewer_key(author)), (label, where))
            if first.passed != passed:
                message = "{author} gave this answer the opposite label at {first_at}"
                raise InputError(message, code="conflicting_labels", author=label.author, first_at=first_at)
    if unnamed:
        hint = "Fill it in, or set {option.by}."
        if more := len(unnamed) - 1:
            message = "the row names no annotator, nor do {more:,} more"
            error = InputError(message, code="rows_without_annotator", more=more, hint=hint)
        else:
            error = InputError("the row names no annotator", code="row_without_annotator", hint=hint)
        problems.add(error, min(unnamed, key=lambda where: where.line or 0))
    problems.raise_any()
    if not given:
        hint = "Fill the column `label` with pass or fail."
        raise InputError("no row has a label", code="no_labels_in_file", where=Location(path), hint=hint)
    return _store_labels(store, run, [label for label, _ in given.values()], matcher, random_sample, blank)


def _store_labels(
    store: Store, run: Run, labels: list[Label], matcher: "_RowMatcher", random_sample: bool | None, blank: int
) -> LabelsImported:
    with QueueQueries.of(store).transaction(run) as transaction:
        current = (
            label for each in current_labels(transaction.labels()).values() for label in each if not label.adjudication
        )
        before = {(label.key, reviewer_key(label.author)): label for label in current}
        earlier = [before.get((label.key, reviewer_key(label.author))) for label in labels]
        new = [(label, old) for label, old in zip(labels, earlier, strict=True) if not label.same_verdict(old)]
        transaction.add(label for label, _ in new)
        items = {item.key: item for item in transaction.items(include_withdrawn=True)}
        if random_sample is not None:
            if random_sample:
                _declare_random(labels, items, matcher.population, matcher.from_workbook)
            else:
                _withdraw_random(items[label.key] for label in labels if label.key in items)
            matcher.population.set_probabilities(items.values())
            transaction.put(items.values())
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
    """Add the labelled answers to the random sample, unless they evidently came from the queue."""
    if any((item := items.get(label.key)) and item.why and not item.is_random for label in labels):
        queued = {item.slot for item in items.values() if not item.source and set(item.why) - {"random_file"}}
        slots = {label.slot for label in labels if not label.source}
        if from_workbook or not slots or population.overlap_probability(slots, queued) < OVERLAP_THRESHOLD:
            message = "these labels are on the queue's answers, and some of those were not drawn at random"
            hint = "Leave out {option.random_sample}: the queue already records which were."
            raise InputError(message, code="labels_not_random", hint=hint)
    for label in labels:
        if not label.source and label.repeat in population.repeats[label.slot]:
            item = items.setdefault(label.key, population.item(*label.score_ref))
            if "random_file" not in item.why:
                item.why.append("random_file")


def _withdraw_random(items: Iterable[QueueItem]) -> None:
    for item in items:
        if "random_file" in item.why:
            item.why.remove("random_file")
            item.probability, item.withdrawn = None, time.time()


class _RowMatcher:
    """Finds the answer that a row of a label file is about."""

    def __init__(self, store: Store, run: Run) -> None:
        self.subjects = SubjectLoader(store, run)
        self.from_workbook = False  # some row came from an exported workbook
        self._run = run
        self.population = Population(store, run)
        available = filter(self.subjects.is_available, LabelQueries.of(store).queue(run))
        self._queue = {item_token(run, item): item for item in available}
        self._queued = {item.score_ref for item in self._queue.values() if not item.source}
        self._by_id = defaultdict(list)
        for case in self.population.plan:
            self._by_id[case.case_id].append(case)

    def find(self, cells: dict[str, str]) -> ItemRef:
        if cells["item"] and (item := self._queue.get(cells["item"].lower())):
            if cells["case_id"] not in ("", item.case_id.strip()):
                message = "this item is about the case {case_id!r}"
                hint = "Sort whole rows, not columns."
                raise InputError(message, code="label_item_mismatch", case_id=item.case_id, hint=hint)
            self.from_workbook = True
            return item
        if cells["item"] and (not cells["case_id"] or re.fullmatch("i[0-9a-f]{12}", cells["item"])):
            message = "the item is not in this run's queue"
            raise InputError(message, code="label_item_not_queued", hint="Was the workbook exported from another run?")
        case, metric = self._case(cells["case_id"], cells["dataset"]), self._metric(cells["metric"])
        if metric not in case.metrics:
            message = "the metric {metric!r} does not apply to the case {case_id!r}"
            raise InputError(message, code="label_metric_not_applicable", metric=metric, case_id=case.case_id)
        if not (repeats := sorted(self.population.repeats[case.slot])):
            message = "the case {case_id!r} has no answer in this run"
            raise InputError(message, code="label_case_unanswered", case_id=case.case_id)
        wanted = normalize_label(cells["repeat"])
        matching = [repeat for repeat in repeats if wanted in ("", normalize_label(str(repeat)))]
        if not (answers := [self.population.item(case.slot, repeat, metric) for repeat in matching]):
            hint = msg("Choose from: {choices:list}.", choices=repeats)
            message = "the case {case_id!r} has no answer in repeat {repeat!r}"
            raise InputError(
                message, code="label_repeat_unanswered", case_id=case.case_id, repeat=cells["repeat"], hint=hint
            )
        answers = [each for each in answers if each.score_ref in self._queued] or answers
        if len(answers) > 1 and len({subject.digest for subject in self.subjects.load_many(answers)}) > 1:
            hint = "Add a column `repeat` that says which one was labelled."
            message = "the case {case_id!r} has different answers in its repeats"
            raise InputError(message, code="ambiguous_label_repeat", case_id=case.case_id, hint=hint)
        return answers[0]

    def _case(self, case_id: str, dataset: str) -> PlannedCase:
        found = self._by_id.get(case_id) or self._by_id.get(case_id.removesuffix(".0"))
        if not found and not case_id:
            raise InputError("the row has no case_id", code="label_without_case")
        if not found:
            raise InputError("the run has no case {case_id!r}", code="unknown_label_case", case_id=case_id)
        if len(found) > 1:
            versions = [self._run.datasets[case.dataset] for case in found]
            found = [case for case, each in zip(found, versions, strict=True) if dataset in (each.name, str(each))]
            if len(found) != 1:
                hint = msg("Add a column `dataset` that says which one is meant: {choices:list}.", choices=versions)
                message = "several of the run's datasets have a case {case_id!r}"
                raise InputError(message, code="ambiguous_label_case", case_id=case_id, hint=hint)
        return found[0]

    def _metric(self, name: str) -> str:
        if not name and len(self._run.signatures) > 1:
            message = "the row has no metric"
            hint = "Choose from: {choices:list}."
            raise InputError(message, code="label_without_metric", choices=self._run.signatures, hint=hint)
        return find_metric(self._run, name or next(iter(self._run.signatures)))
