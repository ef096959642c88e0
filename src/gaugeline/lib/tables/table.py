"""The table that every reader returns, and how the header is found in a grid of cells."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.jsonio import Json

MAX_SHEET_CELLS = 20_000_000  # in the rectangle around its values
MAX_COLUMNS = 1_000
MAX_HEADER_ROW = 1_000

Cell = str | int | float | None  # as a writer takes it
Line = int | str  # or a position in words, such as "item 3"
Row = tuple[Line, Json]  # the line on which it starts, and its values by column
ColumnScorer = Callable[[str], float]  # how strongly the caller expects a column name: 1 for a known one
TIE_BREAK_SCORE = 0.25 / MAX_COLUMNS  # a whole row of such names scores less than one known name
NO_HEADER = 0  # as the header's row


@dataclass(frozen=True, slots=True)
class Table:
    rows: Iterator[Row]
    header: list[str] | None = None  # None where each row names its own columns
    header_line: int | None = None  # None beside a header whose columns are only numbered
    is_grid: bool = False  # whether it is a sheet or a CSV file, whose header could be another row
    typed: bool = False  # whether the format has lists of its own; if not, a list can only be written as text
    around: Json = field(default_factory=dict)  # the other keys of an object that holds the list of rows
    whole: Json | None = None  # the object, if the file is a single one
    notes: list[str] = field(default_factory=list)  # what the reader left out; complete once the rows have been read


@dataclass(frozen=True, slots=True)
class Source:
    """The file that a reader reads, with what its caller expects of it. See `open_table`."""

    path: Path
    known: ColumnScorer
    problems: Problems
    header_row: int | None = None

    def report(self, error: InputError, line: Line) -> None:
        """Collect the error of one row, so that reading can go on."""
        self.problems.add(error, Location(self.path, line))


def check_extent(cells: int, where: Location) -> None:
    if cells > MAX_SHEET_CELLS:
        hint = "Clear stray values far below or to the right of the table, or save it as CSV."
        message = "the sheet spans more than {limit:,} cells"
        raise InputError(message, code="sheet_too_large", limit=MAX_SHEET_CELLS, where=where, hint=hint)


HEADER_SEARCH_ROWS = 30  # rows that are not empty
MIN_SENTENCE_BYTES = 15  # of a cell that is too long to be a heading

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


def find_header(top: Sequence[Cells], known: ColumnScorer, header_row: int | None = None) -> Header | None:
    """Choose the header among `top`, the first rows that are not empty, starting at `header_row` if it is given."""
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
    if not header.known:  # with no known name, a title is recognized by its empty cells
        fullest = max(row.names for row in rows)
        return next(row for row in rows if row.names == fullest or _filled(["index", *row.cells[1:]]) == fullest > 2)
    below = next((row for row in rows if row.line > header.line), None)
    return below if below and _continues(header, below, known) else header


def _candidates(rows: Iterable[Header]) -> Iterator[Header]:
    """Yield the rows that could be the header.

    A title is narrower or emptier than its table, so a data cell that reads "question" does not make its row a header.
    """
    widest = fullest = 0
    for row in rows:
        if len(row.cells) > widest or row.names > fullest or row.known > 1:
            yield row
        widest, fullest = max(widest, len(row.cells)), max(fullest, row.names, _filled(["index", *row.cells[1:]]))


def _continues(header: Header, below: Header, known: ColumnScorer) -> bool:
    """Return whether `below` is the second row of a grouped header, which repeats the merged cells of the first."""
    expected = [(at, cell) for at, cell in enumerate(header.cells) if known(cell) >= 1]
    repeats = bool(expected) and all(below.cells[at : at + 1] == [cell] for at, cell in expected)
    return repeats and below.names > header.names


def _is_a_quiz(rows: Sequence[Header], known: ColumnScorer) -> bool:
    """Return whether every row, even the first, is a question, its options and the letter of one, as in MMLU."""
    first = rows[0].cells
    letters = list("ABCDEFGHIJ"[: max(len(first) - 2, 0)])
    whole = rows[: max(2, len(rows) - 1)]  # the last of a file's first rows may have been cut short
    all_alike = all(len(row.cells) == len(first) and row.cells[-1].strip() in letters for row in whole)
    return len(letters) > 1 and all_alike and not known(first[0])


def _is_bare_pairs(rows: Sequence[Header]) -> bool:
    """Return whether every row, even the first, is a sentence too long for a heading, and one more cell."""
    if len(rows) < 3 or rows[0].known or any(len(row.cells) != 2 for row in rows[:3]):
        return False
    texts = [row.cells[0] for row in rows[:3]]
    are_long = all(len(text.encode(errors="replace")) >= MIN_SENTENCE_BYTES for text in texts)
    return are_long and all(text.rstrip().endswith(tuple("?？.。")) for text in texts)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((column for column, cell in enumerate(cells, 1) if cell.strip()), default=0)]


def _filled(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def check_names(names: Sequence[str], where: Location) -> None:
    if len(names) > MAX_COLUMNS:
        message = "the table has more than {limit:,} columns"
        raise InputError(message, code="too_many_columns", limit=MAX_COLUMNS, where=where)
    for name, count in Counter(names).most_common(1):
        if count > 1:
            message = "{count} columns are called {name!r}"
            hint = "Give each its own name."
            raise InputError(message, code="duplicate_column", count=count, name=name, where=where, hint=hint)


def empty_table(source: Source) -> Table:
    """Return the table of a grid in which no header was found. It is an error if the caller named its row."""
    if source.header_row:
        hint = "Give the number of the row that names the columns, counted from 1."
        message = "row {header_row} is empty, and a header needs names"
        raise InputError(message, code="empty_header_row", header_row=source.header_row, where=source.path, hint=hint)
    return Table(iter(()))


def build_table(header: Header, rows: Iterator[Cells], source: Source) -> Table:
    """Build a table from `rows`, which start at the header's line. A column with no name is named by its number."""
    heading = header.cells if header.numbered else next(rows, (0, []))[1][: len(header.cells)]
    names = [cell.strip() or f"column_{number}" for number, cell in enumerate(heading, 1)]
    check_names(names, Location(source.path, header.line))

    def named() -> Iterator[Row]:
        width = len(names)
        for line, cells in rows:
            if len(cells) > width and not is_empty(cells[width:]):
                message = "the row has {count} cells, and the header names {width}"
                hint = "Name every column, and put double quotes around a cell that holds the separator."
                error = InputError(message, code="too_many_cells", count=len(cells), width=width, hint=hint)
                source.report(error, line)
            elif width == 1 or cells[:width] != heading:  # joined files repeat their header
                yield line, dict(zip(names, cells, strict=False))

    given = [cell.strip() for cell in heading if cell.strip()]
    return Table(named(), given, None if header.numbered else header.line, is_grid=True)
