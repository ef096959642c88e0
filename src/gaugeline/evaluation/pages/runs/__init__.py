"""Home, and the lists of runs and baselines."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from gaugeline.auth.parameters import Export, Paged, Paging, Place, Text
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError
from gaugeline.evaluation.pages.runs import exports
from gaugeline.evaluation.parameters import Filtered
from gaugeline.evaluation.service import overview
from gaugeline.evaluation.service.runs import list_baselines, remove_baseline, set_baseline
from gaugeline.runs.queries.listing import RunFilter
from gaugeline.ui.errors import problems_of
from gaugeline.ui.rendering import Entry, navigation, redirect, render, url

router = APIRouter()
NAVIGATION = [Entry("Home", "/", 0), Entry("Runs", "/runs", 10, also=("/compare", "/releases", "/baselines"))]

SUITES_PER_PAGE = 12
RECENT_RUNS = 8
MAX_PICKED = 1000


@router.get("/")
def home(request: Request, workspace: Place, paging: Paged) -> Response:
    if (
        workspace.logged_in and Permission.READ not in workspace.may
    ):  # a reviewer, or someone who is in no workspace yet
        return redirect(next((entry.path for entry in navigation(request.state.principal)), "/account"))
    paging = Paging(paging.page, SUITES_PER_PAGE)
    return render(
        request,
        "evaluation/runs/home.html",
        paging=paging,
        standings=overview.standings(offset=paging.offset, limit=paging.per_page, workspace=workspace),
        running=overview.running_runs(workspace=workspace),
        recent=overview.browse_runs(RunFilter(), limit=RECENT_RUNS, workspace=workspace),
        baselines=list_baselines(workspace=workspace).baselines,
    )


@router.get("/runs")
def runs(request: Request, workspace: Place, wanted: Filtered, paging: Paged, export: Export = None) -> Response:
    if export:
        return exports.runs(request, export, overview.every_run(wanted, workspace=workspace))
    return render(
        request,
        "evaluation/runs/runs.html",
        paging=paging,
        found=overview.browse_runs(wanted, offset=paging.offset, limit=paging.per_page, workspace=workspace),
        choices=overview.run_choices(workspace=workspace),
        baselines=list_baselines(workspace=workspace).baselines,
    )


@router.get("/picked")
def picked(workspace: Place, run: Annotated[list[str], Query(default_factory=list, max_length=MAX_PICKED)]) -> Response:
    """A list shows the newest run first, and a comparison takes a baseline, or else the oldest run, as its base."""
    found = overview.browse_runs(RunFilter(ids=run), limit=MAX_PICKED, workspace=workspace).runs if run else []
    if len(found) < 2:
        raise InputError("a comparison needs two runs or more", hint="Tick them in the list.")
    found.reverse()
    ordered = sorted(found, key=lambda each: not each.baselines)
    return redirect(url("/compare", run=[each.id for each in ordered]))


@router.get("/baselines")
def baselines(request: Request, workspace: Place, export: Export = None) -> Response:
    found = list_baselines(workspace=workspace).baselines
    if export:
        return exports.baselines(request, export, found)
    return render(request, "evaluation/runs/baselines.html", baselines=found, name="", run="", problems=[])


@router.post("/baselines")
def point_baseline(request: Request, workspace: Place, name: Text = "", run: Text = "", back: Text = "") -> Response:
    try:
        set_baseline(name.strip(), run.strip(), strict=True, workspace=workspace)
    except InputError as error:
        typed = {"name": name, "run": run, "problems": problems_of(error)}
        return render(
            request,
            "evaluation/runs/baselines.html",
            status=400,
            baselines=list_baselines(workspace=workspace).baselines,
            **typed,
        )
    return redirect(back or "/baselines")


@router.post("/baselines/remove")
def drop_baseline(workspace: Place, name: Text) -> Response:
    remove_baseline(name, workspace=workspace)
    return redirect("/baselines")
