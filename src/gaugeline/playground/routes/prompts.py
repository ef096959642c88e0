"""Saved prompts: NAME@NUMBER, or NAME for the newest."""

from fastapi import APIRouter

from gaugeline.auth.parameters import Place, Sent, Windowed
from gaugeline.playground.service import prompts
from gaugeline.playground.service.prompts import PromptDiff, PromptInfo, PromptList, SavedPrompt

router = APIRouter(prefix="/prompts", tags=["prompts"])


class PromptPage(PromptList):
    total: int


class NewPrompt(Sent):
    name: str
    system: str | None = None
    user: str | None = None
    note: str = ""


@router.get("")
def list_prompts(workspace: Place, window: Windowed, name: str | None = None) -> PromptPage:
    """Every version, by name and oldest first."""
    found = prompts.list_prompts(name, workspace=workspace).prompts
    return PromptPage(total=len(found), prompts=found[window.offset :][: window.limit])


@router.post("")
def save_prompt(workspace: Place, new: NewPrompt) -> SavedPrompt:
    """The same templates under the same name make no new version."""
    return prompts.save_prompt(name=new.name, system=new.system, user=new.user, note=new.note, workspace=workspace)


@router.get("/{prompt}")
def show_prompt(workspace: Place, prompt: str) -> PromptInfo:
    return prompts.show_prompt(prompt, workspace=workspace)


@router.get("/{prompt}/diff")
def diff_prompts(workspace: Place, prompt: str, against: str) -> PromptDiff:
    """What changed since `against`."""
    return prompts.diff_prompts(against, prompt, workspace=workspace)
