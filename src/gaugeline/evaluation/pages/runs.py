"""The home page, and the lists of runs, baselines and recorded verdicts."""

from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.core.errors import InputError
from gaugeline.core.permissions import Permission
from gaugeline.core.release import ReleaseStatus
from gaugeline.evaluation.pages import exports
from gaugeline.evaluation.routes import Filtered
from gaugeline.evaluation.service import overview
from gaugeline.evaluation.service.overview import show_release
from gaugeline.evaluation.service.runs import list_baselines, remove_baseline, set_baseline
from gaugeline.runs.queries.runs import RunFilter
from gaugeline.ui.errors import problems_of
from gaugeline.ui.parameters import ExportFormat, FormText, Paging, PagingDep
from gaugeline.ui.rendering import NavigationItem, navigation, redirect, render, request_language, translator, url
from gaugeline.ui.transfers import table_file

router = APIRouter()
NAVIGATION = [
    NavigationItem("Home", "/", 0),
    NavigationItem("Runs", "/runs", 10, also=("/compare", "/releases", "/baselines")),
]

SUITES_PER_PAGE = 12
RECENT_RUNS = 8
MAX_PICKED = 1000


@router.get("/")
def home(request: Request, workspace: WorkspaceDep, paging: PagingDep) -> Response:
    if (
        workspace.logged_in and Permission.READ not in workspace.permissions
    ):  # a reviewer, or someone who is in no workspace yet
        return redirect(next((entry.path for entry in navigation(request)), "/account"))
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
    return render(request, "evaluation/runs/baselines.html", baselines=found, name="", run="", problems=[])


@router.post("/baselines")
def point_baseline(
    request: Request, workspace: WorkspaceDep, name: FormText = "", run: FormText = "", back: FormText = ""
) -> Response:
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
def drop_baseline(workspace: WorkspaceDep, name: FormText) -> Response:
    remove_baseline(name, workspace=workspace)
    return redirect("/baselines")


@router.get("/releases")
def releases(
    request: Request, workspace: WorkspaceDep, paging: PagingDep, suite: str = "", export: ExportFormat = None
) -> Response:
    if export:
        return _export_releases(request, export, overview.iter_releases(suite=suite, workspace=workspace))
    found = overview.browse_releases(suite=suite, offset=paging.offset, limit=paging.per_page, workspace=workspace)
    choices = overview.run_choices(workspace=workspace)
    return render(request, "evaluation/releases/list.html", paging=paging, found=found, choices=choices)


@router.get("/releases/{release}")
def one_release(request: Request, workspace: WorkspaceDep, release: str) -> Response:
    """Show a stored verdict, which works even if its runs were deleted."""
    return render(request, "evaluation/releases/release.html", release=show_release(release, workspace=workspace))


def _export_releases(request: Request, kind: str, found: Iterable[ReleaseStatus]) -> Response:
    words = translator(request_language(request))
    _ = words.gettext
    header = [
        *("ID", _("Decided"), _("Suite"), _("Baseline"), _("Candidate"), _("Commit"), _("Verdict")),
        *(_("Change"), _("95% low"), _("95% high"), _("Signed off by"), _("Reason for the sign-off")),
        *(_("Rollback plan"), _("Headline")),
    ]
    rows = (
        [
            *(each.id, each.at.isoformat(timespec="seconds"), each.suite),
            *(each.base_name or each.base, each.candidate_name or each.candidate, each.commit),
            *(each.state, each.delta, each.low, each.high),
            *((given.by, given.reason, given.rollback) if (given := each.valid_signoff) else (None,) * 3),
            words.sentences([each.sentences.headline] if each.sentences else []),
        ]
        for each in found
    )
    return table_file("verdicts", kind, header, rows)
