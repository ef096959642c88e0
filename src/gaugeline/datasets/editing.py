"""From what was typed for one case to the case, by the rules of an import."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gaugeline.core.case import FIELDS
from gaugeline.core.errors import InputError, Problems
from gaugeline.core.json_text import parse_json, write_json
from gaugeline.core.jsonio import Json
from gaugeline.datasets.columns import Columns
from gaugeline.datasets.ids import question_id
from gaugeline.datasets.images import with_blobs
from gaugeline.datasets.rows import read_cases
from gaugeline.datasets.values import READERS
from gaugeline.lib.tables.table import Table

_NOWHERE = Path("draft")
_LABELS = ("tags", "failure_modes", "metrics")


def as_cell(name: str, value: Any) -> str:
    """The plainest text that reads as the value again."""
    if value is None or isinstance(value, str):
        return value or ""
    if name in (*_LABELS, "context", "followups") and all(isinstance(item, str) for item in value):
        with suppress(InputError):
            if READERS[name](plain := ", ".join(value)) == value:
                return plain
    return write_json(value)


def edited(before: Json | None, typed: Json, problems: Problems) -> Json:
    """Text is read as a spreadsheet's cell, and anything else as JSON. What was not typed stays exactly as it was."""
    case = dict(before or {})
    given = {name: value for name, value in typed.items() if name in FIELDS and name != "images"}
    row = {"input": case.get("input", ""), "kind": case.get("kind", "")} | given
    table = Table(iter([(1, row)]))
    read = next((fields for _, fields in read_cases(table, Columns({}), _NOWHERE, problems)), None)
    if read is None and not problems:
        problems.add(InputError("the case has no input"))
    for name, value in typed.items():
        case[name] = (read or {}).get(name) if name in given else _other(value, case.get(name))
    case = {name: value for name, value in case.items() if value not in (None, "") and (value or name not in FIELDS)}
    if before and case.get("id") != before["id"]:
        problems.add(InputError("a case keeps its id", hint="Remove it, and add another."))
    return {"id": case.get("id") or question_id(case)} | case


def with_stored_images(images: Any, known: Collection[str], problems: Problems) -> tuple[list[str], dict[str, bytes]]:
    """Each image as a case names it, and the new ones' data by digest. Only those in `known` may be stored ones."""
    listed: list[str] = []
    with problems.caught():
        listed = READERS["images"](images)
    kept = [image for image in listed if image in known]
    with TemporaryDirectory(prefix="gaugeline-") as folder:
        rows = [(1, {"images": [image for image in listed if image not in known]})]
        [(_, fields)] = with_blobs(rows, _NOWHERE, Path(folder), problems, files=False)
        data = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    return (kept, {}) if problems else (kept + fields["images"], data)


def _other(value: Any, was: Any) -> Any:
    """A column that held a number or a list goes on doing so, if the text reads as one."""
    if isinstance(value, str) and not isinstance(was, str | None):
        with suppress(InputError):
            return parse_json(value)
    return value
