"""Accounts, roles, token scopes, credentials and the events of the audit log."""

from typing import Literal
from unicodedata import normalize

from pydantic import BaseModel

from gaugeline.core.jsonio import storable
from gaugeline.core.permissions import Permission
from gaugeline.core.run import UtcTime

DEFAULT_WORKSPACE = "default"
Role = Literal["viewer", "reviewer", "editor", "admin"]
# Who may sign off is a setting of the workspace, so no role grants it.
_EDITOR = frozenset({Permission.ENTER, Permission.READ, Permission.LABEL, Permission.EDIT, Permission.TRACE})
ROLES: dict[Role, frozenset[Permission]] = {
    "viewer": frozenset({Permission.ENTER, Permission.READ}),
    "reviewer": frozenset({Permission.ENTER, Permission.LABEL}),
    "editor": _EDITOR,
    "admin": _EDITOR | {Permission.ADMIN},
}
ALL_PERMISSIONS = frozenset(Permission)
# The permissions of each token scope. A token never has more than its owner.
SCOPES: dict[str, frozenset[Permission]] = {
    "read": frozenset({Permission.ENTER, Permission.READ}),
    "label": frozenset({Permission.ENTER, Permission.LABEL}),
    "edit": frozenset({Permission.ENTER, Permission.READ, Permission.EDIT, Permission.TRACE}),
    "trace": frozenset({Permission.TRACE}),
    "signoff": frozenset({Permission.ENTER, Permission.READ, Permission.SIGN_OFF}),
    "admin": frozenset({Permission.ENTER, Permission.READ, Permission.ADMIN}),
}


class Person(BaseModel, defer_build=True):
    name: str
    server_admin: bool = False
    disabled: bool = False
    has_password: bool = False
    roles: dict[str, Role] = {}  # by workspace

    def role_in(self, workspace: str) -> Role | None:
        return None if self.disabled else "admin" if self.server_admin else self.roles.get(workspace)


class Signers(BaseModel, defer_build=True):
    """Who may sign off in a workspace."""

    roles: list[Role] = ["admin"]
    people: list[str] = []

    def allow(self, person: Person, workspace: str) -> bool:
        """Return whether a person may sign off. A reviewer never may, since signing off shows the comparison."""
        role = person.role_in(workspace)
        return role not in (None, "reviewer") and (role in self.roles or person.name in self.people)


def permissions_of(person: Person, workspace: str, signers: Signers) -> frozenset[Permission]:
    """Return a person's permissions in a workspace."""
    if not (role := person.role_in(workspace)):
        return frozenset()
    extra = {Permission.SIGN_OFF: signers.allow(person, workspace), Permission.SERVER: person.server_admin}
    return ROLES[role] | {permission for permission, granted in extra.items() if granted}


def normalize_name(text: str) -> str:
    """Normalize the name of a person or a workspace, so that letter case and full-width forms do not matter."""
    return normalize("NFKC", storable(text[:200])).strip().lower()


class Credential(BaseModel, defer_build=True):
    """An API token or, if it has no workspace, a browser session."""

    id: str
    person: str
    name: str = ""
    workspace: str | None = None
    scopes: list[str] = []
    created_at: UtcTime
    expires_at: UtcTime


Outcome = Literal["done", "refused", "failed"]


class Event(BaseModel, defer_build=True):
    """One entry of the audit log."""

    at: UtcTime
    workspace: str  # empty for what concerns the whole server
    actor: str
    via: str  # "local", "owner's token", "password", or "token" and its id
    address: str
    action: str
    subject: str
    outcome: Outcome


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


class NewToken(Credential):
    token: str  # shown this once


class Tokens(BaseModel, defer_build=True):
    tokens: list[Credential]  # those that still work, oldest first


class EventPage(BaseModel, defer_build=True):
    total: int
    events: list[Event]  # newest first
