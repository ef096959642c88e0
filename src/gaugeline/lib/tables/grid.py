"""From rows of cells, as a spreadsheet has them, to a header and named values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.lib.tables.table import MAX_COLUMNS, NO_HEADER, Known, Row, Table

HEADER_WITHIN = 30  # rows that are not empty
SENTENCE = 15  # bytes, at least

Cells = tuple[int, list[str]]  # with the line on which they start


class Header(NamedTuple):
    line: int  # or, in a table with no header, that of the first row
    cells: list[str]
    known: float  # how many of them the caller expects
    numbered: bool = False  # the table has no header

    @property
    def names(self) -> int:
        return _filled(self.cells)


def is_empty(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def find_header(top: Sequence[Cells], known: Known, header_row: int | None = None) -> Header | None:
    """`top` has the first rows that are not empty, from `header_row` on if that is given."""
    rows = [Header(line, _trimmed(cells), sum(map(known, cells[:MAX_COLUMNS]))) for line, cells in top]
    if not rows:
        return None
    if header_row:
        return rows[0] if rows[0].line == header_row else None
    if header_row == NO_HEADER or _is_a_quiz(rows, known) or _is_bare_pairs(rows):
        width = max(len(row.cells) for row in rows)
        # Its sheet and its separator are preferred to any other that has no known name.
        return Header(rows[0].line, [f"column_{number + 1}" for number in range(width)], 0.5, numbered=True)
    header = max(_candidates(rows), key=lambda row: (row.known, row.names > 1))
    if not header.known:  # with no name to go by, a title is what leaves cells empty
        fullest = max(row.names for row in rows)
        return next(row for row in rows if row.names == fullest or _filled(["index", *row.cells[1:]]) == fullest > 2)
    below = next((row for row in rows if row.line > header.line), None)
    return below if below and _continues(header, below, known) else header


def _candidates(rows: Iterable[Header]) -> Iterator[Header]:
    """A title is narrower or emptier than its table. So a cell of data that reads "question" does not make a header."""
    widest = fullest = 0
    for row in rows:
        if len(row.cells) > widest or row.names > fullest or row.known > 1:
            yield row
        widest, fullest = max(widest, len(row.cells)), max(fullest, row.names, _filled(["index", *row.cells[1:]]))


def _continues(header: Header, below: Header, known: Known) -> bool:
    """Whether it is the second row of a grouped header, in which the merged cells of the first count again."""
    expected = [(at, cell) for at, cell in enumerate(header.cells) if known(cell) >= 1]
    repeats = bool(expected) and all(below.cells[at : at + 1] == [cell] for at, cell in expected)
    return repeats and below.names > header.names


def _is_a_quiz(rows: Sequence[Header], known: Known) -> bool:
    """Whether every row, even the first, is a question, some options and the letter of one, as in MMLU."""
    first = rows[0].cells
    letters = list("ABCDEFGHIJ"[: max(len(first) - 2, 0)])
    whole = rows[: max(2, len(rows) - 1)]  # the last of a file's first rows may have been cut short
    all_alike = all(len(row.cells) == len(first) and row.cells[-1].strip() in letters for row in whole)
    return len(letters) > 1 and all_alike and not known(first[0])


def _is_bare_pairs(rows: Sequence[Header]) -> bool:
    """Whether every row, even the first, is a whole sentence and one more cell. No heading is as long."""
    return (
        len(rows) > 2
        and not rows[0].known
        and all(
            len(row.cells) == 2
            and len(row.cells[0].encode(errors="replace")) >= SENTENCE
            and row.cells[0].rstrip().endswith(tuple("?？.。"))
            for row in rows[:3]
        )
    )


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((column for column, cell in enumerate(cells, 1) if cell.strip()), default=0)]


def _filled(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def no_such_row(header_row: int, path: Path) -> InputError:
    hint = "Give the number of the row that names the columns, counted from 1."
    return InputError(f"row {header_row} is empty, and a header needs names", where=Location(path), hint=hint)


def check_names(names: Sequence[str], where: Location) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the table has more than {MAX_COLUMNS:,} columns", where=where)
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{count} columns are called {name!r}", where=where, hint="Give each its own name.")


def table_under(header: Header, rows: Iterator[Cells], path: Path, problems: Problems) -> Table:
    """`rows` start at the header's line. A column with no name is called by its number."""
    heading = header.cells if header.numbered else next(rows, (0, []))[1][: len(header.cells)]
    names = [cell.strip() or f"column_{number}" for number, cell in enumerate(heading, 1)]
    check_names(names, Location(path, header.line))

    def named() -> Iterator[Row]:
        width = len(names)
        for line, cells in rows:
            if len(cells) > width and not is_empty(cells[width:]):
                message = f"the row has {len(cells)} cells, and the header names {width}"
                hint = "Name every column, and put double quotes around a cell that holds the separator."
                problems.add(InputError(message, hint=hint), Location(path, line))
            elif width == 1 or cells[:width] != heading:  # joined files repeat their header
                yield line, dict(zip(names, cells, strict=False))

    return Table(
        named(),
        [cell.strip() for cell in heading if cell.strip()],
        None if header.numbered else header.line,
        is_grid=True,
    )
