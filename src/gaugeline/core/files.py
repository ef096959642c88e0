"""Paths as users type them."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import TextIOWrapper
from itertools import dropwhile, islice
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from gaugeline.core.errors import InputError, Location
from gaugeline.core.jsonio import storable


def expanded(path: str | Path) -> Path:
    """Unlike `Path.expanduser`, it takes `~old.csv` for a file's name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
RESAVE = "Save it as UTF-8 (in Excel: CSV UTF-8)."


def encoding_of(data: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes  # It is slow to import, and `--help` loads this module.

    # With no threshold, every encoding that can read the bytes is a match, the likeliest first.
    # UTF-8 wins wherever it is one: on short text the library's ranking prefers GB18030.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    if not matches:
        raise InputError("the file is not text in UTF-8, UTF-16 or GB18030", where=Location(path), hint=RESAVE)
    return min(matches, key=lambda match: match.encoding != "utf_8").encoding


MAX_BYTES = 5_000_000


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"the file is over the limit of {max_bytes // 1_000_000} MB", where=Location(path))
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", where=Location(path)) from None
    return data.decode(encoding_of(data, path)).removeprefix("\ufeff")


MAX_FILE_BYTES = 4 * 2**30
MAX_CELL_CHARACTERS = 32_000_000  # also of one line
MAX_UNPACKED_BYTES = 2**30  # of a workbook or a .gz file


SAMPLE_BYTES = 2**16
_BETWEEN_CHARACTERS = re.compile(rb"(?<![\xd8-\xdb])[\0-/]")  # such as a space, and no half of a UTF-16 pair


def open_bytes(path: Path) -> BinaryIO:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is larger than {MAX_FILE_BYTES >> 30} GB", where=Location(path))
        return path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", where=Location(path)) from None


def unzipped(file: BinaryIO, path: Path, limit: int) -> BinaryIO:
    """The content of a .gz file. It is gone through once first, so that damage and size are found before any row."""
    plain = gzip.GzipFile(fileobj=file)
    try:
        if plain.seek(limit + 1) > limit:
            message = f"unzipped, the file is larger than {limit >> 30} GB"
            raise InputError(message, where=Location(path))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot unzip the file: {error}", where=Location(path)) from None
    plain.seek(0)
    return cast("BinaryIO", plain)


@contextmanager
def open_text(file: BinaryIO, path: Path, newline: str | None = "") -> Iterator[TextIO]:
    encoding = encoding_of(_sample(file), path)
    file.seek(0)
    try:
        with TextIOWrapper(file, encoding, newline=newline) as text:
            yield text
    except UnicodeDecodeError:
        message = f"the file starts as {encoding.replace('_', '-').upper()}, and goes on in another encoding"
        raise InputError(message, where=Location(path), hint=RESAVE) from None


def _sample(file: BinaryIO) -> bytes:
    """The first stretch that is more than ASCII, ending on a whole character."""
    blocks = dropwhile(bytes.isascii, iter(partial(file.read, SAMPLE_BYTES), b""))
    sample = [next(blocks, b"")]
    for block in islice(blocks, 4 * MAX_CELL_CHARACTERS // SAMPLE_BYTES):
        if end := _BETWEEN_CHARACTERS.search(block, 1):
            return b"".join([*sample, block[: end.end() // 2 * 2]])
        sample.append(block)
    return b"".join(sample)


def lines_of(text: TextIO, path: Path) -> Iterator[str]:
    """Lines keep their ends. Only CR and LF end one."""
    for number, line in enumerate(iter(partial(text.readline, MAX_CELL_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_CELL_CHARACTERS:
            message = f"the line is longer than {MAX_CELL_CHARACTERS:,} characters"
            raise InputError(message, where=Location(path, number))
        # Files that were joined have a byte order mark at each seam.
        yield (storable(line) if "\0" in line else line).removeprefix("\ufeff")
