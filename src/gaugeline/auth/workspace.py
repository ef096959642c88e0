"""The workspace that a service function acts in, and `authorize`, which checks permission and writes the audit log."""

import getpass
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from gaugeline.auth import audit_log
from gaugeline.auth.models import ALL_PERMISSIONS, DEFAULT_WORKSPACE, Event, Outcome, normalize_name
from gaugeline.auth.queries import UserQueries, WorkspaceQueries
from gaugeline.core.errors import Forbidden, InputError, NotFound, Stopped, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.messages import msg
from gaugeline.core.permissions import Permission
from gaugeline.db.database import Database
from gaugeline.db.store import Store

_SERVER_ACTIONS = ("person.", "session.", "server.")  # actions that belong to no workspace
_ACTIONS = {
    Permission.ACCOUNT: msg("manage an account without signing in by password"),
    Permission.ENTER: msg("enter this workspace"),
    Permission.READ: msg("read runs and datasets here"),
    Permission.LABEL: msg("label answers here"),
    Permission.EDIT: msg("change anything here"),
    Permission.TRACE: msg("send traces or feedback here"),
    Permission.SIGN_OFF: msg("sign off here"),
    Permission.ADMIN: msg("administer this workspace"),
    Permission.SERVER: msg("administer the server"),
}


@dataclass(frozen=True)
class Workspace:
    """One workspace of a store, with the user who is acting in it and their permissions.

    Every service function takes one as `workspace=`. Without it, the function opens `Workspace.local()`.
    """

    store: Store
    actor: str
    permissions: frozenset[Permission] = ALL_PERMISSIONS
    logged_in: bool = False  # false for the store's owner, who has no account
    via: str = "local"  # how the user authenticated
    address: str = ""

    @classmethod
    def local(cls, home: str | Path | None = None, name: str | None = None) -> "Workspace":
        """Open a store as its owner, with all permissions.

        Args:
            home: The store's folder. By default GAUGELINE_DB is used if it is set, else GAUGELINE_HOME or `.gaugeline`.
            name: The workspace. By default it is GAUGELINE_WORKSPACE, or `default`.
        """
        if home is None and (url := os.environ.get("GAUGELINE_DB")):
            database = Database.at(url)
        else:
            database = Database.in_folder(expand_user(home or os.environ.get("GAUGELINE_HOME") or ".gaugeline"))
        name = normalize_name(name or os.environ.get("GAUGELINE_WORKSPACE", "").strip() or DEFAULT_WORKSPACE)
        store = Store(database, name)
        if name != DEFAULT_WORKSPACE and name not in (known := WorkspaceQueries.of(store).all()):
            database.close()
            message = "there is no workspace {name!r}"
            raise NotFound(message, code="unknown_workspace", name=name, hint=suggest(name, known))
        return cls(store, _user_name())

    def acting_as(self, claimed: str | None) -> str:
        """Return the name to put on a sign-off or a label. Only the owner may claim another name."""
        return self.actor if self.logged_in else claimed or self.actor

    def crediting(self, author: str) -> str:
        """Return the author's name for an imported label or baseline. A file cannot act for another account."""
        name = normalize_name(author)
        is_other_account = self.logged_in and name != self.actor and UserQueries.of(self.store).named(name)
        return f"{author} (via {self.actor})" if is_other_account else author

    def within(self, name: str) -> "Workspace":
        """Return another workspace with the same permissions. Use it only for users who have them everywhere."""
        return replace(self, store=Store(self.store.database, name, served=self.store.served))

    def record(self, action: str, subjects: list[object], outcome: Outcome = "done", *, reads: bool = False) -> None:
        """Write an event to the audit log."""
        event = Event(
            at=datetime.now(UTC),
            workspace="" if action.startswith(_SERVER_ACTIONS) else self.store.workspace,
            actor=self.actor,
            via=self.via,
            address=self.address,
            action=action,
            subject=audit_log.describe_subjects(subjects),
            outcome=outcome,
        )
        audit_log.record(self.store, event, changes=not reads and outcome != "refused")

    def close(self) -> None:
        self.store.database.close()


@dataclass(frozen=True)
class WorkspaceAddress:
    """Where a workspace is, so that a result can open it again without holding a connection."""

    name: str | None = None
    url: str = field(default="", repr=False)

    @classmethod
    def of(cls, store: Store) -> "WorkspaceAddress":
        return cls(store.workspace, store.database.url)

    def open(self) -> Workspace:
        """Open it as its owner. If its store is unknown or has moved, open the default store."""
        if self.name and self.url:
            database = Database.at(self.url)
            if not self._is_file or Path(str(database)).exists():
                return Workspace(Store(database, self.name), _user_name())
        return Workspace.local(name=self.name)

    @property
    def _is_file(self) -> bool:
        return self.url.startswith("sqlite")

    def __reduce__(self) -> tuple[object, ...]:
        return WorkspaceAddress, (self.name, self.url if self._is_file else "")  # a server's URL may hold a password


@contextmanager
def authorize(
    workspace: Workspace | None, permission: Permission = Permission.ADMIN, action: str = "", *subjects: object
) -> Iterator[Workspace]:
    """Check a permission, yield the workspace, and write the outcome to the audit log.

    Every service function begins with this. `action`, such as "baseline.set", is logged with its `subjects` and with
    the runs and datasets that the function looks up. Without an action, those lookups are logged as reads.
    """
    with nullcontext(workspace) if workspace else closing(Workspace.local()) as given:
        if permission not in given.permissions:
            given.record(action or f"workspace.{permission}", [*subjects], "refused")
            message = "{actor} may not {action}"
            hint = "It needs the permission {permission!r}, from a role and, for a token, from its scopes too."
            raise Forbidden(
                message,
                code="permission_denied",
                actor=given.actor,
                action=_ACTIONS[permission],
                permission=permission.value,
                hint=hint,
            )
        reads = not action or permission is Permission.READ or action.endswith((".read", ".export"))
        if reads and given.store.accessed is not None and not action.endswith(".export"):
            yield given  # called by another service function, which logs it
            return
        scoped, accessed = replace(given, store=copy(given.store)), list[str]()
        scoped.store.accessed, scoped.store.blind = accessed, Permission.READ not in scoped.permissions
        try:
            yield scoped
        except InputError:  # nothing was shown or changed
            raise
        except BaseException as error:
            if action:
                outcome: Outcome = "refused" if isinstance(error, Forbidden) else "failed"
                with suppress(Stopped):  # the store itself may be what failed
                    scoped.record(action, [*subjects, *accessed], outcome, reads=reads)
            raise
        if action or accessed:
            noun = "run" if any(each.startswith("run ") for each in accessed) else "dataset"
            scoped.record(action or f"{noun}.read", [*subjects, *accessed], reads=reads)


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "owner"
