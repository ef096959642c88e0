"""Where a verb works, who is acting, and whether they may."""

import getpass
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from gaugeline.auth import audit_log
from gaugeline.auth.models import ALL_PERMISSIONS, DEFAULT_WORKSPACE, Event, Outcome, normalize_name
from gaugeline.auth.queries import UserQueries, WorkspaceQueries
from gaugeline.core.errors import Forbidden, InputError, NotFound, Stopped, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.permissions import Permission
from gaugeline.db.database import Database
from gaugeline.db.store import Store

_OF_THE_SERVER = ("person.", "session.", "server.")  # actions that belong to no workspace
_DEEDS = {
    Permission.ACCOUNT: "manage an account without signing in by password",
    Permission.ENTER: "enter this workspace",
    Permission.READ: "read runs and datasets here",
    Permission.LABEL: "label answers here",
    Permission.EDIT: "change anything here",
    Permission.TRACE: "send traces or feedback here",
    Permission.SIGN_OFF: "sign off here",
    Permission.ADMIN: "administer this workspace",
    Permission.SERVER: "administer the server",
}


@dataclass(frozen=True)
class Workspace:
    store: Store
    actor: str
    permissions: frozenset[Permission] = ALL_PERMISSIONS
    logged_in: bool = False  # else this is the store's owner, whose word is taken for who they are
    via: str = "local"  # how they came in, and from where
    address: str = ""

    @classmethod
    def local(cls, home: str | Path | None = None, name: str | None = None) -> "Workspace":
        """The store in the folder `home`. By default the one at GAUGELINE_DB, else in GAUGELINE_HOME or .gaugeline.

        `name` picks one of its workspaces, by default the one in GAUGELINE_WORKSPACE.
        """
        if home is None and (url := os.environ.get("GAUGELINE_DB")):
            database = Database.at(url)
        else:
            database = Database.in_folder(expand_user(home or os.environ.get("GAUGELINE_HOME") or ".gaugeline"))
        store = Store(database)
        if name := name or os.environ.get("GAUGELINE_WORKSPACE", "").strip():
            try:
                store = Store(database, existing_workspace(store, name))
            except NotFound:
                database.close()
                raise
        return cls(store, _user_name())

    def acting_as(self, claimed: str | None) -> str:
        """The name to put on a sign-off or a label."""
        return self.actor if self.logged_in else claimed or self.actor

    def crediting(self, author: str) -> str:
        """The name for a label or baseline that a file brings. No file speaks for another account."""
        theirs = (
            self.logged_in
            and normalize_name(author) != self.actor
            and UserQueries.of(self.store).named(normalize_name(author))
        )
        return f"{author} (via {self.actor})" if theirs else author

    def within(self, name: str) -> "Workspace":
        """With the same rights, so only for those who hold them everywhere."""
        return replace(self, store=Store(self.store.database, name, served=self.store.served))

    def record(self, action: str, subjects: list[object], outcome: Outcome = "done", *, reads: bool = False) -> None:
        event = Event(
            at=datetime.now(UTC),
            workspace="" if action.startswith(_OF_THE_SERVER) else self.store.workspace,
            actor=self.actor,
            via=self.via,
            address=self.address,
            action=action,
            subject=audit_log.described(subjects),
            outcome=outcome,
        )
        audit_log.record(self.store, event, changes=not reads and outcome != "refused")

    def close(self) -> None:
        self.store.database.close()


@contextmanager
def authorize(
    workspace: Workspace | None, permission: Permission = Permission.ADMIN, action: str = "", *subjects: object
) -> Iterator[Workspace]:
    """Every verb begins here. This is the one place where permission is decided and the audit is written.

    `action`, such as "baseline.set", goes into the audit with its `subjects`, and with the runs and dataset versions
    that the verb looks up. A verb that names no action is recorded as a read of those, and a list is not recorded.
    """
    with nullcontext(workspace) if workspace else closing(Workspace.local()) as given:
        if permission not in given.permissions:
            given.record(action or f"workspace.{permission}", [*subjects], "refused")
            hint = f"It needs the permission {permission.value!r}, from a role and, for a token, from its scopes too."
            raise Forbidden(f"{given.actor} may not {_DEEDS[permission]}", hint=hint)
        reads = not action or permission is Permission.READ or action.endswith((".read", ".export"))
        if reads and given.store.accessed is not None and not action.endswith(".export"):
            yield given  # a step of another verb, which records it
            return
        place, touched = replace(given, store=copy(given.store)), list[str]()
        place.store.accessed, place.store.blind = touched, Permission.READ not in place.permissions
        try:
            yield place
        except InputError:  # nothing was shown or changed
            raise
        except BaseException as error:
            if action:
                outcome: Outcome = "refused" if isinstance(error, Forbidden) else "failed"
                with suppress(Stopped):  # the store itself may be what failed
                    place.record(action, [*subjects, *touched], outcome, reads=reads)
            raise
        if action or touched:
            noun = "run" if any(each.startswith("run ") for each in touched) else "dataset"
            place.record(action or f"{noun}.read", [*subjects, *touched], reads=reads)


def existing_workspace(store: Store, name: str) -> str:
    if (name := normalize_name(name)) != DEFAULT_WORKSPACE and name not in (known := WorkspaceQueries.of(store).all()):
        raise NotFound(f"there is no workspace {name!r}", hint=suggest(name, known))
    return name


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "owner"
