"""A text file as a stream of lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO

from gaugeline.core.errors import InputError, Location
from gaugeline.core.jsonio import storable
from gaugeline.tables.table import MAX_CELL_CHARACTERS, MAX_FILE_BYTES

ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
SAMPLE_BYTES = 2**16
RESAVE = "Save it as UTF-8 (in Excel: CSV UTF-8)."


@contextmanager
def open_lines(path: Path) -> Iterator[Iterator[str]]:
    """Lines keep their ends. Only CR and LF end one."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is larger than {MAX_FILE_BYTES >> 30} GB", where=Location(path))
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", where=Location(path)) from None
    with file:
        if (encoding := _encoding(_sample(file))) is None:
            raise InputError("the file is not text in UTF-8, UTF-16 or GB18030", where=Location(path), hint=RESAVE)
        file.seek(0)
        with TextIOWrapper(file, encoding, newline="") as text:
            yield _lines(text, path)


def _encoding(sample: bytes) -> str | None:
    # Valid UTF-8 is never put to a vote: the library takes short text with accents or symbols for another encoding.
    if sample.decode(errors="replace").encode() == sample:
        return "utf_8"
    from charset_normalizer import from_bytes

    match = from_bytes(sample, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    return None if match is None else match.encoding


def _sample(file: BinaryIO) -> bytes:
    """The first stretch that is more than ASCII, ending on a whole character."""
    for block in iter(partial(file.read, SAMPLE_BYTES), b""):
        if not block.isascii():
            block += file.readline(4 * MAX_CELL_CHARACTERS)
            return block.removesuffix(b"\n") if len(block) % 2 else block  # half of a UTF-16 line end
    return b""


def _lines(text: TextIOWrapper, path: Path) -> Iterator[str]:
    try:
        for number, line in enumerate(iter(partial(text.readline, MAX_CELL_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_CELL_CHARACTERS:
                message = f"the line is longer than {MAX_CELL_CHARACTERS:,} characters"
                raise InputError(message, where=Location(path, number))
            # Files that were joined have a byte order mark at each seam.
            yield (storable(line) if "\0" in line else line).removeprefix("\ufeff")
    except UnicodeError:
        message = f"the file starts as {text.encoding.replace('_', '-').upper()}, and goes on in another encoding"
        raise InputError(message, where=Location(path), hint=RESAVE) from None
