"""The cases of a run or of a comparison: the list, one case, and its pictures."""

import json
from dataclasses import asdict, dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from gaugeline.auth.parameters import MAX_OFFSET, Export, Paged, Paging, Place
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json
from gaugeline.core.run import Run
from gaugeline.evaluation.case_lists import CaseFilter
from gaugeline.evaluation.comparing import LacksScores
from gaugeline.evaluation.pages.results import exports
from gaugeline.evaluation.pages.results.figures import offer_to_score
from gaugeline.evaluation.pages.results.links import Links, PictureLinks
from gaugeline.evaluation.service import run_cases
from gaugeline.evaluation.service.run_views import named_runs
from gaugeline.ui.rendering import render

router = APIRouter()

HISTORY_PAGE = 10


def _runs(request: Request, workspace: Place) -> list[Run]:
    """The one in the path, or those in the query."""
    named = [request.path_params["run"]] if "run" in request.path_params else request.query_params.getlist("run")
    if not 1 <= len(named) <= 2:
        raise InputError("cases are listed for one run, or for a baseline and a candidate")
    return named_runs(named, workspace=workspace)


@dataclass
class _Which:
    case: str
    dataset: int | None = None


Runs = Annotated[list[Run], Depends(_runs)]
Wanted = Annotated[CaseFilter, Depends()]
Which = Annotated[_Which, Depends()]


@router.get("/runs/{run}/cases")
@router.get("/compare/cases")
def case_list(
    request: Request, workspace: Place, runs: Runs, wanted: Wanted, paging: Paged, export: Export = None
) -> Response:
    try:
        if export:
            return exports.cases(request, export, len(runs), run_cases.every_case(runs, wanted, workspace=workspace))
        found = run_cases.browse_cases(runs, wanted, offset=paging.offset, limit=paging.per_page, workspace=workspace)
    except LacksScores as lack:
        return offer_to_score(request, workspace, runs, lack)
    return render(
        request, "evaluation/results/cases.html", runs=runs, found=found, paging=paging, to=_links(runs, wanted)
    )


@router.get("/runs/{run}/case")
@router.get("/compare/case")
def one_case(
    request: Request,
    workspace: Place,
    runs: Runs,
    which: Which,
    wanted: Wanted,
    repeat: int | None = None,
    page: Annotated[int, Query(ge=1, le=MAX_OFFSET)] = 1,
    export: Export = None,
) -> Response:
    """`page` and `export` are of the case's history."""
    paging = Paging(1, MAX_OFFSET) if export else Paging(page, HISTORY_PAGE)
    history = run_cases.case_history(
        runs[-1], which.case, dataset=which.dataset, offset=paging.offset, limit=paging.per_page, workspace=workspace
    )
    if export:
        return exports.history(request, export, history.runs)
    try:
        shown = run_cases.show_case(runs, which.case, wanted, dataset=which.dataset, repeat=repeat, workspace=workspace)
    except LacksScores as lack:
        return offer_to_score(request, workspace, runs, lack)
    return render(
        request,
        "evaluation/results/case.html",
        runs=runs,
        shown=shown,
        history=history,
        paging=paging,
        to=_links(runs, wanted),
        links=lambda *ids: Links(ids),
        pictures=PictureLinks(runs[-1].id, shown.case.id, shown.dataset),
        roomy=True,
        pretty=_pretty,
    )


@router.get("/runs/{run}/case.json")
def whole_case(workspace: Place, runs: Runs, which: Which) -> Response:
    """Nothing is left out, as it may be on the page."""
    return exports.whole_case(run_cases.case_in_full(runs[0], which.case, dataset=which.dataset, workspace=workspace))


@router.get("/runs/{run}/picture/{number}")
def picture(workspace: Place, runs: Runs, which: Which, number: int) -> Response:
    kind, content = run_cases.case_image(runs[0], which.case, number, dataset=which.dataset, workspace=workspace)
    return Response(content, media_type=kind)


def _links(runs: list[Run], wanted: CaseFilter) -> Links:
    return Links([run.id for run in runs], {name: value for name, value in asdict(wanted).items() if value})


def _pretty(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)
