"""Who the caller is, and a workspace's members, published datasets and audit."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from gaugeline.auth.parameters import Events, Place, Sent, Windowed
from gaugeline.auth.service import audit_log, people, tokens
from gaugeline.core.access import Credential, Need
from gaugeline.datasets.service import publishing

router = APIRouter(tags=["team"])


class Caller(BaseModel):
    name: str
    workspace: str
    may: list[Need]


class Membership(Sent):
    role: str


class Signing(Sent):
    roles: list[str] = Field(default_factory=list)
    people: list[str] = Field(default_factory=list)


@router.get("/me")
def me(place: Place) -> Caller:
    return Caller(name=place.actor, workspace=place.store.workspace, may=[each for each in Need if each in place.may])


@router.get("/members")
def list_members(place: Place) -> people.Team:
    return people.list_members(workspace=place)


@router.put("/members/{person}")
def set_member(place: Place, person: str, membership: Membership) -> people.Team:
    return people.set_member(person, membership.role, workspace=place)


@router.delete("/members/{person}")
def remove_member(place: Place, person: str) -> people.Team:
    return people.remove_member(person, workspace=place)


@router.put("/signers")
def set_signers(place: Place, signers: Signing) -> people.Team:
    """Replaces the roles and members who may sign off."""
    return people.set_signers(**signers.model_dump(), workspace=place)


@router.get("/tokens")
def list_tokens(place: Place) -> tokens.Tokens:
    return tokens.list_tokens(workspace=place)


@router.delete("/tokens/{token_id}")
def revoke_token(place: Place, token_id: str) -> Credential:
    return tokens.revoke_token(token_id, workspace=place)


@router.get("/published")
def list_published(place: Place) -> publishing.Publications:
    """What all workspaces publish."""
    return publishing.list_published(workspace=place)


@router.put("/published/{dataset}")
def publish_dataset(place: Place, dataset: str) -> publishing.Publications:
    return publishing.publish_dataset(dataset, workspace=place)


@router.delete("/published/{dataset}")
def withdraw_dataset(place: Place, dataset: str) -> publishing.Publications:
    return publishing.withdraw_dataset(dataset, workspace=place)


@router.get("/audit")
def search_audit(place: Place, wanted: Events, window: Windowed, everywhere: bool = False) -> audit_log.EventPage:
    """Newest first."""
    return audit_log.search_audit(
        wanted, everywhere=everywhere, offset=window.offset, limit=window.limit, workspace=place
    )
