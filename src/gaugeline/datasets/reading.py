"""Reads and checks a file of cases, and stores nothing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from gaugeline.core.case import FIELDS
from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.jsonio import loads
from gaugeline.datasets.columns import Columns
from gaugeline.datasets.formats import in_our_terms
from gaugeline.datasets.images import with_blobs
from gaugeline.datasets.names import KIND_HEADINGS, KIND_NAMES, SOURCE_NAMES, TASK_HEADINGS, fold, how_to_map
from gaugeline.datasets.notes import Notes
from gaugeline.datasets.rows import read_cases
from gaugeline.datasets.spool import Spool
from gaugeline.tables.reading import open_table
from gaugeline.tables.table import Table

SAMPLED_CASES = 100


@dataclass(frozen=True, slots=True)
class ReadFile:
    """Closing the spool frees everything."""

    spool: Spool
    columns: list[str]
    warnings: list[str]  # what the file holds and the cases do not

    def blobs(self) -> Iterator[tuple[str, bytes]]:
        """The digest and data URL of each image, one at a time."""
        for file in self.spool.blobs.iterdir():
            yield file.name, file.read_bytes()


def read_file(
    path: Path,
    mapping: Mapping[str, str],
    sheet: str | None,
    outside: Container[str] = (),
    answers: Collection[str] = (),
    *,
    image_files: bool = True,
) -> ReadFile:
    def opener(columns: Columns, problems: Problems) -> AbstractContextManager[Table]:
        return open_table(path, columns.expects, problems, sheet=sheet)

    return read_table(opener, path, mapping, outside, answers, image_files=image_files)


def read_table(
    opener: Callable[[Columns, Problems], AbstractContextManager[Table]],
    path: Path | str,
    mapping: Mapping[str, str],
    outside: Container[str] = (),
    answers: Collection[str] = (),
    *,
    image_files: bool = False,
) -> ReadFile:
    """`path` names the rows' source in messages, and need not be a file."""
    columns, problems, notes = Columns(mapping), Problems(), Notes(path)
    with ExitStack() as on_failure:
        spool = Spool(path)
        on_failure.callback(spool.close)
        with problems.caught(Location(path)), opener(columns, problems) as table:
            cases = read_cases(in_our_terms(table, columns.mapped, answers, notes, problems), columns, path, problems)
            spool.fill(with_blobs(cases, path, spool.blobs, problems, image_files), problems, outside)
        problems.raise_any()
        if not spool.lines:
            raise InputError("the file has no cases", where=Location(path))
        warnings = notes.warnings()
        for field, column in _unread_fields(spool, columns):
            if field == "kind" and fold(column) in KIND_HEADINGS and column in (table.header or ()):
                # Unread, a case that must be declined would be scored as one to answer.
                return read_table(opener, path, {**mapping, field: column}, outside, answers, image_files=image_files)
            message = f"{column!r} seems to hold each case's {field}"
            warnings.append(f"{path}: {message}; to read it so, say {how_to_map(field, column)}")
        on_failure.pop_all()
    return ReadFile(spool, columns.names, warnings)


def _unread_fields(spool: Spool, columns: Columns) -> Iterator[tuple[str, str]]:
    """A heading such as 类型 or 来源 can mean anything, so only its values show that it holds a kind or source."""
    held: dict[str, set[str]] = defaultdict(set)
    for case in map(loads, islice(spool.bodies(), SAMPLED_CASES)):
        for column in (name for name in case if name not in FIELDS):
            held[column].add(fold(str(case[column])[:60]))
    if "task" not in columns.mapped and "task" not in columns.fields:
        yield from (("task", column) for column in held if fold(column) in TASK_HEADINGS)
    for field, words in (("kind", KIND_NAMES), ("source", SOURCE_NAMES)):
        if field in columns.mapped or field in columns.fields:
            continue
        for column, values in held.items():
            # In English, `positive` and `negative` are more often the labels of a sentiment.
            if values <= words.keys() and not values <= {"positive", "negative"}:
                yield field, column
