"""Infers missing fields from the column names that public datasets use.

Such a name counts only where the file, `map` and the suite leave the field unset, and each use is reported. Most
of these columns are also kept, so that a template or scorer that reads one by name still finds it.
"""

import re
from collections.abc import Callable
from typing import Any

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, as_text, dumps
from gaugeline.core.messages import N_, msg
from gaugeline.datasets.parsing import names, values
from gaugeline.datasets.parsing.names import FIELD_NAMES, field_for_column, fold, how_to_map
from gaugeline.datasets.parsing.raw_rows import RawRows, is_filled
from gaugeline.datasets.parsing.values import Choices, parse_choices, parse_letters, parse_position, read_list
from gaugeline.lib.tables.cells import parse_structure

_SQL = re.compile(r"\s*\(?(select|with)\s", re.IGNORECASE)
_INSTRUCTION = ("instruction", "指令")

Reader = Callable[[Any, Json], Any]  # makes a field's value from a cell and its row
ChoicesGetter = Callable[[Json], Choices]


def infer_fields(rows: RawRows) -> None:
    """Fill in the input, choices, context, reference and tools, as far as the columns reveal them."""
    _query_as_reference(rows)
    if rows.lacks("input") and len(found := _possible_inputs(rows)) == 1:
        rows.is_benchmark = rows.is_benchmark or not _is_a_log(rows, found[0])
        fill_field(rows, "input", found, keep=fold(found[0]) in rows.reserved)
    _join_instruction(rows)
    if not (asked := rows.column_of("input")):
        return
    # A changed case no longer pairs with earlier runs, so a plain table gets only what its suite would use.
    answers = rows.unused(*names.RIGHT_ANSWER_NAMES, *names.LIKELY_ANSWER_NAMES)
    is_plain = not rows.is_benchmark and not (rows.suite.reads_reference and rows.lacks("reference") and answers)
    options = _infer_choices(rows, asked, add=rows.suite.sends_input or not is_plain)
    if rows.suite.sends_context or not is_plain:
        _infer_context(rows, asked)
    if rows.suite.reads_reference or not is_plain:
        _infer_reference(rows, asked, options)
    if rows.lacks("expected_calls") and (found := rows.unused(*names.EXPECTED_CALLS_NAMES)):
        fill_field(rows, "expected_calls", found[:1])
    found = [column for column in rows.unused(*names.TOOLS_NAMES) if all(map(_describes_tools, rows.values(column)))]
    if found and rows.lacks("tools") and (rows.suite.sends_context or not is_plain):
        fill_field(rows, "tools", found[:1])


def _describes_tools(cell: Any) -> bool:
    tools = parse_structure(cell)
    return isinstance(tools, list) and all(
        isinstance(each, dict) and {"name", "parameters"} <= each.keys() for each in tools
    )


def fill_field(rows: RawRows, field: str, columns: list[str], read: Reader | None = None, *, keep: bool = True) -> None:
    """Fill a field, in each row, from the first of the columns that is not empty."""

    def convert(row: Json) -> list[Json]:
        column = next((column for column in columns if is_filled(row.get(column))), None)
        if column is None or not own_names.isdisjoint(row):
            return [row]
        value = read(row[column], row) if read else row[column]
        # Left beside the reference, such a column would let a recorded target score it against itself.
        if not keep or fold(column) in names.LIKELY_ANSWER_NAMES:
            del row[column]
        return [{field: value} | row if field == "input" else row | {field: value}]

    own_names = {name for name, named in FIELD_NAMES.items() if named == field}
    rows.record(field, *columns)
    for column in rows.origins[field]:
        note = msg("{column!r} was read as the {field}", column=column, field=field)
        if field != "input":
            note = msg("{note}; if it is not, use {how}", note=note, how=how_to_map(field))
        rows.notes.about_file(note)
    rows.convert(convert)


def _possible_inputs(rows: RawRows) -> list[str]:
    if named := [column for column in rows.columns if fold(column) in names.OTHER_INPUT_NAMES]:
        return named
    free = rows.unused(*map(fold, rows.columns))
    texts = [column for column in free if all(isinstance(cell, str) for cell in rows.values(column))]
    worded = [
        column
        for column in texts
        if names.QUESTION_WORD.search(fold(column))
        and not names.QUESTION_METADATA_WORD.search(fold(column))
        and not names.ANSWER_NAMES.search(column)
        and rows.holds_long_text(column)
    ]
    return worded or [column for column in texts if fold(column) in names.PLAIN_TEXT_NAMES]


def _is_a_log(rows: RawRows, asked: str) -> bool:
    """Return whether the file looks like a log of an application's requests and replies."""
    by_input = names.LOGGED_INPUT_NAMES.search(fold(rows.origin_of(asked)[0]))
    return bool(by_input) or any(names.LOG_COLUMNS.fullmatch(fold(column)) for column in rows.columns)


def _query_as_reference(rows: RawRows) -> None:
    """Read a `query` column as the reference if it holds SQL and there is also a question column."""
    has_question = any(fold(column).endswith(("question", "问题")) for column in rows.columns)
    for column in rows.unused("query") if has_question and rows.lacks("reference") else ():
        if all(isinstance(cell, str) and _SQL.match(cell) for cell in rows.values(column)):
            fill_field(rows, "reference", [column], keep=False)


def _join_instruction(rows: RawRows) -> None:
    """Put an instruction column in front of the question, as Alpaca does."""
    inputs = [column for column in rows.columns if field_for_column(column) == "input"]
    inputs.sort(key=lambda column: fold(column) not in _INSTRUCTION)
    if len(inputs) != 2 or fold(inputs[0]) not in _INSTRUCTION or fold(inputs[1]) in _INSTRUCTION:
        return

    def convert(row: Json) -> list[Json]:
        parts = [as_text(row.pop(column, None)) for column in inputs]
        return [{"input": "\n".join(part for part in parts if part.strip())} | row]

    rows.is_benchmark = True
    rows.record("input", *inputs)
    note = msg("{first!r} and {second!r} were joined to make the input", first=inputs[0], second=inputs[1])
    rows.notes.about_file(note)
    rows.convert(convert)


def _infer_context(rows: RawRows, asked: str) -> None:
    answers = (*names.RIGHT_ANSWER_NAMES, *(() if _is_a_log(rows, asked) else names.LIKELY_ANSWER_NAMES))
    is_benchmark = rows.is_benchmark or (rows.lacks("reference") and rows.unused(*answers))
    if_long = rows.unused(*names.LONG_PASSAGE_NAMES, *(names.BENCHMARK_PASSAGE_NAMES if is_benchmark else ()))
    if_long += rows.unused(*rows.shared_texts, *(["text"] if is_benchmark and rows.unused(*answers) else []))
    long = [column for column in dict.fromkeys(if_long) if rows.holds_long_text(column)]
    found = rows.unused(*names.PASSAGE_NAMES) + [column for column in long if not _holds_positions(rows, column)]

    def documents(cell: Any, row: Json) -> list[Any]:
        return [each for column in found for each in read_list(row.get(column), prose=True)]

    if found and rows.lacks("context"):
        rows.is_benchmark = True
        fill_field(rows, "context", found, documents)


def _holds_positions(rows: RawRows, column: str) -> bool:
    """Return whether an `evidence` column holds nested lists of ids, which tell a model nothing."""
    cells = rows.values(column) if fold(column) == "evidence" else []
    return any(isinstance(cell, list) and isinstance(cell[0], list) for cell in cells)


def _infer_choices(rows: RawRows, asked: str, *, add: bool) -> ChoicesGetter | None:
    """Append multiple-choice options to the input, unless it lists them. Return the function that reads them."""
    if not (found := _find_choices(rows)):
        return None
    columns, options_in = found

    def unlisted(row: Json) -> Choices:
        options = options_in(row)
        return {} if not isinstance(row.get(asked), str) or values.lists_choices(options, row[asked]) else options

    def convert(row: Json) -> list[Json]:
        if options := unlisted(row):
            row[asked] = values.append_choices(row[asked], options) if row[asked].strip() else ""
        elif not options_in(row) and any(is_filled(row.get(column)) for column in columns):
            rows.notes.add(msg("{columns!r} holds no options that could be added to the input", columns=columns[0]))
        return [row]

    if any(map(unlisted, rows.sample)):
        rows.is_benchmark = True
        if not add:
            return options_in
        undo = how_to_map("input", rows.origin_of(asked)[0])
        rows.record(asked, asked, *columns)
        listed = ", ".join(map(repr, columns))
        pattern = N_("the options in {listed} were added to the input; to ask without them, use {undo}")
        rows.notes.about_file(msg(pattern, listed=listed, undo=undo))
        rows.convert(convert)
    return options_in


def _find_choices(rows: RawRows) -> tuple[list[str], ChoicesGetter] | None:
    for column in rows.unused(*names.OPTIONS_NAMES):

        def in_cell(row: Json, column: str = column) -> Choices:
            return parse_choices(row.get(column))

        cells = rows.values(column)
        # Candidates, and words between commas, can be anything, so they are options only if an answer picks one.
        bare = any(isinstance(parse_structure(cell), str) and not re.match(r"\W*[Aa]\W", cell) for cell in cells)
        bare = bare or fold(column) in names.CANDIDATES_NAMES
        mostly_options = 2 * sum(len(parse_choices(cell)) > 1 for cell in cells) > len(cells)
        if mostly_options and (not bare or _choice_answer_columns(rows, in_cell)):
            return [column], in_cell
    for series in names.choice_column_groups(rows.columns):

        def in_columns(row: Json, series: list[str] = series) -> Choices:
            return values.label_choices([row.get(column) for column in series])

        # Columns called A or answer1 may equally hold the answers of several systems.
        plain = not re.fullmatch("(ans|answer)?.", fold(series[0])) or (
            len(series) > 2 and _choice_answer_columns(rows, in_columns)
        )
        if plain and len(rows.unused(*map(fold, series))) > 1 and rows.reserved.isdisjoint(map(fold, series)):
            return series, in_columns
    return None


def _choice_answer_columns(rows: RawRows, options_in: ChoicesGetter) -> list[str]:
    """Return the columns whose cells mostly name a choice, by its letter, position or text."""

    def picks(row: Json, column: str) -> bool:
        cell = row[column]
        is_label = bool(parse_letters(cell)) or parse_position(cell) is not None
        return is_label or as_text(cell).strip() in options_in(row).values()

    def mostly_picks(column: str) -> bool:
        answered = [row for row in rows.sample if is_filled(row.get(column))]
        return 2 * sum(picks(row, column) for row in answered) > len(answered)

    own = rows.mapped.get("reference") or rows.column_of("reference")
    others = rows.unused(*names.RIGHT_ANSWER_NAMES, *names.CHOSEN_OPTION_NAMES, *names.LIKELY_ANSWER_NAMES)
    return list(filter(mostly_picks, [own] if own else others))


def _infer_reference(rows: RawRows, asked: str, options_in: ChoicesGetter | None) -> None:
    if not rows.lacks("reference"):
        return
    plainly_right, likely = rows.unused(*names.RIGHT_ANSWER_NAMES), rows.unused(*names.LIKELY_ANSWER_NAMES)
    picking = _choice_answer_columns(rows, options_in) if options_in and (rows.is_benchmark or plainly_right) else []
    scored = [
        each for each in rows.unused(*names.OPTIONS_NAMES) if all(map(values.letters_by_score, rows.values(each)))
    ]
    if options_in and picking:
        # In a file of mixed questions, those with no options have their answer in another column.
        picked = [row for row in rows.sample if is_filled(row.get(picking[0]))]
        rest = [column for column in likely if not any(is_filled(row.get(column)) for row in picked)]
        fill_field(rows, "reference", picking[:1] + rest[:1], _choice_reader(rows, picking[0], options_in))
    elif scored:
        fill_field(rows, "reference", scored[:1], lambda cell, row: values.letters_by_score(cell))
    elif found := plainly_right or (likely if _answer_is_reference(rows, asked, likely) else []):
        fill_field(rows, "reference", found[:1], lambda cell, row: _normalize_answers(cell, rows))
    elif series := _numbered_answers(rows):
        fill_field(rows, "reference", series, lambda cell, row: [row.get(column) for column in series])
    elif fold(rows.origin_of(asked)[0]) in names.PLAIN_TEXT_NAMES and (found := rows.unused("label")):
        fill_field(rows, "reference", found)  # texts to classify


def _numbered_answers(rows: RawRows) -> list[str]:
    """Return the columns of several acceptable answers, such as `best_answer1` and `best_answer2`."""
    stems = {column: fold(column).rstrip("0123456789") for column in rows.unused(*map(fold, rows.columns))}
    known = {*names.RIGHT_ANSWER_NAMES, *(name for name, field in FIELD_NAMES.items() if field == "reference")}
    right = [column for column, stem in stems.items() if stem in known]
    return [column for column in right if stems[column] == stems[right[0]]]


def _answer_is_reference(rows: RawRows, asked: str, likely: list[str]) -> bool:
    """Return whether `answer` holds the right answer. In a log, it is usually what the application said."""
    is_read = bool(rows.reserved.intersection(names.LIKELY_ANSWER_NAMES, map(fold, rows.columns)))
    if not likely or is_read:  # beside a column that the suite reads, a second such name proves nothing
        return bool(likely) and rows.is_benchmark
    if rows.is_benchmark or not _is_a_log(rows, asked):
        return True
    if asked == "input":
        return False
    several = all(isinstance(cell, list) for cell in rows.values(likely[0]))
    others = [fold(column) for column in rows.columns if column != likely[0]]
    return several or any(map(names.BENCHMARK_COLUMN_WORD.search, others))


def _normalize_answers(cell: Any, rows: RawRows) -> Any:
    """Reduce SQuAD's answer spans to their texts, and decide whether a list is one answer or alternatives."""
    match parsed := parse_structure(cell):
        case {"text": texts, "answer_start": _}:
            return list(dict.fromkeys(map(values.read_text, texts))) if isinstance(texts, list) else texts
        case [{"text": _, "answer_start": _}, *_] if all(isinstance(span, dict) for span in parsed):
            return list(dict.fromkeys(as_text(span.get("text")) for span in parsed))
        case [list(spellings)] if parsed is cell and all(isinstance(each, str) for each in spellings):
            rows.notes.add(msg("a list within a list of answers was read as alternatives, so any one of them is right"))
            return spellings
        case [_, _, *_] if letters := parse_letters(parsed):
            rows.notes.add(msg("a list of letters was read as one answer, which needs all of them"))
            return letters
        case [_, _, *_] if parsed is cell and not all(isinstance(item, str) for item in parsed):
            rows.notes.add(msg("a list of numbers, lists or objects was read as one answer, in JSON"))
            return dumps(parsed)
        case [_, _, *_] if parsed is cell or not rows.table.typed:
            rows.notes.about_file(msg("a list of answers was read as alternatives, so any one of them is right"))
    return cell


def _choice_reader(rows: RawRows, column: str, options_in: ChoicesGetter) -> Reader:
    """Return a function that reads the reference as letters, or as the choice's text if the file has that."""
    answered = [(row[column], options_in(row)) for row in rows.sample if is_filled(row.get(column))]
    answered = [(cell, options) for cell, options in answered if options]
    by_text = all(isinstance(cell, str) and cell.strip() in options.values() for cell, options in answered)
    positions = [(parse_position(cell), len(options)) for cell, options in answered if as_text(cell) not in options]
    start = None
    if positions and not by_text and all(at is not None and at <= count for at, count in positions):
        lowest, past_the_end = any(at == 0 for at, _ in positions), any(at == count for at, count in positions)
        if lowest and past_the_end:
            hint = msg("Give letters instead, or use {value}.", value=how_to_map("reference"))
            message = "{column!r} counts some options from 0 and others from 1"
            raise InputError(message, code="mixed_choice_numbering", column=column, hint=hint)
        start = int(past_the_end)
        doubt = "" if lowest or past_the_end else msg(", which the first rows do not confirm")
        pattern = N_("{column!r} was read as the position of the right option, counted from {start}{doubt}")
        rows.notes.about_file(msg(pattern, column=column, start=start, doubt=doubt))

    def read(cell: Any, row: Json) -> Any:
        labels = list(options_in(row))
        if start is None or not labels:
            return cell if by_text or not labels else parse_letters(cell) or cell
        if (at := parse_position(cell)) is None or not 0 <= at - start < 26 or chr(65 + at - start) not in labels:
            message = "{column!r} is {cell}, which is no option when they count from {start}"
            raise InputError(message, code="choice_out_of_range", column=column, cell=as_text(cell)[:20], start=start)
        return chr(65 + at - start)

    return read
