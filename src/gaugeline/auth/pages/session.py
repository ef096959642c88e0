"""Signing in and out, and a reader's language and theme."""

import asyncio
from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from typing import TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from markupsafe import Markup
from starlette.concurrency import run_in_threadpool

from gaugeline.auth import sessions
from gaugeline.auth.authentication import (
    KEY_LENGTH,
    WorkspaceDep,
    choose_workspace,
    delete_session_cookie,
    is_browser,
    session_cookie,
    session_key,
    session_secret,
    set_session_cookie,
)
from gaugeline.auth.sessions import Throttled, has_accounts
from gaugeline.core.errors import InputError
from gaugeline.ui import rendering
from gaugeline.ui.errors import error_response, wants_json
from gaugeline.ui.parameters import FormText
from gaugeline.ui.rendering import PREFERENCES, current_url, redirect, render, request_theme, save_preference

router = APIRouter()
KEY_PATH = "/session-key"  # at the root, because a browser reuses credentials for the paths beside and below it
Result = TypeVar("Result")
_hashers = ThreadPoolExecutor(2, "passwords")


def locked(request: Request, back: str | None = None, refused: str = "", name: str = "") -> Response:
    """Asks the visitor to sign in."""
    if wants_json(request):
        response = error_response(request, 401, "Send the token as `Authorization: Bearer TOKEN`.")
    else:
        response = _sign_in_page(
            request, 429 if refused == "throttled" else 401, back or current_url(request), refused, name
        )
    response.headers["www-authenticate"] = "Bearer"
    return response


def signed_in(request: Request, token: str, back: str) -> Response:
    secret = request.state.access.sign_in(token, request)
    return session_started(request, secret, back) if secret else locked(request, back, "token")


def session_started(request: Request, secret: str, back: str) -> Response:
    """Sets the cookie and goes to `back`. A browser goes by way of a page that gives it the session key."""
    response: Response = redirect(back)
    if is_browser(request):
        response = _sign_in_page(request, 200, response.headers["location"], "browser", key=secret[-KEY_LENGTH:])
    set_session_cookie(secret, request, response)
    return response


def key_challenge(request: Request) -> Response:
    """Makes the browser remember the session key, by asking for it as Basic credentials.

    The script also sends the key in a header. A challenge is made only if that key is right, because a browser whose
    answer is refused would ask its user for a password.
    """
    key = request.headers.get("gaugeline-session-key", "")
    if not request.state.access.by_session(request, key):
        return PlainTextResponse("The session has ended.\n", 403)
    if session_key(request) != key:
        return Response(status_code=401, headers={"www-authenticate": 'Basic realm="Gaugeline"'})
    return Response(status_code=204)


def _sign_in_page(request: Request, status: int, back: str, refused: str, name: str = "", key: str = "") -> Response:
    """No stylesheet or script is served before sign-in, so the page contains its own."""
    style, script = (rendering.asset_content(each, request_theme(request)) for each in ("gaugeline.css", "session.js"))
    values = {"style": Markup(style), "script": Markup(script), "back": back, "refused": refused, "name": name}
    resumes = request.method == "GET" and not refused and bool(session_cookie(request))
    team = has_accounts(request.state.access.owner(request))
    response = render(request, "ui/locked.html", status=status, team=team, key=key, resumes=resumes, **values)
    response.headers["content-security-policy"] = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; connect-src 'self'; "
        "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
    return response


def _source(inline: str) -> str:
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"


async def hashing(work: Callable[[], Result]) -> Result:
    """Runs what hashes a password. Each hash takes 64 MB, so they queue here and leave the pages' threads free."""
    return await asyncio.wrap_future(_hashers.submit(work))


@router.post("/sign-in")
async def sign_in(
    request: Request, token: FormText = "", name: FormText = "", password: FormText = "", back: FormText = "/"
) -> Response:
    if not (name or password):
        return await run_in_threadpool(signed_in, request, token.strip(), back)
    return await hashing(lambda: _by_password(request, name, password, back))


def _by_password(request: Request, name: str, password: str, back: str) -> Response:
    owner = request.state.access.owner(request)
    if owner.store.database.read_only:  # neither a session nor a wrong password could be recorded
        return locked(request, back, "read_only", name[:100])
    try:
        secret = sessions.sign_in(owner, name, password)
    except InputError as error:
        return locked(request, back, "throttled" if isinstance(error, Throttled) else "password", name[:100])
    return session_started(request, secret, back)


@router.post("/sign-out")
def sign_out(request: Request, workspace: WorkspaceDep) -> Response:
    secret, response = session_secret(request, session_key(request)), redirect("/")
    sessions.sign_out(secret, request.state.access.owner_sessions, workspace=workspace)
    delete_session_cookie(request, response)
    return response


@router.post("/workspace")
def switch(request: Request, name: FormText = "") -> Response:
    """Home, since what the page showed belongs to the workspace that is left."""
    response = redirect("/")
    choose_workspace(name, request, response)
    return response


@router.post("/preferences")
def prefer(language: FormText = "", theme: FormText = "", back: FormText = "/") -> Response:
    response = redirect(back)
    for name, value in (("language", language), ("theme", theme)):
        if value in PREFERENCES[name]:
            save_preference(response, name, value)
    return response
