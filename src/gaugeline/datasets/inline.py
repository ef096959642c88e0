"""Cases that are written in a suite or passed from Python, as a table like that of any file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.jsonio import Json, storable
from gaugeline.lib.tables.python_values import NotJsonError, json_value
from gaugeline.lib.tables.table import Line, Row, Table, check_names


def inline_table(cases: Any, path: Path, lines: Sequence[Line | None], problems: Problems) -> Table:
    """Return the table of a list, a generator, a data frame or a Hugging Face dataset.

    `lines` has the line of each case, if they were written in a file.
    """
    items, header = _items(cases, Location(path))

    def rows() -> Iterator[Row]:
        for index, item in enumerate(items):
            line = (lines[index] or 1) if lines else f"item {index + 1}"
            try:
                yield line, _row(item)
            except InputError as error:
                problems.add(error, Location(path, line))

    if header is None:
        return Table(rows(), typed=True)
    # A frame that was read from a sheet has its lists as text, as the sheet had.
    held = list(rows())
    typed = any(isinstance(cell, list | dict) for _, row in held for cell in row.values())
    return Table(iter(held), header, typed=typed)


def _items(cases: Any, where: Location) -> tuple[Iterable[Any], list[str] | None]:
    """Return the rows and, of a data frame, the column names. No library is imported for this."""
    if hasattr(cases, "itertuples"):  # pandas
        frame = cases.reset_index() if any(cases.index.names) and cases.index.name not in cases.columns else cases
        check_names(header := [str(name).strip() for name in frame.columns], where)
        # One empty cell makes a column of whole numbers floats, and the reference 3 would be "3.0".
        cells = frame.convert_dtypes().itertuples(index=False, name=None)
        return (dict(zip(header, row, strict=True)) for row in cells), header
    if hasattr(cases, "lazy") and hasattr(cases, "with_columns"):  # Polars
        frame = cases.lazy().collect()
        return _with_short_floats(frame.to_dicts(), frame.schema.items()), list(frame.columns)
    if hasattr(cases, "to_pylist") and hasattr(cases, "num_rows"):  # Arrow
        return _with_short_floats(cases.to_pylist(), ((each.name, each.type) for each in cases.schema)), None
    # Hugging Face. `to_list` leaves pictures undecoded, but would skip the function of `with_transform`.
    if hasattr(cases, "to_list") and hasattr(cases, "num_rows") and cases.format["type"] != "custom":
        return _with_short_floats(cases.to_list(), ((each.name, each.type) for each in cases.data.schema)), None
    if isinstance(cases, Iterable) and not isinstance(cases, str | bytes | Mapping):
        return cases, None
    message = "the cases should be a list, a generator or a data frame, not {kind}"
    hint = (
        'Put one case in a list. Of a dataset with several splits, take one, as in `dataset["test"]`. For some of its'
        " rows, use `dataset.select(range(10))`, not a slice."
    )
    kind, is_mapping = type(cases).__name__, isinstance(cases, Mapping)
    raise InputError(message, code="invalid_cases_argument", kind=kind, where=where, hint=hint if is_mapping else None)


def _with_short_floats(rows: list[Json], types: Iterable[tuple[str, object]]) -> list[Json]:
    """Give the values of 32-bit columns the digits that they were written with, or 0.1 would be 0.10000000149."""
    import numpy as np

    for name in (name for name, kind in types if str(kind) in ("float", "Float32")):  # Arrow's name, and Polars'
        for row in (row for row in rows if row[name] is not None):
            row[name] = np.float32(row[name])
    return rows


def _row(item: Any) -> dict[str, Any]:
    if isinstance(item, str):
        return {"input": storable(item)}
    if isinstance(row := _json_value(item._asdict() if hasattr(item, "_asdict") else item), dict):
        return row
    hint = "Name its values, as in {example}."
    example = '{"input": "…", "reference": "…"}'
    message = "a case should be a dict, a Case or a question, not {kind}"
    raise InputError(message, code="invalid_case_item", kind=type(item).__name__, hint=hint, example=example)


def _json_value(value: Any) -> Any:
    try:
        return json_value(value)
    except NotJsonError as error:
        message = "a case should hold only text, numbers, dates, lists and dicts, not {kind}"
        raise InputError(message, code="case_value_not_json", kind=error.kind) from None
