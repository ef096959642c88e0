"""Service functions that export, browse, compare, tag and publish dataset versions."""

from functools import partial
from pathlib import Path

from gaugeline.auth.queries import WorkspaceQueries
from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, NotFound
from gaugeline.core.files import expand_user
from gaugeline.core.jsonio import Json, storable
from gaugeline.core.parameters import keyword_options
from gaugeline.core.permissions import Permission
from gaugeline.datasets import models
from gaugeline.datasets.catalog import FACETS, case_index, compare_datasets, dataset_info, filter_positions, find_case
from gaugeline.datasets.connectors import connector_for
from gaugeline.datasets.export import check_replaceable, export_cases
from gaugeline.datasets.images import picture
from gaugeline.datasets.options import CaseFilter, FileOptions
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.sources import WORKSPACE_SEPARATOR, check_tags, find_version, open_reference
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.cache import Cache
from gaugeline.db.store import Store


def export_dataset(
    dataset: str, *, out: str | Path, connector: str | None = None, workspace: Workspace | None = None
) -> models.Exported:
    """Write a version's cases to a file.

    Args:
        dataset: NAME, NAME@NUMBER or NAME@TAG.
        out: The file to write. Its extension decides the format.
        connector: Write the file in the format of this connector's system instead.
    """
    with authorize(workspace, Permission.READ, "dataset.export", dataset) as workspace:
        store, path = workspace.store, expand_user(out)
        version = find_version(dataset, store)
        check_replaceable(path, store)
        cases, warnings = partial(DatasetQueries.of(store).cases, version), []
        if connector:
            warnings = connector_for("export", connector).export(cases, version.columns, path)
        else:
            export_cases(cases, version.columns, path, BlobQueries.of(store).get)
    return models.Exported(dataset=str(version), cases=version.cases, path=storable(str(path)), warnings=warnings)


def list_datasets(*, workspace: Workspace | None = None) -> models.DatasetList:
    """List the current version of each dataset."""
    with authorize(workspace, Permission.READ) as workspace:
        queries = DatasetQueries.of(workspace.store)
        current = map(queries.current, queries.names())
        return models.DatasetList(datasets=[dataset_info(workspace.store, version) for version in current if version])


def show_dataset(dataset: str, *, workspace: Workspace | None = None) -> models.DatasetDetails:
    """Describe NAME, NAME@NUMBER or NAME@TAG, with its mix of cases and the dataset's other versions."""
    with authorize(workspace, Permission.READ, "dataset.read", dataset) as workspace:
        version = find_version(dataset, workspace.store)
        mix = {field: case_index(workspace.store, version).counts(field) for field in ("task", "kind", "source")}
        return models.DatasetDetails(**dict(dataset_info(workspace.store, version)), mix=mix)


@keyword_options
def diff_datasets(
    before: str | Path, after: str | Path, *, options: FileOptions, limit: int = 20, workspace: Workspace | None = None
) -> models.DatasetDiff:
    """Compare two stored versions or files. The counts cover every case; `limit` of each kind are listed."""
    if limit < 0:
        raise InputError("{option.limit} cannot be negative", code="negative_diff_limit")
    with (
        authorize(workspace, Permission.READ, "dataset.diff") as workspace,
        open_reference(str(before), workspace.store, options) as old,
        open_reference(str(after), workspace.store, options) as new,
    ):
        return compare_datasets(old, new, limit)


def tag_dataset(dataset: str, tag: str, *, workspace: Workspace | None = None) -> models.DatasetInfo:
    """Give a version, NAME or NAME@NUMBER, the permanent name NAME@TAG."""
    check_tags([tag])
    with authorize(workspace, Permission.EDIT, "dataset.tag", dataset, tag) as workspace:
        version = find_version(dataset, workspace.store)
        DatasetQueries.of(workspace.store).tag(version, [tag])
        return dataset_info(workspace.store, version)


def describe_dataset(dataset: str, *, workspace: Workspace | None = None) -> models.DatasetInfo:
    """Describe a version as `show_dataset` does, but without reading its cases."""
    with authorize(workspace, Permission.READ) as workspace:
        return dataset_info(workspace.store, find_version(dataset, workspace.store))


def list_cases(dataset: str, wanted: CaseFilter, offset: int, limit: int, *, workspace: Workspace) -> models.CasePage:
    """Return a page of the cases that match the filter."""
    with authorize(workspace, Permission.READ) as workspace:
        store = workspace.store
        version = find_version(dataset, store)
        positions = filter_positions(store, version, wanted)
        cases = [case.fields for case in DatasetQueries.of(store).cases_at(version, positions[offset : offset + limit])]
        facets = {facet: case_index(store, version).counts(facet) for facet in FACETS}
    return models.CasePage(dataset=str(version), total=len(positions), cases=cases, facets=facets)


def export_matching(dataset: str, wanted: CaseFilter, out: Path, *, workspace: Workspace) -> None:
    """Write the cases that match the filter to a file."""
    with authorize(workspace, Permission.READ, "dataset.export") as workspace:
        store = workspace.store
        version = find_version(dataset, store)
        cases = partial(DatasetQueries.of(store).cases_at, version, filter_positions(store, version, wanted))
        export_cases(cases, version.columns, out, BlobQueries.of(store).get)


def show_case(dataset: str, case: str, *, workspace: Workspace | None = None) -> Case:
    with authorize(workspace, Permission.READ, "dataset.read", case) as workspace:
        return find_case(workspace.store, find_version(dataset, workspace.store), case)


def stored_image(case: Json, number: int, *, workspace: Workspace | None = None) -> tuple[str, bytes]:
    """Return the media type and bytes of a case's image, counted from 1."""
    image = next(iter(case.get("images", ())[number - 1 : number]), "")
    with authorize(workspace, Permission.READ) as workspace:
        return picture(image, BlobQueries.of(workspace.store).get)


def publish_dataset(name: str, *, workspace: Workspace | None = None) -> models.Publications:
    """Let every workspace read and run all versions of the dataset `name`, including later ones."""
    with authorize(workspace, Permission.ADMIN, "dataset.publish", name) as workspace:
        store = workspace.store
        if "@" in name:
            message = "a dataset is published with all its versions"
            raise InputError(message, code="publish_single_version", hint="Leave out the @ and what follows.")
        if DatasetQueries.of(store).is_copy(name):
            raise InputError("{name!r} belongs to another workspace", code="dataset_of_other_workspace", name=name)
        WorkspaceQueries.of(store).publish(store.workspace, find_version(name, store).name)
        return _publications(store)


def withdraw_dataset(name: str, *, workspace: Workspace | None = None) -> models.Publications:
    """Stop publishing a dataset. Other workspaces keep the versions that they used, as their runs need them."""
    with authorize(workspace, Permission.ADMIN, "dataset.withdraw", name) as workspace:
        store = workspace.store
        if (store.workspace, name) not in WorkspaceQueries.of(store).published():
            message = "{workspace} has published no dataset {name!r}"
            raise NotFound(message, code="dataset_not_published", workspace=store.workspace, name=name)
        WorkspaceQueries.of(store).withdraw(store.workspace, name)
        return _publications(store)


def list_published(*, workspace: Workspace | None = None) -> models.Publications:
    """List the datasets that any workspace has published."""
    with authorize(workspace, Permission.READ) as workspace:
        return _publications(workspace.store)


def _publications(store: Store) -> models.Publications:
    found = []
    for home, name in WorkspaceQueries.of(store).published():
        if current := DatasetQueries.of(Store(store.database, home)).current(name):
            dataset, number, cases = f"{home}{WORKSPACE_SEPARATOR}{name}", current.number, current.cases
            found.append(models.Publication(dataset=dataset, workspace=home, name=name, number=number, cases=cases))
    return models.Publications(published=found)


def cached_diff(before: str, after: str, *, limit: int, workspace: Workspace | None = None) -> models.DatasetDiff:
    """Compare two stored versions. Versions never change, so the result is cached."""
    with authorize(workspace, Permission.READ, "dataset.read", before, after) as workspace:
        old, new = (str(find_version(each, workspace.store)) for each in (before, after))
        compute = partial(diff_datasets, old, new, limit=limit, workspace=workspace)
        return Cache.of(workspace.store).value(f"diff/{old}/{new}/{limit}", models.DatasetDiff, compute)
