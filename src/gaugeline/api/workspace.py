"""Where a verb works, and who is acting."""

import getpass
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from gaugeline.core.access import EVERYTHING, Need
from gaugeline.core.errors import Forbidden
from gaugeline.core.paths import expanded
from gaugeline.store import Database, Store

__all__ = ["Need", "Workspace", "opened"]


@dataclass(frozen=True)
class Workspace:
    store: Store
    actor: str
    may: frozenset[Need] = EVERYTHING
    logged_in: bool = False  # else this is the store's owner, whose word is taken for who they are

    @classmethod
    def local(cls, home: str | Path | None = None) -> "Workspace":
        """The store in the folder `home`. By default the one at GAUGELINE_DB, else in GAUGELINE_HOME or .gaugeline."""
        if home is None and (url := os.environ.get("GAUGELINE_DB")):
            database = Database.at(url)
        else:
            database = Database.in_folder(expanded(home or os.environ.get("GAUGELINE_HOME") or ".gaugeline"))
        return cls(Store(database), _user_name())

    def acting_as(self, claimed: str | None) -> str:
        """The name to put on a sign-off or a label."""
        return self.actor if self.logged_in else claimed or self.actor

    def close(self) -> None:
        self.store.database.close()


@contextmanager
def opened(
    workspace: Workspace | None, need: Need = Need.ADMIN, action: str = "", *subjects: object
) -> Iterator[Workspace]:
    """Every verb begins here, and states what it needs. This is the one place where permission is decided.

    `action`, such as "baseline.set", goes into the audit with its `subjects`. Lists and polls name none.
    """
    with nullcontext(workspace) if workspace else closing(Workspace.local()) as place:
        if need not in place.may:
            raise Forbidden(f"this needs the permission {need.value!r}, which {place.actor} lacks here")
        yield place


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "owner"
