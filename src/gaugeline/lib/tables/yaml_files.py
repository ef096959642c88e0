"""Reading and writing YAML. A list is read item by item, and a value is typed only if JSON would write it so."""

import re
from collections.abc import Iterator
from io import SEEK_END
from itertools import chain, islice
from typing import Any, TextIO

import yaml
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import MAX_NESTING, Json, parse_json, sanitize, write_json
from gaugeline.core.yaml_file import MAX_VALUES, KeyPath, NodeConverter, yaml_errors
from gaugeline.lib.tables.json_files import list_rows, table_of_object
from gaugeline.lib.tables.table import Source, Table

MAX_WHOLE_BYTES = 10_000_000  # of a file that is not a list, and so is held in memory

_AS_IN_JSON = re.compile(r"true|false|(0|-?[1-9][0-9]{0,999}|-0(?=[.eE]))(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NOT_PRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def read_yaml(text: TextIO, source: Source) -> Table:
    size = text.seek(0, SEEK_END)  # not the size on disk, which may be that of a .gz file
    text.seek(0)
    nodes = NodeConverter(source.path, _scalar, MAX_VALUES + size, MAX_NESTING)
    items = _items(text, nodes, size)
    top = list(islice(items, 2))
    if len(top) == 1 and top[0][2] and isinstance(top[0][1], dict):
        return table_of_object(top[0][1], lambda *keys: nodes.places[keys].line or 1, source)
    return Table(list_rows(((line, item) for line, item, _ in chain(top, items)), source), typed=True)


def _items(text: TextIO, nodes: NodeConverter, size: int) -> Iterator[tuple[int, Any, bool]]:
    """Yield the line and value of each item, and whether it is a whole document."""
    parser = yaml.CBaseLoader(text)  # 30 times as quick as the parser that reads suites
    anchors: dict[str, Node] = {}

    def item(whole: bool) -> tuple[int, Any, bool]:
        node = _composed(parser, anchors)
        nodes.places.clear()
        return node.start_mark.line + 1, sanitize(nodes.convert(node)), whole

    with yaml_errors(nodes.path, yaml.YAMLError):
        parser.get_event()  # the start of the stream
        while not parser.check_event(yaml.StreamEndEvent):
            parser.get_event()  # the start of a document
            if parser.check_event(yaml.SequenceStartEvent):
                parser.get_event()
                while not parser.check_event(yaml.SequenceEndEvent):
                    yield item(whole=False)
                parser.get_event()
            elif size > MAX_WHOLE_BYTES:
                message = "a YAML file over {limit} MB must be a bare list"
                hint = "JSONL is also quicker to read."
                limit = MAX_WHOLE_BYTES // 10**6
                raise InputError(message, code="yaml_file_too_large", limit=limit, where=nodes.path, hint=hint)
            else:
                yield item(whole=True)
            parser.get_event()  # its end


def _composed(parser: Any, anchors: dict[str, Node]) -> Node:
    """Compose the next node. The parser itself composes only whole documents."""
    event = parser.get_event()
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise yaml.MarkedYAMLError(problem=f"found undefined alias {event.anchor!r}", problem_mark=event.start_mark)
        return anchors[event.anchor]
    node: Node
    if isinstance(event, yaml.ScalarEvent):
        node = ScalarNode(None, event.value, event.start_mark, style=event.style)
    else:
        node = (MappingNode if isinstance(event, yaml.MappingStartEvent) else SequenceNode)(None, [], event.start_mark)
    if event.anchor:
        anchors[event.anchor] = node
    if not isinstance(node, ScalarNode):
        while not isinstance(parser.peek_event(), yaml.CollectionEndEvent):
            first = _composed(parser, anchors)
            node.value.append((first, _composed(parser, anchors)) if isinstance(node, MappingNode) else first)
        parser.get_event()
    return node


def _scalar(node: Node, keys: KeyPath) -> Any:
    if getattr(node, "style", None):
        return node.value
    if node.value in ("", "~", "null"):
        return None
    return parse_json(node.value) if _AS_IN_JSON.fullmatch(node.value) else node.value


def yaml_item(row: Json) -> str:
    """Write a row as an item of a YAML list. Values are written as JSON, so that no YAML reader changes their type."""
    lines = (f"{key if key.isidentifier() else write_json(key)}: {write_json(value)}" for key, value in row.items())
    return "- " + _NOT_PRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", "\n  ".join(lines)) + "\n"
