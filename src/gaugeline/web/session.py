"""Signing in and out, and a reader's language and theme."""

from base64 import b64encode
from hashlib import sha256
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from markupsafe import Markup

from gaugeline.web import assets
from gaugeline.web.failures import failure, wants_json
from gaugeline.web.preferences import CHOICES, remember, theme_of
from gaugeline.web.rendering import here, redirect, render

router = APIRouter()
Back = Annotated[str, Form()]


def locked(request: Request, back: str | None = None) -> Response:
    """Asks for the token. Not even a stylesheet is served without it, so the page brings its own."""
    if wants_json(request):
        response = failure(request, 401, "Send the token as `Authorization: Bearer TOKEN`.")
    else:
        style = assets.content("gaugeline.css", theme_of(request))
        values = {"style": Markup(style), "back": back or here(request), "refused": back is not None}
        response = render(request, "shell/locked.html", status=401, **values)
        response.headers["content-security-policy"] = (
            f"default-src 'none'; style-src 'sha256-{b64encode(sha256(style.encode()).digest()).decode()}'; "
            "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        )
    response.headers["www-authenticate"] = "Bearer"
    return response


def signed_in(request: Request, key: str, back: str) -> Response:
    response = redirect(back)
    return response if request.state.access.sign_in(key, request, response) else locked(request, back)


@router.post("/sign-in")
def sign_in(request: Request, token: Annotated[str, Form()] = "", back: Back = "/") -> Response:
    return signed_in(request, token.strip(), back)


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = redirect("/")
    request.state.access.sign_out(request, response)
    return response


@router.post("/preferences")
def prefer(language: Annotated[str, Form()] = "", theme: Annotated[str, Form()] = "", back: Back = "/") -> Response:
    response = redirect(back)
    for name, value in (("language", language), ("theme", theme)):
        if value in CHOICES[name]:
            remember(response, name, value)
    return response
