"""Structured values in a case's other columns, which a spreadsheet holds as text."""

from typing import Any

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.lib.tables.cells import SEPARATORS, parse_list_cell


def list_in(case: Case, column: str) -> list[Any]:
    try:
        return parse_list_cell(case.fields.get(column), separators=SEPARATORS)
    except InputError as error:
        raise InputError(f"{column!r} {error.message}", hint=error.hint) from None
