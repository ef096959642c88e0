"""A .json file. A list is read item by item, so that it can be larger than memory."""

import re
from collections.abc import Iterator
from json import JSONDecodeError
from pathlib import Path
from typing import Any, TextIO

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.json_text import DECODER, checked, json_fault
from gaugeline.lib.tables.records import table_of_list, table_of_object
from gaugeline.lib.tables.table import MAX_CELL_CHARACTERS, Known, Table

BLOCK = 2**18
_SPACE = re.compile(r"[\s\ufeff]*")


def read_json(text: TextIO, path: Path, known: Known, problems: Problems) -> Table:
    source = _Source(text, path)
    if source.peek() == "[":
        return table_of_list(source.items(), path, problems)
    first = [source.value()] if source.peek() else []
    if first and isinstance(first[0][1], dict) and not source.peek():
        return table_of_object(first[0][1], lambda key, index: f"item {index + 1}", path, known, problems)

    def one_after_another() -> Iterator[tuple[int, Any]]:
        yield from first
        while source.peek():
            yield source.value()

    return table_of_list(one_after_another(), path, problems)


class _Source:
    def __init__(self, text: TextIO, path: Path) -> None:
        self._text, self._path = text, path
        self._held, self._at, self._line = "", 0, 1

    def peek(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._held, self._at):
                self._move(space.end())
            if self._at < len(self._held) or not self._more():
                return self._held[self._at : self._at + 1]

    def items(self) -> Iterator[tuple[int, Any]]:
        self._at += 1
        while self.peek() != "]":
            yield self.value()
            if self.peek() == ",":
                self._at += 1
            elif self.peek() != "]":
                raise InputError("not valid JSON: a comma or ] is missing", where=Location(self._path, self._line))
        self._at += 1
        if self.peek():
            raise InputError("not valid JSON: text follows the list", where=Location(self._path, self._line))

    def value(self) -> tuple[int, Any]:
        line = self._line
        while True:
            try:
                value, end = DECODER.raw_decode(self._held, self._at)
                value = checked(value, self._held[self._at : end])
            except JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos > len(self._held) - 20
                if cut_short and self._more():
                    continue
                self._move(error.pos)
                message = f"not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}"
                raise InputError(message, where=Location(self._path, self._line)) from None
            except (InputError, ValueError, RecursionError) as error:
                fault = error if isinstance(error, InputError) else json_fault(error)
                fault.where = Location(self._path, line)
                raise fault from None
            self._move(end)
            return line, value

    def _move(self, to: int) -> None:
        self._line += self._held.count("\n", self._at, to)
        self._at = to

    def _more(self) -> bool:
        size = len(self._held) - self._at
        if size >= MAX_CELL_CHARACTERS:
            message = f"an object is longer than {MAX_CELL_CHARACTERS:,} characters"
            raise InputError(message, where=Location(self._path, self._line), hint="Save the cases as a bare list.")
        if block := self._text.read(min(max(BLOCK, size), MAX_CELL_CHARACTERS - size)):
            self._held, self._at = self._held[self._at :] + block.replace("\0", "\ufffd"), 0
        return bool(block)
