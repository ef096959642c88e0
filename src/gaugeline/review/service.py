"""The service functions of `review`."""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError, Location, Problems, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.options import as_list
from gaugeline.core.permissions import Permission
from gaugeline.core.plugins import forget_functions
from gaugeline.core.run import Run
from gaugeline.core.suite_file import load_suite_leniently
from gaugeline.db.store import Store
from gaugeline.lib.tables.writing import atomic_write, check_suffix
from gaugeline.review.agreement import agreement_of
from gaugeline.review.few_shot import add_examples
from gaugeline.review.judge_trial import JudgeTrial
from gaugeline.review.label_import import import_file
from gaugeline.review.labelling_queue import Desk, Turn
from gaugeline.review.models import (
    Audit,
    LabelsImported,
    Progress,
    Queue,
    ReviewAgreement,
    ReviewExported,
    RunInReview,
    Taught,
    Trial,
)
from gaugeline.review.sampling import Sizes, draw
from gaugeline.review.subjects import find_metric, reviewer_name
from gaugeline.review.validation import cached_validation, validate_judges
from gaugeline.runs.archive.importing import find_or_import_run
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.preflight import Forecast, complete_suite
from gaugeline.runs.progress import Watcher
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.resources import build_budget, build_scoring, called_providers, run_with_resources
from gaugeline.ui.translation import detect_language

RECENT_RUNS = 20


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
    with authorize(workspace, Permission.EDIT, "review.queue", run) as workspace:
        store, found = workspace.store, find_or_import_run(workspace.store, run)
        names = list(dict.fromkeys(find_metric(found, name) for name in metrics)) or found.judged or [*found.signatures]
        added = draw(
            store,
            found,
            names,
            sizes,
            find_or_import_run(store, against) if against else RunQueries.of(store).get(found.against),
        )
        queue = Desk(store, found).queue()
        if not queue.items:
            raise InputError(f"run {found.label} has no answer to review")
        return queue.model_copy(update={"added": added})


def import_labels(
    run: RunRef,
    file: str | Path,
    *,
    by: str | None = None,
    random_sample: bool | None = None,
    workspace: Workspace | None = None,
) -> LabelsImported:
    """`by` is the annotator of rows that name none.

    `random_sample=True` vouches that the answers were drawn at random, and False takes that back.
    """
    with authorize(workspace, Permission.EDIT, "review.import", run, Path(file).name) as workspace:
        found = find_or_import_run(workspace.store, run)
        return import_file(
            workspace.store, found, expand_user(file), by, random_sample, workspace.actor, cache(workspace.crediting)
        )


def export_review(
    run: RunRef,
    out: str | Path | None = None,
    *,
    by: str | None = None,
    shared: bool = False,
    language: Literal["en", "zh"] | None = None,
    workspace: Workspace | None = None,
) -> ReviewExported:
    """Writes a workbook of the items that still want a label: with `by`, a label from that person."""
    from gaugeline.review.workbook import write_workbook

    with authorize(workspace, Permission.READ, "review.export", run) as workspace:
        found = find_or_import_run(workspace.store, run)
        path, desk = expand_user(out or f"review-{found.id}.xlsx"), Desk(workspace.store, found)
        check_suffix(path, (".xlsx",))
        if not LabelQueries.of(workspace.store).queue(found):
            raise InputError(f"run {found.label} has no queue", hint=f"Draw one: gaugeline review queue {found.id}")
        if not (items := [item for item in desk.open_items(by) if item.reviewers > 1 or not shared]):
            raise InputError("nothing in the queue is left to label")
        spoken = language or detect_language(each.case.input for each in desk.subjects.each(islice(items, 50)))
        with atomic_write(path) as draft:
            if path.exists():
                raise InputError("it exists, and may hold labels", where=Location(path), hint="Name another file.")
            write_workbook(draft, found, desk.subjects.each(items), reviewer_name(by) if by else "", spoken)
    return ReviewExported(file=str(path), rows=len(items))


def review_agreement(run: RunRef, *, workspace: Workspace | None = None) -> ReviewAgreement:
    with authorize(workspace, Permission.READ) as workspace:
        return agreement_of(workspace.store, find_or_import_run(workspace.store, run))


def show_queue(run: RunRef, *, workspace: Workspace | None = None) -> RunInReview:
    with authorize(workspace, _to_look(workspace)) as place:
        return _in_review(place.store, find_or_import_run(place.store, run))


def list_queues(*, workspace: Workspace | None = None) -> list[RunInReview]:
    """The newest runs that have a queue, and then, for those who may draw one, the newest that have none."""
    with authorize(workspace, _to_look(workspace)) as place:
        store = place.store
        queued = filter(None, map(RunQueries.of(store).get, LabelQueries.of(store).queued_runs(RECENT_RUNS)))
        newest = RunQueries.of(store).newest(RECENT_RUNS) if Permission.EDIT in place.permissions else []
        return [_in_review(store, run) for run in {run.id: run for run in (*queued, *newest)}.values()]


def next_turn(
    run: RunRef, by: str, *, adjudicating: bool = False, skipped_too: bool = False, workspace: Workspace | None = None
) -> Turn:
    with authorize(workspace, Permission.EDIT if adjudicating else Permission.LABEL) as workspace:
        return _desk(workspace, run).turn(workspace.acting_as(by), adjudicating=adjudicating, skipped_too=skipped_too)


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
    with authorize(workspace, Permission.EDIT if adjudicating else Permission.LABEL, "label.give", item) as workspace:
        if passed is None:
            _desk(workspace, run).skip(workspace.acting_as(by), item, adjudicating=adjudicating)
        else:
            _desk(workspace, run).give(
                workspace.acting_as(by), item, passed, reason, comment, adjudicating=adjudicating
            )


def undo_label(run: RunRef, by: str, label: str, *, workspace: Workspace | None = None) -> None:
    with authorize(workspace, Permission.LABEL, "label.undo", label) as workspace:
        _desk(workspace, run).undo(workspace.acting_as(by), label)


def _desk(workspace: Workspace, run: RunRef) -> Desk:
    return Desk(workspace.store, find_or_import_run(workspace.store, run))


def _in_review(store: Store, run: Run) -> RunInReview:
    progress = Progress(**Desk(store, run).queue().model_dump(include=set(Progress.model_fields)))
    return RunInReview(
        id=run.id,
        suite=run.suite.name,
        created_at=run.created_at,
        metrics={name: name in (run.judged or run.signatures) for name in run.signatures},
        progress=progress,
    )


def _to_look(workspace: Workspace | None) -> Permission:
    """A queue's progress is open both to those who label and to those who read."""
    return Permission.LABEL if workspace and Permission.LABEL in workspace.permissions else Permission.READ


def audit_judge(run: RunRef, *, workspace: Workspace | None = None) -> Audit:
    """Holds each judged or labelled metric against the settled labels, and corrects its score. It makes no call."""
    with authorize(workspace, Permission.READ, "judge.read") as workspace:
        return validate_judges(workspace.store, find_or_import_run(workspace.store, run))


def kept_audit(run: RunRef, *, workspace: Workspace | None = None) -> Audit | None:
    """For a page: worked out again only after a change. None, and at once, if nobody has labelled the run's suite."""
    with authorize(workspace, Permission.READ) as workspace:
        found = find_or_import_run(workspace.store, run)
        return (
            cached_validation(workspace.store, found)
            if LabelQueries.of(workspace.store).labelled_runs(found.suite.name)
            else None
        )


def try_judge(
    suite: str | Path,
    *,
    metrics: str | Sequence[str] = (),
    against: RunRef | None = None,
    estimate: bool = False,
    max_cost: float | None = None,
    max_tokens: int | None = None,
    watcher: Watcher | None = None,
    workspace: Workspace | None = None,
) -> Trial:
    """Scores the gold set with the suite's judges and rubrics. With `estimate` it only says what that would cost."""
    problems = Problems()
    with authorize(workspace, Permission.SERVER, "judge.try", suite) as workspace:
        store = workspace.store
        forget_functions()
        loaded = complete_suite(load_suite_leniently(expand_user(suite), problems), store, problems)
        wanted = list(dict.fromkeys(as_list(metrics)))
        for name in (name for name in wanted if name not in loaded.metrics):
            problems.add(InputError(f"the suite has no metric {name!r}", hint=suggest(name, loaded.metrics)))
        problems.raise_any()
        scoring = build_scoring(loaded)
        budget = build_budget(called_providers([], scoring), max_cost, max_tokens)
        trial = JudgeTrial(
            store, loaded, scoring, wanted, None if against is None else find_or_import_run(store, against)
        )
        if not estimate:
            forecast = Forecast(
                suite=loaded.name, cases=0, repeats=1, metrics={}, targets={}, judges=trial.forecast, warnings=[]
            )
            (watcher or Watcher()).checked(forecast)
            run_with_resources(store, [loaded], watcher, trial.judge, budget)
        return trial.result(judged=not estimate)


def add_judge_examples(
    run: RunRef,
    *,
    metric: str,
    rubric: str | Path,
    cases: str | Sequence[str] = (),
    limit: int = 5,
    workspace: Workspace | None = None,
) -> Taught:
    """Writes answers that the judge got wrong into the rubric file: those of `cases`, or else up to `limit`."""
    if limit < 1:
        raise InputError("--limit must be at least 1")
    with authorize(workspace, Permission.SERVER, "judge.export") as workspace:
        found = find_or_import_run(workspace.store, run)
        metric = find_metric(found, metric)
        if (scorer := found.suite.metrics[metric].scorer) != "judge":
            raise InputError(f"metric {metric!r} is scored by `{scorer}`, and only `judge` is shown examples")
        named = list(dict.fromkeys(map(str, as_list(cases))))
        return add_examples(workspace.store, found, metric, expand_user(rubric), named, limit)
