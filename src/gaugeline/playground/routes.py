"""The HTTP API of `playground`."""

from fastapi import APIRouter

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.playground import service
from gaugeline.playground.models import PromptDiff, PromptInfo, PromptList, SavedPrompt, Try, TryList
from gaugeline.ui.parameters import JsonBody, WindowDep

router = APIRouter()


class PromptPage(PromptList):
    total: int


class NewPrompt(JsonBody):
    name: str
    system: str | None = None
    user: str | None = None
    note: str = ""


@router.get("/prompts", tags=["prompts"])
def list_prompts(workspace: WorkspaceDep, window: WindowDep, name: str | None = None) -> PromptPage:
    """Every version, by name and oldest first."""
    found = service.list_prompts(name, workspace=workspace).prompts
    return PromptPage(total=len(found), prompts=found[window.offset :][: window.limit])


@router.post("/prompts", tags=["prompts"])
def save_prompt(workspace: WorkspaceDep, new: NewPrompt) -> SavedPrompt:
    """The same templates under the same name make no new version."""
    return service.save_prompt(name=new.name, system=new.system, user=new.user, note=new.note, workspace=workspace)


@router.get("/prompts/{prompt}", tags=["prompts"])
def show_prompt(workspace: WorkspaceDep, prompt: str) -> PromptInfo:
    return service.show_prompt(prompt, workspace=workspace)


@router.get("/prompts/{prompt}/diff", tags=["prompts"])
def diff_prompts(workspace: WorkspaceDep, prompt: str, against: str) -> PromptDiff:
    """What changed since `against`."""
    return service.diff_prompts(against, prompt, workspace=workspace)


class NewTry(JsonBody):
    run: str
    cases: list[str]
    targets: list[str] | None = None
    system: str | None = None
    user: str | None = None


@router.get("/tries", tags=["playground"])
def list_tries(workspace: WorkspaceDep, window: WindowDep, run: str | None = None) -> TryList:
    return service.list_tries(run, offset=window.offset, limit=window.limit, workspace=workspace)


@router.post("/tries", tags=["playground"])
def try_prompt(workspace: WorkspaceDep, new: NewTry) -> Try:
    """Asks a few of a run's cases with this prompt. `targets` are names of targets that runs of its suite had."""
    return service.try_prompt(**dict(new), workspace=workspace)


@router.get("/tries/{try_id}", tags=["playground"])
def show_try(workspace: WorkspaceDep, try_id: str) -> Try:
    return service.show_try(try_id, workspace=workspace)
