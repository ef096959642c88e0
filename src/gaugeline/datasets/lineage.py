"""From files and corpora through versions to runs, in both directions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from os.path import realpath
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from gaugeline.core.dataset import APPEND, IMPORT, DatasetVersion, Origin, SourceFile
from gaugeline.core.errors import InputError
from gaugeline.core.run import Run
from gaugeline.datasets.provenance import content_digest, exists, located
from gaugeline.datasets.queries.versions import DatasetQueries
from gaugeline.db.store import Store

State = Literal["unchanged", "changed", "missing", "unreadable"]
Kind = Literal["run", "dataset", "path"]


class SourceLink(BaseModel, defer_build=True):
    role: str
    path: str
    digest: str  # when it was recorded
    state: State  # now


class VersionLink(BaseModel, defer_build=True):
    dataset: str  # NAME@NUMBER
    cases: int
    tags: list[str]
    sources: list[SourceLink]  # its own; it also rests on those of its parents
    parents: list[str]
    origins: list[Origin]
    stale: bool


class RunLink(BaseModel, defer_build=True):
    id: str
    name: str | None
    target: str
    created_at: datetime
    datasets: list[str]
    stale: bool


class Lineage(BaseModel, defer_build=True):
    """Stale means that a file or corpus upstream has changed. For a path, only that path counts."""

    subject: str
    kind: Kind
    stale: bool  # the run or version itself; for a path, anything built on it
    datasets: list[VersionLink]  # oldest first
    runs: list[RunLink]  # oldest first


class Graph:
    """Versions are known here as NAME@NUMBER. Each source is read once, and only if the answer depends on it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._versions = {str(version): version for version in DatasetQueries.of(store).versions()}
        origins = DatasetQueries.of(store).origins()
        self._origins = {version: origins[version] for version in self._versions}
        self._parents: dict[str, list[str]] = {}
        self._children: dict[str, list[str]] = defaultdict(list)
        self._sources: dict[str, list[SourceFile]] = {}
        for version, history in self._origins.items():
            parents = dict.fromkeys(parent for origin in history for parent in origin.parents)
            self._parents[version] = [parent for parent in parents if parent != version and parent in self._versions]
            for parent in self._parents[version]:
                self._children[parent].append(version)
            # The same cases, stored again from a changed source, are confirmed for it.
            newest = {(source.role, located(source)): source for origin in history for source in origin.sources}
            self._sources[version] = list(newest.values())
        self._digests: dict[str, str] = {}

    def of_runs(self, subject: str, runs: list[Run]) -> Lineage:
        used = [str(version) for run in runs for version in run.datasets]
        return self._answer(subject, "run", used, _reach(used, self._parents), runs, lambda _: True)

    def of_version(self, version: DatasetVersion) -> Lineage:
        start = [str(version)]
        below = _reach(start, self._children)
        shown = _reach(start, self._parents) + below
        return self._answer(str(version), "dataset", start, shown, self._runs_on(below), lambda _: True)

    def of_path(self, path: Path) -> Lineage:
        """Covers a corpus that holds the path, all sources within it, and a file that was renamed to it."""
        place = Path(realpath(path))
        digest = content_digest(path) if exists(path) and path.is_file() else None
        meant = set()
        for source in {source for sources in self._sources.values() for source in sources}:
            recorded = Path(realpath(located(source)))
            renamed = source.digest == digest and not exists(recorded)
            if renamed or recorded.is_relative_to(place) or place.is_relative_to(recorded):
                meant.add(source)
        first = [version for version, sources in self._sources.items() if not meant.isdisjoint(sources)]
        below = _reach(first, self._children)
        return self._answer(str(path), "path", below, below, self._runs_on(below), meant.__contains__)

    def descendants(self, name: str) -> list[str]:
        """The versions of a name, and all that were made from them."""
        return _reach([key for key, version in self._versions.items() if version.name == name], self._children)

    def corpora(self, version: DatasetVersion) -> list[SourceFile]:
        """Those that it was written from, not those that it was only checked against."""
        origins = (origin for each in _reach([str(version)], self._parents) for origin in self._origins.get(each, ()))
        written = (source for origin in origins if origin.method in (IMPORT, APPEND) for source in origin.sources)
        return [source for source in written if source.role == "corpus"]

    def _answer(
        self,
        subject: str,
        kind: Kind,
        own: list[str],
        shown: list[str],
        runs: list[Run],
        counts: Callable[[SourceFile], bool],
    ) -> Lineage:
        stale = {
            version
            for version in {*shown, *(str(version) for run in runs for version in run.datasets)}
            if any(counts(source) and self._state(source) == "changed" for source in self._rests_on(version))
        }
        tags = DatasetQueries.of(self._store).tags()
        datasets = [
            VersionLink(
                dataset=version,
                cases=self._versions[version].cases,
                tags=tags.get(version, []),
                sources=[self._link(source) for source in self._sources[version] if counts(source)],
                parents=self._parents[version],
                origins=self._origins[version],
                stale=version in stale,
            )
            for version in sorted(set(shown), key=lambda version: self._versions[version].created_at)
        ]
        links = [
            RunLink(
                **run.model_dump(include={"id", "name", "target", "created_at"}),
                datasets=list(map(str, run.datasets)),
                stale=not stale.isdisjoint(map(str, run.datasets)),
            )
            for run in runs
        ]
        return Lineage(subject=subject, kind=kind, stale=not stale.isdisjoint(own), datasets=datasets, runs=links)

    def _rests_on(self, version: str) -> list[SourceFile]:
        """A file that is filled and appended again and again counts as it was the last time."""
        sources: list[SourceFile] = []
        refilled: set[str] = set()
        for each in _reach([version], self._parents):
            sources += [source for source in self._sources.get(each, ()) if source.path not in refilled]
            if any(origin.method == APPEND for origin in self._origins.get(each, ())):
                refilled.update(source.path for source in self._sources[each] if source.role == "file")
        return sources

    def _runs_on(self, versions: list[str]) -> list[Run]:
        return DatasetQueries.of(self._store).runs_on(
            [self._versions[each] for each in versions if each in self._versions]
        )

    def _link(self, source: SourceFile) -> SourceLink:
        path = source.path if self._store.served else str(located(source))
        return SourceLink(role=source.role, path=path, digest=source.digest, state=self._state(source))

    def _state(self, source: SourceFile) -> State:
        if self._store.served:  # the path may have come in an archive
            return "unreadable"
        if source.path not in self._digests:
            try:
                path = located(source)
                self._digests[source.path] = content_digest(path) if exists(path) else "missing"
            except InputError:
                self._digests[source.path] = "unreadable"
        states: dict[str, State] = {source.digest: "unchanged", "missing": "missing", "unreadable": "unreadable"}
        return states.get(self._digests[source.path], "changed")


def _reach(start: Iterable[str], steps: Mapping[str, list[str]]) -> list[str]:
    """The nearest first. There can be cycles: a version may be derived again from its own child."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for version in found:
        for following in steps.get(version, ()):
            if following not in seen:
                seen.add(following)
                found.append(following)
    return found
