"""What a workspace's admin manages."""

from fastapi import APIRouter, Request, Response

from gaugeline.auth.pages.forms import Flag, Text, Texts, submitted
from gaugeline.auth.parameters import Events, Export, Paged, Place
from gaugeline.auth.service import audit_log, people, tokens
from gaugeline.auth.workspace import Workspace
from gaugeline.core.access import Event
from gaugeline.datasets.service import versions
from gaugeline.datasets.service.versions import list_datasets
from gaugeline.ui.errors import Problem
from gaugeline.ui.rendering import render
from gaugeline.ui.transfers import table_file

router = APIRouter(prefix="/team")


def _page(request: Request, workspace: Workspace, problems: list[Problem]) -> Response:
    return render(
        request,
        "auth/members.html",
        status=400 if problems else 200,
        problems=problems,
        team=people.list_members(workspace=workspace),
        tokens=tokens.list_tokens(workspace=workspace).tokens,
        published=versions.list_published(workspace=workspace).published,
        datasets=[each.name for each in list_datasets(workspace=workspace).datasets],
    )


@router.get("")
def team(request: Request, workspace: Place) -> Response:
    return _page(request, workspace, [])


@router.post("/members")
def set_member(request: Request, workspace: Place, name: Text = "", role: Text = "", remove: Flag = False) -> Response:
    def change() -> object:
        return (
            people.remove_member(name, workspace=workspace)
            if remove
            else people.set_member(name, role, workspace=workspace)
        )

    return submitted(request, workspace, change, _page, "/team")


@router.post("/signers")
def set_signers(request: Request, workspace: Place, role: Texts, person: Texts) -> Response:
    return submitted(
        request, workspace, lambda: people.set_signers(roles=role, people=person, workspace=workspace), _page, "/team"
    )


@router.post("/published")
def publish(request: Request, workspace: Place, name: Text = "", withdraw: Flag = False) -> Response:
    verb = versions.withdraw_dataset if withdraw else versions.publish_dataset
    return submitted(request, workspace, lambda: verb(name, workspace=workspace), _page, "/team")


@router.post("/revoke")
def revoke(request: Request, workspace: Place, token_id: Text = "") -> Response:
    return submitted(request, workspace, lambda: tokens.revoke_token(token_id, workspace=workspace), _page, "/team")


@router.get("/audit")
def audit(
    request: Request, workspace: Place, wanted: Events, paging: Paged, everywhere: str = "", export: Export = None
) -> Response:
    if export:
        events = audit_log.every_event(wanted, everywhere=bool(everywhere), workspace=workspace)
        rows = (list(each.model_dump(mode="json").values()) for each in events)
        return table_file("audit", export, list(Event.model_fields), rows)
    found = audit_log.search_audit(
        wanted, everywhere=bool(everywhere), offset=paging.offset, limit=paging.per_page, workspace=workspace
    )
    return render(request, "auth/audit.html", found=found, paging=paging, everywhere=everywhere)
