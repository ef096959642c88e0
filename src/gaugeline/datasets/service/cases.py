"""The verbs that look into a stored version."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.jsonio import Json
from gaugeline.datasets.browsing import FACETS, index_of, matching
from gaugeline.datasets.catalog import DatasetInfo, described
from gaugeline.datasets.export import export_cases
from gaugeline.datasets.queries.versions import DatasetQueries
from gaugeline.datasets.sources import find_version
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store
from gaugeline.reports.pictures import picture


class CasePage(BaseModel, defer_build=True):
    dataset: str  # NAME@NUMBER
    total: int  # of those that match
    cases: list[Json]
    facets: dict[str, dict[str, int]]  # all the version's cases by task, kind, source and tag


def describe_dataset(dataset: str, *, workspace: Workspace | None = None) -> DatasetInfo:
    """As `show_dataset`, without reading the cases."""
    with authorize(workspace, Permission.READ) as workspace:
        return described(workspace.store, find_version(dataset, workspace.store))


def list_cases(
    dataset: str,
    *,
    where: Mapping[str, str] | None = None,
    search: str = "",
    offset: int = 0,
    limit: int = 50,
    workspace: Workspace | None = None,
) -> CasePage:
    """`where` has a task, kind, source or tag. Each word of `search` must stand in some value of the case."""
    for unknown in set(where or ()).difference(FACETS):
        raise InputError(f"cases cannot be listed by {unknown!r}", hint=suggest(unknown, FACETS))
    with authorize(workspace, Permission.READ) as workspace:
        store = workspace.store
        version = find_version(dataset, store)
        positions = matching(store, version, where or {}, search)
        cases = [case.fields for case in DatasetQueries.of(store).cases_at(version, positions[offset : offset + limit])]
        facets = {facet: index_of(store, version).counts(facet) for facet in FACETS}
    return CasePage(dataset=str(version), total=len(positions), cases=cases, facets=facets)


def export_matching(
    dataset: str, *, where: Mapping[str, str], search: str, out: Path, workspace: Workspace | None = None
) -> None:
    with authorize(workspace, Permission.READ, "dataset.export") as place:
        store = place.store
        version = find_version(dataset, store)
        positions = matching(store, version, where, search)

        def cases() -> Iterator[Case]:
            return DatasetQueries.of(store).cases_at(version, positions)

        export_cases(cases, version.columns, out, BlobQueries.of(store).get)


def show_case(dataset: str, case: str, *, workspace: Workspace | None = None) -> Case:
    with authorize(workspace, Permission.READ, "dataset.read", case) as workspace:
        return find_case(workspace.store, find_version(dataset, workspace.store), case)


def stored_image(case: Json, number: int, *, workspace: Workspace | None = None) -> tuple[str, bytes]:
    """The media type and bytes of a case's image, counted from 1."""
    image = next(iter(case.get("images", ())[number - 1 : number]), "")
    with authorize(workspace, Permission.READ) as workspace:
        return picture(image, BlobQueries.of(workspace.store).get)


def find_case(store: Store, version: DatasetVersion, case_id: str) -> Case:
    if (position := index_of(store, version).positions.get(case_id)) is None:
        raise NotFound(f"there is no case {case_id[:200]!r} in {version}")
    return DatasetQueries.of(store).case(version, position)
