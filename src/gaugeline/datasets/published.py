"""A published dataset is WORKSPACE:NAME everywhere. A version is copied to a workspace when it is first used there.

So a workspace's runs never rest on another's rows, and every query still sees one workspace.
"""

from collections.abc import Iterator

from gaugeline.auth.queries.workspaces import WorkspaceQueries
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.jsonio import loads
from gaugeline.datasets.queries.versions import DatasetQueries
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store

SEPARATOR = ":"


def publisher(name: str, store: Store) -> tuple[Store, str] | None:
    """The workspace that publishes it, and its name there."""
    home, separator, own_name = name.partition(SEPARATOR)
    if separator and (home, own_name) in WorkspaceQueries.of(store).published():
        return Store(store.database, home, served=True), own_name
    return None


def copied(version: DatasetVersion, source: Store, store: Store) -> DatasetVersion:
    """The current version comes along, so that lists show what the bare name means."""
    current, tags = DatasetQueries.of(source).current(version.name), DatasetQueries.of(source).tags(version.name)

    def copy(each: DatasetVersion) -> DatasetVersion:
        name = f"{source.workspace}{SEPARATOR}{each.name}"
        renamed = each.model_copy(update={"name": name, "source": f"published by {source.workspace}"})
        return DatasetQueries.of(store).copy(
            renamed, _Content(each, source), tags.get(str(each), []), current=each == current
        )

    if current and current != version:
        copy(current)
    return copy(version)


class _Content:
    def __init__(self, version: DatasetVersion, source: Store) -> None:
        self._version, self._source = version, source

    def bodies(self) -> Iterator[str]:
        return DatasetQueries.of(self._source).bodies(self._version)

    def blobs(self) -> Iterator[tuple[str, bytes]]:
        from gaugeline.runs.archive.layout import image_digests

        digests = {digest for body in self.bodies() if '"blob:' in body for digest in image_digests(loads(body))}
        return ((digest, BlobQueries.of(self._source).get(digest)) for digest in digests)

    def fingerprints(self) -> bytes:
        return DatasetQueries.of(self._source).fingerprints(self._version)
