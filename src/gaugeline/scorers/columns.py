"""Structured values in a case's other columns, which a spreadsheet holds as text."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.text.json_answers import NotJsonError, parse_json

MAX_PYTHON_LIST = 100_000  # characters
_SEPARATORS = re.compile(r"[,;|，；、｜\r\n]")


def list_in(case: Case, column: str) -> list[Any]:
    return as_items(case.fields.get(column), column)


def as_items(value: Any, column: str) -> list[Any]:
    """From a list, one written as JSON or as Python prints it, or texts with separators between them."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [] if value is None else [value]
    cell = value.strip()
    if cell.startswith("["):
        with suppress(NotJsonError):
            return list(parse_json(cell))
        with suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            if len(cell) <= MAX_PYTHON_LIST and not re.search(r"""['"]\s+['"]""", cell):  # Python would join those
                with warnings.catch_warnings(action="ignore"):
                    return list(ast.literal_eval(cell))
        if re.search(r"""['"{]""", cell) or not cell.endswith("]"):
            raise InputError(f"{column!r} is not a valid list", hint='Write it as JSON, as in ["a", "b"].')
        cell = cell[1:-1]
    return [item.strip() for item in _SEPARATORS.split(cell) if item.strip()]
