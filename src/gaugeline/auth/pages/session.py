"""The pages for signing in and out, and for choosing a workspace, a language and a theme."""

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


def require_sign_in(request: Request, back: str | None = None, refused: str = "", name: str = "") -> Response:
    """Ask the visitor to sign in."""
    if wants_json(request):
        response = error_response(request, 401, "Send the token as `Authorization: Bearer TOKEN`.")
    else:
        response = _sign_in_page(
            request, 429 if refused == "throttled" else 401, back or current_url(request), refused, name
        )
    response.headers["www-authenticate"] = "Bearer"
    return response


def sign_in_with_token(request: Request, token: str, back: str) -> Response:
    """Sign the owner in with a token."""
    secret = request.state.authenticator.sign_in(token, request)
    return start_session(request, secret, back) if secret else require_sign_in(request, back, "token")


def start_session(request: Request, secret: str, back: str) -> Response:
    """Set the cookie and go to `back`. A browser passes through a page that gives it the session key."""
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
    if not request.state.authenticator.by_session(request, key):
        return PlainTextResponse("The session has ended.\n", 403)
    if session_key(request) != key:
        return Response(status_code=401, headers={"www-authenticate": 'Basic realm="Gaugeline"'})
    return Response(status_code=204)


def _sign_in_page(request: Request, status: int, back: str, refused: str, name: str = "", key: str = "") -> Response:
    """Render the sign-in page. It inlines its style and script, since no static file is served before sign-in."""
    style, script = (rendering.asset_content(each, request_theme(request)) for each in ("gaugeline.css", "session.js"))
    values = {"style": Markup(style), "script": Markup(script), "back": back, "refused": refused, "name": name}
    resumes = request.method == "GET" and not refused and bool(session_cookie(request))
    team = has_accounts(request.state.authenticator.owner(request))
    response = render(request, "ui/locked.html", status=status, team=team, key=key, resumes=resumes, **values)
    response.headers["content-security-policy"] = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; connect-src 'self'; "
        "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
    return response


def _source(inline: str) -> str:
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"


async def run_hashing(work: Callable[[], Result]) -> Result:
    """Run a function that hashes a password. Each hash takes 64 MB, so they queue on two threads of their own."""
    return await asyncio.wrap_future(_hashers.submit(work))


@router.post("/sign-in")
async def sign_in(
    request: Request, token: FormText = "", name: FormText = "", password: FormText = "", back: FormText = "/"
) -> Response:
    if not (name or password):
        return await run_in_threadpool(sign_in_with_token, request, token.strip(), back)
    return await run_hashing(lambda: _by_password(request, name, password, back))


def _by_password(request: Request, name: str, password: str, back: str) -> Response:
    owner = request.state.authenticator.owner(request)
    if owner.store.database.read_only:  # neither a session nor a wrong password could be recorded
        return require_sign_in(request, back, "read_only", name[:100])
    try:
        secret = sessions.sign_in(owner, name, password)
    except InputError as error:
        return require_sign_in(request, back, "throttled" if isinstance(error, Throttled) else "password", name[:100])
    return start_session(request, secret, back)


@router.post("/sign-out")
def sign_out(request: Request, workspace: WorkspaceDep) -> Response:
    secret, response = session_secret(request, session_key(request)), redirect("/")
    sessions.sign_out(secret, request.state.authenticator.owner_sessions, workspace=workspace)
    delete_session_cookie(request, response)
    return response


@router.post("/workspace")
def switch(request: Request, name: FormText = "") -> Response:
    """Switch the workspace and go home, since the current page belongs to the old workspace."""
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
