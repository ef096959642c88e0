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
def list_prompts(place: Place, window: Windowed, name: str | None = None) -> PromptPage:
    """Every version, by name and oldest first."""
    found = prompts.list_prompts(name, workspace=place).prompts
    return PromptPage(total=len(found), prompts=found[window.offset :][: window.limit])


@router.post("")
def save_prompt(place: Place, new: NewPrompt) -> SavedPrompt:
    """The same templates under the same name make no new version."""
    return prompts.save_prompt(name=new.name, system=new.system, user=new.user, note=new.note, workspace=place)


@router.get("/{prompt}")
def show_prompt(place: Place, prompt: str) -> PromptInfo:
    return prompts.show_prompt(prompt, workspace=place)


@router.get("/{prompt}/diff")
def diff_prompts(place: Place, prompt: str, against: str) -> PromptDiff:
    """What changed since `against`."""
    return prompts.diff_prompts(against, prompt, workspace=place)
