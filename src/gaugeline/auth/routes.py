"""Who the caller is, and a workspace's members, published datasets and audit."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from gaugeline.auth.parameters import Events, Place, Sent, Windowed
from gaugeline.auth.service import audit_log, people, tokens
from gaugeline.core.access import Credential, Permission
from gaugeline.datasets.models import Publications
from gaugeline.datasets.service import versions

router = APIRouter(tags=["team"])


class Caller(BaseModel):
    name: str
    workspace: str
    may: list[Permission]


class Membership(Sent):
    role: str


class Signing(Sent):
    roles: list[str] = Field(default_factory=list)
    people: list[str] = Field(default_factory=list)


@router.get("/me")
def me(workspace: Place) -> Caller:
    return Caller(
        name=workspace.actor,
        workspace=workspace.store.workspace,
        may=[each for each in Permission if each in workspace.may],
    )


@router.get("/members")
def list_members(workspace: Place) -> people.Team:
    return people.list_members(workspace=workspace)


@router.put("/members/{person}")
def set_member(workspace: Place, person: str, membership: Membership) -> people.Team:
    return people.set_member(person, membership.role, workspace=workspace)


@router.delete("/members/{person}")
def remove_member(workspace: Place, person: str) -> people.Team:
    return people.remove_member(person, workspace=workspace)


@router.put("/signers")
def set_signers(workspace: Place, signers: Signing) -> people.Team:
    """Replaces the roles and members who may sign off."""
    return people.set_signers(**signers.model_dump(), workspace=workspace)


@router.get("/tokens")
def list_tokens(workspace: Place) -> tokens.Tokens:
    return tokens.list_tokens(workspace=workspace)


@router.delete("/tokens/{token_id}")
def revoke_token(workspace: Place, token_id: str) -> Credential:
    return tokens.revoke_token(token_id, workspace=workspace)


@router.get("/published")
def list_published(workspace: Place) -> Publications:
    """What all workspaces publish."""
    return versions.list_published(workspace=workspace)


@router.put("/published/{dataset}")
def publish_dataset(workspace: Place, dataset: str) -> Publications:
    return versions.publish_dataset(dataset, workspace=workspace)


@router.delete("/published/{dataset}")
def withdraw_dataset(workspace: Place, dataset: str) -> Publications:
    return versions.withdraw_dataset(dataset, workspace=workspace)


@router.get("/audit")
def search_audit(workspace: Place, wanted: Events, window: Windowed, everywhere: bool = False) -> audit_log.EventPage:
    """Newest first."""
    return audit_log.search_audit(
        wanted, everywhere=everywhere, offset=window.offset, limit=window.limit, workspace=workspace
    )
