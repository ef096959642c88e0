"""Flattens nested lists of questions into rows, and follows paths such as `data[].qas[].question` in `map`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from gaugeline.core.errors import InputError, Location
from gaugeline.core.files import MAX_UNPACKED_BYTES
from gaugeline.core.jsonio import Json, dumps
from gaugeline.core.messages import msg
from gaugeline.datasets.parsing import names
from gaugeline.datasets.parsing.names import FIELD_NAMES, field_for_column, fold, how_to_map
from gaugeline.datasets.parsing.raw_rows import RawRows, is_filled
from gaugeline.lib.tables.cells import parse_structure
from gaugeline.lib.tables.json_files import LIST_NAMES
from gaugeline.lib.tables.table import Row, Table

EVERY_KEY = "*"
Step = str | int | slice

_BRACKETS = r"\[(?:\*?|-?\d{1,9}|\d{0,9}:\d{0,9})\]"
_PART = re.compile(rf"([^.\[\]]+)((?:{_BRACKETS})*)")
Route = tuple[str, ...]  # the keys that lead to the objects with a question in each
KEY_COLUMN = "key"  # holds the name under which an object of objects kept the question
_SPLITS = {"train", "training", "dev", "val", "valid", "validation", "test"}
_WRAPPERS = {"inputs", "item", "data", "sample"}  # of a single question
_PASSAGES = {*names.PASSAGE_NAMES, *names.LONG_PASSAGE_NAMES, *names.BENCHMARK_PASSAGE_NAMES}
_SHARED_TEXT = re.compile(r"column\d+|text|content|dialog(ue)?|文本|内容")  # beside questions, it is their passage
# Above a list of questions, these cannot belong to each of them.
_PER_QUESTION_NAMES = {*names.RIGHT_ANSWER_NAMES, *names.LIKELY_ANSWER_NAMES, *names.OPTIONS_NAMES}


def parse_path(path: str) -> tuple[Step, ...]:
    """Split a path into steps, or return () if it is not one. `[]` adds no step: a name applies to each item."""
    steps: list[Step] = []
    for part in path.split("."):
        if not (found := _PART.fullmatch(part)):
            return ()
        steps.append(int(found[1]) if steps and re.fullmatch("[0-9]{1,9}", found[1]) else found[1])
        for inside in re.findall(r"\[([^\]*]+)\]", found[2]):
            ends = [int(end) if end else None for end in inside.split(":")]
            steps.append(slice(*ends) if ":" in inside else int(inside))
    return tuple(steps)


def get_path(value: Any, steps: tuple[Step, ...]) -> Any:
    """Follow a path, also into JSON in a cell. Return None if it leads nowhere, and a flat list if it crosses one."""
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    match value := parse_structure(value):
        case dict() if step == EVERY_KEY:
            return _flatten([get_path(item, rest) for item in value.values()])
        case dict():
            return get_path(value.get(str(step)), rest)
        case list() if isinstance(step, str):
            return _flatten([get_path(item, steps) for item in value])
        case list() if isinstance(step, slice) or -len(value) <= int(step) < len(value):
            return get_path(value[step], rest)  # type: ignore[index]
    return None


def _flatten(values: list[Any]) -> list[Any] | None:
    lists = (value if isinstance(value, list) else [value] for value in values if value is not None)
    return [item for items in lists for item in items] or None


def keep_whole_object(table: Table, mapped: Mapping[str, str]) -> Table:
    """Read the file as one row, not as its list, if `map` or the rest of the file describes the questions."""
    if table.whole is None:
        return table
    paths = [steps for column in mapped.values() if len(steps := parse_path(column)) > 1 or column.endswith("]")]
    is_mapped = any(steps and (steps[0] == EVERY_KEY or steps[0] in table.whole) for steps in paths)
    is_named = any(key.lower() in LIST_NAMES for key in table.whole.keys() - table.around.keys())
    has_others = not is_named and any(map(_holds_objects, table.around.values()))
    has_instruction = any(_is_instruction(*entry) for entry in table.around.items())
    if is_mapped or has_others or (has_instruction and any(_routes(table.whole, mapped.get("input")))):
        return replace(table, rows=iter([(1, table.whole)]), around={})
    return table


def unnest(rows: RawRows) -> None:
    """Replace the rows with one row for each nested question, and add a column for each path in `map`."""
    literal = set(map(fold, rows.columns))
    paths = {column: parse_path(column) for column in rows.mapped.values() if fold(column) not in literal}
    paths = {column: steps for column, steps in paths.items() if len(steps) > 1 or (steps and column.endswith("]"))}
    asked = rows.mapped.get("input", "")
    route = _route_of(asked, rows.sample) if asked in paths else _detect_route(rows)
    if route:
        rows.is_benchmark = True
        if asked not in paths:
            rows.notes.about_file(msg("each question in {route!r} was read as a case", route=".".join(route)))
    if route or paths:
        rows.replace(_Flattener(rows, route, paths).flattened(rows.table.rows))


def _detect_route(rows: RawRows) -> Route:
    asked = rows.mapped.get("input")
    if _is_keyed_by_id(rows, asked):
        return (EVERY_KEY,)
    routes = next((found for row in rows.sample if (found := list(_routes(row, asked)))), [])
    if any(_is_question(row, asked) for row in rows.sample):
        routes = [route for route in routes if isinstance(get_path(rows.first, route), list)]
        # In a file that is one object, the text beside a list of questions is an instruction for all of them.
        if asked or rows.first != rows.table.whole or not rows.lacks("reference"):
            if routes:
                note = msg("{route!r} holds further questions, and was kept as a column", route=routes[0][0])
                rows.hints.append(note)
            return ()
    if len(routes) > 1:
        lists = [".".join(route) for route in routes[:20]]
        how = how_to_map("input", f"{lists[0]}[].COLUMN")
        message = "the file has several lists: {names:list}"
        hint = "Choose the one that holds the questions with {value}."
        raise InputError(message, code="several_question_lists", names=map(repr, lists), value=how, hint=hint)
    return routes[0] if routes else ()


def _is_keyed_by_id(rows: RawRows, asked: str | None) -> bool:
    """Return whether each row is one question under a key of its own."""
    inner = [value for row in rows.sample for value in row.values()]
    has_own_keys = len(rows.columns) == len(inner) == len(rows.sample) > 1
    return has_own_keys and all(isinstance(value, dict) and _is_question(value, asked) for value in inner)


def _routes(value: Json, asked: str | None, *, in_a_list: bool = False) -> Iterator[Route]:
    """Yield the key sequences that lead from an object down to questions."""
    found: dict[str, list[Route]] = {}
    for key, child in value.items():
        item = child[0] if _holds_objects(child) else child
        if isinstance(item, dict) and FIELD_NAMES.get(fold(key), "input") == "input":
            listed = in_a_list or item is not child
            found[key] = [()] if _is_question(item, asked) else list(_routes(item, asked, in_a_list=listed))
    ways = list(found.values())
    alike = len(ways) == len(value) > 1 and all(way == ways[0] for way in ways)
    if alike and _SPLITS.isdisjoint(map(fold, value)):  # questions by their ids, or lists by their categories
        yield from ((EVERY_KEY, *way) for way in ways[0])
        return
    for key, tails in found.items():
        # A lone object such as `metadata` may have a `prompt` that is not the question.
        trusted = in_a_list or isinstance(value[key], list) or fold(key) in _WRAPPERS or _is_input_name(key)
        yield from ((key, *tail) for tail in tails if tail or trusted)


def _is_question(row: Json, asked: str | None) -> bool:
    if asked:
        return fold(asked) in map(fold, row)
    return any(
        (_is_input_name(key) or fold(key) in names.CONVERSATION_NAMES)
        and not isinstance(value, dict)
        and not (_holds_objects(value) and _is_question(value[0], None))
        for key, value in row.items()
    )


def _is_input_name(key: str) -> bool:
    return field_for_column(key) == "input" or fold(key) in names.OTHER_INPUT_NAMES


def _is_instruction(key: str, value: Any) -> bool:
    return isinstance(value, str) and FIELD_NAMES.get(fold(key)) == "input"


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _route_of(path: str, sample: list[Json]) -> Route:
    """Return the input's path up to the last list that it passes through."""
    steps, route = parse_path(path), ()
    value: Any = next((row for row in sample if get_path(row, steps) is not None), None)
    for at, step in enumerate(steps):
        if not (isinstance(step, str) and isinstance(value, dict)):
            break
        value = parse_structure(next(iter(value.values()), None) if step == EVERY_KEY else value.get(step))
        goes_through = isinstance(steps[at + 1], str) if at + 1 < len(steps) else path.endswith(("[]", "[*]"))
        if step == EVERY_KEY or (isinstance(value, list) and goes_through):
            route = tuple(map(str, steps[: at + 1]))  # type: ignore[assignment]
        value = parse_structure(value[0]) if isinstance(value, list) and value else value
    return route


class _Flattener:
    """Builds each question's row from its own values and those of the objects around it."""

    def __init__(self, rows: RawRows, route: Route, paths: dict[str, tuple[Step, ...]]) -> None:
        self._rows, self._route, self._paths = rows, route, paths
        self._mapped = set(map(fold, rows.mapped.values()))

    def flattened(self, rows: Iterator[Row]) -> Iterator[Row]:
        for line, row in rows:
            self._rows.notes.line = line
            start = "" if row is self._rows.table.whole else f"{line}, "
            try:
                for place, scopes, outer in self._descend([row], {}, ""):
                    yield (start + place.lstrip(".") if place else line), self._row(scopes, outer)
            except InputError as error:
                self._rows.problems.add(error, Location(self._rows.notes.path, line))

    def _descend(self, scopes: list[Any], outer: Json, place: str) -> Iterator[tuple[str, list[Any], Json]]:
        """Walk the route. `scopes` holds the row, and then the item that each step has reached."""
        if (depth := len(scopes) - 1) == len(self._route):
            yield place, scopes, outer
            return
        step, parent = self._route[depth], scopes[-1] if isinstance(scopes[-1], dict) else {}
        for key in parent if step == EVERY_KEY else [step]:
            if not is_filled(child := parse_structure(parent.get(key))):
                self._rows.notes.add(msg("an item with nothing in {key!r} was left out", key=key[:60]))
                continue
            listed = isinstance(child, list)
            own = {KEY_COLUMN: key} if step == EVERY_KEY else self._shared(parent, depth, by_several=listed)
            around = _merged(outer, own)
            if listed and len(child) * len(dumps(around)) > MAX_UNPACKED_BYTES:
                message = "the cases in {key!r} would take more than {limit} GB"
                raise InputError(message, code="nested_cases_too_large", key=key[:60], limit=MAX_UNPACKED_BYTES >> 30)
            for index, item in enumerate(child if listed else [child]):
                yield from self._descend([*scopes, item], around, f"{place}.{key}" + f"[{index}]" * listed)

    def _shared(self, parent: Json, depth: int, *, by_several: bool) -> Json:
        """Return the values that an object passes on to the questions inside it."""
        shared: Json = {}
        for key, value in parent.items():
            field = FIELD_NAMES.get(fold(key))
            if key == self._route[depth]:
                continue
            if not by_several or fold(key) in self._mapped:
                shared[key] = value
            elif _is_instruction(key, value) and "system" not in parent:
                shared["system"], self._rows.origins["system"] = value, [key]
                note = msg("{key!r} is beside the questions, and was read as their system prompt", key=key)
                self._rows.notes.about_file(note)
            elif _holds_objects(value) and field not in ("context", "tools") and fold(key) not in _PASSAGES:
                note = msg("the list {key!r} is beside the questions, and was left out", key=key[:60])
                self._rows.notes.about_file(note)
            elif field in ("id", "input", "reference") or fold(key) in _PER_QUESTION_NAMES:
                shared[f"{self._route[depth - 1] if depth else 'outer'}_{key}"] = value
            else:
                shared[key] = value
                if _SHARED_TEXT.fullmatch(fold(key)):
                    self._rows.shared_texts[fold(key)] = None
        return shared

    def _row(self, scopes: list[Any], outer: Json) -> Json:
        own = dict(scopes[-1]) if isinstance(scopes[-1], dict) else {}
        for path, steps in self._paths.items():
            depth = 0
            while depth < min(len(steps), len(self._route)) and steps[depth] == self._route[depth]:
                depth += 1
            value = get_path(scopes[depth], steps[depth:])
            if value is None and not depth:  # it may start at the question
                value = get_path(scopes[-1], steps)
            if value is not None:
                own[path] = value
                if len(steps) == depth + 1 and depth:  # a whole value, which need not be a column as well
                    holder = own if depth == len(self._route) else (outer := dict(outer))
                    holder.pop(str(steps[-1]), None)
        if not own and is_filled(scopes[-1]):
            message = "an item of {route!r} is not an object"
            raise InputError(message, code="nested_item_not_object", route=self._route[-1])
        return _merged(outer, own)


def _merged(outer: Json, inner: Json) -> Json:
    """Merge two objects. If both have a key, the outer value is kept as `outer_NAME`."""
    merged = dict(inner)
    for key, value in outer.items():
        while key in merged:
            key = f"outer_{key}"
        merged[key] = value
    return merged
