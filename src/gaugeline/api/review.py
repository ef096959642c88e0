"""The verbs by which people label answers."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from gaugeline.analysis.shapes import Shape
from gaugeline.api.workspace import Workspace, opened
from gaugeline.core.errors import InputError, Location
from gaugeline.core.paths import expanded
from gaugeline.core.run import UtcTime
from gaugeline.reports.languages import language_of
from gaugeline.review.agreeing import ReviewAgreement, agreement_of
from gaugeline.review.desk import Desk, Queue, Turn
from gaugeline.review.drawing import Sizes, draw
from gaugeline.review.instructions import find_metric
from gaugeline.review.label_file import LabelsImported, import_file
from gaugeline.review.subjects import reviewer_name
from gaugeline.store.finding import RunRef, find_run
from gaugeline.tables.writing import check_suffix, replacing

RECENT_RUNS = 20


class ReviewExported(Shape):
    file: str
    rows: int


class RunInReview(Shape):
    """It has no name and no target, since reviewers see it."""

    id: str
    suite: str
    created_at: UtcTime
    metrics: list[str]
    queue: Queue


def queue_review(
    run: RunRef,
    *,
    metrics: Sequence[str] = (),
    per_task: int = 100,
    random: float = 0.5,
    double: float = 0.1,
    reviewers: int = 2,
    recheck: float = 0.1,
    against: RunRef | None = None,
    workspace: Workspace | None = None,
) -> Queue:
    """Fills the run's queue up to `per_task` answers a task. By default on its judged metrics, or else on all."""
    try:
        sizes = Sizes(per_task=per_task, random=random, double=double, reviewers=reviewers, recheck=recheck)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{str(fault['loc'][0]).replace('_', '-')}{fault['msg'].removeprefix('Input')}") from None
    with opened(workspace) as place:
        store, found = place.store, find_run(place.store, run)
        names = list(dict.fromkeys(find_metric(found, name) for name in metrics)) or found.judged or [*found.signatures]
        added = draw(store, found, names, sizes, find_run(store, against) if against else store.runs.get(found.against))
        queue = Desk(store, found).queue()
        if not queue.items:
            raise InputError(f"run {found.label} has no answer to review")
        return queue.model_copy(update={"added": added})


def import_labels(
    run: RunRef,
    file: str | Path,
    *,
    by: str | None = None,
    random_sample: bool = False,
    workspace: Workspace | None = None,
) -> LabelsImported:
    """`by` is the annotator of rows that name none. `random_sample` vouches that the answers were drawn at random."""
    with opened(workspace) as place:
        return import_file(place.store, find_run(place.store, run), expanded(file), by, random_sample)


def export_review(
    run: RunRef,
    out: str | Path | None = None,
    *,
    by: str | None = None,
    shared: bool = False,
    lang: Literal["en", "zh"] | None = None,
    workspace: Workspace | None = None,
) -> ReviewExported:
    """Writes a workbook of the items that still want a label: with `by`, a label from that person."""
    from gaugeline.review.workbook import write_workbook

    with opened(workspace) as place:
        found = find_run(place.store, run)
        path, desk = expanded(out or f"review-{found.id}.xlsx"), Desk(place.store, found)
        check_suffix(path, (".xlsx",))
        if not place.store.labels.queue(found):
            raise InputError(f"run {found.label} has no queue", hint=f"Draw one: gaugeline review queue {found.id}")
        if not (items := [item for item in desk.open_items(by) if item.reviewers > 1 or not shared]):
            raise InputError("nothing in the queue is left to label")
        language = lang or language_of(each.case.input for each in desk.subjects.each(islice(items, 50)))
        with replacing(path) as draft:
            if path.exists():
                raise InputError("it exists, and may hold labels", where=Location(path), hint="Name another file.")
            write_workbook(draft, found, desk.subjects.each(items), reviewer_name(by) if by else "", language)
    return ReviewExported(file=str(path), rows=len(items))


def review_agreement(run: RunRef, *, workspace: Workspace | None = None) -> ReviewAgreement:
    with opened(workspace) as place:
        return agreement_of(place.store, find_run(place.store, run))


def show_queue(run: RunRef, *, workspace: Workspace | None = None) -> RunInReview:
    with opened(workspace) as place:
        found = find_run(place.store, run)
        return RunInReview(
            id=found.id,
            suite=found.suite.name,
            created_at=found.created_at,
            metrics=list(found.signatures),
            queue=Desk(place.store, found).queue(),
        )


def list_queues(*, workspace: Workspace | None = None) -> list[RunInReview]:
    """The newest runs that have a queue, and then the newest that have none."""
    with opened(workspace) as place:
        ids = [*place.store.labels.queued_runs(RECENT_RUNS), *(run.id for run in place.store.runs.newest(RECENT_RUNS))]
        return [show_queue(each, workspace=place) for each in dict.fromkeys(ids)]


def next_turn(
    run: RunRef, by: str, *, adjudicating: bool = False, skipped_too: bool = False, workspace: Workspace | None = None
) -> Turn:
    with opened(workspace) as place:
        return _desk(place, run).turn(by, adjudicating=adjudicating, skipped_too=skipped_too)


def give_label(
    run: RunRef,
    by: str,
    item: str,
    passed: bool | None,
    *,
    reason: str = "",
    comment: str = "",
    adjudicating: bool = False,
    workspace: Workspace | None = None,
) -> None:
    """With `passed` None the item is skipped, and is free for others."""
    with opened(workspace) as place:
        if passed is None:
            _desk(place, run).skip(by, item, adjudicating=adjudicating)
        else:
            _desk(place, run).give(by, item, passed, reason, comment, adjudicating=adjudicating)


def undo_label(run: RunRef, by: str, label: str, *, workspace: Workspace | None = None) -> None:
    with opened(workspace) as place:
        _desk(place, run).undo(by, label)


def _desk(place: Workspace, run: RunRef) -> Desk:
    return Desk(place.store, find_run(place.store, run))
