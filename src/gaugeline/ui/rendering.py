"""Turns a template into a page, with the reports' macros and translations at hand."""

from collections.abc import Callable
from functools import cache, partial
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PrefixLoader

from gaugeline.auth.access import workspace_cookie
from gaugeline.ui import assets
from gaugeline.ui.areas import folders, navigation, template_libraries
from gaugeline.ui.languages import Translator
from gaugeline.ui.preferences import request_language, request_theme
from gaugeline.ui.templating import new_environment


def render(request: Request, template: str, /, *, status: int = 200, **values: object) -> HTMLResponse:
    """`template` is `AREA/FILE.html`. Besides `values` it sees `request`, `here`, `changed` and `can`."""
    language, theme, principal = request_language(request), request_theme(request), request.state.principal
    frame = {
        "language": language,
        "theme": theme,
        "area": template.split("/")[-2],
        "asset": partial(assets.asset_url, theme=theme),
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
