"""From a password, a session or a token to the workspace in which its holder acts, with their rights there."""

from dataclasses import dataclass, replace
from datetime import timedelta

from gaugeline.auth.models import SCOPES, normalize_name, permissions_of
from gaugeline.auth.passwords import hash_password, verify_password
from gaugeline.auth.queries import THROTTLE_SECONDS, CredentialQueries, OwnerSessions, UserQueries, WorkspaceQueries
from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError
from gaugeline.core.permissions import Permission

SESSION_LIFETIME = timedelta(days=7)


class WrongPassword(InputError):
    def __init__(self) -> None:
        super().__init__("the name or the password is wrong")


class Throttled(InputError):
    def __init__(self) -> None:
        super().__init__(f"there were too many wrong passwords; try again in {THROTTLE_SECONDS // 60} minutes")


@dataclass(frozen=True)
class Principal:
    workspace: Workspace
    workspaces: list[str]  # those that the holder may enter
    team: bool = True  # whether the server has accounts


def has_accounts(owner: Workspace) -> bool:
    return UserQueries.of(owner.store).any()


def owner_principal(owner: Workspace, wanted: str | None, *, strict: bool) -> Principal:
    """If `wanted` does not exist: with `strict` there are no rights, and otherwise it is the server's own workspace."""
    names, name = list(WorkspaceQueries.of(owner.store).all()), normalize_name(wanted or owner.store.workspace)
    place = owner.within(name) if name in names else owner
    if strict and name not in names:
        place = replace(owner.within(""), permissions=frozenset())
    return Principal(place, names, has_accounts(owner))


def principal_for(owner: Workspace, secret: str, wanted: str | None, *, session: bool) -> Principal | None:
    """Rights are read afresh each time, so a change of role holds from the next request on."""
    store = owner.store
    credential = CredentialQueries.of(store).with_secret(secret)
    if not credential or session != (credential.workspace is None):
        return None
    if not (person := UserQueries.of(store).named(credential.person)) or person.disabled:
        return None
    settings, name = WorkspaceQueries.of(store).all(), normalize_name(wanted or credential.workspace or "")
    names = [each for each in settings if person.role_in(each) and credential.workspace in (None, each)]
    if session and name not in names:
        name = next((each for each in names if each in person.roles), names[0] if names else "")
    may = permissions_of(person, name, settings[name]) if name in names else frozenset()
    if session:
        may |= {Permission.ACCOUNT}
    else:
        may &= frozenset().union(*(SCOPES[scope] for scope in credential.scopes))
    via = "password" if session else f"token {credential.id}"
    place = owner.within(name if name in settings else "")
    return Principal(replace(place, actor=person.name, permissions=may, logged_in=True, via=via), names)


def sign_in(owner: Workspace, name: str, password: str) -> str:
    """The secret of a new session. A name without an account is treated just as one with."""
    name, people = normalize_name(name), UserQueries.of(owner.store)
    # An unknown name may be a password in the wrong field.
    asker = replace(owner, actor=name if people.named(name) else "(unknown)", via="password")
    try:
        checked = _check_password(asker, name, password)
        session, secret = CredentialQueries.of(owner.store).issue(name, SESSION_LIFETIME)
        if people.password_hash(name) != checked:  # it was changed meanwhile, which must end this session too
            CredentialQueries.of(owner.store).revoke(session)
            raise WrongPassword
    except InputError as error:
        asker.record("session.start", ["throttled"] if isinstance(error, Throttled) else [], "refused")
        raise
    asker.record("session.start", [])
    return secret


def sign_in_owner(owner: Workspace, sessions: OwnerSessions) -> str:
    """Starts a session for whoever has shown the owner's token, and returns its secret."""
    secret = sessions.start(SESSION_LIFETIME)
    owner.record("session.start", [])
    return secret


def sign_out(secret: str, owner_sessions: OwnerSessions, *, workspace: Workspace) -> None:
    """Revokes the session on the server, so that no copy of it works."""
    with authorize(workspace, Permission.ACCOUNT, "session.end") as workspace:
        if session := CredentialQueries.of(workspace.store).with_secret(secret):
            CredentialQueries.of(workspace.store).revoke(session)
        else:
            owner_sessions.end(secret)


def change_password(current: str, new: str, *, workspace: Workspace) -> str:
    """Revokes all the person's sessions and tokens, and gives the secret of a new session."""
    with authorize(workspace, Permission.ACCOUNT, "person.password", workspace.actor) as place:
        if not place.logged_in:
            raise InputError("the owner has a token, and no password")
        try:
            _check_password(place, place.actor, current)
        except InputError:
            place.record("person.password", [place.actor], "refused")
            raise
        UserQueries.of(place.store).set_password(place.actor, hash_password(new))
        return CredentialQueries.of(place.store).issue(place.actor, SESSION_LIFETIME)[1]


def _check_password(asker: Workspace, name: str, password: str) -> str | None:
    """Gives the hash that it matched."""
    people = UserQueries.of(asker.store)
    if not (attempt := people.begin_attempt(name, asker.address)):
        raise Throttled
    if not verify_password(password, password_hash := people.password_hash(name)):
        raise WrongPassword
    people.forget_attempt(attempt)
    return password_hash
