"""Records the files that cases came from, and traces them through dataset versions to runs."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from os.path import realpath
from pathlib import Path
from typing import Literal

from gaugeline.core.dataset import APPEND, IMPORT, DatasetVersion, SourceFile
from gaugeline.core.errors import InputError, Location
from gaugeline.core.files import expand_user
from gaugeline.core.jsonio import storable
from gaugeline.core.run import Run
from gaugeline.datasets.models import Lineage, RunLink, SourceLink, SourceState, SubjectKind, VersionLink
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.db.store import Store

Sources = Container[SourceFile]
_IGNORED_PREFIXES = (".", "~$", "Thumbs.db", "desktop.ini", "__pycache__")  # of the files that tools leave behind


def source_file(path: Path, role: Literal["file", "corpus"]) -> SourceFile:
    """Record a file or folder with its path and the digest of its present content."""
    path = absolute(path)
    inside = path.is_relative_to(Path.cwd())
    relative_path = storable(path.relative_to(Path.cwd()).as_posix()) if inside else None
    return SourceFile(role=role, path=storable(str(path)), relative_path=relative_path, digest=content_digest(path))


def absolute(path: str | Path) -> Path:
    """Make a path absolute without resolving links, so that redirecting a link counts as a change."""
    return Path(os.path.abspath(expand_user(path)))  # noqa: PTH100


def exists(path: str | Path) -> bool:
    """Return whether the path exists. Unlike `Path.exists`, it never raises for a long name or a closed folder."""
    return os.access(path, os.F_OK)


def current_path(source: SourceFile) -> Path:
    """Return the recorded path or, if that is gone, the same relative path in the working directory."""
    if source.relative_path and not exists(source.path) and exists(source.relative_path):
        return absolute(source.relative_path)
    return Path(source.path)


def content_digest(path: Path) -> str:
    """Hash a file's bytes, or the names and bytes of a folder's files. Times and permissions do not count."""
    with _read_errors(path):
        if path.is_file():
            return _file_digest(path)
        if not path.is_dir():
            raise FileNotFoundError
        whole = hashlib.sha256(b"folder")
        for file in _walk_files(path, set()):
            whole.update(os.fsencode(f"{file.relative_to(path).as_posix()}\0{_file_digest(file)}"))
        return whole.hexdigest()[:32]


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _walk_files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield a folder's files in a fixed order, without hidden ones. Links are followed, to each folder once."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(_IGNORED_PREFIXES):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in seen:
            yield from _walk_files(path, seen)


def corpus_files(corpus: Path) -> list[Path]:
    """List the files of a corpus: the same ones that its digest covers."""
    with _read_errors(corpus):
        if not exists(corpus):
            raise FileNotFoundError
        return list(_walk_files(corpus, set())) if corpus.is_dir() else [corpus]


@contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = Location(error.filename or path)
        if isinstance(error, FileNotFoundError):
            raise InputError("there is no such file or folder", code="source_not_found", where=where) from None
        message = "cannot read it: {cause}"
        raise InputError(message, code="unreadable_source", cause=error.strerror, where=where) from None


class LineageGraph:
    """The graph of versions, keyed by NAME@NUMBER. A source file is hashed once, and only if it is needed."""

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
            newest = {(source.role, current_path(source)): source for origin in history for source in origin.sources}
            self._sources[version] = list(newest.values())
        self._digests: dict[str, str] = {}

    def of_runs(self, subject: str, runs: list[Run]) -> Lineage:
        """Return the versions and sources that the runs were built on."""
        used = [str(version) for run in runs for version in run.datasets]
        return self._build(subject, "run", used, _reachable(used, self._parents), runs)

    def of_version(self, version: DatasetVersion) -> Lineage:
        """Return a version's ancestors and descendants, and the runs on it or its descendants."""
        start = [str(version)]
        below = _reachable(start, self._children)
        shown = _reachable(start, self._parents) + below
        return self._build(str(version), "dataset", start, shown, self._runs_on(below))

    def of_path(self, path: Path) -> Lineage:
        """Return all that was built on a path, a source inside it, a corpus around it, or its former name."""
        resolved = Path(realpath(path))
        digest = content_digest(path) if exists(path) and path.is_file() else None
        others = set()
        for source in {source for sources in self._sources.values() for source in sources}:
            recorded = Path(realpath(current_path(source)))
            renamed = source.digest == digest and not exists(recorded)
            if not (renamed or recorded.is_relative_to(resolved) or resolved.is_relative_to(recorded)):
                others.add(source)
        first = [version for version, sources in self._sources.items() if not others.issuperset(sources)]
        below = _reachable(first, self._children)
        return self._build(str(path), "path", below, below, self._runs_on(below), others)

    def descendants(self, name: str) -> list[str]:
        """Return a dataset's versions, and all versions that were derived from them."""
        return _reachable([key for key, version in self._versions.items() if version.name == name], self._children)

    def corpora(self, version: DatasetVersion) -> list[SourceFile]:
        """Return the corpora that a version was written from, but not those it was only checked against."""
        origins = (origin for each in _reachable([str(version)], self._parents) for origin in self._origins[each])
        written = (source for origin in origins if origin.method in (IMPORT, APPEND) for source in origin.sources)
        return [source for source in written if source.role == "corpus"]

    def _build(
        self, subject: str, kind: SubjectKind, own: list[str], shown: list[str], runs: list[Run], skip: Sources = ()
    ) -> Lineage:
        """Describe the versions in `shown`, and the runs, as if they did not have the sources in `skip`.

        The subject is stale if a version in `own` is.
        """
        involved = {*shown, *(str(version) for run in runs for version in run.datasets)}
        stale = {version for version in involved if "changed" in map(self._state, self._all_sources(version, skip))}
        tags = DatasetQueries.of(self._store).tags()
        datasets = [
            VersionLink(
                dataset=version,
                cases=self._versions[version].cases,
                tags=tags.get(version, []),
                sources=[self._link(source) for source in self._sources[version] if source not in skip],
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

    def _all_sources(self, version: str, skip: Sources) -> list[SourceFile]:
        """Return the sources of a version and its ancestors. A file appended repeatedly counts in its last state."""
        sources: list[SourceFile] = []
        refilled: set[str] = set()
        for each in _reachable([version], self._parents):
            sources += [source for source in self._sources.get(each, ()) if source.path not in refilled]
            if any(origin.method == APPEND for origin in self._origins.get(each, ())):
                refilled.update(source.path for source in self._sources[each] if source.role == "file")
        return [source for source in sources if source not in skip]

    def _runs_on(self, versions: list[str]) -> list[Run]:
        return DatasetQueries.of(self._store).runs_on([self._versions[each] for each in versions])

    def _link(self, source: SourceFile) -> SourceLink:
        path = source.path if self._store.served else str(current_path(source))
        return SourceLink(role=source.role, path=path, digest=source.digest, state=self._state(source))

    def _state(self, source: SourceFile) -> SourceState:
        if self._store.served:  # the path may have come in an archive
            return "unreadable"
        if source.path not in self._digests:
            try:
                path = current_path(source)
                self._digests[source.path] = content_digest(path) if exists(path) else "missing"
            except InputError:
                self._digests[source.path] = "unreadable"
        states: dict[str, SourceState] = {source.digest: "unchanged", "missing": "missing", "unreadable": "unreadable"}
        return states.get(self._digests[source.path], "changed")


def _reachable(start: Iterable[str], steps: Mapping[str, list[str]]) -> list[str]:
    """Search breadth-first. There can be cycles, because a version may be derived again from its own child."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for version in found:
        for following in steps.get(version, ()):
            if following not in seen:
                seen.add(following)
                found.append(following)
    return found
