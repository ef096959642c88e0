"""Inspect's .eval logs: a ZIP archive with a JSON file for each sample."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from gaugeline.core.errors import InputError, Location
from gaugeline.core.json_text import parse_json
from gaugeline.lib.tables.table import MAX_CELL_CHARACTERS, MAX_UNPACKED_BYTES, Row, Table

_SAMPLE = re.compile(r"samples/.+\.json")
_CONVERT = "Save it as JSON: inspect log convert FILE --to json --output-dir FOLDER"


def read_inspect_log(file: BinaryIO, path: Path) -> Table:
    with _log_errors(Location(path)):
        archive = ZipFile(file)
    # A sample that was written again is in the archive twice, and the later one counts.
    parts = {part.filename: part for part in archive.infolist() if _SAMPLE.fullmatch(part.filename)}
    if sum(part.file_size for part in parts.values()) > MAX_UNPACKED_BYTES:
        raise InputError(f"the log unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB", where=Location(path))

    def rows() -> Iterator[Row]:
        for name, part in parts.items():
            with _log_errors(Location(path, name)):
                if part.file_size > MAX_CELL_CHARACTERS:
                    raise InputError(f"the sample is longer than {MAX_CELL_CHARACTERS:,} characters")
                if not isinstance(sample := parse_json(archive.read(part).decode()), dict):
                    raise InputError("the sample is not an object")
            yield name, sample

    return Table(rows(), typed=True)


@contextmanager
def _log_errors(where: Location) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.where = where
        raise
    except NotImplementedError:
        message = "the log is compressed with Zstandard, which only Python 3.14 and later can read"
        raise InputError(message, where=where, hint=_CONVERT) from None
    except (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise InputError("the file is damaged, or is not a log of Inspect", where=where, hint=_CONVERT) from None
