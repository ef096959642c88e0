"""The pages of figures: a run, a comparison with its sign-off, and a ranking."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from gaugeline.api import comparing, run_views
from gaugeline.api.judges import kept_audit
from gaugeline.api.review import review_agreement
from gaugeline.core.errors import InputError
from gaugeline.core.run import Run
from gaugeline.pipelines.comparing import LacksScores
from gaugeline.reports.tradeoffs import chart
from gaugeline.web.failures import problems_of
from gaugeline.web.pages.results import exports
from gaugeline.web.pages.results.links import Links
from gaugeline.web.parameters import Export, Place, Text
from gaugeline.web.rendering import redirect, render, url

router = APIRouter()

Named = Annotated[list[str], Query(default_factory=list, max_length=100)]
Posted = Annotated[list[str], Form(max_length=100)]


@router.get("/runs/{run}")
def run_page(request: Request, place: Place, run: str, export: Export = None, table: str = "scores") -> Response:
    found = run_views.named_runs([run], workspace=place)
    if len(found) > 1:
        return redirect(url("/compare", run=run))
    shown = run_views.view_run(found[0], workspace=place)
    if export:
        return exports.of_run(request, export, table, shown)
    audit = kept_audit(found[0], workspace=place)
    agreement = review_agreement(found[0], workspace=place) if audit else None
    return render(request, "results/run.html", shown=shown, audit=audit, agreement=agreement, to=Links([found[0].id]))


@router.get("/compare")
def compare_page(request: Request, place: Place, run: Named, export: Export = None, table: str = "scores") -> Response:
    found = run_views.named_runs(run, workspace=place)
    if len(found) < 2:
        return redirect(url("/runs", *(each.id for each in found)))
    try:
        if len(run) == len(found) == 2:
            if export:
                return exports.of_comparison(request, export, table, run_views.view_comparison(*found, workspace=place))
            return _comparison(request, place, found)
        shown = run_views.view_ranking(found, workspace=place)
    except LacksScores as lack:
        return offer_to_score(request, found, lack, ranked=not len(run) == len(found) == 2)
    if export:
        return exports.of_ranking(request, export, table, shown.ranking)
    charts = {name: drawn for name in shown.ranking.weighed if (drawn := chart(shown.ranking, name))}
    return render(request, "results/ranking.html", **dict(shown), charts=charts, links=lambda *ids: Links(ids))


@router.post("/compare/scores")
def score(place: Place, run: Posted, back: Text, ranked: Annotated[bool, Form()] = False) -> Response:
    found = run_views.named_runs(run, workspace=place)
    run_views.score_for_view(found, ranked=ranked or len(found) != 2, workspace=place)
    return redirect(back)


@router.post("/compare/gate")
def gate(place: Place, base: Text, candidate: Text) -> Response:
    """Checks the judge's drift, as every gate does."""
    decided = comparing.gate(base, candidate, workspace=place)
    return redirect(Links([decided.base, decided.candidate]).below())


@router.post("/compare/signoffs")
def sign_off(
    request: Request, place: Place, run: Posted, stamp: Text, by: Text = "", reason: Text = "", rollback: Text = ""
) -> Response:
    found, words = run_views.named_runs(run, workspace=place), {"by": by, "reason": reason, "rollback": rollback}
    if len(found) != 2:
        raise InputError("a sign-off is for a baseline and a candidate")
    try:
        run_views.sign_as_seen(found[0], found[1], stamp, **words, workspace=place)
    except InputError as error:
        return _comparison(request, place, found, words, error)
    return redirect(Links([each.id for each in found]).below())


def offer_to_score(request: Request, runs: list[Run], lack: LacksScores, *, ranked: bool = False) -> Response:
    return render(request, "results/unscored.html", runs=runs, lack=lack, ranked=ranked)


def _comparison(
    request: Request,
    place: Place,
    runs: list[Run],
    typed: dict[str, str] | None = None,
    error: InputError | None = None,
) -> Response:
    return render(
        request,
        "results/comparison.html",
        status=400 if error else 200,
        shown=run_views.view_comparison(runs[0], runs[1], workspace=place),
        to=Links([run.id for run in runs]),
        typed=typed or {"by": place.actor, "reason": "", "rollback": ""},
        problems=problems_of(error) if error else [],
    )
