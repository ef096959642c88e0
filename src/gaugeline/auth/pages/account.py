"""One's own password and tokens."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from gaugeline.auth import signing_in
from gaugeline.auth.pages.forms import Secret, Text, Texts, submitted
from gaugeline.auth.pages.session import hashing, session_started
from gaugeline.auth.parameters import Place
from gaugeline.auth.service import tokens
from gaugeline.auth.workspace import Workspace
from gaugeline.core.errors import InputError
from gaugeline.ui.errors import Problem, problems_of
from gaugeline.ui.rendering import render

router = APIRouter(prefix="/account")


def _page(
    request: Request, workspace: Workspace, problems: list[Problem], made: tokens.NewToken | None = None
) -> Response:
    own = tokens.list_tokens(own=True, workspace=workspace).tokens
    return render(
        request, "auth/account.html", status=400 if problems else 200, problems=problems, tokens=own, made=made
    )


@router.get("")
def account(request: Request, workspace: Place) -> Response:
    return _page(request, workspace, [])


@router.post("/password")
async def change_password(request: Request, workspace: Place, current: Secret = "", new: Secret = "") -> Response:
    def change() -> Response:
        try:
            secret = signing_in.change_password(current, new, workspace=workspace)
        except InputError as error:
            return _page(request, workspace, problems_of(error))
        return session_started(request, secret, "/account?changed=1")

    return await hashing(change)


@router.post("/tokens")
def create_token(
    request: Request,
    workspace: Place,
    scope: Texts,
    name: Text = "",
    days: Annotated[int, Form()] = tokens.DEFAULT_DAYS,
) -> Response:
    """It does not redirect, since the token is in this reply alone."""
    try:
        return _page(request, workspace, [], tokens.create_token(name, scopes=scope, days=days, workspace=workspace))
    except InputError as error:
        return _page(request, workspace, problems_of(error))


@router.post("/revoke")
def revoke(request: Request, workspace: Place, token_id: Text = "") -> Response:
    return submitted(
        request, workspace, lambda: tokens.revoke_token(token_id, own=True, workspace=workspace), _page, "/account"
    )
