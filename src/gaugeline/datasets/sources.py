"""Opens the cases that a suite or a command names, from a file or a stored version, and derives new versions.

A published dataset is called WORKSPACE:NAME everywhere. A version is copied into a workspace on its first use there,
so runs never depend on another workspace's rows, and every query still sees one workspace.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from gaugeline.auth.queries import WorkspaceQueries
from gaugeline.core.case import Case
from gaugeline.core.dataset import FILE, INLINE, DatasetVersion, Origin, SourceFile
from gaugeline.core.errors import InputError, Location, NotFound, Problems, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.jsonio import Json, digest, loads, storable
from gaugeline.core.messages import msg
from gaugeline.core.suite import FILE_NAME_PATTERN, DatasetSource, Suite
from gaugeline.datasets.images import image_digests
from gaugeline.datasets.inline import inline_table
from gaugeline.datasets.lineage import exists, source_file
from gaugeline.datasets.options import AUTOMATIC, FileOptions
from gaugeline.datasets.parsing.columns import Columns
from gaugeline.datasets.parsing.raw_rows import NO_SUITE, SuiteUsage
from gaugeline.datasets.parsing.reader import ParsedFile, read_file, read_table
from gaugeline.datasets.parsing.spool import Spool, fingerprint
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store
from gaugeline.lib.tables.reading import plain_stem
from gaugeline.lib.tables.table import Table

WORKSPACE_SEPARATOR = ":"
MAX_NAME_LENGTH = 200


class OpenDataset(ABC):
    """Validated cases, from a file or from the store. Use it in a `with` block."""

    name: str
    count: int
    columns: list[str]  # every field and column, also those whose cells are all empty
    duplicates: int = 0  # identical rows that were left out
    warnings: list[str]  # what the import changed or left out

    @abstractmethod
    def cases(self) -> Iterator[Case]:
        """Yield the cases in order. It can be called repeatedly."""

    @abstractmethod
    def place(self, position: int) -> Location:
        """Return where a user can find the case at a position, counted from 0."""

    @abstractmethod
    def save(self) -> DatasetVersion:
        """Store the cases and return their version. The same content makes no new version."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None


class NewDataset(OpenDataset):
    """Cases that are not stored yet, in a temporary file."""

    def __init__(self, name: str, read: ParsedFile, store: Store, origin: Origin) -> None:
        self.name, self.columns, self.origin = name, read.columns, origin
        self.spool, self.use = read.spool, read.use
        self.count, self.duplicates = len(self.spool.lines), self.spool.duplicates
        self.warnings, self.blobs = list(read.warnings), read.blobs
        if self.duplicates:
            self.warnings.insert(0, msg("left out {count:# repeated row|# repeated rows}", count=self.duplicates))
        self._store = store
        self._fingerprints: bytes | None = None

    def __str__(self) -> str:
        return storable(str(self.spool.origin))

    def cases(self) -> Iterator[Case]:
        return map(Case, map(loads, self.bodies()))

    def bodies(self) -> Iterator[str]:
        return self.spool.bodies()

    def fingerprints(self) -> bytes:
        if self._fingerprints is None:
            self._fingerprints = b"".join(map(fingerprint, map(loads, self.bodies())))
        return self._fingerprints

    def place(self, position: int) -> Location:
        return Location(self.spool.origin, self.spool.lines[position])

    def save(self) -> DatasetVersion:
        return self.add()[0]

    def add(self, source: str | None = None, **options: Any) -> tuple[DatasetVersion, bool]:
        """Store the cases, with the options and the result of `DatasetQueries.add`."""
        version = DatasetVersion(
            name=self.name,
            number=0,
            digest=self.spool.digest(),
            unordered_digest=self.spool.digest(any_order=True),
            cases=self.count,
            columns=self.columns,
            source=storable(source or str(self)),
            created_at=datetime.now(UTC),
            author=self.origin.author,
            note=self.origin.note,
        )
        return DatasetQueries.of(self._store).add(version, self, self.origin, **options)

    def __exit__(self, *error: object) -> None:
        self.spool.close()


class StoredDataset(OpenDataset):
    def __init__(self, version: DatasetVersion, store: Store) -> None:
        self.name, self.count, self.columns, self.warnings = version.name, version.cases, version.columns, []
        self._version, self._store, self._queries = version, store, DatasetQueries.of(store)

    def __str__(self) -> str:
        return str(self._version)

    def cases(self) -> Iterator[Case]:
        return self._queries.cases(self._version)

    def bodies(self) -> Iterator[str]:
        return self._queries.bodies(self._version)

    def blobs(self) -> Iterator[tuple[str, bytes]]:
        digests = {digest for body in self.bodies() if '"blob:' in body for digest in image_digests(loads(body))}
        return ((digest, BlobQueries.of(self._store).get(digest)) for digest in digests)

    def fingerprints(self) -> bytes:
        return self._queries.fingerprints(self._version)

    def place(self, position: int) -> Location:
        return Location(str(self), f"case {self._queries.case(self._version, position).id}")

    def save(self) -> DatasetVersion:
        return self._version


def open_dataset(
    suite: Suite, task: str | None, source: DatasetSource, store: Store, usage: SuiteUsage = NO_SUITE
) -> OpenDataset:
    """Open a suite's dataset without storing it. Saving it later stores exactly the cases that were validated."""
    if not source.is_stored:
        return open_new_dataset(suite, task, source, store, usage)
    if source.map or source.sheet or source.header_row is not None:
        message = "`map`, `sheet` and `header_row` are for a file, and {source!r} is a stored dataset"
        raise InputError(message, code="file_options_for_stored_dataset", source=source.name)
    return StoredDataset(find_version(source.name or "", store), store)


def open_new_dataset(
    suite: Suite, task: str | None, source: DatasetSource, store: Store, usage: SuiteUsage
) -> NewDataset:
    """Parse a suite's file of cases, or the cases that the suite itself holds."""
    if source.file:
        options = FileOptions(map=source.map, sheet=source.sheet, header_row=source.header_row)
        return open_file(suite.folder / expand_user(source.file), store, options, name=source.name, suite=usage)
    assert source.name
    check_dataset_name(source.name)
    places = suite.locate_cases(task, source)
    path = Path(places[0].path if places else suite.locate("dataset").path)

    def opener(problems: Problems) -> nullcontext[Table]:
        return nullcontext(inline_table(source.cases, path, [place.line for place in places], problems))

    read = read_table(opener, path, Columns(source.map), (), usage, local=not store.served)
    origin = Origin(method=INLINE, settings={"map": source.map} if source.map else {})
    return NewDataset(source.name, read, store, origin)


def open_reference(
    text: str, store: Store, options: FileOptions = AUTOMATIC, suite: SuiteUsage = NO_SUITE
) -> OpenDataset:
    """Open NAME, NAME@NUMBER, NAME@TAG or the path of a file. The options apply only to a file."""
    stored = store.served or (DatasetQueries.of(store).current(storable(text.partition("@")[0])) and not exists(text))
    if not stored and FILE_NAME_PATTERN.search(text):
        return open_file(expand_user(text), store, options, suite=suite)
    return StoredDataset(find_version(text, store), store)


def open_file(
    path: Path,
    store: Store,
    options: FileOptions = AUTOMATIC,
    *,
    name: str | None = None,
    outside: Container[str] = (),
    suite: SuiteUsage = NO_SUITE,
) -> NewDataset:
    """Parse a file of cases. `outside` holds further ids that a variant may name as its parent."""
    if name is not None:
        check_dataset_name(name)
    read = read_file(path, options, outside, suite, local=not store.served)
    try:
        sources = [source_file(path, "file")] if path.is_file() else []  # a pipe can be read only once
    except BaseException:
        read.spool.close()
        raise
    given = {"map": dict(options.map or {}), "sheet": options.sheet, "header_row": options.header_row}
    settings = {key: value for key, value in given.items() if value or value == 0}
    origin = Origin(method=FILE, sources=sources, settings=settings)
    return NewDataset(name or storable(plain_stem(path)).replace("@", "_"), read, store, origin)


def find_version(wanted: str, store: Store) -> DatasetVersion:
    """Look up NAME, which is the current version, or NAME@NUMBER or NAME@TAG, which never change."""
    home, separator, there = storable(wanted).partition(WORKSPACE_SEPARATOR)
    if separator and (home, there.partition("@")[0]) in WorkspaceQueries.of(store).published():
        version = _copy_published(there, Store(store.database, home, served=True), store)
    else:
        version = _find_local_version(wanted, store)
    store.note_access(str(version))
    return version


def _copy_published(wanted: str, publisher: Store, store: Store) -> DatasetVersion:
    """Copy a published version into the workspace, along with the current one, so that lists show that too."""
    version, theirs = _find_local_version(wanted, publisher), DatasetQueries.of(publisher)
    current, tags = theirs.current(version.name), theirs.tags(version.name)
    name, source = f"{publisher.workspace}{WORKSPACE_SEPARATOR}{version.name}", f"published by {publisher.workspace}"
    for each in [current, version] if current and current != version else [version]:
        renamed, content = each.model_copy(update={"name": name, "source": source}), StoredDataset(each, publisher)
        copy = DatasetQueries.of(store).copy(renamed, content, tags.get(str(each), []), current=each == current)
    return copy


def _find_local_version(wanted: str, store: Store) -> DatasetVersion:
    queries = DatasetQueries.of(store)
    name, pinned, pin = storable(wanted).partition("@")
    if not (current := queries.current(name)):
        hint = suggest(name, queries.names()) or "To read a file, give its whole name, as in cases.jsonl."
        raise NotFound("there is no stored dataset {name!r}", code="unknown_dataset", name=name, hint=hint)
    if not pinned:
        return current
    versions, tags = queries.versions(name), queries.tags(name)
    for version in versions:
        if pin == str(version.number) or pin in tags.get(str(version), ()):
            return version
    other_tag = None if pin.isdigit() else suggest(pin, [tag for held in tags.values() for tag in held])
    hint = other_tag or msg("The newest is {versions}.", versions=versions[-1])
    raise NotFound("there is no version {wanted!r}", code="unknown_dataset_version", wanted=wanted, hint=hint)


def check_dataset_name(name: str) -> None:
    if "@" in name:
        hint = "Leave out the @: versions number themselves."
        message = "a dataset cannot be stored as {name!r}"
        raise InputError(message, code="dataset_name_with_version", name=name, hint=hint)
    _check_word(name, msg("name"))


def check_tags(tags: Sequence[str]) -> None:
    for tag in tags:
        _check_word(tag, msg("tag"))
        if tag.isdigit() or "@" in tag:
            hint = "Use a word, such as baseline_2027_01."
            message = "the tag {tag!r} could be taken for a version's number or name"
            raise InputError(message, code="ambiguous_dataset_tag", tag=tag, hint=hint)


def _check_word(word: str, noun: str) -> None:
    if not word or word != word.strip() or not word.isprintable() or len(word) > MAX_NAME_LENGTH:
        message = "a {noun} must be 1 to {limit} printable characters, with no space around them"
        raise InputError(message, code="invalid_dataset_name", noun=noun, limit=MAX_NAME_LENGTH)
    if FILE_NAME_PATTERN.search(word):
        message = "the {noun} {word!r} would be taken for a file"
        hint = "Leave out slashes and the extension."
        raise InputError(message, code="dataset_name_like_file", noun=noun, word=word, hint=hint)


def derive_version(
    store: Store,
    name: str,
    cases: Iterable[Case],
    *,
    parents: list[DatasetVersion],
    method: str,
    settings: Json,
    author: str,
    sources: Sequence[SourceFile] = (),
) -> DatasetVersion:
    """Store cases that were made from other versions, and record in the lineage how they were made.

    The new version becomes the current one, unless its parent is an outdated version of the same dataset.
    """
    check_dataset_name(name)
    names = [str(parent) for parent in parents]
    origin = Origin(method=method, parents=names, sources=list(sources), settings=settings, author=storable(author))
    columns = [column for parent in parents for column in parent.columns]
    with build_dataset(store, name, cases, columns, origin) as dataset:
        return dataset.add(origin.description)[0]


def build_dataset(store: Store, name: str, cases: Iterable[Case], columns: Sequence[str], origin: Origin) -> NewDataset:
    """Validate ids and parents as an import does. The result has `columns` and any others that the cases have."""
    held = dict.fromkeys(columns)

    def rows() -> Iterator[tuple[int, Json]]:
        for number, case in enumerate(cases, 1):
            if not case.fields.keys() <= held.keys():
                held.update(dict.fromkeys(case.fields))
            yield number, dict(case.fields)

    spool, problems = Spool(Path(name)), Problems()
    try:
        spool.fill(rows(), problems)
        problems.raise_any()
        if not spool.lines:
            raise InputError("{name!r} would have no cases", code="empty_dataset", name=name)
    except BaseException:
        spool.close()
        raise
    return NewDataset(name, ParsedFile(spool, list(held), []), store, origin)


DatasetPart = tuple[str | None, OpenDataset]  # with the task that names it, if one does


def combine_cases(parts: Sequence[DatasetPart], tasks: Collection[str]) -> Iterator[tuple[int, int, Case]]:
    """Yield (part index, position, case) for a suite's datasets, filling in tasks and skipping repeated cases."""
    only_task = next(iter(tasks)) if len(tasks) == 1 else None
    seen: set[str] = set()
    for index, (owner, dataset) in enumerate(parts):
        task = owner or only_task
        for position, case in enumerate(dataset.cases()):
            if task:
                case.fields.setdefault("task", task)
            if len(parts) > 1:
                # `overlap` may have tagged only one of the copies.
                if (content := digest(case.without("tags").fields)) in seen:
                    continue
                seen.add(content)
            yield index, position, case
