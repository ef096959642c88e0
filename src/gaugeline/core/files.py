"""Opening users' files: paths, size limits, gzip and text encodings."""

import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import TextIOWrapper
from itertools import dropwhile, islice
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from gaugeline.core.errors import GaugelineError, InputError, Location
from gaugeline.core.jsonio import storable

MAX_TEXT_BYTES = 5_000_000  # of a file that is read whole, such as a suite
MAX_FILE_BYTES = 4 * 2**30
MAX_CELL_CHARACTERS = 32_000_000  # also of one line
MAX_UNPACKED_BYTES = 2**30  # of a workbook or a .gz file
ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
SAMPLE_BYTES = 2**16
_RESAVE_HINT = "Save it as UTF-8 (in Excel: CSV UTF-8)."
_BETWEEN_CHARACTERS = re.compile(rb"(?<![\xd8-\xdb])[\0-/]")  # such as a space, and no half of a UTF-16 pair


def expand_user(path: str | Path) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, this takes `~old.csv` for a file's name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def without_folder(path: Path) -> Callable[[str], str]:
    """Return a function for `map_text` that removes the folder of `path` from a text."""
    return lambda text: text.replace(f"{path.parent}{os.sep}", "")


@contextmanager
def hide_folder(path: Path) -> Iterator[None]:
    """Make the block's errors name a temporary file as its user knows it, without the server's folder."""
    try:
        yield
    except GaugelineError as error:
        raise error.map_text(without_folder(path)) from error.__cause__  # which marks a database outage


def _detect_encoding(data: bytes, path: Path) -> str:
    """Return the encoding of a text file's bytes, or raise InputError if none of ENCODINGS fits."""
    from charset_normalizer import from_bytes  # It is slow to import, and `--help` loads this module.

    # With no threshold, every encoding that can read the bytes is a match, the likeliest first.
    # UTF-8 wins wherever it is one: on short text the library's ranking prefers GB18030.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    if not matches:
        message = "the file is not text in UTF-8, UTF-16 or GB18030"
        raise InputError(message, code="unknown_encoding", where=path, hint=_RESAVE_HINT)
    return min(matches, key=lambda match: match.encoding != "utf_8").encoding


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Read a whole text file in any supported encoding."""
    with _read_errors(path):
        if path.stat().st_size > max_bytes:
            message = "the file is over the limit of {limit} MB"
            raise InputError(message, code="text_file_too_large", limit=max_bytes // 1000000, where=path)
        data = path.read_bytes()
    return data.decode(_detect_encoding(data, path)).removeprefix("\ufeff")


def open_bytes(path: Path) -> BinaryIO:
    with _read_errors(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            message = "the file is larger than {limit} GB"
            raise InputError(message, code="file_too_large", limit=MAX_FILE_BYTES >> 30, where=path)
        return path.open("rb")


@contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = "cannot read the file: {cause}"
        raise InputError(message, code="unreadable_file", cause=error.strerror, where=path) from None


def check_unpacked_size(size: int, limit: int, path: Path, hint: str | None = None) -> None:
    """Refuse a compressed file whose content has more than `limit` bytes."""
    if size > limit:
        message = "the file unpacks to more than {limit} GB"
        raise InputError(message, code="unpacked_file_too_large", limit=limit >> 30, where=path, hint=hint)


def open_gzip(file: BinaryIO, path: Path, limit: int) -> BinaryIO:
    """Return the content of a .gz file. It is read through once first, to find damage or excess size early."""
    plain = gzip.GzipFile(fileobj=file)
    try:
        check_unpacked_size(plain.seek(limit + 1), limit, path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError("cannot unzip the file: {cause}", code="invalid_gzip", cause=error, where=path) from None
    plain.seek(0)
    return cast("BinaryIO", plain)


@contextmanager
def open_text(file: BinaryIO, path: Path, newline: str | None = "") -> Iterator[TextIO]:
    """Decode a binary file as a stream, in the encoding that its start suggests."""
    encoding = _detect_encoding(_sample(file), path)
    file.seek(0)
    try:
        with TextIOWrapper(file, encoding, newline=newline) as text:
            yield text
    except UnicodeDecodeError:
        message = "the file starts as {encoding}, and goes on in another encoding"
        name = encoding.replace("_", "-").upper()
        raise InputError(message, code="mixed_encodings", encoding=name, where=path, hint=_RESAVE_HINT) from None


def _sample(file: BinaryIO) -> bytes:
    """Return the first part of a file that is not ASCII, ending on a whole character."""
    blocks = dropwhile(bytes.isascii, iter(partial(file.read, SAMPLE_BYTES), b""))
    sample = [next(blocks, b"")]
    for block in islice(blocks, 4 * MAX_CELL_CHARACTERS // SAMPLE_BYTES):
        if end := _BETWEEN_CHARACTERS.search(block, 1):
            return b"".join([*sample, block[: end.end() // 2 * 2]])
        sample.append(block)
    return b"".join(sample)


def read_lines(text: TextIO, path: Path) -> Iterator[str]:
    """Yield the lines of a file with their endings. Only CR and LF end a line."""
    for number, line in enumerate(iter(partial(text.readline, MAX_CELL_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_CELL_CHARACTERS:
            message = "the line is longer than {limit:,} characters"
            raise InputError(message, code="line_too_long", limit=MAX_CELL_CHARACTERS, where=Location(path, number))
        # Files that were joined have a byte order mark at each seam.
        yield (storable(line) if "\0" in line else line).removeprefix("\ufeff")
