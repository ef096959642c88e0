"""The verbs for API tokens. A token acts for one person in one workspace, and never beyond that person's role."""

from collections.abc import Sequence
from datetime import timedelta

from pydantic import BaseModel

from gaugeline.auth.queries.credentials import CredentialQueries
from gaugeline.auth.queries.workspaces import WorkspaceQueries
from gaugeline.auth.service.people import find_person
from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import SCOPES, Credential, Permission, Signers, rights
from gaugeline.core.errors import InputError, NotFound, suggest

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
        held = rights(holder, store.workspace, WorkspaceQueries.of(store).all().get(store.workspace, Signers()))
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
