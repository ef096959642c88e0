"""What a file holds and its cases do not."""

from collections import Counter
from pathlib import Path

from gaugeline.core.errors import Location, counted
from gaugeline.lib.tables.table import Line

MAX_NOTES = 100


class Notes:
    """The same note on many rows makes one warning."""

    def __init__(self, path: Path | str) -> None:
        self.path = path
        self.line: Line | None = None  # of the row that is being read
        self._counts: Counter[str] = Counter()
        self._first: dict[str, Line | None] = {}

    def add(self, note: str) -> None:
        if note not in self._first and len(self._first) >= MAX_NOTES:
            note = "more was left out than can be listed"
        self._first.setdefault(note, self.line)
        self._counts[note] += 1

    def about_file(self, note: str) -> None:
        """A note on the whole file has no line, and no count."""
        if len(self._first) < MAX_NOTES:
            self._first[note], self._counts[note] = None, 1

    def warnings(self) -> list[str]:
        return [
            f"{Location(self.path, self._first[note])}: {note}"
            + (f" (and {counted(count - 1, 'more time')})" if count > 1 else "")
            for note, count in self._counts.items()
        ]
