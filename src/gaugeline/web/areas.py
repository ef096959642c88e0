"""Finds the areas of the dashboard and of the API, so that adding one edits no other file."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType

from gaugeline.api.signing_in import Seat
from gaugeline.core.access import Need

SHELL = Path(__file__).parent


@dataclass(frozen=True)
class Entry:
    """A link in the navigation. It is the current one at its own path, and below it."""

    title: str  # in English; the area's catalogue translates it
    path: str
    order: int
    also: tuple[str, ...] = ()  # other paths that belong to it
    need: Need = Need.READ  # it is shown only to those who have this

    def covers(self, path: str) -> bool:
        return any(path == own or path.startswith(f"{own}/") for own in (self.path, *self.also))


def modules(package: str) -> list[ModuleType]:
    """Those of `pages` or `routes` that have a router."""
    names = (each.name for each in iter_modules([str(SHELL / package)]))
    found = (import_module(f"gaugeline.web.{package}.{name}") for name in names)
    return [module for module in found if hasattr(module, "router")]


@cache
def folders() -> dict[str, Path]:
    return {each.name: SHELL / "pages" / each.name for each in iter_modules([str(SHELL / "pages")]) if each.ispkg}


def navigation(seat: Seat | None) -> list[Entry]:
    """Someone who is alone with their store has no team to administer."""
    may = seat.place.may - (set() if seat.team else {Need.ADMIN, Need.SERVER}) if seat else frozenset()
    return [entry for entry in _entries() if entry.need in may]


@cache
def _entries() -> list[Entry]:
    entries = (entry for module in modules("pages") for entry in getattr(module, "NAVIGATION", ()))
    return sorted(entries, key=lambda entry: entry.order)
