"""Opens the cases that a suite names: a file, or a stored version."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.errors import InputError, Location, Problems, suggest
from gaugeline.core.jsonio import loads, storable
from gaugeline.core.suite import DatasetSource
from gaugeline.datasets.columns import Columns
from gaugeline.datasets.rows import read_cases
from gaugeline.datasets.spool import Spool
from gaugeline.store import Store
from gaugeline.tables.reading import open_table


class OpenDataset(ABC):
    """Cases that have been checked. Use it in a `with` block."""

    name: str
    count: int
    columns: list[str]  # every field and column, also those whose cells are all empty
    duplicates: int = 0  # identical rows that were left out

    @abstractmethod
    def cases(self) -> Iterator[Case]:
        """In order of position, and as often as wanted."""

    @abstractmethod
    def place(self, position: int) -> Location:
        """Where a user finds the case. Positions count from 0."""

    @abstractmethod
    def save(self) -> DatasetVersion:
        """Stores it. The same content makes no new version."""

    def close(self) -> None:
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class NewDataset(OpenDataset):
    def __init__(self, name: str, spool: Spool, columns: list[str], store: Store) -> None:
        self.name, self.count, self.columns, self.duplicates = name, len(spool.lines), columns, spool.duplicates
        self._spool = spool
        self._store = store

    def cases(self) -> Iterator[Case]:
        return map(Case, map(loads, self._spool.bodies()))

    def place(self, position: int) -> Location:
        return Location(self._spool.origin, self._spool.lines[position])

    def save(self) -> DatasetVersion:
        version = DatasetVersion(
            name=self.name,
            number=0,
            digest=self._spool.digest(),
            cases=self.count,
            columns=self.columns,
            source=storable(str(self._spool.origin)),
            created_at=datetime.now(UTC),
        )
        return self._store.datasets.add(version, self._spool.bodies())

    def close(self) -> None:
        self._spool.close()


class StoredDataset(OpenDataset):
    def __init__(self, version: DatasetVersion, store: Store) -> None:
        self.name, self.count, self.columns = version.name, version.cases, version.columns
        self._version = version
        self._store = store

    def cases(self) -> Iterator[Case]:
        return self._store.datasets.cases(self._version)

    def place(self, position: int) -> Location:
        return Location(str(self._version), f"case {self._store.datasets.case(self._version, position).id}")

    def save(self) -> DatasetVersion:
        return self._version


def open_dataset(source: DatasetSource, folder: Path, store: Store) -> OpenDataset:
    """Raises InputError, and writes nothing to the store. A file is read once: what was checked is what is saved."""
    if source.file:
        return _read_file(folder / Path(source.file).expanduser(), source, store)
    if source.map or source.sheet:
        raise InputError(f"`map` and `sheet` are for a file, and {source.name!r} is a stored dataset")
    return StoredDataset(find_version(source.name or "", store), store)


def find_version(wanted: str, store: Store) -> DatasetVersion:
    """`NAME` is the newest version, and `NAME@NUMBER` that one."""
    name, pinned, _ = wanted.partition("@")
    versions = {str(version): version for version in store.datasets.versions(name) if version.name == name}
    if not versions:
        names = dict.fromkeys(version.name for version in store.datasets.versions())
        hint = suggest(name, names) or "To read a file, give its whole name, as in cases.jsonl."
        raise InputError(f"there is no stored dataset {name!r}", hint=hint)
    newest = next(reversed(versions))
    if pinned and wanted not in versions:
        raise InputError(f"there is no version {wanted!r}", hint=f"The newest is {newest}.")
    return versions[wanted if pinned else newest]


def _read_file(path: Path, source: DatasetSource, store: Store) -> NewDataset:
    if source.name and "@" in source.name:
        raise InputError(
            f"a file cannot be stored as {source.name!r}", hint="Leave out the @: versions number themselves."
        )
    columns, problems = Columns(source.map), Problems()
    with ExitStack() as on_failure:
        spool = Spool(path)
        on_failure.callback(spool.close)
        with problems.caught(), open_table(path, columns.expects, problems, sheet=source.sheet) as table:
            spool.fill(read_cases(table, columns, path, problems), problems)
        problems.raise_any()
        if not spool.lines:
            raise InputError("the file has no cases", where=Location(path))
        on_failure.pop_all()
    return NewDataset(source.name or storable(path.stem).replace("@", "_"), spool, columns.names, store)
