"""What every reader gives, and the limits that all of them keep."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gaugeline.core.jsonio import Json

MAX_FILE_BYTES = 4 * 2**30
MAX_CELL_CHARACTERS = 32_000_000  # also of one line
MAX_UNPACKED_BYTES = 2**30  # of a workbook or a .gz file
MAX_SHEET_CELLS = 20_000_000  # in the rectangle around its values
MAX_COLUMNS = 1_000
MAX_HEADER_ROW = 1_000

Cell = str | int | float | None  # as a writer takes it
Line = int | str  # or a place in words, such as "item 3"
Row = tuple[Line, Json]  # the line on which it starts, and its values by column
Known = Callable[[str], float]  # how strongly the caller expects a column of this name: 1 if it knows the name
FAINTLY = 0.25 / MAX_COLUMNS  # such names only break ties: a whole row of them weighs less than one known name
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
