"""The verbs that save, show and compare versions of prompts."""

from difflib import unified_diff
from pathlib import Path

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.files import expand_user, read_text
from gaugeline.core.options import validate
from gaugeline.core.permissions import Permission
from gaugeline.core.suite import PROMPT_ROLES, Prompt, PromptVersion
from gaugeline.core.yaml_file import YamlFile
from gaugeline.targets.prompts import PromptQueries, compile_prompt, find_prompt, normalize_prompt, save_version


class PromptInfo(PromptVersion, frozen=True):
    prompt: str  # NAME@NUMBER


class SavedPrompt(PromptInfo, frozen=True):
    new: bool  # false if the name had these templates already
    newest: str  # what the bare name means now


class PromptList(BaseModel, defer_build=True):
    prompts: list[PromptInfo]  # by name, oldest first


class PromptDiff(BaseModel, defer_build=True):
    before: PromptInfo
    after: PromptInfo
    changed: dict[str, str]  # a unified diff of each template that differs


def save_prompt(
    file: str | Path | None = None,
    *,
    name: str,
    system: str | None = None,
    user: str | None = None,
    note: str = "",
    workspace: Workspace | None = None,
) -> SavedPrompt:
    """From the templates given, or from a file: YAML or JSON with `system` and `user`, or else a system template."""
    if file is not None and (system is not None or user is not None):
        raise InputError("give a file or the templates, not both")
    prompt = normalize_prompt(system, user) if file is None else _read(expand_user(file))
    with authorize(workspace, Permission.EDIT, "prompt.save", name) as workspace:
        version, new = save_version(workspace.store, name, prompt, workspace.actor, note)
        newest = find_prompt(workspace.store, name)
    return SavedPrompt(**dict(_info(version)), new=new, newest=str(newest))


def list_prompts(name: str | None = None, *, workspace: Workspace | None = None) -> PromptList:
    with authorize(workspace, Permission.READ) as workspace:
        versions = PromptQueries.of(workspace.store).versions(
            None if name is None else find_prompt(workspace.store, name).name
        )
    return PromptList(prompts=list(map(_info, versions)))


def show_prompt(prompt: str, *, workspace: Workspace | None = None) -> PromptInfo:
    with authorize(workspace, Permission.READ, "prompt.read", prompt) as workspace:
        return _info(find_prompt(workspace.store, prompt))


def diff_prompts(before: str, after: str, *, workspace: Workspace | None = None) -> PromptDiff:
    with authorize(workspace, Permission.READ, "prompt.read", before, after) as workspace:
        old, new = (_info(find_prompt(workspace.store, each)) for each in (before, after))
    changed = {}
    for role in PROMPT_ROLES:
        lines: list[list[str]] = [text.split("\n") if (text := getattr(each, role)) else [] for each in (old, new)]
        if lines[0] != lines[1]:
            changed[role] = "\n".join(unified_diff(lines[0], lines[1], f"{old} {role}", f"{new} {role}", lineterm=""))
    return PromptDiff(before=old, after=new, changed=changed)


def _info(version: PromptVersion) -> PromptInfo:
    return PromptInfo(**dict(version), prompt=str(version))


def _read(path: Path) -> Prompt:
    places = {}
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        file = YamlFile(path)
        places = file.places
        written = validate(
            Prompt,
            file.data,
            subject="the prompt",
            locate=lambda keys: places.get(keys, Location(path)),
            folder=path.parent,
        )
        prompt = normalize_prompt(written.system, written.user)
    else:
        prompt = normalize_prompt(read_text(path), None)
    problems = Problems()
    compile_prompt(prompt, problems)
    for fault in problems.errors:
        fault.where = places.get((str(fault.where),), Location(path))
    problems.raise_any()
    return prompt
