"""Finds columns that look like part of the question, but that a target is not sent."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json
from gaugeline.datasets.parsing import names
from gaugeline.lib.tables.cells import structure_in
from gaugeline.runs.target import Target

CASES_CHECKED = 200  # for each target, of those that have such a column
WORDS_CHECKED = 50  # of each cell

_NAMES = {*names.OPTIONS_NAMES, *names.PASSAGE_NAMES, *names.LONG_PASSAGE_NAMES, *names.QUESTION_PART_NAMES}


class UnsentColumns:
    """Looks for each column's text in the request, so it does not matter how a prompt or a provider puts it there."""

    def __init__(self) -> None:
        self._checked: Counter[str] = Counter()
        self._unsent: dict[str, dict[str, None]] = defaultdict(dict)  # by target
        self._repeated: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, target: Target, case: Case, request: Json) -> None:
        if self._checked[target.name] == CASES_CHECKED or not (columns := _question_parts(tuple(case.fields))):
            return
        self._checked[target.name] += 1
        # A recorded target is sent nothing, and a function is given the whole case.
        if target.provider.answer_columns() or (asked := target.columns()) is None:
            return
        sent = "\n".join(_texts(request))
        for column in columns:
            if column not in asked:
                if not _is_in(case[column], sent):
                    self._unsent[target.name][column] = None
            elif "input" in asked and names.fold(column) in names.OPTIONS_NAMES and _is_in(case[column], case.input):
                self._repeated[target.name][column] = None

    def warnings(self) -> list[str]:
        unsent = [
            f"target {target!r} is not sent {', '.join(map(repr, columns))}, which may be part of the question; "
            f"to send a column, name it in the prompt or the request, as in {{{{ {next(iter(columns))} }}}}"
            for target, columns in self._unsent.items()
        ]
        return unsent + [
            f"target {target!r} is sent the options twice: the input holds them, and its template adds {column!r}"
            for target, columns in self._repeated.items()
            for column in columns
        ]


@lru_cache(256)
def _question_parts(columns: tuple[str, ...]) -> list[str]:
    options = [column for series in names.choice_column_groups(columns) for column in series]
    return [column for column in columns if column in options or names.fold(column) in _NAMES]


def _is_in(cell: Any, text: str) -> bool:
    words = (word[0] for part in _texts(structure_in(cell)) for word in re.finditer(r"\w+", part))
    return all(word in text for word in islice(words, WORDS_CHECKED))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        scored = isinstance(value, dict) and all(isinstance(item, int | float) for item in value.values())
        for item in value.values() if isinstance(value, dict) and not scored else value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)
