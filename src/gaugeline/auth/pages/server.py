"""What the server's administrator manages."""

from functools import partial

from fastapi import APIRouter, Request, Response

from gaugeline.auth.pages.forms import Flag, Secret, Text, submitted
from gaugeline.auth.pages.session import hashing
from gaugeline.auth.parameters import Place
from gaugeline.auth.service import people
from gaugeline.auth.workspace import Workspace
from gaugeline.ui.errors import Problem
from gaugeline.ui.rendering import render

HERE = "/team/server"
router = APIRouter(prefix=HERE)


def _page(request: Request, workspace: Workspace, problems: list[Problem]) -> Response:
    return render(
        request,
        "auth/server.html",
        status=400 if problems else 200,
        problems=problems,
        people=people.list_people(workspace=workspace).people,
        workspaces=people.list_workspaces(workspace=workspace).workspaces,
    )


@router.get("")
def server(request: Request, workspace: Place) -> Response:
    return _page(request, workspace, [])


@router.post("/people")
async def add_person(request: Request, workspace: Place, name: Text = "", password: Secret = "") -> Response:
    change = partial(people.add_person, name, password=password, workspace=workspace)
    return await hashing(lambda: submitted(request, workspace, change, _page, HERE))


@router.post("/password")
async def reset_password(request: Request, workspace: Place, name: Text = "", password: Secret = "") -> Response:
    change = partial(people.reset_password, name, password, workspace=workspace)
    return await hashing(lambda: submitted(request, workspace, change, _page, f"{HERE}?changed=1"))


@router.post("/standing")
def change_person(
    request: Request, workspace: Place, name: Text = "", server_admin: Flag = False, disabled: Flag = False
) -> Response:
    change = partial(people.change_person, name, server_admin=server_admin, disabled=disabled, workspace=workspace)
    return submitted(request, workspace, change, _page, HERE)


@router.post("/workspaces")
def add_workspace(request: Request, workspace: Place, name: Text = "") -> Response:
    return submitted(request, workspace, lambda: people.add_workspace(name, workspace=workspace), _page, HERE)
