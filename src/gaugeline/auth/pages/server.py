"""What the server's administrator manages."""

from functools import partial

from fastapi import APIRouter, Request, Response

from gaugeline.auth.pages.forms import Flag, Secret, Text, submitted
from gaugeline.auth.parameters import Place
from gaugeline.auth.service import people
from gaugeline.auth.session import hashing
from gaugeline.auth.workspace import Workspace
from gaugeline.ui.failures import Problem
from gaugeline.ui.rendering import render

HERE = "/team/server"
router = APIRouter(prefix=HERE)


def _page(request: Request, place: Workspace, problems: list[Problem]) -> Response:
    return render(
        request,
        "auth/server.html",
        status=400 if problems else 200,
        problems=problems,
        people=people.list_people(workspace=place).people,
        workspaces=people.list_workspaces(workspace=place).workspaces,
    )


@router.get("")
def server(request: Request, place: Place) -> Response:
    return _page(request, place, [])


@router.post("/people")
async def add_person(request: Request, place: Place, name: Text = "", password: Secret = "") -> Response:
    change = partial(people.add_person, name, password=password, workspace=place)
    return await hashing(lambda: submitted(request, place, change, _page, HERE))


@router.post("/password")
async def reset_password(request: Request, place: Place, name: Text = "", password: Secret = "") -> Response:
    change = partial(people.reset_password, name, password, workspace=place)
    return await hashing(lambda: submitted(request, place, change, _page, f"{HERE}?changed=1"))


@router.post("/standing")
def change_person(
    request: Request, place: Place, name: Text = "", server_admin: Flag = False, disabled: Flag = False
) -> Response:
    change = partial(people.change_person, name, server_admin=server_admin, disabled=disabled, workspace=place)
    return submitted(request, place, change, _page, HERE)


@router.post("/workspaces")
def add_workspace(request: Request, place: Place, name: Text = "") -> Response:
    return submitted(request, place, lambda: people.add_workspace(name, workspace=place), _page, HERE)
