"""The verbs for accounts, workspaces, and who has which role in them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from pydantic import BaseModel

from gaugeline.auth.models import (
    ROLES,
    SCOPES,
    Credential,
    Event,
    Person,
    Role,
    Signers,
    normalize_name,
    permissions_of,
)
from gaugeline.auth.queries import AuditLogQueries, CredentialQueries, EventFilter, UserQueries, WorkspaceQueries
from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.permissions import Permission
from gaugeline.db.store import Store

_PERSON = re.compile(r"\w[\w.@·-]{0,63}")
_WORKSPACE = re.compile(r"\w[\w-]{0,63}")


class People(BaseModel, defer_build=True):
    people: list[Person]


class Member(BaseModel, defer_build=True):
    name: str
    role: Role
    disabled: bool
    may_sign_off: bool


class Team(BaseModel, defer_build=True):
    workspace: str
    members: list[Member]
    signers: Signers


class Teams(BaseModel, defer_build=True):
    workspaces: list[Team]


def add_person(
    name: str, *, password: str | None, server_admin: bool = False, workspace: Workspace | None = None
) -> Person:
    """Without a password the account cannot sign in, and only holds tokens."""
    name = normalize_name(name)
    with authorize(
        workspace, Permission.SERVER, "person.add", name, "server admin" if server_admin else None
    ) as workspace:
        if not _PERSON.fullmatch(name):
            raise InputError("a person's name is 1 to 64 letters, digits, or any of _ . @ · -, with no space")
        if not UserQueries.of(workspace.store).add(name, _hashed(password), server_admin=server_admin):
            raise InputError(f"{name!r} has an account already")
        return find_person(workspace.store, name)


def change_person(
    name: str, *, server_admin: bool | None = None, disabled: bool | None = None, workspace: Workspace | None = None
) -> Person:
    """Disabling revokes the person's sessions and tokens. Their roles wait for their return."""
    given = {"server_admin": server_admin, "disabled": disabled}
    changes = {key: value for key, value in given.items() if value is not None}
    told = (f"{key}={str(value).lower()}" for key, value in changes.items())
    with authorize(workspace, Permission.SERVER, "person.change", normalize_name(name), *told) as workspace:
        person = find_person(workspace.store, name).model_copy(update=changes)
        if workspace.logged_in and person.name == workspace.actor and (person.disabled or not person.server_admin):
            raise InputError("this would lock you out", hint="Another server administrator can do it.")
        UserQueries.of(workspace.store).change(person.name, server_admin=person.server_admin, disabled=person.disabled)
        return person


def reset_password(name: str, password: str, *, workspace: Workspace | None = None) -> Person:
    """Signs the person out everywhere, and revokes their tokens."""
    from gaugeline.auth.passwords import hash_password

    with authorize(workspace, Permission.SERVER, "person.password", normalize_name(name)) as workspace:
        UserQueries.of(workspace.store).set_password(find_person(workspace.store, name).name, hash_password(password))
        return find_person(workspace.store, name)


def list_people(*, workspace: Workspace | None = None) -> People:
    with authorize(workspace, Permission.SERVER) as workspace:
        return People(people=UserQueries.of(workspace.store).all())


def add_workspace(name: str, *, workspace: Workspace | None = None) -> Team:
    name = normalize_name(name)
    with authorize(workspace, Permission.SERVER, "server.add_workspace", name) as workspace:
        if not _WORKSPACE.fullmatch(name):
            raise InputError("a workspace's name is 1 to 64 letters, digits, _ or -, with no space")
        if name in WorkspaceQueries.of(workspace.store).all():
            raise InputError(f"there is a workspace {name!r} already")
        WorkspaceQueries.of(workspace.store).add(name)
        return _team(workspace.store, name)


def list_workspaces(*, workspace: Workspace | None = None) -> Teams:
    with authorize(workspace, Permission.SERVER) as workspace:
        return Teams(workspaces=[_team(workspace.store, name) for name in WorkspaceQueries.of(workspace.store).all()])


def list_members(*, workspace: Workspace | None = None) -> Team:
    with authorize(workspace, Permission.ADMIN) as workspace:
        return _team(workspace.store, workspace.store.workspace)


def set_member(name: str, role: str, *, workspace: Workspace | None = None) -> Team:
    with authorize(workspace, Permission.ADMIN, "member.set", normalize_name(name), role) as workspace:
        store = workspace.store
        UserQueries.of(store).set_role(find_person(store, name).name, store.workspace, _role(role))
        return _team(store, store.workspace)


def remove_member(name: str, *, workspace: Workspace | None = None) -> Team:
    """Also revokes their tokens for this workspace, and takes them off its list of who may sign off."""
    name = normalize_name(name)
    with authorize(workspace, Permission.ADMIN, "member.remove", name) as workspace:
        store = workspace.store
        team = _team(store, store.workspace)
        _member(team, name)
        UserQueries.of(store).set_role(name, team.workspace, None)
        others = [each for each in team.signers.people if each != name]
        WorkspaceQueries.of(store).set_signers(team.workspace, Signers(roles=team.signers.roles, people=others))
        return _team(store, team.workspace)


def set_signers(*, roles: Sequence[str] = (), people: Sequence[str] = (), workspace: Workspace | None = None) -> Team:
    """Replaces the roles, and the members beside them, who may sign off."""
    names = sorted(set(map(normalize_name, people)))
    told = [*(f"role {role}" for role in roles), *names] or ["nobody"]
    with authorize(workspace, Permission.ADMIN, "signers.set", *told) as workspace:
        team = _team(workspace.store, workspace.store.workspace)
        signers = Signers(roles=sorted(set(map(_role, roles))), people=names)
        if "reviewer" in [*signers.roles, *(_member(team, name).role for name in names)]:
            raise InputError("a reviewer cannot sign off, since that shows the scores and versions")
        WorkspaceQueries.of(workspace.store).set_signers(team.workspace, signers)
        return _team(workspace.store, team.workspace)


def find_person(store: Store, name: str) -> Person:
    """It suggests no other name: a workspace's admin may not list the server's accounts."""
    if not (person := UserQueries.of(store).named(normalize_name(name))):
        raise NotFound(f"there is no account {normalize_name(name)!r}", hint="A server administrator adds accounts.")
    return person


def _hashed(password: str | None) -> str | None:
    from gaugeline.auth.passwords import hash_password

    return None if password is None else hash_password(password)


def _role(text: str) -> Role:
    for role in ROLES:
        if role == normalize_name(text):
            return role
    raise InputError(f"{text[:100]!r} is no role", hint=suggest(text[:100], ROLES))


def _member(team: Team, name: str) -> Member:
    members = {each.name: each for each in team.members}
    if name not in members:
        raise NotFound(f"{name!r} is no member of {team.workspace}", hint=suggest(name, members))
    return members[name]


def _team(store: Store, name: str) -> Team:
    signers = WorkspaceQueries.of(store).all().get(name, Signers())
    members = [
        Member(name=each.name, role=role, disabled=each.disabled, may_sign_off=signers.allow(each, name))
        for each in UserQueries.of(store).all()
        if (role := each.roles.get(name))
    ]
    return Team(workspace=name, members=members, signers=signers)


DEFAULT_DAYS = 90
MAX_DAYS = 730
MAX_NAME_LENGTH = 100


class NewToken(Credential):
    token: str  # shown this once


class Tokens(BaseModel, defer_build=True):
    tokens: list[Credential]  # those that still work, oldest first


def create_token(
    name: str,
    *,
    person: str | None = None,
    scopes: Sequence[str] = ("read",),
    days: int = DEFAULT_DAYS,
    workspace: Workspace | None = None,
) -> NewToken:
    """People make their own. Only the store's owner makes one for a `person`."""
    with authorize(workspace, Permission.ACCOUNT, "token.create") as workspace:
        store = workspace.store
        if not workspace.logged_in and not person:
            raise InputError("say whose token it is")
        holder = find_person(store, workspace.acting_as(person))
        if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
            raise InputError(f"a token's name must be printable text of 1 to {MAX_NAME_LENGTH} characters")
        if not 1 <= days <= MAX_DAYS:
            raise InputError(f"a token lasts 1 to {MAX_DAYS} days")
        if not scopes:
            raise InputError("a token needs a scope", hint=suggest("", SCOPES))
        held = permissions_of(holder, store.workspace, WorkspaceQueries.of(store).all().get(store.workspace, Signers()))
        for scope in scopes:
            if scope not in SCOPES:
                raise InputError(f"{scope[:100]!r} is no scope", hint=suggest(scope[:100], SCOPES))
            if Permission(scope) not in held:
                raise InputError(f"{holder.name} lacks the permission {scope!r} here, so their token cannot have it")
        wanted = [scope for scope in SCOPES if scope in scopes]
        made, secret = CredentialQueries.of(store).issue(
            holder.name, timedelta(days), store.workspace, name.strip(), wanted
        )
        store.note_access(
            made.id, made.name, f"for {made.person}", " ".join(wanted), f"until {made.expires_at:%Y-%m-%d}"
        )
        return NewToken(**dict(made), token=secret)


def list_tokens(*, own: bool = False, workspace: Workspace | None = None) -> Tokens:
    """All of this workspace; or one's `own`, in every workspace."""
    with authorize(workspace, Permission.ACCOUNT if own else Permission.ADMIN) as workspace:
        return Tokens(tokens=_tokens(workspace, own))


def revoke_token(token_id: str, *, own: bool = False, workspace: Workspace | None = None) -> Credential:
    with authorize(workspace, Permission.ACCOUNT if own else Permission.ADMIN, "token.revoke", token_id) as workspace:
        for token in _tokens(workspace, own):
            if token.id == token_id:
                CredentialQueries.of(workspace.store).revoke(token)
                workspace.store.note_access(token.name, f"for {token.person}")
                return token
        raise NotFound("there is no token with that id here", hint="Give its id from the list, not the token itself.")


def _tokens(workspace: Workspace, own: bool) -> list[Credential]:
    tokens = CredentialQueries.of(workspace.store).tokens()
    if own:
        return [each for each in tokens if workspace.logged_in and each.person == workspace.actor]
    return [each for each in tokens if each.workspace == workspace.store.workspace]


class EventPage(BaseModel, defer_build=True):
    total: int
    events: list[Event]  # newest first


def search_audit(
    wanted: EventFilter | None = None,
    *,
    everywhere: bool = False,
    offset: int = 0,
    limit: int = 50,
    workspace: Workspace | None = None,
) -> EventPage:
    """This workspace's events. `everywhere` adds the other workspaces', sign-ins and changes to accounts."""
    if limit < 1:
        raise InputError("--limit must be at least 1")
    with authorize(workspace, Permission.SERVER if everywhere else Permission.ADMIN, "audit.read") as workspace:
        wanted, trail = _within(workspace, wanted, everywhere), AuditLogQueries.of(workspace.store)
        return EventPage(total=trail.count(wanted), events=list(trail.newest(wanted, offset, limit)))


def every_event(wanted: EventFilter, *, everywhere: bool, workspace: Workspace) -> Iterator[Event]:
    with authorize(workspace, Permission.SERVER if everywhere else Permission.ADMIN, "audit.export") as workspace:
        return AuditLogQueries.of(workspace.store).newest(_within(workspace, wanted, everywhere))


def _within(workspace: Workspace, wanted: EventFilter | None, everywhere: bool) -> EventFilter:
    return replace(wanted or EventFilter(), workspace=None if everywhere else workspace.store.workspace)
