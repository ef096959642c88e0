"""Service functions that import, export, browse, compare, tag and publish dataset versions."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from gaugeline.auth.queries import WorkspaceQueries
from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.case import Case
from gaugeline.core.dataset import APPEND, IMPORT, DatasetVersion, Origin
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.jsonio import Json, storable
from gaugeline.core.parameters import keyword_options
from gaugeline.core.permissions import Permission
from gaugeline.datasets.catalog import FACETS, case_index, dataset_info, filter_positions
from gaugeline.datasets.connectors import ConnectorSession, connector_for
from gaugeline.datasets.diff import compare_datasets
from gaugeline.datasets.export import check_replaceable, export_cases
from gaugeline.datasets.images import picture
from gaugeline.datasets.importing import store_import
from gaugeline.datasets.lineage import source_file
from gaugeline.datasets.models import (
    CasePage,
    DatasetDetails,
    DatasetDiff,
    DatasetInfo,
    DatasetList,
    Exported,
    Imported,
    Publication,
    Publications,
)
from gaugeline.datasets.options import FileOptions, ImportOptions
from gaugeline.datasets.parsing.reader import read_table
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.sources import (
    WORKSPACE_SEPARATOR,
    NewDataset,
    StoredIds,
    check_dataset_name,
    check_tags,
    find_version,
    open_file,
    open_reference,
)
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.cache import Cache
from gaugeline.db.store import Store


@keyword_options
def import_dataset(
    file: str | Path,
    *,
    name: str,
    settings: ImportOptions,
    options: Mapping[str, Any] | None = None,
    workspace: Workspace | None = None,
) -> Imported:
    """Store a file's cases as the current version of a dataset, or append them to it.

    Args:
        file: The file of cases; or, with `connector`, the address to read them from.
        name: The dataset's name.
        options: The connector's own options, such as `query`.
    """
    connector, mapping = settings.connector, dict(settings.map or {})
    if not connector and (options or "://" in str(file)):
        hint = "`gaugeline connectors` lists them."
        message = 'name the connector that reads it, as in `--from sql` or `connector="sql"`'
        raise InputError(message, code="connector_required", hint=hint)
    if connector and settings.sheet:
        raise InputError("only a workbook has sheets", code="sheet_with_connector")
    if connector and settings.header_row is not None:
        raise InputError("only a CSV file or a workbook has a header row", code="header_row_with_connector")
    tags = [settings.tags] if isinstance(settings.tags, str) else settings.tags
    check_tags(tags)
    paths = [settings.corpus] if isinstance(settings.corpus, str | Path) else settings.corpus
    corpora = [source_file(Path(path), "corpus") for path in paths]
    with authorize(workspace, Permission.EDIT, "dataset.import", name) as workspace:
        store = workspace.store
        outside = StoredIds(store, name) if settings.append else ()
        if connector:
            check_dataset_name(name)
            session = ConnectorSession(store, "read", connector, str(file), options)
            parsed = read_table(lambda columns, _: session.table(columns), session.shown, mapping, outside)
            recorded = session.record() | ({"map": mapping} if mapping else {})
            dataset = NewDataset(name, parsed, store, Origin(method=IMPORT, settings=recorded))
        else:
            dataset = open_file(expand_user(file), store, settings, name=name, outside=outside)
        with dataset:
            details = {
                "method": APPEND if settings.append else IMPORT,
                "sources": dataset.origin.sources + corpora,
                "author": storable(workspace.acting_as(settings.author)),
                "note": storable(settings.note),
            }
            dataset.origin = dataset.origin.model_copy(update=details)
            stored = store_import(store, dataset, tags=tags, source=settings.source, append=settings.append)
            store.note_access(stored.dataset)
            return stored


def export_dataset(
    dataset: str, *, out: str | Path, connector: str | None = None, workspace: Workspace | None = None
) -> Exported:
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
    return Exported(dataset=str(version), cases=version.cases, path=storable(str(path)), warnings=warnings)


def list_datasets(*, workspace: Workspace | None = None) -> DatasetList:
    """List the current version of each dataset."""
    with authorize(workspace, Permission.READ) as workspace:
        queries = DatasetQueries.of(workspace.store)
        current = map(queries.current, queries.names())
        return DatasetList(datasets=[dataset_info(workspace.store, version) for version in current if version])


def show_dataset(dataset: str, *, workspace: Workspace | None = None) -> DatasetDetails:
    """Describe NAME, NAME@NUMBER or NAME@TAG, with its mix of cases and the dataset's other versions."""
    with authorize(workspace, Permission.READ, "dataset.read", dataset) as workspace:
        version = find_version(dataset, workspace.store)
        mix = {field: case_index(workspace.store, version).counts(field) for field in ("task", "kind", "source")}
        return DatasetDetails(**dict(dataset_info(workspace.store, version)), mix=mix)


@keyword_options
def diff_datasets(
    before: str | Path, after: str | Path, *, options: FileOptions, limit: int = 20, workspace: Workspace | None = None
) -> DatasetDiff:
    """Compare two stored versions or files. The counts cover every case; `limit` of each kind are listed."""
    if limit < 0:
        raise InputError("{option.limit} cannot be negative", code="negative_diff_limit")
    with (
        authorize(workspace, Permission.READ, "dataset.diff") as workspace,
        open_reference(str(before), workspace.store, options) as old,
        open_reference(str(after), workspace.store, options) as new,
    ):
        return compare_datasets(old, new, limit)


def tag_dataset(dataset: str, tag: str, *, workspace: Workspace | None = None) -> DatasetInfo:
    """Give a version, NAME or NAME@NUMBER, the permanent name NAME@TAG."""
    check_tags([tag])
    with authorize(workspace, Permission.EDIT, "dataset.tag", dataset, tag) as workspace:
        version = find_version(dataset, workspace.store)
        DatasetQueries.of(workspace.store).tag(version, [tag])
        return dataset_info(workspace.store, version)


def describe_dataset(dataset: str, *, workspace: Workspace | None = None) -> DatasetInfo:
    """Describe a version as `show_dataset` does, but without reading its cases."""
    with authorize(workspace, Permission.READ) as workspace:
        return dataset_info(workspace.store, find_version(dataset, workspace.store))


def list_cases(
    dataset: str,
    *,
    where: Mapping[str, str] | None = None,
    search: str = "",
    offset: int = 0,
    limit: int = 50,
    workspace: Workspace | None = None,
) -> CasePage:
    """Return a page of the cases that have the task, kind, source or tag in `where`, and every word of `search`."""
    for unknown in set(where or ()).difference(FACETS):
        message = "cases cannot be listed by {unknown!r}"
        raise InputError(message, code="unknown_case_facet", unknown=unknown, hint=suggest(unknown, FACETS))
    with authorize(workspace, Permission.READ) as workspace:
        store = workspace.store
        version = find_version(dataset, store)
        positions = filter_positions(store, version, where or {}, search)
        cases = [case.fields for case in DatasetQueries.of(store).cases_at(version, positions[offset : offset + limit])]
        facets = {facet: case_index(store, version).counts(facet) for facet in FACETS}
    return CasePage(dataset=str(version), total=len(positions), cases=cases, facets=facets)


def export_matching(
    dataset: str, *, where: Mapping[str, str], search: str, out: Path, workspace: Workspace | None = None
) -> None:
    """Write the cases that `list_cases` would select to a file."""
    with authorize(workspace, Permission.READ, "dataset.export") as workspace:
        store = workspace.store
        version = find_version(dataset, store)
        positions = filter_positions(store, version, where, search)

        cases = partial(DatasetQueries.of(store).cases_at, version, positions)
        export_cases(cases, version.columns, out, BlobQueries.of(store).get)


def show_case(dataset: str, case: str, *, workspace: Workspace | None = None) -> Case:
    with authorize(workspace, Permission.READ, "dataset.read", case) as workspace:
        return find_case(workspace.store, find_version(dataset, workspace.store), case)


def stored_image(case: Json, number: int, *, workspace: Workspace | None = None) -> tuple[str, bytes]:
    """Return the media type and bytes of a case's image, counted from 1."""
    image = next(iter(case.get("images", ())[number - 1 : number]), "")
    with authorize(workspace, Permission.READ) as workspace:
        return picture(image, BlobQueries.of(workspace.store).get)


def find_case(store: Store, version: DatasetVersion, case_id: str) -> Case:
    if (position := case_index(store, version).positions.get(case_id)) is None:
        message = "there is no case {case_id!r} in {version}"
        raise NotFound(message, code="unknown_dataset_case", case_id=case_id[:200], version=version)
    return DatasetQueries.of(store).case(version, position)


def publish_dataset(name: str, *, workspace: Workspace | None = None) -> Publications:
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


def withdraw_dataset(name: str, *, workspace: Workspace | None = None) -> Publications:
    """Stop publishing a dataset. Other workspaces keep the versions that they used, as their runs need them."""
    with authorize(workspace, Permission.ADMIN, "dataset.withdraw", name) as workspace:
        store = workspace.store
        if (store.workspace, name) not in WorkspaceQueries.of(store).published():
            message = "{workspace} has published no dataset {name!r}"
            raise NotFound(message, code="dataset_not_published", workspace=store.workspace, name=name)
        WorkspaceQueries.of(store).withdraw(store.workspace, name)
        return _publications(store)


def list_published(*, workspace: Workspace | None = None) -> Publications:
    """List the datasets that any workspace has published."""
    with authorize(workspace, Permission.READ) as workspace:
        return _publications(workspace.store)


def _publications(store: Store) -> Publications:
    found = []
    for home, name in WorkspaceQueries.of(store).published():
        if it := DatasetQueries.of(Store(store.database, home)).current(name):
            dataset = f"{home}{WORKSPACE_SEPARATOR}{name}"
            found.append(Publication(dataset=dataset, workspace=home, name=name, number=it.number, cases=it.cases))
    return Publications(published=found)


def cached_diff(before: str, after: str, *, limit: int, workspace: Workspace | None = None) -> DatasetDiff:
    """Compare two stored versions. Versions never change, so the result is cached."""
    with authorize(workspace, Permission.READ, "dataset.read", before, after) as workspace:
        old, new = (str(find_version(each, workspace.store)) for each in (before, after))
        name = f"diff/{old}/{new}/{limit}"
        return Cache.of(workspace.store).value(
            name, DatasetDiff, lambda: diff_datasets(old, new, limit=limit, workspace=workspace)
        )
