"""Reading JSON, JSONL and Inspect's .eval logs, and turning the values of a JSON or YAML file into rows."""

import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import chain, islice
from json import JSONDecodeError
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, TextIO

from gaugeline.core.errors import InputError, Location
from gaugeline.core.files import MAX_CELL_CHARACTERS, MAX_UNPACKED_BYTES, check_unpacked_size
from gaugeline.core.jsonio import DECODER, Json, json_error, parse_json, sanitize_parsed
from gaugeline.core.messages import msg
from gaugeline.lib.tables.table import Line, Row, Source, Table

LIST_NAMES = ("tests", "cases", "data", "items", "examples", "samples", "rows", "records")


def list_rows(items: Iterable[tuple[Line, Any]], source: Source) -> Iterator[Row]:
    """Yield a row for each item of a JSON or YAML list."""
    for line, item in items:
        if isinstance(item, dict):
            yield line, item
        elif isinstance(item, list):  # as a row with no header
            yield line, {f"column_{number}": cell for number, cell in enumerate(item, 1)}
        elif item is not None:
            hint = 'Each item names its values, as in {"input": "…"}.'
            source.report(InputError("the item is not an object", code="item_not_an_object", hint=hint), line)


def table_of_object(whole: Json, line_of: Callable[[str, int], Line], source: Source) -> Table:
    """Build a table from an object that wraps a list of rows, or that is itself the only row."""
    lists = [key for key, value in whole.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    named = [key for key in lists if key.lower() in LIST_NAMES]
    if not named and (not lists or any(source.known(key) >= 1 for key in whole)):
        return Table(iter([(1, whole)]), typed=True, whole=whole)
    key, *others = named or lists

    def items() -> Iterator[tuple[Line, Any]]:
        if others:  # not raised sooner, as the caller may find its own way through `whole`
            message = "the file has several lists: {keys!r:list}"
            hint = "Keep one list in a file."
            raise InputError(message, code="several_lists", keys=[key, *others], where=source.path, hint=hint)
        yield from ((line_of(key, index), item) for index, item in enumerate(whole[key]))

    around = {other: value for other, value in whole.items() if other != key}
    return Table(list_rows(items(), source), typed=True, around=around, whole=whole)


def json_line_rows(lines: Iterable[str], source: Source) -> Iterator[Row]:
    """Yield the rows of a file that has a JSON object on each line."""
    hint = "A JSONL file has one whole {…} object on each line. Other JSON goes in a .json file."
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        try:
            row = parse_json(line)
        except InputError as error:
            if line.strip() in ("[", "{"):
                where = Location(source.path, number)
                raise InputError("the JSON spans lines", code="json_spans_lines", where=where, hint=hint) from None
            source.report(error, number)
            continue
        if isinstance(row, dict):
            yield number, row
        else:
            source.report(InputError("the line is not an object", code="line_not_an_object", hint=hint), number)


BLOCK = 2**18
_SPACE = re.compile(r"[\s\ufeff]*")


def read_json(text: TextIO, source: Source) -> Table:
    """Read a .json file. A list is read item by item, so that it can be larger than memory."""
    stream = _JsonStream(text, source.path)
    if stream.peek() == "[":
        return Table(list_rows(stream.items(), source), typed=True)
    values = stream.values()
    first = list(islice(values, 1))
    if first and isinstance(first[0][1], dict) and not stream.peek():
        return table_of_object(first[0][1], _item_number, source)
    return Table(list_rows(chain(first, values), source), typed=True)


def _item_number(key: str, index: int) -> Line:
    return msg("item {number}", number=index + 1)


class _JsonStream:
    def __init__(self, text: TextIO, path: Path) -> None:
        self._text, self._path = text, path
        self._buffer, self._offset, self._line = "", 0, 1

    def peek(self) -> str:
        """Return the next character that is not a space, or an empty string at the end."""
        while True:
            if space := _SPACE.match(self._buffer, self._offset):
                self._advance(space.end())
            if self._offset < len(self._buffer) or not self._read_more():
                return self._buffer[self._offset : self._offset + 1]

    def values(self) -> Iterator[tuple[int, Any]]:
        """Yield the line and value of each JSON text, where several follow one another."""
        while self.peek():
            yield self.value()

    def items(self) -> Iterator[tuple[int, Any]]:
        self._offset += 1
        while self.peek() != "]":
            yield self.value()
            if self.peek() == ",":
                self._offset += 1
            elif self.peek() != "]":
                raise InputError("not valid JSON: a comma or ] is missing", code="json_list_unclosed", where=self._here)
        self._offset += 1
        if self.peek():
            raise InputError("not valid JSON: text follows the list", code="json_trailing_text", where=self._here)

    def value(self) -> tuple[int, Any]:
        line = self._line
        while True:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._offset)
                value = sanitize_parsed(value, self._buffer[self._offset : end])
            except JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 20
                if cut_short and self._read_more():
                    continue
                self._advance(error.pos)
                cause = error.msg.removesuffix(" at").removesuffix(" starting")
                message = "not valid JSON: {cause}"
                raise InputError(message, code="invalid_json_file", cause=cause, where=self._here) from None
            except (InputError, ValueError, RecursionError) as error:
                problem = error if isinstance(error, InputError) else json_error(error)
                problem.where = self._here
                raise problem from None
            self._advance(end)
            return line, value

    @property
    def _here(self) -> Location:
        return Location(self._path, self._line)

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._offset, to)
        self._offset = to

    def _read_more(self) -> bool:
        size = len(self._buffer) - self._offset
        if size >= MAX_CELL_CHARACTERS:
            message = "an object is longer than {limit:,} characters"
            hint = "Save the cases as a bare list."
            raise InputError(message, code="json_too_long", limit=MAX_CELL_CHARACTERS, where=self._here, hint=hint)
        if block := self._text.read(min(max(BLOCK, size), MAX_CELL_CHARACTERS - size)):
            self._buffer, self._offset = self._buffer[self._offset :] + block.replace("\0", "\ufffd"), 0
        return bool(block)


_SAMPLE = re.compile(r"samples/.+\.json")
_HEADERS = ("header.json", "_journal/start.json")  # an unfinished log has only the second
_CONVERT = "Save it as JSON: inspect log convert FILE --to json --output-dir FOLDER"


def read_inspect_log(file: BinaryIO, path: Path) -> Table:
    """Read an Inspect log, which is a ZIP archive with a JSON file for each sample."""
    zipfile, _ = _zip_modules()
    with _log_errors(Location(path)):
        archive = zipfile.ZipFile(file)
    # A sample that was written again is in the archive twice, and the later one counts.
    parts = {part.filename: part for part in archive.infolist() if _SAMPLE.fullmatch(part.filename)}
    check_unpacked_size(sum(part.file_size for part in parts.values()), MAX_UNPACKED_BYTES, path)

    def read(name: str) -> Json:
        with _log_errors(Location(path, name)):
            if archive.getinfo(name).file_size > MAX_CELL_CHARACTERS:
                message = "the sample is longer than {limit:,} characters"
                raise InputError(message, code="inspect_sample_too_long", limit=MAX_CELL_CHARACTERS)
            if not isinstance(value := parse_json(archive.read(name).decode()), dict):
                raise InputError("the sample is not an object", code="inspect_sample_not_an_object")
            return value

    header = next((read(name) for name in _HEADERS if name in archive.namelist()), {})
    return Table(((name, read(name)) for name in parts), typed=True, around=header)


def _zip_modules() -> tuple[ModuleType, ModuleType]:
    """Return `zipfile` and `zstd`. Inspect compresses with Zstandard, which Python reads only since 3.14."""
    if sys.version_info >= (3, 14):
        return import_module("zipfile"), import_module("compression.zstd")
    return import_module("backports.zstd.zipfile"), import_module("backports.zstd")


@contextmanager
def _log_errors(where: Location) -> Iterator[None]:
    zipfile, zstd = _zip_modules()
    try:
        yield
    except InputError as error:
        error.where = where
        raise
    except (zipfile.BadZipFile, zstd.ZstdError, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        message = "the file is damaged, or is not a log of Inspect"
        raise InputError(message, code="invalid_inspect_log", where=where, hint=_CONVERT) from None
