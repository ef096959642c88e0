"""A file with a JSON object on each line."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.json_text import parse_json
from gaugeline.lib.tables.decoding import lines_of
from gaugeline.lib.tables.table import Known, Row, Table


def read_json_lines(text: TextIO, path: Path, known: Known, problems: Problems) -> Table:
    return Table(json_rows(lines_of(text, path), path, problems), typed=True)


def json_rows(lines: Iterable[str], path: Path, problems: Problems) -> Iterator[Row]:
    one_a_line = "A JSONL file has one whole {…} object on each line. Other JSON goes in a .json file."
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        try:
            row = parse_json(line)
        except InputError as error:
            if line.strip() in ("[", "{"):
                raise InputError("the JSON spans lines", where=Location(path, number), hint=one_a_line) from None
            problems.add(error, Location(path, number))
            continue
        if isinstance(row, dict):
            yield number, row
        else:
            problems.add(InputError("the line is not an object", hint=one_a_line), Location(path, number))
