"""Decides what the columns of a file mean: by its format, its nesting, and the names and values of its columns."""

from collections.abc import Iterable, Mapping

from gaugeline.core.case import FIELDS
from gaugeline.core.errors import InputError, Problems
from gaugeline.core.jsonio import Json
from gaugeline.datasets import names
from gaugeline.datasets.formats import convert_format
from gaugeline.datasets.inferring import infer_fields
from gaugeline.datasets.names import FIELD_NAMES, fold, how_to_map
from gaugeline.datasets.nesting import as_one_row, unnest
from gaugeline.datasets.notes import Notes
from gaugeline.datasets.promptfoo import from_promptfoo, is_promptfoo
from gaugeline.datasets.raw_rows import NO_SUITE, RawRows, SuiteUse
from gaugeline.lib.tables.table import Table


def interpret(table: Table, mapped: Mapping[str, str], suite: SuiteUse, notes: Notes, problems: Problems) -> RawRows:
    """With `input` mapped, the user has taken over: no format but promptfoo's applies, and no field is inferred."""
    rows = RawRows(as_one_row(table, mapped), mapped, suite, notes, problems)
    if not rows.sample:
        return rows
    if is_promptfoo(rows.first, rows.table.around):
        rows.format = "promptfoo"
        rows.convert(from_promptfoo(rows.table.around, mapped, notes))
        unnest(rows)
        return rows
    automatic, around = "input" not in mapped, rows.table.around
    if automatic:
        convert_format(rows)
    if not rows.format or any("." in column or "[" in column for column in mapped.values()):
        unnest(rows)
    if automatic and not rows.format and rows.sample:
        convert_format(rows)
    if automatic:
        infer_fields(rows)
    _point_out_unused(rows)
    if around:
        left_out = ", ".join(repr(key[:40]) for key in list(around)[:20])
        rows.hints.append(f"what is outside the list of cases was left out: {left_out}")
    return rows


def _point_out_unused(rows: RawRows) -> None:
    """No list of names is complete, so this goes by what the cases lack and by what the other columns hold."""
    used = {*rows.mapped.values(), *(column for columns in rows.origins.values() for column in columns), "system"}
    others = [each for each in rows.columns if each not in used and fold(each) not in FIELD_NAMES and rows.values(each)]
    if others and all(map(rows.lacks, ("reference", "expected_calls", "checks"))):
        guesses = rows.unused(*names.RIGHT_ANSWER_NAMES, *names.LIKELY_ANSWER_NAMES, *names.POSSIBLE_ANSWER_NAMES)
        holder, column = (repr(guesses[0]), guesses[0]) if guesses else ("a column", "COLUMN")
        rows.hints.append(f"the cases have no reference; if {holder} holds it, say {how_to_map('reference', column)}")
    options = [column for series in names.option_series(others) for column in series]
    if rows.format == "MMLU":  # its other columns are copies of the options
        return
    parts = [
        column
        for column in others
        if column in options
        or fold(column) in (*names.QUESTION_PART_NAMES, *names.OPTIONS_NAMES, *names.PASSAGE_NAMES)
        or (
            rows.holds_long_text(column)
            and not names.ANSWER_NAMES.search(column)
            and not names.BESIDE_A_RIGHT_ANSWER.search(fold(column))
        )
    ]
    if parts:
        rows.hints.append(
            f"the text in {', '.join(repr(column[:40]) for column in parts[:10])} is not sent with the question; "
            f"if it belongs there, name it in a prompt or say {how_to_map('context', 'COLUMN')}"
        )


def columns_taken_for_fields(cases: Iterable[Json]) -> set[str]:
    """The other columns of these cases that an import would read as part of a field."""
    top = RawRows(Table(enumerate(cases)), {}, NO_SUITE, Notes(""), Problems())
    try:
        rows = interpret(Table(enumerate(map(dict, top.sample)), typed=True), {}, NO_SUITE, Notes(""), Problems())
        taken: Iterable[Iterable[str]] = [*rows.origins.values(), rows.signs]
    except InputError:  # it would even be refused, for what it seems to hold
        taken = [top.columns]
    return set().union(*taken) - set(FIELDS)
