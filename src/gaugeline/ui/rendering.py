"""Turns a template into a page, with the reports' macros and translations at hand."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from urllib.parse import quote, urlencode

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PrefixLoader

from gaugeline.auth.access import workspace_cookie
from gaugeline.auth.signing_in import Principal
from gaugeline.core.access import Permission
from gaugeline.core.jsonio import digest
from gaugeline.ui.templating import new_environment, stylesheet
from gaugeline.ui.translation import LANGUAGES, Translator

router = APIRouter()

# A chosen theme settles the question that a stylesheet asks of the system, so each colour is written once.
_ASKS_FOR_DARK = "(prefers-color-scheme: dark)"
_ANSWERS = {"system": _ASKS_FOR_DARK, "dark": "(min-width: 0)", "light": "(max-width: 0)"}
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _sources() -> dict[str, str]:
    paths = {path.name: path for folder in folders().values() for path in folder.glob("static/*")}
    paths["gaugeline.css"] = SHELL / "static" / "gaugeline.css"
    sources = {name: path.read_text(encoding="utf-8") for name, path in paths.items() if path.is_file()}
    sources["gaugeline.css"] = stylesheet() + sources["gaugeline.css"]
    return sources


@cache
def asset_content(name: str, theme: str) -> str:
    return _sources()[name].replace(_ASKS_FOR_DARK, _ANSWERS[theme])


@cache
def asset_url(name: str, theme: str) -> str | None:
    """It changes with the content, so a browser may keep the file for good."""
    return f"/static/{theme}/{name}?v={digest(asset_content(name, theme))[:10]}" if name in _sources() else None


@router.get("/static/{theme}/{name}")
async def asset(theme: str, name: str) -> Response:
    if theme not in THEMES or name not in _sources():
        raise HTTPException(404)
    kept = {"cache-control": "private, max-age=31536000, immutable"}
    return Response(asset_content(name, theme), media_type=_TYPES[Path(name).suffix], headers=kept)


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
    """Import every feature's `templating`, whose `LOADER` has macros for all pages and `GLOBALS` their names."""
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


THEMES = ("system", "light", "dark")
PREFERENCES = {"language": tuple(LANGUAGES), "theme": THEMES}
_ACCEPTED = re.compile(r"(?:^|,)\s*([a-z]+)[a-z0-9-]*\s*(?:;\s*q=([01](?:\.\d+)?))?")


def request_language(request: Request) -> str:
    accepted = _ACCEPTED.findall(request.headers.get("accept-language", "").lower())
    ranked = sorted(accepted, key=lambda each: -float(each[1] or 1))
    known = (name for name, weight in ranked if name in LANGUAGES and float(weight or 1))
    return _chosen(request, "language") or next(known, "en")


def request_theme(request: Request) -> str:
    return _chosen(request, "theme") or "system"


def save_preference(response: Response, name: str, value: str) -> None:
    response.set_cookie(f"gaugeline_{name}", value, max_age=365 * 24 * 3600, httponly=True)


def _chosen(request: Request, name: str) -> str | None:
    value = request.cookies.get(f"gaugeline_{name}")
    return value if value in PREFERENCES[name] else None


def render(request: Request, template: str, /, *, status: int = 200, **values: object) -> HTMLResponse:
    """`template` is `AREA/FILE.html`. Besides `values` it sees `request`, `here`, `changed` and `can`."""
    language, theme, principal = request_language(request), request_theme(request), request.state.principal
    frame = {
        "language": language,
        "theme": theme,
        "area": template.split("/")[-2],
        "asset": partial(asset_url, theme=theme),
        "navigation": navigation(principal),
        "principal": principal,
        "workspace_cookie": workspace_cookie(request),
    }
    shared = {"request": request, "frame": frame, "here": here(request), "changed": partial(changed, request)}
    shared["can"] = (
        principal.workspace.may if principal else frozenset()
    ).__contains__  # only to hide what would be refused
    return HTMLResponse(environment(language).get_template(template).render(shared | values), status)


def redirect(to: str) -> RedirectResponse:
    """Where to go after a form. It never leaves this server, whoever supplied `to`."""
    return RedirectResponse(to if to.startswith("/") and not to.startswith(("//", "/\\")) else "/", 303)


def url(*segments: object, **query: object) -> str:
    """`url("/datasets", name, tag=["a", "b"])`. Segments after the first are escaped; empty values are left out."""
    path = "/".join([str(segments[0]), *(quote(str(each), safe="@") for each in segments[1:])])
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")}, doseq=True)
    return f"{path}?{given}" if given else path


def changed(request: Request, /, **changes: object) -> str:
    """This page's address with some parameters changed, or removed by None."""
    query = {name: request.query_params.getlist(name) for name in request.query_params}
    return url(quote(request.scope["path"], safe="/@"), **query | changes)


def here(request: Request) -> str:
    return changed(request)


def gettext_for(request: Request) -> Callable[..., str]:
    """`_ = gettext_for(request)`, for the few words that are not in a template, such as an export's headings."""
    return translator(request_language(request)).gettext


@cache
def translator(language: str) -> Translator:
    return Translator(language)


@cache
def environment(language: str) -> Environment:
    areas = {name: FileSystemLoader(folder / "templates") for name, folder in folders().items()}
    libraries = template_libraries()
    loader = ChoiceLoader([PrefixLoader(areas), *(each.LOADER for each in libraries)])
    made = new_environment(translator(language), loader)
    for library in libraries:
        made.globals.update(library.GLOBALS)
    made.auto_reload = False
    made.globals["url"] = url
    return made
