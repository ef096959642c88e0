"""The home page, and the lists of runs, baselines and recorded verdicts."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.core.errors import InputError
from gaugeline.core.permissions import Permission
from gaugeline.evaluation.pages import exports
from gaugeline.evaluation.routes import Filtered
from gaugeline.evaluation.service import overview
from gaugeline.evaluation.service.overview import show_release
from gaugeline.evaluation.service.runs import list_baselines, remove_baseline, set_baseline
from gaugeline.runs.queries.runs import RunFilter
from gaugeline.ui.errors import problems_of
from gaugeline.ui.parameters import ExportFormat, FormText, Paging, PagingDep
from gaugeline.ui.rendering import NavigationItem, navigation, redirect, render, url

router = APIRouter()
NAVIGATION = [
    NavigationItem("Home", "/", 0),
    NavigationItem("Runs", "/runs", 10, also=("/compare", "/releases", "/baselines")),
]

SUITES_PER_PAGE = 12
RECENT_RUNS = 8
MAX_PICKED = 1000
BASELINES_PAGE = "evaluation/runs/baselines.html"


@router.get("/")
def home(request: Request, workspace: WorkspaceDep, paging: PagingDep) -> Response:
    # A reviewer, or someone who is in no workspace yet, may not read runs.
    if workspace.logged_in and Permission.READ not in workspace.permissions:
        return redirect(next((entry.path for entry in navigation(request)), "/account"))
    paging = Paging(paging.page, SUITES_PER_PAGE)
    return render(
        request,
        "evaluation/runs/home.html",
        paging=paging,
        suite_statuses=overview.suite_statuses(offset=paging.offset, limit=paging.per_page, workspace=workspace),
        running=overview.running_runs(workspace=workspace),
        recent=overview.browse_runs(RunFilter(), limit=RECENT_RUNS, workspace=workspace),
        baselines=list_baselines(workspace=workspace).baselines,
    )


@router.get("/runs")
def runs(
    request: Request, workspace: WorkspaceDep, wanted: Filtered, paging: PagingDep, export: ExportFormat = None
) -> Response:
    if export:
        return exports.run_list(request, export, overview.iter_runs(wanted, workspace=workspace))
    return render(
        request,
        "evaluation/runs/runs.html",
        paging=paging,
        found=overview.browse_runs(wanted, offset=paging.offset, limit=paging.per_page, workspace=workspace),
        choices=overview.run_choices(workspace=workspace),
        baselines=list_baselines(workspace=workspace).baselines,
    )


@router.get("/picked")
def picked(
    workspace: WorkspaceDep, run: Annotated[list[str], Query(default_factory=list, max_length=MAX_PICKED)]
) -> Response:
    """Redirect to the comparison of the ticked runs. A baseline comes first, or else the oldest run."""
    found = overview.browse_runs(RunFilter(ids=run), limit=MAX_PICKED, workspace=workspace).runs if run else []
    if len(found) < 2:
        message = "a comparison needs two runs or more"
        raise InputError(message, code="too_few_runs_picked", hint="Tick them in the list.")
    found.reverse()
    ordered = sorted(found, key=lambda each: not each.baselines)
    return redirect(url("/compare", run=[each.id for each in ordered]))


@router.get("/baselines")
def baselines(request: Request, workspace: WorkspaceDep, export: ExportFormat = None) -> Response:
    found = list_baselines(workspace=workspace).baselines
    if export:
        return exports.baseline_list(request, export, found)
    return render(request, BASELINES_PAGE, baselines=found, name="", run="", problems=[])


@router.post("/baselines")
def point_baseline(
    request: Request, workspace: WorkspaceDep, name: FormText = "", run: FormText = "", back: FormText = ""
) -> Response:
    try:
        set_baseline(name.strip(), run.strip(), strict=True, workspace=workspace)
    except InputError as error:
        found, problems = list_baselines(workspace=workspace).baselines, problems_of(error)
        return render(request, BASELINES_PAGE, status=400, baselines=found, name=name, run=run, problems=problems)
    return redirect(back or "/baselines")


@router.post("/baselines/remove")
def drop_baseline(workspace: WorkspaceDep, name: FormText) -> Response:
    remove_baseline(name, workspace=workspace)
    return redirect("/baselines")


@router.get("/releases")
def releases(
    request: Request, workspace: WorkspaceDep, paging: PagingDep, suite: str = "", export: ExportFormat = None
) -> Response:
    if export:
        return exports.release_list(request, export, overview.iter_releases(suite=suite, workspace=workspace))
    found = overview.browse_releases(suite=suite, offset=paging.offset, limit=paging.per_page, workspace=workspace)
    choices = overview.run_choices(workspace=workspace)
    return render(request, "evaluation/releases/list.html", paging=paging, found=found, choices=choices)


@router.get("/releases/{release}")
def one_release(request: Request, workspace: WorkspaceDep, release: str) -> Response:
    """Show a stored verdict, which works even if its runs were deleted."""
    return render(request, "evaluation/releases/release.html", release=show_release(release, workspace=workspace))
