"""Signing in and out, and a reader's language and theme."""

import asyncio
from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from typing import TypeVar

from fastapi import APIRouter, Request, Response
from markupsafe import Markup
from starlette.concurrency import run_in_threadpool

from gaugeline.api import signing_in
from gaugeline.api.signing_in import Throttled, has_accounts
from gaugeline.core.errors import InputError
from gaugeline.web import assets
from gaugeline.web.access import choose_workspace
from gaugeline.web.failures import failure, wants_json
from gaugeline.web.parameters import Place, Text
from gaugeline.web.preferences import CHOICES, remember, theme_of
from gaugeline.web.rendering import here, redirect, render

router = APIRouter()
Result = TypeVar("Result")
_hashers = ThreadPoolExecutor(2, "passwords")


def locked(request: Request, back: str | None = None, refused: str = "", name: str = "") -> Response:
    """Asks who it is. Not even a stylesheet is served before that, so the page brings its own."""
    if wants_json(request):
        response = failure(request, 401, "Send the token as `Authorization: Bearer TOKEN`.")
    else:
        style = assets.content("gaugeline.css", theme_of(request))
        values = {"style": Markup(style), "back": back or here(request), "refused": refused, "name": name}
        team = has_accounts(request.state.access.owner(request))
        status = 429 if refused == "throttled" else 401
        response = render(request, "shell/locked.html", status=status, team=team, **values)
        response.headers["content-security-policy"] = (
            f"default-src 'none'; style-src 'sha256-{b64encode(sha256(style.encode()).digest()).decode()}'; "
            "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        )
    response.headers["www-authenticate"] = "Bearer"
    return response


def signed_in(request: Request, key: str, back: str) -> Response:
    response = redirect(back)
    return response if request.state.access.sign_in(key, request, response) else locked(request, back, "token")


async def hashing(work: Callable[[], Result]) -> Result:
    """Runs what hashes a password. Each hash takes 64 MB, so they queue here and leave the pages' threads free."""
    return await asyncio.wrap_future(_hashers.submit(work))


@router.post("/sign-in")
async def sign_in(
    request: Request, token: Text = "", name: Text = "", password: Text = "", back: Text = "/"
) -> Response:
    if not (name or password):
        return await run_in_threadpool(signed_in, request, token.strip(), back)
    return await hashing(lambda: _by_password(request, name, password, back))


def _by_password(request: Request, name: str, password: str, back: str) -> Response:
    access, response = request.state.access, redirect(back)
    try:
        access.keep_session(signing_in.sign_in(access.owner(request), name, password), request, response)
    except InputError as error:
        return locked(request, back, "throttled" if isinstance(error, Throttled) else "password", name[:100])
    return response


@router.post("/sign-out")
def sign_out(request: Request, place: Place) -> Response:
    response = redirect("/")
    if place.logged_in:
        signing_in.sign_out(request.state.access.session(request), workspace=place)
    request.state.access.sign_out(request, response)
    return response


@router.post("/workspace")
def switch(request: Request, name: Text = "") -> Response:
    """Home, since what the page showed belongs to the workspace that is left."""
    response = redirect("/")
    choose_workspace(name, request, response)
    return response


@router.post("/preferences")
def prefer(language: Text = "", theme: Text = "", back: Text = "/") -> Response:
    response = redirect(back)
    for name, value in (("language", language), ("theme", theme)):
        if value in CHOICES[name]:
            remember(response, name, value)
    return response
