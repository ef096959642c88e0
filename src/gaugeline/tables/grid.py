"""From rows of cells, as a spreadsheet has them, to a header and named values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.tables.table import MAX_COLUMNS, Known, Row, Table

HEADER_WITHIN = 30  # rows that are not empty

Cells = tuple[int, list[str]]  # with the line on which they start


class Header(NamedTuple):
    line: int
    cells: list[str]
    known: int  # how many of them the caller expects

    @property
    def names(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


def is_empty(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def find_header(top: Iterable[Cells], known: Known) -> Header | None:
    """The first row with the most expected names. What is above it is a title."""
    candidates, widest = [], 0
    for line, cells in top:
        width = max((column for column, cell in enumerate(cells, 1) if cell.strip()), default=0)
        expected = sum(1 for cell in cells[:MAX_COLUMNS] if known(cell))
        # A title is narrower than its table. So a cell of data that reads "question" does not make a header.
        if width > widest or expected > 1:
            candidates.append(Header(line, cells[:width], expected))
        widest = max(widest, width)
    return max(candidates, key=lambda header: (header.known, header.names > 1), default=None)


def check_names(names: Sequence[str], where: Location) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the table has more than {MAX_COLUMNS:,} columns", where=where)
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{count} columns are called {name!r}", where=where, hint="Give each its own name.")


def table_under(header: Header, rows: Iterable[Cells], path: Path, problems: Problems) -> Table:
    """`rows` are those below the header. A column with no name is called by its number."""
    names = [cell.strip() or f"column_{number}" for number, cell in enumerate(header.cells, 1)]
    check_names(names, Location(path, header.line))

    def named() -> Iterator[Row]:
        width = len(names)
        for line, cells in rows:
            if len(cells) > width and not is_empty(cells[width:]):
                message = f"the row has {len(cells)} cells, and the header names {width}"
                hint = "Name every column, and put double quotes around a cell that holds the separator."
                problems.add(InputError(message, hint=hint), Location(path, line))
            elif width == 1 or cells[:width] != header.cells:  # joined files repeat their header
                yield line, dict(zip(names, cells, strict=False))

    return Table(named(), [cell.strip() for cell in header.cells if cell.strip()], header.line)
