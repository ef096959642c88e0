"""JSON as users write it: one value, or a file with an object on each line."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.jsonio import Json, storable
from gaugeline.tables.table import MAX_NESTING, Known, Row, Table

_UNSTORABLE_ESCAPE = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")


class Spelled(float):
    """A number that Python would write in another way than the file did, such as 2.50 or 1e3."""

    text: str

    def __str__(self) -> str:
        return self.text


def _number(text: str) -> float | str:
    number = float(text)
    if repr(number) == text:
        return number
    if math.isinf(number):
        return text
    spelled = Spelled(number)
    spelled.text = text
    return spelled


def _constant(text: str) -> str | None:
    return None if text == "NaN" else text  # data frames write NaN for an empty cell


def _object(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the key {key!r} occurs twice in one object")
    return value


_decode = json.JSONDecoder(
    parse_float=_number, parse_constant=_constant, object_pairs_hook=_object, strict=False
).decode


def parse_json(text: str) -> Any:
    """A value that can be stored. Raises InputError, with no place."""
    try:
        value = _decode(text)
        could_be_deep = text.count("[") + text.count("{") > MAX_NESTING
        return cleaned(value) if could_be_deep or _UNSTORABLE_ESCAPE.search(text) else value
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    except ValueError:
        raise InputError("a number has too many digits", hint="Put it in quotes.") from None
    except RecursionError:
        raise _too_deep() from None


def cleaned(value: Any, depth: int = 0) -> Any:
    """Without NUL and lone surrogates, and checked for depth."""
    if isinstance(value, str):
        return storable(value)
    if not isinstance(value, list | dict):
        return value
    if depth == MAX_NESTING:
        raise _too_deep()
    if isinstance(value, list):
        return [cleaned(item, depth + 1) for item in value]
    return {storable(key): cleaned(item, depth + 1) for key, item in value.items()}


def _too_deep() -> InputError:
    return InputError(f"lists and objects are nested more than {MAX_NESTING} deep")


def read_json_lines(lines: Iterable[str], path: Path, known: Known, problems: Problems) -> Table:
    return Table(_rows(lines, path, problems), typed=True)


def _rows(lines: Iterable[str], path: Path, problems: Problems) -> Iterator[Row]:
    one_a_line = "A JSONL file has one whole {…} object on each line."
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
