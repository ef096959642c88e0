"""Where a verb works, and who is acting."""

import getpass
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gaugeline.core.paths import expanded
from gaugeline.store import Database, Store


@dataclass(frozen=True)
class Workspace:
    store: Store
    actor: str

    @classmethod
    def local(cls, home: str | Path | None = None) -> "Workspace":
        """The store in the folder `home`. By default the one at GAUGELINE_DB, else in GAUGELINE_HOME or .gaugeline."""
        if home is None and (url := os.environ.get("GAUGELINE_DB")):
            database = Database.at(url)
        else:
            database = Database.in_folder(expanded(home or os.environ.get("GAUGELINE_HOME") or ".gaugeline"))
        return cls(Store(database), _user_name())

    def close(self) -> None:
        self.store.database.close()


@contextmanager
def opened(workspace: Workspace | None) -> Iterator[Workspace]:
    if workspace:
        yield workspace
        return
    with closing(Workspace.local()) as local:
        yield local


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "owner"
