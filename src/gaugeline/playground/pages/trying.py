"""The editor, before and after a try."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import BaseModel, Field

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.core.errors import InputError
from gaugeline.db.blobs import BlobQueries
from gaugeline.evaluation.service.overview import browse_runs
from gaugeline.playground.pages.results import cells_of, outcome_of, rows_of, side_of
from gaugeline.playground.service import trials
from gaugeline.playground.service.prompts import save_prompt, show_prompt
from gaugeline.playground.trials import MAX_CASES, MAX_TARGETS, Try
from gaugeline.reports.examples import Pictures
from gaugeline.runs.queries.runs import RunFilter
from gaugeline.ui.errors import Problem, problems_of
from gaugeline.ui.parameters import ExportFormat, PagingDep
from gaugeline.ui.rendering import gettext_for, redirect, render, url
from gaugeline.ui.transfers import table_file

router = APIRouter(prefix="/playground")

RUNS_OFFERED = 30
EARLIER_TRIES = 5


class Typed(BaseModel):
    """The editor's form."""

    run: str
    system: str = ""
    user: str = ""
    case: list[str] = Field(default_factory=list)
    more: str = ""  # the id of a case that is not among those offered
    target: list[str] = Field(default_factory=list)
    name: str = ""
    note: str = ""
    save: bool = False


@router.get("")
def start(
    request: Request,
    workspace: WorkspaceDep,
    paging: PagingDep,
    case: Annotated[list[str], Query(default_factory=list)],
    run: str = "",
    prompt: str = "",
    export: ExportFormat = None,
) -> Response:
    if run:
        found = trials.open_playground(run, case, workspace=workspace)
        text = show_prompt(prompt, workspace=workspace) if prompt else found.prompt
        cases = [record.case.id for record in found.chosen]
        typed = Typed(run=run, system=text.system or "", user=text.user or "", case=cases, target=[found.run.target])
        return _editor(request, workspace, found, typed)
    offset, limit = (0, 10_000) if export else (paging.offset, paging.per_page)
    tries = trials.list_tries(offset=offset, limit=limit, workspace=workspace)
    if export:
        _ = gettext_for(request)
        header = (_("Try"), _("Suite"), _("Run"), _("System prompt"), _("User prompt"), _("By"), _("Stored"))
        rows = (
            (it.id, it.suite, it.run, it.system, it.user, it.author, it.at.isoformat(" ", "seconds"))
            for it in tries.tries
        )
        return table_file("tries", export, header, rows)
    runs = browse_runs(RunFilter(), limit=RUNS_OFFERED, workspace=workspace).runs
    return render(request, "playground/start.html", runs=runs, tries=tries, paging=paging, prompt=prompt)


@router.post("")
def submit(request: Request, workspace: WorkspaceDep, typed: Annotated[Typed, Form()]) -> Response:
    try:
        if typed.save:
            saved = save_prompt(
                name=typed.name.strip(), system=typed.system, user=typed.user, note=typed.note, workspace=workspace
            )
            return redirect(url("/prompts", saved.prompt))
        cases = [*typed.case, *filter(None, [typed.more.strip()])]
        tried = trials.try_prompt(
            typed.run, cases=cases, targets=typed.target, system=typed.system, user=typed.user, workspace=workspace
        )
    except InputError as error:
        found = trials.open_playground(typed.run, typed.case, workspace=workspace)
        return _editor(request, workspace, found, typed, problems=problems_of(error))
    return redirect(url("/playground/tries", tried.id) + "#answers")


@router.get("/tries/{try_id}")
def show(request: Request, workspace: WorkspaceDep, try_id: str, export: ExportFormat = None) -> Response:
    tried = trials.show_try(try_id, workspace=workspace)
    found = trials.open_playground(tried.run, tried.cases, workspace=workspace)
    targets = [each.target for each in tried.targets]
    if export:
        _ = gettext_for(request)
        header = (_("Case"), _("Question"), _("Target"), _("Answer"), _("Metric"), _("Score"), _("Reason"))
        titles = [_("Run {run}", run=found.run.label), *targets]
        return table_file(
            f"try-{tried.id}", export, header, cells_of(rows_of(tried, found.chosen, found.run.repeats), titles)
        )
    typed = Typed(run=tried.run, system=tried.system or "", user=tried.user or "", case=tried.cases, target=targets)
    return _editor(request, workspace, found, typed, tried)


def _editor(
    request: Request,
    workspace: WorkspaceDep,
    found: trials.Playground,
    typed: Typed,
    tried: Try | None = None,
    problems: Sequence[Problem] = (),
) -> Response:
    run = found.run
    saved = [each.partition("@")[0] for each in run.suite.saved_prompts(run.target)]
    return render(
        request,
        "playground/editor.html",
        run=run,
        targets=found.targets,
        offers=[(record.case, outcome_of(side_of(record, run.repeats))) for record in (*found.chosen, *found.others)],
        rows=rows_of(tried, found.chosen, run.repeats),
        typed=typed,
        name=typed.name or next(iter(saved), "-".join(run.suite.name.split())),
        tried=tried,
        earlier=trials.list_tries(run, limit=EARLIER_TRIES, workspace=workspace).tries,
        problems=problems,
        outcome_of=outcome_of,
        most={"cases": MAX_CASES, "targets": MAX_TARGETS},
        pictures=Pictures(BlobQueries.of(workspace.store).get),
    )
