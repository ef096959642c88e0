"""Reads and checks a file of cases, and stores nothing."""

import math
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from pydantic import BaseModel

from gaugeline.core.case import FIELDS
from gaugeline.core.errors import GaugelineError, InputError, Location, Problems
from gaugeline.datasets.columns import Columns
from gaugeline.datasets.headings import plain_name
from gaugeline.datasets.images import with_blobs
from gaugeline.datasets.interpreting import interpret
from gaugeline.datasets.names import (
    FEEDS,
    FIELD_NAMES,
    KIND_HEADINGS,
    KIND_NAMES,
    SOURCE_NAMES,
    TASK_HEADINGS,
    fold,
    how_to_map,
)
from gaugeline.datasets.notes import Notes
from gaugeline.datasets.raw_rows import NO_SUITE, RawRows, SuiteUse
from gaugeline.datasets.rows import read_cases
from gaugeline.datasets.spool import Spool
from gaugeline.lib.tables.reading import open_table
from gaugeline.lib.tables.table import NO_HEADER, Table

MISSPELT = 0.8  # how alike a word must be to one that we know, to count as a slip


class ColumnUse(BaseModel, frozen=True, defer_build=True):
    """Which columns of a file were used for what."""

    format: str | None = None  # of another tool
    header_row: int | None = None  # 0 for a table with no header, and None for a file that is no table
    fields: dict[str, list[str]] = {}  # the columns that each was read from
    other_columns: list[str] = []  # kept for templates and filters, and not sent unless one names them
    hints: list[str] = []  # other ways to read the file


@dataclass(frozen=True, slots=True)
class ReadFile:
    """Closing the spool frees everything."""

    spool: Spool
    columns: list[str]
    warnings: list[str]  # what the file holds and the cases do not
    use: ColumnUse | None = None  # None for cases that were not read from a table

    def blobs(self) -> Iterator[tuple[str, bytes]]:
        """The digest and data URL of each image, one at a time."""
        for file in self.spool.blobs.iterdir():
            yield file.name, file.read_bytes()


def read_file(
    path: Path,
    mapping: Mapping[str, str],
    sheet: str | None,
    outside: Container[str] = (),
    suite: SuiteUse = NO_SUITE,
    *,
    header_row: int | None = None,
    image_files: bool = True,
) -> ReadFile:
    def opener(columns: Columns, problems: Problems) -> AbstractContextManager[Table]:
        return open_table(path, columns.expects, problems, sheet=sheet, header_row=header_row)

    return read_table(opener, path, mapping, outside, suite, image_files=image_files)


def read_table(
    opener: Callable[[Columns, Problems], AbstractContextManager[Table]],
    path: Path | str,
    mapping: Mapping[str, str],
    outside: Container[str] = (),
    suite: SuiteUse = NO_SUITE,
    *,
    image_files: bool = False,
) -> ReadFile:
    """`path` names the rows' source in messages, and need not be a file."""
    columns, problems, notes = Columns(mapping), Problems(), Notes(path)
    with ExitStack() as on_failure:
        spool = Spool(path)
        on_failure.callback(spool.close)
        with problems.caught(Location(path)), opener(columns, problems) as table:
            rows = interpret(table, columns.mapped, suite, notes, problems)
            _settle_by_values(rows, columns, table.header or ())
            cases = read_cases(rows.table, columns, path, problems)
            spool.fill(with_blobs(cases, path, spool.blobs, problems, image_files), problems, outside)
        # The first rows are read ahead, so their faults are found out of order.
        problems.errors.sort(key=_line_of)
        problems.raise_any()
        if not spool.lines:
            raise InputError("the file has no cases", where=Location(path))
        on_failure.pop_all()
    warnings = notes.warnings() + [f"{path}: {note}" for note in table.notes]
    return ReadFile(spool, columns.names, warnings, _described(rows, columns, table))


def _line_of(error: GaugelineError) -> float:
    return error.where.line if error.where and isinstance(error.where.line, int) else math.inf


def _described(rows: RawRows, columns: Columns, table: Table) -> ColumnUse:
    fields: dict[str, list[str]] = {}
    for field, held_in in columns.fields.items():
        origins = [origin for column in held_in for origin in rows.origin_of(column)]
        fields[FEEDS.get(field, field)] = list(dict.fromkeys([*fields.get(FEEDS.get(field, field), ()), *origins]))
    if "system" in columns.names:  # it is no field, but a model is sent it as the system prompt
        fields["system"] = rows.origin_of("system")
    used = {"system"} | {column for origins in fields.values() for column in origins}
    return ColumnUse(
        format=rows.format,
        header_row=table.header_line or NO_HEADER if table.is_grid else None,
        fields={field: fields[field] for field in (*FIELDS, "system") if field in fields},
        other_columns=[name for name in columns.names if name not in FIELDS and name not in used],
        hints=rows.hints,
    )


def _settle_by_values(rows: RawRows, columns: Columns, header: Collection[str]) -> None:
    """A heading such as 类型, 来源 or Source can mean anything, so only its values show whether it holds the field."""
    others = [
        column for column in rows.columns if fold(column) not in FIELD_NAMES and column not in columns.mapped.values()
    ]
    held = {column: {fold(str(cell)[:60]) for cell in rows.values(column)} for column in rows.columns}

    def suggest(field: str, column: str) -> None:
        name = plain_name(column) or column
        rows.notes.about_file(
            f"{name!r} seems to hold each case's {field}; to read it so, say {how_to_map(field, name)}"
        )

    for column in others:
        if rows.lacks("task") and held[column] and fold(column) in TASK_HEADINGS:
            suggest("task", column)
    for field, words in (("kind", KIND_NAMES), ("source", SOURCE_NAMES)):
        # In English, `positive` and `negative` are more often the labels of a sentiment.
        found = [each for each in others if held[each] <= words.keys() and not held[each] <= {"positive", "negative"}]
        named = [each for each in found if field == "kind" and fold(each) in KIND_HEADINGS and each in header]
        if rows.lacks(field) and named:
            columns.assign(field, named[0])  # unread, a case that must be declined would be scored as one to answer
        for column in found if rows.lacks(field) else ():
            suggest(field, column)
    if "source" not in columns.mapped and (source := rows.column_of("source")):
        unknown = [word for word in held[source] - {""} if word not in SOURCE_NAMES]
        if any(not get_close_matches(word, SOURCE_NAMES, 1, MISSPELT) for word in unknown):
            columns.assign("source", "")
            kept = "original_source" if source == "source" else source
            rows.notes.about_file(
                f"{source!r} does not say how each case was made, so it was kept as the column {kept!r}; "
                f"to turn off this warning, say {how_to_map('source')}"
            )
