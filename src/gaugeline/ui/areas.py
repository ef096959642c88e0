"""Finds the areas of the dashboard and of the API, so that adding one edits no other file."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType

from gaugeline.auth.signing_in import Principal
from gaugeline.core.access import Permission

SHELL = Path(__file__).parent


@dataclass(frozen=True)
class Entry:
    """A link in the navigation. It is the current one at its own path, and below it."""

    title: str  # in English; the area's catalogue translates it
    path: str
    order: int
    also: tuple[str, ...] = ()  # other paths that belong to it
    permission: Permission = Permission.READ  # it is shown only to those who have this

    def covers(self, path: str) -> bool:
        return any(path == own or path.startswith(f"{own}/") for own in (self.path, *self.also))


def modules(kind: str) -> list[ModuleType]:
    """Import every feature's `pages` or `routes`. Where that is a package with no router, import its modules."""
    names = (f"gaugeline.{feature}.{kind}" for feature in folders())
    return [module for name in names if find_spec(name) for module in _with_routers(name)]


def template_libraries() -> list[ModuleType]:
    """Import every feature's `templating`, whose `LOADER` has macros for all pages, and `GLOBALS` the names they use."""
    names = (f"gaugeline.{feature}.templating" for feature in folders() if feature != "ui")
    return [import_module(name) for name in names if find_spec(name)]


def _with_routers(name: str) -> list[ModuleType]:
    module = import_module(name)
    if hasattr(module, "router"):
        return [module]
    parts = iter_modules(getattr(module, "__path__", []), prefix=f"{name}.")
    return [found for part in parts for found in _with_routers(part.name)]


@cache
def folders() -> dict[str, Path]:
    """Return the folder of each feature's package."""
    return {each.name: SHELL.parent / each.name for each in iter_modules([str(SHELL.parent)]) if each.ispkg}


def navigation(principal: Principal | None) -> list[Entry]:
    """Someone who is alone with their store has no team to administer."""
    may = (
        principal.workspace.may - (set() if principal.team else {Permission.ADMIN, Permission.SERVER})
        if principal
        else frozenset()
    )
    return [entry for entry in _entries() if entry.permission in may]


@cache
def _entries() -> list[Entry]:
    entries = (entry for module in modules("pages") for entry in getattr(module, "NAVIGATION", ()))
    return sorted(entries, key=lambda entry: entry.order)
