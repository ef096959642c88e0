"""Reading a config and the files that it names, with the file and line of every value. No code is ever run."""

import glob
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.files import read_text
from gaugeline.core.jsonio import dumps, loads, parse_json
from gaugeline.core.yaml_file import KeyPath, YamlFile
from gaugeline.lib.tables.reading import open_table

FILE = "file://"
DATA_SUFFIXES = (".yaml", ".yml", ".json")
CODE_SUFFIXES = (".py", ".js", ".cjs", ".mjs", ".ts", ".cts", ".mts", ".go", ".rb", ".sh")
MAX_REFERENCES = 20  # in a chain of `$ref`


class NotConvertibleError(Exception):
    """A part of the config has no equivalent. The text says why, and never quotes a value that could be a key."""


@dataclass(frozen=True)
class Document:
    path: Path
    home: Path  # the config's folder, to which most paths in any of its files are relative
    data: Any
    places: dict[KeyPath, Location]

    @cached_property
    def name(self) -> str:
        return Path(os.path.relpath(self.path, self.home)).as_posix()


@dataclass(frozen=True)
class Node:
    """A value, and where it was written."""

    value: Any
    document: Document
    keys: KeyPath = ()

    @property
    def file(self) -> str:
        return self.document.name

    @property
    def line(self) -> int | str | None:
        keys = self.keys
        while keys not in self.document.places:
            keys = keys[:-1]
        return self.document.places[keys].line

    @property
    def is_file(self) -> bool:
        return isinstance(self.value, str) and self.value.startswith(FILE)

    def __getitem__(self, key: str) -> "Node":
        return self._child(key, self.value[key]) if self.has(key) else replace(self, value=None)

    def has(self, key: str) -> bool:
        return isinstance(self.value, dict) and self.value.get(key) is not None

    def entries(self) -> dict[str, "Node"]:
        return {key: self[key] for key in self.value if self.has(key)} if isinstance(self.value, dict) else {}

    def items(self) -> list["Node"]:
        """Return the items of a list. Any other value is a list of one."""
        if isinstance(self.value, list):
            return [self._child(index, item) for index, item in enumerate(self.value)]
        return [] if self.value is None else [self]

    def _child(self, key: str | int, value: Any) -> "Node":
        keys = (*self.keys, key)
        for _ in range(MAX_REFERENCES):
            # A schema's own references lead to nothing in the config, and stay as they are.
            match value:
                case {"$ref": str(pointer)} if found := _follow(self.document.data, pointer):
                    value, keys = found
                case _:
                    break
        return Node(value, self.document, keys)

    def paths(self) -> list[Path]:
        """Return the files that this path or glob names."""
        name = str(self.value).removeprefix(FILE)
        if any(part.endswith(CODE_SUFFIXES) for part in name.split(":")):
            raise NotConvertibleError("it is computed by code, which is not run")
        if "://" in name:
            raise NotConvertibleError("it is not a local file. Download it, and name that file")
        for folder in (self.document.home, self.document.path.parent):
            names = glob.glob(glob.escape(name), root_dir=folder)  # noqa: PTH207 (the path may be absolute)
            names = names or glob.glob(name, root_dir=folder, recursive=True)  # noqa: PTH207
            if found := [folder / each for each in sorted(names) if (folder / each).is_file()]:
                return found
        raise NotConvertibleError(f"there is no file {name}")

    def open(self, path: Path) -> "Node":
        return read_node(path, self.document.home)

    def loaded(self, depth: int = 0) -> Any:
        """Return the plain value, with the content of each `file://` in place of its name."""
        if depth > MAX_REFERENCES * 3:
            raise NotConvertibleError("it refers to itself")
        if self.is_file:
            path = self.paths()[0]
            return self.open(path).loaded(depth + 1) if path.suffix in DATA_SUFFIXES else read_text(path).strip()
        if isinstance(self.value, dict):
            return {key: self[key].loaded(depth + 1) for key in self.value}
        return [item.loaded(depth + 1) for item in self.items()] if isinstance(self.value, list) else self.value


def _follow(value: Any, pointer: str) -> tuple[Any, KeyPath] | None:
    if not pointer.startswith("#/"):
        return None
    keys: KeyPath = ()
    try:
        for step in pointer[2:].split("/"):
            key = int(step) if isinstance(value, list) else step
            value, keys = value[key], (*keys, key)
    except (LookupError, TypeError, ValueError):
        return None
    return value, keys


def read_node(path: Path, home: Path) -> Node:
    """Read a YAML or JSON file."""
    if path.suffix == ".json" and "\t" in (text := read_text(path)):  # YAML allows no tab, so its lines are lost
        data = parse_json(text)
        return Node(data, Document(path, home, data, {(): Location(path, 1)}))
    file = YamlFile(path)
    data = loads(dumps(file.data))  # plain numbers, without their spelling
    return Node(data, Document(path, home, data, file.places))


def read_rows(path: Path, home: Path) -> list[Node]:
    """Read a CSV file, a workbook or JSON lines."""
    problems = Problems()
    header_row = None if path.suffix == ".jsonl" else 1
    with open_table(path, lambda _: 0, problems, header_row=header_row) as table:
        rows = list(table.rows)
    problems.raise_any()
    places: dict[KeyPath, Location] = {(index,): Location(path, line) for index, (line, _) in enumerate(rows)}
    data = [row for _, row in rows]
    return Node(data, Document(path, home, data, places)).items()


def why(error: NotConvertibleError | InputError) -> str:
    return str(error.message if isinstance(error, InputError) else error)
