"""From the values of a JSON or YAML file to rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.jsonio import Json
from gaugeline.lib.tables.table import Known, Line, Row, Table

LIST_NAMES = ("tests", "cases", "data", "items", "examples", "samples", "rows", "records")


def table_of_list(items: Iterable[tuple[Line, Any]], path: Path, problems: Problems) -> Table:
    def rows() -> Iterator[Row]:
        for line, item in items:
            if isinstance(item, dict):
                yield line, item
            elif isinstance(item, list):  # as a row with no header
                yield line, {f"column_{number}": cell for number, cell in enumerate(item, 1)}
            elif item is not None:
                hint = 'Each item names its values, as in {"input": "…"}.'
                problems.add(InputError("the item is not an object", hint=hint), Location(path, line))

    return Table(rows(), typed=True)


def table_of_object(
    whole: Json, line_of: Callable[[str, int], Line], path: Path, known: Known, problems: Problems
) -> Table:
    """An object that wraps a list of rows, or is itself the only row."""
    lists = [key for key, value in whole.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    named = [key for key in lists if key.lower() in LIST_NAMES]
    if not named and (not lists or any(known(key) >= 1 for key in whole)):
        return replace(table_of_list([(1, whole)], path, problems), whole=whole)
    key, *others = named or lists

    def items() -> Iterator[tuple[Line, Any]]:
        if others:  # not raised sooner, as the caller may find its own way through `whole`
            message = f"the file has several lists: {', '.join(map(repr, [key, *others]))}"
            raise InputError(message, where=Location(path), hint="Keep one list in a file.")
        yield from ((line_of(key, index), item) for index, item in enumerate(whole[key]))

    around = {other: value for other, value in whole.items() if other != key}
    return Table(table_of_list(items(), path, problems).rows, typed=True, around=around, whole=whole)
