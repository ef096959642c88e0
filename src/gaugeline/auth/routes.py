"""The HTTP API for the current user, a workspace's members, tokens, published datasets and the audit log."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, BeforeValidator, Field

from gaugeline.auth import service
from gaugeline.auth.authentication import WorkspaceDep
from gaugeline.auth.models import Credential, EventPage, Outcome, Team, Tokens
from gaugeline.auth.queries import EventFilter
from gaugeline.core.permissions import Permission
from gaugeline.core.run import UtcTime
from gaugeline.datasets.models import Publications
from gaugeline.datasets.service import versions
from gaugeline.ui.parameters import JsonBody, WindowDep

TimeParameter = Annotated[
    UtcTime | None,
    BeforeValidator(lambda text: text or None),  # as a form sends an empty date
    Query(description="A date or a time; UTC unless it says otherwise"),
]


async def _event_filter(
    q: Annotated[str, Query(max_length=500, description="Words that all occur in the event")] = "",
    actor: str = "",
    action: Annotated[str, Query(description="Such as `run.export`, or either half of that")] = "",
    outcome: Literal[Outcome, ""] = "",
    since: TimeParameter = None,
    until: TimeParameter = None,
) -> EventFilter:
    return EventFilter(None, q, actor, action, outcome, since, until)


EventFilterDep = Annotated[EventFilter, Depends(_event_filter)]


router = APIRouter(tags=["team"])


class Caller(BaseModel):
    name: str
    workspace: str
    may: list[Permission]


class Membership(JsonBody):
    role: str


class Signing(JsonBody):
    roles: list[str] = Field(default_factory=list)
    people: list[str] = Field(default_factory=list)


@router.get("/me")
def me(workspace: WorkspaceDep) -> Caller:
    permissions = [each for each in Permission if each in workspace.permissions]
    return Caller(name=workspace.actor, workspace=workspace.store.workspace, may=permissions)


@router.get("/members")
def list_members(workspace: WorkspaceDep) -> Team:
    return service.list_members(workspace=workspace)


@router.put("/members/{person}")
def set_member(workspace: WorkspaceDep, person: str, membership: Membership) -> Team:
    return service.set_member(person, membership.role, workspace=workspace)


@router.delete("/members/{person}")
def remove_member(workspace: WorkspaceDep, person: str) -> Team:
    return service.remove_member(person, workspace=workspace)


@router.put("/signers")
def set_signers(workspace: WorkspaceDep, signers: Signing) -> Team:
    """Replace the roles and members who may sign off."""
    return service.set_signers(**signers.model_dump(), workspace=workspace)


@router.get("/tokens")
def list_tokens(workspace: WorkspaceDep) -> Tokens:
    return service.list_tokens(workspace=workspace)


@router.delete("/tokens/{token_id}")
def revoke_token(workspace: WorkspaceDep, token_id: str) -> Credential:
    return service.revoke_token(token_id, workspace=workspace)


@router.get("/published")
def list_published(workspace: WorkspaceDep) -> Publications:
    """List the datasets that all workspaces publish."""
    return versions.list_published(workspace=workspace)


@router.put("/published/{dataset}")
def publish_dataset(workspace: WorkspaceDep, dataset: str) -> Publications:
    return versions.publish_dataset(dataset, workspace=workspace)


@router.delete("/published/{dataset}")
def withdraw_dataset(workspace: WorkspaceDep, dataset: str) -> Publications:
    return versions.withdraw_dataset(dataset, workspace=workspace)


@router.get("/audit")
def search_audit(
    workspace: WorkspaceDep, wanted: EventFilterDep, window: WindowDep, everywhere: bool = False
) -> EventPage:
    """Search the audit log, newest first."""
    return service.search_audit(
        wanted, everywhere=everywhere, offset=window.offset, limit=window.limit, workspace=workspace
    )
