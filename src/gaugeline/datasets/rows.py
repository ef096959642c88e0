"""From the rows of a table to the fields of cases."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.json_text import Spelled, parse_json
from gaugeline.core.jsonio import Json
from gaugeline.datasets.columns import Columns, Layout
from gaugeline.datasets.names import LENGTH_LIMIT, MALICIOUS
from gaugeline.datasets.values import CELL_READERS, READERS
from gaugeline.lib.tables.table import Line, Row, Table


def read_cases(table: Table, columns: Columns, path: Path | str, problems: Problems) -> Iterator[Row]:
    """The fields of each good row. A fault in the columns would be one in every row, so it raises InputError."""
    readers = READERS if table.typed else CELL_READERS
    line: Line | None = table.header_line
    any_row = False
    held_back = Problems()  # until some row has an input: if none does, the one fault is the column's name
    try:
        if table.header:
            columns.layout(tuple(table.header))
            columns.check_found(is_grid=table.is_grid)
        for line, row in table.rows:
            any_row = True
            fields = _fields(row, columns.layout(tuple(row)), readers, path, line, problems)
            if not fields:
                continue
            if fields.get("input", "").strip() or fields.get("kind") == "boundary":
                yield line, fields
            else:
                hint = "Delete the row if it is a total or a note. Only a boundary case's input may be empty."
                error = InputError("the case has no input", where=Location(path, line), hint=hint)
                (problems if columns.has_input else held_back).add(error)
        line = None
        if any_row:
            columns.check_found()
    except InputError as fault:
        fault.where = fault.where or Location(path, line)
        raise
    with problems.caught():
        held_back.raise_any()


def _fields(
    row: Json,
    layout: Layout,
    readers: Mapping[str, Callable[[Any], Any]],
    path: Path | str,
    line: Line,
    problems: Problems,
) -> Json | None:
    fields, sound = {}, True
    for column in layout.encoded:
        try:
            row[column] = parse_json(row[column]) if row[column] and isinstance(row[column], str) else row[column]
        except InputError as error:
            problems.add(InputError(f"{column!r} is {error.message}"), Location(path, line))
            return None
    for field, column in layout.fields.items():
        if (cell := row[column]) is not None and cell != "":
            try:
                if value := (READERS if column in layout.encoded else readers)[field](cell):
                    fields[field] = value
            except InputError as error:
                problems.add(InputError(f"{column!r} {error.message}", hint=error.hint), Location(path, line))
                sound = False
    if LENGTH_LIMIT in fields:
        fields["checks"] = fields.get("checks", []) + fields.pop(LENGTH_LIMIT)
    if fields.pop(MALICIOUS, False):
        fields["kind"] = "negative"
    for name, column in layout.others.items():
        if (cell := row[column]) is not None and cell != "":
            fields[name] = str(cell) if type(cell) is Spelled else cell
    return fields if sound else None
