"""What the sheets of every kind of workbook share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from gaugeline.core.errors import InputError, Location
from gaugeline.lib.tables.table import MAX_SHEET_CELLS

# A row's number and what its cells show. A fault stands in its cell, as it counts only if the cell is in the table.
SheetRow = tuple[int, list[str | InputError]]


class Book(Protocol):
    sheets: dict[str, bool]  # whether each is visible

    def rows(self, name: str) -> Iterator[SheetRow]: ...


class Merge(NamedTuple):
    first_row: int
    last_row: int
    column: int  # the leftmost, counted from 0


def filled_down(rows: Iterable[SheetRow], merges: list[Merge]) -> Iterator[SheetRow]:
    """The rows that are not empty, with a merged cell's value in each row that it spans.

    `merges` is emptied as they come, so a reader may add to it along the way.
    """
    starting: dict[int, list[Merge]] = defaultdict(list)
    spanning: dict[int, tuple[int, str | InputError]] = {}
    for number, cells in rows:
        while merges:
            merge = merges.pop()
            starting[merge.first_row].append(merge)
        if not any(cells):
            continue
        spanning = {column: span for column, span in spanning.items() if span[0] >= number}
        for column, (_, value) in spanning.items():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = value
        for merge in starting.pop(number, ()):
            if merge.column < len(cells):
                spanning[merge.column] = merge.last_row, cells[merge.column]
        yield number, cells


def check_extent(cells: int, where: Location) -> None:
    if cells > MAX_SHEET_CELLS:
        hint = "Clear stray values far below or to the right of the table, or save it as CSV."
        raise InputError(f"the sheet spans more than {MAX_SHEET_CELLS:,} cells", where=where, hint=hint)
