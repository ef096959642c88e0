"""The playground's tries."""

from fastapi import APIRouter

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.playground.service import trials
from gaugeline.playground.service.trials import TryList
from gaugeline.playground.trials import Try
from gaugeline.ui.parameters import JsonBody, WindowDep

router = APIRouter(prefix="/tries", tags=["playground"])


class NewTry(JsonBody):
    run: str
    cases: list[str]
    targets: list[str] | None = None
    system: str | None = None
    user: str | None = None


@router.get("")
def list_tries(workspace: WorkspaceDep, window: WindowDep, run: str | None = None) -> TryList:
    return trials.list_tries(run, offset=window.offset, limit=window.limit, workspace=workspace)


@router.post("")
def try_prompt(workspace: WorkspaceDep, new: NewTry) -> Try:
    """Asks a few of a run's cases with this prompt. `targets` are names of targets that runs of its suite had."""
    return trials.try_prompt(**dict(new), workspace=workspace)


@router.get("/{try_id}")
def show_try(workspace: WorkspaceDep, try_id: str) -> Try:
    return trials.show_try(try_id, workspace=workspace)
