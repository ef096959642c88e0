"""The pages of figures: a run, a comparison with its sign-off, and a ranking."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from gaugeline.auth.parameters import Export, Place, Text
from gaugeline.core.errors import InputError
from gaugeline.core.run import Run
from gaugeline.evaluation.comparing import DRIFT_UNCHECKED, LacksScores
from gaugeline.evaluation.pages.results import exports
from gaugeline.evaluation.pages.results.links import Links
from gaugeline.evaluation.service import comparing, run_views
from gaugeline.reports.tradeoffs import chart
from gaugeline.review.service.judges import kept_audit
from gaugeline.review.service.review import review_agreement
from gaugeline.runs.progress import Watcher
from gaugeline.ui.errors import problems_of
from gaugeline.ui.rendering import redirect, render, url

router = APIRouter()

Named = Annotated[list[str], Query(default_factory=list, max_length=1000)]
Posted = Annotated[list[str], Form(max_length=1000)]


@router.get("/runs/{run}")
def run_page(request: Request, workspace: Place, run: str, export: Export = None, table: str = "scores") -> Response:
    found = run_views.named_runs([run], workspace=workspace)
    if len(found) > 1:
        return redirect(url("/compare", run=run))
    shown = run_views.view_run(found[0], workspace=workspace)
    if export:
        return exports.of_run(request, export, table, shown)
    audit = kept_audit(found[0], workspace=workspace)
    agreement = review_agreement(found[0], workspace=workspace) if audit else None
    return render(
        request, "evaluation/results/run.html", shown=shown, audit=audit, agreement=agreement, to=Links([found[0].id])
    )


@router.get("/compare")
def compare_page(
    request: Request,
    workspace: Place,
    run: Named,
    release: str | None = None,
    export: Export = None,
    table: str = "scores",
) -> Response:
    """`release` is the id of a verdict on the two runs other than the newest."""
    found = run_views.named_runs(run, workspace=workspace)
    if len(found) < 2:
        return redirect(url("/runs", *(each.id for each in found)))
    try:
        if len(run) == len(found) == 2:
            if export:
                compared = run_views.view_comparison(found[0], found[1], release, workspace=workspace)
                return exports.of_comparison(request, export, table, compared)
            return _comparison(request, workspace, found, release)
        shown = run_views.view_ranking(found, workspace=workspace)
    except LacksScores as lack:
        return offer_to_score(request, workspace, found, lack, ranked=not len(run) == len(found) == 2)
    if export:
        return exports.of_ranking(request, export, table, shown.ranking)
    charts = {name: drawn for name in shown.ranking.weighed if (drawn := chart(shown.ranking, name))}
    return render(
        request, "evaluation/results/ranking.html", **dict(shown), charts=charts, links=lambda *ids: Links(ids)
    )


@router.post("/compare/scores")
def score(workspace: Place, run: Posted, back: Text, ranked: Annotated[bool, Form()] = False) -> Response:
    found = run_views.named_runs(run, workspace=workspace)
    run_views.score_for_view(found, ranked=ranked or len(found) != 2, workspace=workspace)
    return redirect(back)


@router.post("/compare/gate")
def gate(request: Request, workspace: Place, base: Text, candidate: Text, release: Text = "") -> Response:
    """Checks the judge's drift, as every gate does. If that fails, the page says why."""
    notes = _Notes()
    decided = comparing.gate(base, candidate, release=release or None, watcher=notes, workspace=workspace)
    ids = [decided.base, decided.candidate]
    if failures := [each for each in notes.texts if each.startswith(DRIFT_UNCHECKED)]:
        return _comparison(request, workspace, run_views.named_runs(ids, workspace=workspace), None, alert=failures[0])
    return redirect(Links(ids).below())


@router.post("/compare/signoffs")
def sign_off(
    request: Request,
    workspace: Place,
    run: Posted,
    stamp: Text,
    release: Text = "",
    by: Text = "",
    reason: Text = "",
    rollback: Text = "",
) -> Response:
    found, words = run_views.named_runs(run, workspace=workspace), {"by": by, "reason": reason, "rollback": rollback}
    if len(found) != 2:
        raise InputError("a sign-off is for a baseline and a candidate")
    try:
        run_views.sign_as_seen(found[0], found[1], release or None, stamp, words, workspace=workspace)
    except InputError as error:
        return _comparison(request, workspace, found, release or None, words, error)
    return redirect(Links([each.id for each in found]).below())


def offer_to_score(
    request: Request, workspace: Place, runs: list[Run], lack: LacksScores, *, ranked: bool = False
) -> Response:
    release = None if ranked or len(runs) != 2 else run_views.stored_verdict(runs[0], runs[1], workspace=workspace)
    return render(request, "evaluation/results/unscored.html", runs=runs, lack=lack, ranked=ranked, release=release)


class _Notes(Watcher):
    def __init__(self) -> None:
        self.texts: list[str] = []

    def noted(self, message: str) -> None:
        self.texts.append(message)


def _comparison(
    request: Request,
    workspace: Place,
    runs: list[Run],
    release: str | None,
    typed: dict[str, str] | None = None,
    error: InputError | None = None,
    alert: str | None = None,
) -> Response:
    return render(
        request,
        "evaluation/results/comparison.html",
        status=400 if error else 200,
        shown=run_views.view_comparison(runs[0], runs[1], release, workspace=workspace),
        to=Links([run.id for run in runs], release=release),
        typed=typed or {"by": workspace.actor, "reason": "", "rollback": ""},
        problems=problems_of(error) if error else [],
        alerts=problems_of(InputError(alert)) if alert else [],
    )
