"""The targets and judges that submitted suites may name."""

import re
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.files import expanded
from gaugeline.core.suite_file import load_target
from gaugeline.targets.base import provider
from gaugeline.targets.registry import SECTIONS, Kind, Registered, RegistryQueries

_NAME = re.compile(r"\w[\w.-]{0,99}")


class Entry(BaseModel, defer_build=True):
    """What anyone who writes a suite may know of it."""

    kind: Kind
    name: str
    provider: str
    model: str | None
    limits: dict[str, float | str | None]
    by: str
    at: datetime


class Entries(BaseModel, defer_build=True):
    entries: list[Entry]


def register(kind: Kind, name: str, file: str | Path, *, workspace: Workspace | None = None) -> Entry:
    """`file` holds its settings, as a suite would. Replaces any of that name."""
    with authorize(workspace, Permission.SERVER, "server.register", f"{kind} {name}") as workspace:
        if not _NAME.fullmatch(name):
            raise InputError(f"a {kind} cannot be named {name[:120]!r}", hint="Use letters, digits, dots and dashes.")
        suite = load_target(expanded(file), SECTIONS[kind], name)
        spec = getattr(suite, SECTIONS[kind])[name]
        if spec.model_fields_set & {"prompt", "anchor"}:
            raise InputError("`prompt` and `anchor` belong to the suites that name it", where=suite.at())
        suite.configure(provider.get(spec.provider), SECTIONS[kind], name)
        settings = spec.model_dump(mode="json", exclude_unset=True)
        source, _, function = str(settings.get("function")).rpartition(":")
        if spec.provider == "python" and source.endswith(".py"):  # workers start in other folders
            settings["function"] = f"{(suite.folder / expanded(source)).absolute()}:{function}"
        entry = Registered(kind=kind, name=name, settings=settings, by=workspace.actor, at=datetime.now(UTC))
        RegistryQueries.of(workspace.store).put(entry)
        return _shown(entry)


def list_registered(kind: Kind, *, workspace: Workspace | None = None) -> Entries:
    with authorize(workspace, Permission.READ) as workspace:
        return Entries(entries=list(map(_shown, RegistryQueries.of(workspace.store).all(kind).values())))


def unregister(kind: Kind, name: str, *, workspace: Workspace | None = None) -> Entry:
    with authorize(workspace, Permission.SERVER, "server.unregister", f"{kind} {name}") as workspace:
        if name not in (entries := RegistryQueries.of(workspace.store).all(kind)):
            raise NotFound(f"there is no registered {kind} {name!r}", hint=suggest(name, entries))
        RegistryQueries.of(workspace.store).remove(kind, name)
        return _shown(entries[name])


def _shown(entry: Registered) -> Entry:
    settings = entry.settings
    model = str(settings["model"]) if "model" in settings else None
    known = entry.model_dump(exclude={"settings"})
    return Entry(**known, provider=settings["provider"], model=model, limits=settings.get("limits", {}))
