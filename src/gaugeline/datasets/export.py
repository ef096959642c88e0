"""Writes cases to a file that imports as the same cases."""

from collections.abc import Callable, Iterator
from pathlib import Path

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Location
from gaugeline.core.jsonio import dumps
from gaugeline.tables.writing import replacing


def export_cases(
    cases: Callable[[], Iterator[Case]], columns: list[str], path: Path, load_blob: Callable[[str], bytes]
) -> None:
    if path.suffix.lower() != ".jsonl":
        raise InputError("cannot write this kind of file", where=Location(path), hint="End the name with .jsonl.")
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(dumps(case.fields) + "\n" for case in cases())
