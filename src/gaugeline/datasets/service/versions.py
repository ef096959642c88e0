"""The verbs that store, show and trace versions of datasets."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.dataset import APPEND, IMPORT, Origin
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.jsonio import storable
from gaugeline.core.paths import expanded
from gaugeline.datasets.catalog import DatasetDetails, DatasetInfo, DatasetList, described, detailed, listed
from gaugeline.datasets.diff import DatasetDiff, diff
from gaugeline.datasets.export import check_replaceable, export_cases
from gaugeline.datasets.importing import Imported, store_file
from gaugeline.datasets.lineage import Graph, Lineage
from gaugeline.datasets.provenance import absolute, exists, source_file
from gaugeline.datasets.queries.versions import DatasetQueries
from gaugeline.datasets.reading import read_table
from gaugeline.datasets.sources import (
    NewDataset,
    StoredIds,
    check_dataset_name,
    check_tags,
    find_version,
    open_file,
    open_reference,
)
from gaugeline.db.blobs import BlobQueries
from gaugeline.integrations.link import Link, able_to
from gaugeline.runs.lookup import RunRef, find_runs
from gaugeline.runs.queries.runs import RunQueries


class Exported(BaseModel, defer_build=True):
    dataset: str
    cases: int
    path: str
    warnings: list[str]  # what the file lacks


def import_dataset(
    file: str | Path,
    *,
    name: str,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    tags: str | Sequence[str] = (),
    note: str = "",
    author: str | None = None,
    source: str | None = None,
    append: bool = False,
    corpus: str | Path | Sequence[str | Path] = (),
    connector: str | None = None,
    options: Mapping[str, Any] | None = None,
    workspace: Workspace | None = None,
) -> Imported:
    """Makes the file's cases the current version of `name`, or with `append` adds them to it.

    With a `connector`, `file` is the address that it reads from.
    """
    if not connector and (options or "://" in str(file)):
        raise InputError(
            "name the connector that reads it, as in --from sql", hint="`gaugeline connectors` lists them."
        )
    if connector and sheet:
        raise InputError("only a workbook has sheets")
    if connector and header_row is not None:
        raise InputError("only a CSV file or a workbook has a header row")
    tags = [tags] if isinstance(tags, str) else tags
    check_tags(tags)
    paths = [corpus] if isinstance(corpus, str | Path) else corpus
    corpora = [source_file(Path(path), "corpus") for path in paths]
    with authorize(workspace, Permission.EDIT, "dataset.import", name) as place:
        outside = StoredIds(place.store, name) if append else ()
        if connector:
            check_dataset_name(name)
            link = Link(place.store, "read", connector, str(file), options)
            read = read_table(lambda columns, _: link.table(columns), link.shown, map or {}, outside)
            settings = link.record() | ({"map": dict(map)} if map else {})
            dataset = NewDataset(name, read, place.store, Origin(method=IMPORT, settings=settings))
        else:
            dataset = open_file(expanded(file), name, map or {}, sheet, place.store, outside, header_row=header_row)
        with dataset:
            details = {
                "method": APPEND if append else IMPORT,
                "sources": dataset.origin.sources + corpora,
                "author": storable(place.acting_as(author)),
                "note": storable(note),
            }
            dataset.origin = dataset.origin.model_copy(update=details)
            stored = store_file(place.store, dataset, tags=tags, source=source, append=append)
            place.store.note_access(stored.dataset)
            return stored


def export_dataset(
    dataset: str, *, out: str | Path, connector: str | None = None, workspace: Workspace | None = None
) -> Exported:
    """The extension of `out` decides the format, unless a `connector` writes it for its own system."""
    with authorize(workspace, Permission.READ, "dataset.export", dataset) as workspace:
        store, path = workspace.store, expanded(out)
        version = find_version(dataset, store)
        check_replaceable(path, store)
        cases, warnings = partial(DatasetQueries.of(store).cases, version), []
        if connector:
            warnings = able_to("export", connector).export(cases, version.columns, path)
        else:
            export_cases(cases, version.columns, path, BlobQueries.of(store).get)
    return Exported(dataset=str(version), cases=version.cases, path=storable(str(path)), warnings=warnings)


def list_datasets(*, workspace: Workspace | None = None) -> DatasetList:
    with authorize(workspace, Permission.READ) as workspace:
        return listed(workspace.store)


def show_dataset(dataset: str, *, workspace: Workspace | None = None) -> DatasetDetails:
    with authorize(workspace, Permission.READ, "dataset.read", dataset) as workspace:
        return detailed(workspace.store, find_version(dataset, workspace.store))


def diff_datasets(
    before: str | Path,
    after: str | Path,
    *,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    limit: int = 20,
    workspace: Workspace | None = None,
) -> DatasetDiff:
    """Each is a stored version or a file. The counts cover every case; `limit` of each kind of change are listed."""
    if limit < 0:
        raise InputError("--limit cannot be negative")
    with (
        authorize(workspace, Permission.READ, "dataset.diff") as workspace,
        open_reference(str(before), workspace.store, map, sheet, header_row=header_row) as old,
        open_reference(str(after), workspace.store, map, sheet, header_row=header_row) as new,
    ):
        return diff(old, new, limit)


def tag_dataset(dataset: str, tag: str, *, workspace: Workspace | None = None) -> DatasetInfo:
    """Names the version for good, as NAME@TAG."""
    check_tags([tag])
    with authorize(workspace, Permission.EDIT, "dataset.tag", dataset, tag) as workspace:
        version = find_version(dataset, workspace.store)
        DatasetQueries.of(workspace.store).tag(version, [tag])
        return described(workspace.store, version)


def lineage(subject: RunRef | Path, *, workspace: Workspace | None = None) -> Lineage:
    """Text is tried as a dataset, as the path of a source, and as a run, in that order."""
    with authorize(workspace, Permission.READ) as workspace:
        store = workspace.store
        if isinstance(subject, Path):
            return Graph(store).of_path(absolute(subject))
        if not isinstance(subject, str):
            return Graph(store).of_runs(subject.id, find_runs(store, subject))
        text, graph = storable(subject), Graph(store)
        name, pinned, _ = text.partition("@")
        if DatasetQueries.of(store).current(name) and (store.served or not (pinned and exists(text))):
            return graph.of_version(find_version(text, store))
        if not text:
            raise InputError("name a dataset, a run, or a file or folder")
        if store.served:
            return graph.of_runs(text, find_runs(store, text))
        of_path = graph.of_path(absolute(text))
        if of_path.datasets and exists(text):
            return of_path
        try:
            return graph.of_runs(text, find_runs(store, text))
        except InputError:
            if of_path.datasets or exists(of_path.subject):  # a source that is gone, or no source at all
                return of_path
            if RunQueries.of(store).with_id_prefix(text):
                raise
            hint = suggest(name, [*DatasetQueries.of(store).names(), *RunQueries.of(store).names()])
            raise NotFound(f"there is no dataset, run, file or folder {text!r}", hint=hint) from None
