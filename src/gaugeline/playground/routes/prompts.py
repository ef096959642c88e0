"""Saved prompts: NAME@NUMBER, or NAME for the newest."""

from fastapi import APIRouter

from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.playground.service import prompts
from gaugeline.playground.service.prompts import PromptDiff, PromptInfo, PromptList, SavedPrompt
from gaugeline.ui.parameters import JsonBody, WindowDep

router = APIRouter(prefix="/prompts", tags=["prompts"])


class PromptPage(PromptList):
    total: int


class NewPrompt(JsonBody):
    name: str
    system: str | None = None
    user: str | None = None
    note: str = ""


@router.get("")
def list_prompts(workspace: WorkspaceDep, window: WindowDep, name: str | None = None) -> PromptPage:
    """Every version, by name and oldest first."""
    found = prompts.list_prompts(name, workspace=workspace).prompts
    return PromptPage(total=len(found), prompts=found[window.offset :][: window.limit])


@router.post("")
def save_prompt(workspace: WorkspaceDep, new: NewPrompt) -> SavedPrompt:
    """The same templates under the same name make no new version."""
    return prompts.save_prompt(name=new.name, system=new.system, user=new.user, note=new.note, workspace=workspace)


@router.get("/{prompt}")
def show_prompt(workspace: WorkspaceDep, prompt: str) -> PromptInfo:
    return prompts.show_prompt(prompt, workspace=workspace)


@router.get("/{prompt}/diff")
def diff_prompts(workspace: WorkspaceDep, prompt: str, against: str) -> PromptDiff:
    """What changed since `against`."""
    return prompts.diff_prompts(against, prompt, workspace=workspace)
