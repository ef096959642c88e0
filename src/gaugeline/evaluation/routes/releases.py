"""Comparisons, verdicts and sign-offs. A request never names a suite's file."""

from typing import Annotated

from fastapi import APIRouter, Query

from gaugeline.auth.parameters import Place, Sent, Windowed
from gaugeline.evaluation.service import comparing, overview, releases
from gaugeline.verdicts.explanation_shapes import Ranking
from gaugeline.verdicts.shapes import Comparison

router = APIRouter(tags=["releases"])


class Pair(Sent):
    base: str
    candidate: str
    release: str | None = None  # the id of a verdict on these runs, whose rules take the place of the candidate's


class Signing(Pair):
    by: str = ""  # only the owner's word is taken; anyone else signs as themselves
    reason: str
    rollback: str


@router.get("/compare")
def compare(
    workspace: Place,
    run: Annotated[list[str], Query(max_length=1000)],
    by: Annotated[list[str], Query(default_factory=list, description="Fields by which to slice two runs")],
) -> Comparison | Ranking:
    """Of two runs the first is the baseline. More are ranked."""
    return comparing.compare(*run, by=by, score=False, workspace=workspace)


@router.post("/gate")
def gate(workspace: Place, pair: Pair) -> Comparison:
    """Compares, and keeps the verdict on record. The status is 200 whatever the verdict: read `may_ship`."""
    return comparing.gate(pair.base, pair.candidate, release=pair.release, workspace=workspace)


@router.post("/signoffs")
def sign_off(workspace: Place, signing: Signing) -> Comparison:
    """Lets the candidate ship whatever its verdict."""
    return releases.signoff(**signing.model_dump(), workspace=workspace)


@router.get("/releases")
def list_releases(workspace: Place, window: Windowed, suite: str = "") -> overview.ReleasePage:
    """Newest first."""
    return overview.browse_releases(suite=suite, offset=window.offset, limit=window.limit, workspace=workspace)


@router.get("/releases/{release:path}")
def show_release(workspace: Place, release: str) -> releases.ReleaseRecord:
    """By its id, or the newest verdict on a candidate run."""
    return releases.show_release(release, workspace=workspace)
