"""Reads YAML into plain data, with the line of every key."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import charset_normalizer
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from gaugeline.core.errors import InputError, Location

MAX_BYTES = 5_000_000
MAX_VALUES = 200_000  # counted with aliases expanded, so that a tiny file cannot fill the memory
MAX_DEPTH = 50

KeyPath = tuple[str | int, ...]
Rewrite = Callable[[str, KeyPath, Location], str]


class TypedInt(int):
    """A number that remembers its spelling, so that `007` can stay `007` where text is wanted."""

    typed: str


class TypedFloat(float):
    typed: str


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"the file is over the limit of {max_bytes // 1_000_000} MB", where=Location(path))
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", where=Location(path)) from None
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "gb18030", "cp1252"]).best()
    if match is None:
        raise InputError("cannot tell the file's encoding", where=Location(path), hint="Save it as UTF-8.")
    return str(match)


class YamlFile:
    """`rewrite` may change each text value before it is typed."""

    def __init__(self, path: Path, rewrite: Rewrite | None = None) -> None:
        self.path = path
        self.places: dict[KeyPath, Location] = {(): Location(path, 1)}
        self._rewrite = rewrite
        self._values = 0
        self._yaml = YAML(typ="safe", pure=True)
        try:
            root = self._yaml.compose(read_text(path))
            self.data = None if root is None else self._plain(root, ())
        except MarkedYAMLError as error:
            raise InputError(
                f"not valid YAML: {error.problem}",
                where=Location(path, error.problem_mark.line + 1),
                hint="Indent with spaces, and put quotes around text that holds a colon or braces.",
            ) from None
        except (YAMLError, RecursionError) as error:
            raise InputError(f"not valid YAML: {str(error).splitlines()[0]}", where=Location(path)) from None

    def _place(self, node: Node) -> Location:
        return Location(self.path, node.start_mark.line + 1)

    def _plain(self, node: Node, keys: KeyPath) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or len(keys) > MAX_DEPTH:
            raise InputError(
                f"over the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels of nesting", where=self._place(node)
            )
        if isinstance(node, MappingNode):
            return self._mapping(node, keys)
        if isinstance(node, SequenceNode):
            self.places.update({(*keys, index): self._place(item) for index, item in enumerate(node.value)})
            return [self._plain(item, (*keys, index)) for index, item in enumerate(node.value)]
        return self._scalar(node, keys)

    def _mapping(self, node: MappingNode, keys: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                hint = 'Put quotes around a template, as in "{{ input }}".'
                raise InputError("a key must be plain text", where=self._place(key), hint=hint)
            if key.value in own:
                raise InputError(f"the key {key.value!r} stands twice", where=self._place(key))
            if key.value != "<<":
                self.places[(*keys, key.value)] = self._place(key)
                own[key.value] = self._plain(value, (*keys, key.value))
                continue
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                if not isinstance(source, MappingNode) or source is node:
                    raise InputError("'<<' must name another mapping", where=self._place(key))
                merged = self._plain(source, keys) | merged
        return merged | own

    def _scalar(self, node: Node, keys: KeyPath) -> Any:
        text = self._rewrite(node.value, keys, self._place(node)) if self._rewrite else node.value
        if getattr(node, "style", None) or (str(node.tag).endswith(":str") and text == node.value):
            return text
        tag = self._yaml.resolver.resolve(ScalarNode, text, (True, False))
        kind = str(tag).rpartition(":")[2]
        if kind not in ("int", "float", "bool", "null"):
            return text  # dates stay as typed
        try:
            value = self._yaml.constructor.construct_object(ScalarNode(tag, text))
        except ValueError:
            return text
        if kind in ("int", "float") and str(value) != text:
            value = (TypedInt if kind == "int" else TypedFloat)(value)
            value.typed = text
        return value
