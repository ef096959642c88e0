"""Reads named fields from an answer, as JSON or as lines of `name: value`."""

import re
from collections.abc import Container, Iterator
from typing import Any

from gaugeline.lib.text.conclusions import plain
from gaugeline.lib.text.json_answers import NotJsonError, find_json
from gaugeline.lib.text.labels import label_key
from gaugeline.lib.text.patterns import lazy_re

RECORDS = "records"  # the one field of a form that is a list of objects

_PAIR = lazy_re(r"^[ \t>|*•-]*+(?:\d{1,3}[.、] ?)?([^:|\n]{1,80}+)[:|]([^\n]*+)", re.M)
_ONE_ROW_TABLE = lazy_re(r"^\|(.*)\| *+\n\|[-:| ]++\n\|(.*)\| *+$(?!\n\|)", re.M)
_NEXT_NAME = lazy_re(r"[,;] ?(?=([^:,;\n]{1,80}+):)")


def flattened(data: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    """A field within an object is named `address.city`."""
    for name, value in data.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{above}{name}.")
        else:
            yield f"{above}{name}", value


def read_form(answer: str, names: Container[str] | None = None) -> dict[str, Any]:
    """Raises NotJsonError for broken JSON. `names` holds the `label_key` of those to read from lines."""
    try:
        data = find_json(answer)
    except NotJsonError as error:
        if error.reason != "no_json":
            raise
        data = None
    if isinstance(data, list) and any(isinstance(record, dict) for record in data):
        if len(data) > 1 or (names is not None and RECORDS in names and RECORDS not in data[0]):
            return {RECORDS: data}
        [data] = data
    if isinstance(data, dict):
        return dict(flattened(data))

    def is_wanted(name: str) -> bool:
        return names is None or label_key(name) in names

    text = plain(answer)
    if names is not None and (table := _ONE_ROW_TABLE.search(text)):
        heads, cells = ([cell.strip() for cell in row.split("|")] for row in table.groups())
        if 2 * sum(map(is_wanted, heads)) > len(heads):  # the names run across, not down
            return {name: cell for name, cell in zip(heads, cells, strict=False) if is_wanted(name)}
    lines = _NEXT_NAME.sub(lambda comma: "\n" if is_wanted(comma[1]) else comma[0], text)
    given: dict[str, dict[str, None]] = {}  # a name that comes again with another value has both
    for name, value in _PAIR.findall(lines):
        if is_wanted(name):
            values = given.setdefault(name.strip(), {})
            if value := value.strip(" \t|,;"):
                values[value] = None
    return {name: list(values) if len(values) > 1 else "".join(values) for name, values in given.items()}
