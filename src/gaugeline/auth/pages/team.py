"""The pages for a workspace's members and audit log, the server's accounts, and the user's own account."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from gaugeline.auth import service, sessions
from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.auth.models import Event
from gaugeline.auth.pages.session import run_hashing, start_session
from gaugeline.auth.routes import EventFilterDep
from gaugeline.auth.workspace import Workspace
from gaugeline.core.errors import InputError
from gaugeline.core.permissions import Permission
from gaugeline.datasets.service import versions
from gaugeline.datasets.service.versions import list_datasets
from gaugeline.ui.errors import Problem, problems_of
from gaugeline.ui.parameters import ExportFormat, JsonText, PagingDep
from gaugeline.ui.rendering import NavigationItem, redirect, render
from gaugeline.ui.transfers import table_file

Text = Annotated[JsonText, Form()]
Texts = Annotated[list[JsonText], Form(default_factory=list)]
Secret = Annotated[str, Form()]
Flag = Annotated[bool, Form()]
Page = Callable[[Request, Workspace, list[Problem]], Response]


def _submit(request: Request, workspace: Workspace, change: Callable[[], object], page: Page, then: str) -> Response:
    """Apply a form's change and redirect to `then`, or show the page again with the errors."""
    try:
        change()
    except InputError as error:
        return page(request, workspace, problems_of(error))
    return redirect(then)


team_router = APIRouter(prefix="/team")


def _team_page(request: Request, workspace: Workspace, problems: list[Problem]) -> Response:
    return render(
        request,
        "auth/members.html",
        status=400 if problems else 200,
        problems=problems,
        team=service.list_members(workspace=workspace),
        tokens=service.list_tokens(workspace=workspace).tokens,
        published=versions.list_published(workspace=workspace).published,
        datasets=[each.name for each in list_datasets(workspace=workspace).datasets],
    )


@team_router.get("")
def team(request: Request, workspace: WorkspaceDep) -> Response:
    return _team_page(request, workspace, [])


@team_router.post("/members")
def set_member(
    request: Request, workspace: WorkspaceDep, name: Text = "", role: Text = "", remove: Flag = False
) -> Response:
    def change() -> object:
        return (
            service.remove_member(name, workspace=workspace)
            if remove
            else service.set_member(name, role, workspace=workspace)
        )

    return _submit(request, workspace, change, _team_page, "/team")


@team_router.post("/signers")
def set_signers(request: Request, workspace: WorkspaceDep, role: Texts, person: Texts) -> Response:
    return _submit(
        request,
        workspace,
        lambda: service.set_signers(roles=role, people=person, workspace=workspace),
        _team_page,
        "/team",
    )


@team_router.post("/published")
def publish(request: Request, workspace: WorkspaceDep, name: Text = "", withdraw: Flag = False) -> Response:
    change = versions.withdraw_dataset if withdraw else versions.publish_dataset
    return _submit(request, workspace, lambda: change(name, workspace=workspace), _team_page, "/team")


@team_router.post("/revoke")
def revoke(request: Request, workspace: WorkspaceDep, token_id: Text = "") -> Response:
    return _submit(request, workspace, lambda: service.revoke_token(token_id, workspace=workspace), _team_page, "/team")


@team_router.get("/audit")
def audit(
    request: Request,
    workspace: WorkspaceDep,
    wanted: EventFilterDep,
    paging: PagingDep,
    everywhere: str = "",
    export: ExportFormat = None,
) -> Response:
    if export:
        events = service.every_event(wanted, everywhere=bool(everywhere), workspace=workspace)
        rows = (list(each.model_dump(mode="json").values()) for each in events)
        return table_file("audit", export, list(Event.model_fields), rows)
    found = service.search_audit(
        wanted, everywhere=bool(everywhere), offset=paging.offset, limit=paging.per_page, workspace=workspace
    )
    return render(request, "auth/audit.html", found=found, paging=paging, everywhere=everywhere)


account_router = APIRouter(prefix="/account")


def _account_page(
    request: Request, workspace: Workspace, problems: list[Problem], made: service.NewToken | None = None
) -> Response:
    own = service.list_tokens(own=True, workspace=workspace).tokens
    return render(
        request, "auth/account.html", status=400 if problems else 200, problems=problems, tokens=own, made=made
    )


@account_router.get("")
def account(request: Request, workspace: WorkspaceDep) -> Response:
    return _account_page(request, workspace, [])


@account_router.post("/password")
async def change_password(
    request: Request, workspace: WorkspaceDep, current: Secret = "", new: Secret = ""
) -> Response:
    def change() -> Response:
        try:
            secret = sessions.change_password(current, new, workspace=workspace)
        except InputError as error:
            return _account_page(request, workspace, problems_of(error))
        return start_session(request, secret, "/account?changed=1")

    return await run_hashing(change)


@account_router.post("/tokens")
def create_token(
    request: Request,
    workspace: WorkspaceDep,
    scope: Texts,
    name: Text = "",
    days: Annotated[int, Form()] = service.DEFAULT_DAYS,
) -> Response:
    """Create a token. There is no redirect, since only this response contains the token."""
    try:
        return _account_page(
            request, workspace, [], service.create_token(name, scopes=scope, days=days, workspace=workspace)
        )
    except InputError as error:
        return _account_page(request, workspace, problems_of(error))


@account_router.post("/revoke")
def revoke_own_token(request: Request, workspace: WorkspaceDep, token_id: Text = "") -> Response:
    return _submit(
        request,
        workspace,
        lambda: service.revoke_token(token_id, own=True, workspace=workspace),
        _account_page,
        "/account",
    )


SERVER_PATH = "/team/server"
server_router = APIRouter(prefix=SERVER_PATH)


def _server_page(request: Request, workspace: Workspace, problems: list[Problem]) -> Response:
    return render(
        request,
        "auth/server.html",
        status=400 if problems else 200,
        problems=problems,
        people=service.list_people(workspace=workspace).people,
        workspaces=service.list_workspaces(workspace=workspace).workspaces,
    )


@server_router.get("")
def server(request: Request, workspace: WorkspaceDep) -> Response:
    return _server_page(request, workspace, [])


@server_router.post("/people")
async def add_person(request: Request, workspace: WorkspaceDep, name: Text = "", password: Secret = "") -> Response:
    change = partial(service.add_person, name, password=password, workspace=workspace)
    return await run_hashing(lambda: _submit(request, workspace, change, _server_page, SERVER_PATH))


@server_router.post("/password")
async def reset_password(request: Request, workspace: WorkspaceDep, name: Text = "", password: Secret = "") -> Response:
    change = partial(service.reset_password, name, password, workspace=workspace)
    return await run_hashing(lambda: _submit(request, workspace, change, _server_page, f"{SERVER_PATH}?changed=1"))


@server_router.post("/standing")
def change_person(
    request: Request, workspace: WorkspaceDep, name: Text = "", server_admin: Flag = False, disabled: Flag = False
) -> Response:
    change = partial(service.change_person, name, server_admin=server_admin, disabled=disabled, workspace=workspace)
    return _submit(request, workspace, change, _server_page, SERVER_PATH)


@server_router.post("/workspaces")
def add_workspace(request: Request, workspace: WorkspaceDep, name: Text = "") -> Response:
    return _submit(
        request, workspace, lambda: service.add_workspace(name, workspace=workspace), _server_page, SERVER_PATH
    )


NAVIGATION = [NavigationItem("Team", "/team", 90, permission=Permission.ADMIN)]
router = APIRouter()
for _part in (team_router, server_router, account_router):
    router.include_router(_part)
