"""What the store holds: datasets, their versions, and the mix of a version's cases."""

from pydantic import BaseModel

from gaugeline.core.dataset import DatasetVersion
from gaugeline.datasets.browsing import index_of
from gaugeline.datasets.queries.versions import DatasetQueries
from gaugeline.db.store import Store


class VersionInfo(DatasetVersion, frozen=True):
    dataset: str  # NAME@NUMBER
    tags: list[str]
    current: bool  # whether the bare name means it


class DatasetInfo(VersionInfo, frozen=True):
    """One version, and beside it all versions of its name, oldest first."""

    versions: list[VersionInfo]


class DatasetList(BaseModel, defer_build=True):
    datasets: list[DatasetInfo]  # the current version of each name


class DatasetDetails(DatasetInfo, frozen=True):
    mix: dict[str, dict[str, int]]  # cases by task, kind and source, the most frequent first


def described(store: Store, version: DatasetVersion) -> DatasetInfo:
    tags, current = DatasetQueries.of(store).tags(version.name), DatasetQueries.of(store).current(version.name)
    versions = [
        VersionInfo(**dict(each), dataset=str(each), tags=tags.get(str(each), []), current=each == current)
        for each in DatasetQueries.of(store).versions(version.name)
    ]
    return DatasetInfo(**dict(next(each for each in versions if each.number == version.number)), versions=versions)


def listed(store: Store) -> DatasetList:
    current = map(DatasetQueries.of(store).current, DatasetQueries.of(store).names())
    return DatasetList(datasets=[described(store, version) for version in current if version])


def detailed(store: Store, version: DatasetVersion) -> DatasetDetails:
    mix = {field: index_of(store, version).counts(field) for field in ("task", "kind", "source")}
    return DatasetDetails(**dict(described(store, version)), mix=mix)
