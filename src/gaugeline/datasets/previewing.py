"""What an import would make of a file, and enough of the file to say how else to read it."""

from collections.abc import Container, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, Field

from gaugeline.core.errors import InputError, Problems
from gaugeline.core.jsonio import Json
from gaugeline.datasets.columns import Columns
from gaugeline.datasets.names import FIELD_NAMES, fold
from gaugeline.datasets.reading import ColumnUse
from gaugeline.datasets.sources import open_file
from gaugeline.db.store import Store
from gaugeline.lib.tables.grid import HEADER_WITHIN
from gaugeline.lib.tables.reading import GRIDS, WORKBOOKS, kind_of, open_table
from gaugeline.lib.tables.table import MAX_COLUMNS, NO_HEADER

SHOWN = 5
ROWS_FOR_COLUMNS = 100  # rows of JSON may each have their own


class Preview(BaseModel, arbitrary_types_allowed=True, defer_build=True):
    file: str
    sheets: list[str] = Field(default_factory=list)
    top: dict[int, list[str]] = Field(default_factory=dict)  # by number, the rows that could be the header
    header_row: int | None = None
    columns: list[str] = Field(default_factory=list)  # as the file names them
    named: dict[str, list[str]] = Field(default_factory=dict)  # by field, the columns that bear one of its names
    rows: list[Json] = Field(default_factory=list)  # the first few, as the file has them
    count: int = 0
    read_as: ColumnUse | None = None
    cases: list[Json] = Field(default_factory=list)  # the first few, as they would be stored
    warnings: list[str] = Field(default_factory=list)
    fault: InputError | None = Field(default=None, exclude=True)  # why it cannot be imported so


def preview(
    store: Store,
    path: Path,
    mapping: Mapping[str, str],
    sheet: str | None,
    header_row: int | None,
    outside: Container[str],
) -> Preview:
    seen = Preview(file=path.name)
    with suppress(InputError):  # the whole reading below meets the same fault
        _look_into(seen, path, mapping, sheet, header_row)
    try:
        with open_file(path, None, mapping, sheet, store, outside, header_row=header_row) as dataset:
            seen.count, seen.warnings, seen.read_as = dataset.count, dataset.warnings, dataset.use
            seen.cases = [case.fields for case in islice(dataset.cases(), SHOWN)]
    except InputError as fault:
        seen.fault = fault
    return seen


def _look_into(
    seen: Preview, path: Path, mapping: Mapping[str, str], sheet: str | None, header_row: int | None
) -> None:
    if kind_of(path) in WORKBOOKS:
        from gaugeline.lib.tables.workbook import sheet_names

        seen.sheets = sheet_names(path)
    expects = Columns(mapping).expects
    if kind_of(path) in GRIDS:
        with suppress(InputError), open_table(path, expects, Problems(), sheet=sheet, header_row=NO_HEADER) as table:
            seen.top = {int(line): list(row.values()) for line, row in islice(table.rows, HEADER_WITHIN)}
    with open_table(path, expects, Problems(), sheet=sheet, header_row=header_row) as table:
        seen.header_row = table.header_line or NO_HEADER if table.is_grid else None
        rows = [row for _, row in islice(table.rows, ROWS_FOR_COLUMNS)]
    seen.rows = rows[:SHOWN]
    seen.columns = list(dict.fromkeys([*(table.header or ()), *(name for row in rows for name in row)]))[:MAX_COLUMNS]
    for column in seen.columns:
        if field := FIELD_NAMES.get(fold(column)):
            seen.named.setdefault(field, []).append(column)
