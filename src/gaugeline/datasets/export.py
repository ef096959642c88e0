"""Writes cases to a file that imports as the same cases."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from gaugeline.core.case import FIELDS, Case
from gaugeline.core.jsonio import Json
from gaugeline.datasets.headings import heading
from gaugeline.datasets.images import BLOB
from gaugeline.datasets.values import CELL_READERS, ROUNDED_ID
from gaugeline.tables.json_text import write_json
from gaugeline.tables.writing import TABLE_SUFFIXES, check_suffix, replacing, write_table
from gaugeline.tables.yaml_text import yaml_item

SUFFIXES = (".jsonl", ".json", ".yaml", ".yml", *TABLE_SUFFIXES)


def export_cases(
    cases: Callable[[], Iterator[Case]], columns: list[str], path: Path, load_blob: Callable[[str], bytes]
) -> None:
    """By the name's ending. The file is written whole or not at all."""
    check_suffix(path, SUFFIXES)
    rows = (_with_images(case, load_blob) for case in cases())
    if path.suffix.lower() in TABLE_SUFFIXES:
        encoded = _encoded(cases(), columns)
        header = [heading(name, encoded=as_json) for name, as_json in encoded.items()]
        write_table(path, header, ([_cell(name, row.get(name), encoded[name]) for name in encoded] for row in rows))
        return
    key = cache(heading)
    named = ({key(name): value for name, value in row.items()} for row in rows)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_text(named, path.suffix.lower()))


def _text(rows: Iterable[Json], suffix: str) -> Iterator[str]:
    if suffix == ".jsonl":
        yield from (write_json(row) + "\n" for row in rows)
    elif suffix == ".json":
        yield "["
        yield from (f"{',' if position else ''}\n{write_json(row)}" for position, row in enumerate(rows))
        yield "\n]\n"
    else:
        yield from map(yaml_item, rows)


def _with_images(case: Case, load_blob: Callable[[str], bytes]) -> Json:
    images = [load_blob(each.removeprefix(BLOB)).decode() if each.startswith(BLOB) else each for each in case.images]
    return case.fields | {"images": images} if images else case.fields


def _encoded(cases: Iterable[Case], columns: list[str]) -> dict[str, bool]:
    """For each column, whether it needs JSON cells because plain ones would come back changed."""
    encoded = dict.fromkeys(["id", *columns, "input"], False)
    for case in cases:
        for name, value in case.fields.items():
            encoded[name] = encoded.get(name) or _is_fragile(name, value)
    return encoded


def _is_fragile(name: str, value: Any) -> bool:
    if not isinstance(value, str):
        return name not in FIELDS
    # A byte order mark is dropped at the start of a line, and so is a row that repeats the header.
    return "\ufeff" in value or (name == "id" and (value == "id" or bool(ROUNDED_ID.fullmatch(value))))


def _cell(name: str, value: Any, encoded: bool) -> str | None:
    if value is None:
        return None
    if encoded or not isinstance(value, str):
        return write_json(value)
    return write_json([value]) if name == "reference" and CELL_READERS[name](value) != value else value
