"""Writes cases to a file that can be imported again as the same cases."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from gaugeline.core.case import FIELDS, Case
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, write_json
from gaugeline.datasets.images import BLOB
from gaugeline.datasets.lineage import absolute, content_digest, current_path, exists
from gaugeline.datasets.parsing.names import KIND_HEADINGS, KIND_NAMES, escape_heading, fold, unescape_heading
from gaugeline.datasets.parsing.reader import inferred_columns
from gaugeline.datasets.parsing.values import CELL_READERS, ROUNDED_ID
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.sources import open_file
from gaugeline.db.store import Store
from gaugeline.lib.tables.reading import WORKBOOKS, sheet_names
from gaugeline.lib.tables.writing import TABLE_SUFFIXES, atomic_write, check_suffix, write_table
from gaugeline.lib.tables.yaml_files import yaml_item

SUFFIXES = (".jsonl", ".json", ".yaml", ".yml", *TABLE_SUFFIXES)


def export_cases(
    cases: Callable[[], Iterator[Case]], columns: list[str], path: Path, load_blob: Callable[[str], bytes]
) -> None:
    """Write the cases atomically, in the format that the file's extension names."""
    check_suffix(path, SUFFIXES)
    rows = (_with_images(case, load_blob) for case in cases())
    literal = _literal_columns(cases)
    if path.suffix.lower() in TABLE_SUFFIXES:
        encoded = _json_columns(cases(), columns)
        header = [escape_heading(name, encoded=as_json, literal=name in literal) for name, as_json in encoded.items()]
        write_table(path, header, ([_cell(name, row.get(name), encoded[name]) for name in encoded] for row in rows))
        return
    key = cache(lambda name: escape_heading(name, literal=name in literal))
    named = ({key(name): value for name, value in row.items()} for row in rows)
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_text_chunks(named, path.suffix.lower()))


def _literal_columns(cases: Callable[[], Iterator[Case]]) -> set[str]:
    """Find the columns to escape so that an import infers no field from them. Escaping one may expose another."""
    literal: set[str] = set()
    while True:
        rows = ({escape_heading(name, literal=name in literal): case[name] for name in case} for case in cases())
        if not (taken := {name for name in inferred_columns(rows) if unescape_heading(name) is None} - literal):
            return literal
        literal |= taken


def check_replaceable(path: Path, store: Store) -> None:
    """Refuse to overwrite a spreadsheet or a source file that may hold the only copy of someone's edits."""
    if not (exists(path) and path.is_file() and path.stat().st_size):
        return
    sources = [file for origin in chain(*DatasetQueries.of(store).origins().values()) for file in origin.sources]
    if path.suffix.lower() not in TABLE_SUFFIXES and absolute(path) not in map(current_path, sources):
        return
    with suppress(InputError), open_file(path, store) as old:
        stored = old.spool.digest() in {version.digest for version in DatasetQueries.of(store).versions()}
        # A workbook that a person made may also hold other sheets, colours or comments.
        has_extras = path.suffix.lower() in WORKBOOKS and (
            len(sheet_names(path)) > 1 or content_digest(path) in {file.digest for file in sources}
        )
        if stored and not old.warnings and not has_extras:
            return
    hint = "Name another file, or delete this one."
    message = "the file exists, and may hold changes that were never imported"
    raise InputError(message, code="dataset_export_would_overwrite", where=path, hint=hint)


def _text_chunks(rows: Iterable[Json], suffix: str) -> Iterator[str]:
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


def _json_columns(cases: Iterable[Case], columns: list[str]) -> dict[str, bool]:
    """Return, for each column, whether it needs JSON cells because plain cells would be read back changed."""
    encoded = dict.fromkeys(["id", *columns, "input"], False)
    for case in cases:
        for name, value in case.fields.items():
            encoded[name] = encoded.get(name) or _needs_json(name, value)
    return encoded


@cache
def _may_hold_kinds(name: str) -> bool:
    return fold(name) in KIND_HEADINGS


def _needs_json(name: str, value: Any) -> bool:
    if not isinstance(value, str):
        return name not in FIELDS
    if _may_hold_kinds(name) and fold(value) in KIND_NAMES:
        return True
    # A byte order mark is dropped at the start of a line, and so is a row that repeats the header.
    return "\ufeff" in value or (name == "id" and (value == "id" or bool(ROUNDED_ID.fullmatch(value))))


def _cell(name: str, value: Any, encoded: bool) -> str | None:
    if value is None:
        return None
    if encoded or not isinstance(value, str):
        return write_json(value)
    return write_json([value]) if name == "reference" and CELL_READERS[name](value) != value else value
