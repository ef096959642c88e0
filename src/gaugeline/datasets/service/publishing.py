"""The verbs that offer a dataset to every workspace."""

from pydantic import BaseModel

from gaugeline.auth.queries.workspaces import WorkspaceQueries
from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError, NotFound
from gaugeline.datasets.published import SEPARATOR
from gaugeline.datasets.queries.versions import DatasetQueries
from gaugeline.datasets.sources import find_version
from gaugeline.db.store import Store


class Publication(BaseModel, defer_build=True):
    dataset: str  # as every workspace names it: WORKSPACE:NAME
    workspace: str
    name: str
    number: int  # of its current version
    cases: int


class Publications(BaseModel, defer_build=True):
    published: list[Publication]


def publish_dataset(name: str, *, workspace: Workspace | None = None) -> Publications:
    """Lets every workspace read and run all its versions, later ones too."""
    with authorize(workspace, Permission.ADMIN, "dataset.publish", name) as workspace:
        store = workspace.store
        if "@" in name:
            raise InputError("a dataset is published with all its versions", hint="Leave out the @ and what follows.")
        if DatasetQueries.of(store).is_copy(name):
            raise InputError(f"{name!r} belongs to another workspace")
        WorkspaceQueries.of(store).publish(store.workspace, find_version(name, store).name)
        return _publications(store)


def withdraw_dataset(name: str, *, workspace: Workspace | None = None) -> Publications:
    """Other workspaces keep the versions that they have used, since their runs rest on them."""
    with authorize(workspace, Permission.ADMIN, "dataset.withdraw", name) as workspace:
        store = workspace.store
        if (store.workspace, name) not in WorkspaceQueries.of(store).published():
            raise NotFound(f"{store.workspace} has published no dataset {name!r}")
        WorkspaceQueries.of(store).withdraw(store.workspace, name)
        return _publications(store)


def list_published(*, workspace: Workspace | None = None) -> Publications:
    with authorize(workspace, Permission.READ) as workspace:
        return _publications(workspace.store)


def _publications(store: Store) -> Publications:
    return Publications(
        published=[
            Publication(dataset=f"{home}{SEPARATOR}{name}", workspace=home, name=name, number=it.number, cases=it.cases)
            for home, name in WorkspaceQueries.of(store).published()
            if (it := DatasetQueries.of(Store(store.database, home)).current(name))
        ]
    )
