"""Reads and checks a file of cases, and stores nothing."""

from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.datasets.columns import Columns
from gaugeline.datasets.formats import in_our_terms
from gaugeline.datasets.images import with_blobs
from gaugeline.datasets.notes import Notes
from gaugeline.datasets.rows import read_cases
from gaugeline.datasets.spool import Spool
from gaugeline.tables.reading import open_table


@dataclass(frozen=True, slots=True)
class ReadFile:
    """Closing the spool frees everything."""

    spool: Spool
    columns: list[str]
    warnings: list[str]  # what the file holds and the cases do not

    def blobs(self) -> Iterator[tuple[str, bytes]]:
        """The digest and data URL of each image, one at a time."""
        for file in self.spool.blobs.iterdir():
            yield file.name, file.read_bytes()


def read_file(path: Path, mapping: Mapping[str, str], sheet: str | None, outside: Container[str] = ()) -> ReadFile:
    columns, problems, notes = Columns(mapping), Problems(), Notes(path)
    with ExitStack() as on_failure:
        spool = Spool(path)
        on_failure.callback(spool.close)
        with problems.caught(), open_table(path, columns.expects, problems, sheet=sheet) as table:
            cases = read_cases(in_our_terms(table, columns.mapped, notes, problems), columns, path, problems)
            spool.fill(with_blobs(cases, path, spool.blobs, problems), problems, outside)
        problems.raise_any()
        if not spool.lines:
            raise InputError("the file has no cases", where=Location(path))
        on_failure.pop_all()
    return ReadFile(spool, columns.names, notes.warnings())
