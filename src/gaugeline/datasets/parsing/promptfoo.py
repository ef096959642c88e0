"""Converts promptfoo's tests into cases. No code or file in them is ever loaded, and each omission is reported."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, dumps
from gaugeline.core.messages import msg
from gaugeline.datasets.parsing.names import FIELD_NAMES, PROMPTFOO_COLUMN, fold
from gaugeline.datasets.parsing.raw_rows import Notes
from gaugeline.datasets.parsing.values import read_text
from gaugeline.lib.tables.cells import split_cell

MAX_COMBINATIONS = 10_000
# A cell that starts with none of these is the expected answer, colons and all.
_TYPES = """
    answer-relevance bleu classifier contains(?:-(?:all|any|html|json|sql|xml))?
    context-(?:faithfulness|recall|relevance)
    conversation-relevance cost equals eval factuality finish-reason fn g-eval gleu grade guardrails
    icontains(?:-all|-any)? is-(?:html|json|refusal|sql|xml|valid-[a-z-]+) javascript latency levenshtein llm-rubric
    max-score meteor model-graded-[a-z]+ moderation perplexity(?:-score)? pi python regex rouge-[nls] ruby
    search-rubric select-best similar(?::(?:cosine|dot|euclidean))? starts-with tool-call-f1 trace-[a-z-]+
    trajectory:[a-z-]+ webhook word-count
"""
_CELL = re.compile(rf"((?:not-)?(?:{'|'.join(_TYPES.split())}))(?:\([0-9.]+\))?(?::(.*))?", re.DOTALL)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_TEXT_CHECKS = {
    **dict.fromkeys(("contains", "contains-all"), "contains"),
    **dict.fromkeys(("not-contains", "not-contains-any"), "not_contains"),
    "contains-any": "contains_any",
}
_SINGLE_CHECKS = {"equals": "equals", "regex": "regex", "starts-with": "starts_with"}


def is_promptfoo(first: Json, around: Json) -> bool:
    return (
        isinstance(first.get("vars"), dict)
        or isinstance(first.get("assert"), list)
        or "defaultTest" in around
        or any(map(PROMPTFOO_COLUMN.fullmatch, first))
    )


def promptfoo_converter(around: Json, mapped: Mapping[str, str], notes: Notes) -> Callable[[Json], list[Json]]:
    """Return a function that converts one test. `around` is the rest of the file, with its `defaultTest`."""
    default = _section(around, "defaultTest", dict)
    for key in (around.keys() - {"defaultTest", "description"}) | (default.keys() - {"vars", "assert", "metadata"}):
        notes.add(msg("promptfoo's {key!r} was left out", key=key[:60]))

    def convert(row: Json) -> list[Json]:
        test = _from_cells(row, notes) if any(map(PROMPTFOO_COLUMN.fullmatch, row)) else row
        for key in test.keys() - {"vars", "assert", "metadata", "description"}:
            notes.add(msg("promptfoo's {key!r} was left out", key=key[:60]))
        variables = _section(default, "vars", dict) | _section(test, "vars", dict)
        metadata = _section(default, "metadata", dict) | _section(test, "metadata", dict)
        assertions = _section(default, "assert", list) + _section(test, "assert", list)
        cases = []
        for values in combinations(variables):
            if any(isinstance(value, str) and value.startswith("file://") for value in values.values()):
                message = "a variable names a file, which is not loaded"
                raise InputError(message, code="promptfoo_file_variable", hint="Put its text in the test.")
            case = _with_input(values, _section(test, "vars", dict), mapped)
            for key, value in (metadata | {"description": test.get("description")}).items():
                if value is not None:
                    taken = key in case or (fold(key) in FIELD_NAMES and key not in ("tags", "id"))
                    case[f"metadata_{key}" if taken else key] = value
            cases.append(_with_assertions(case, assertions, values, notes))
        return cases

    return convert


def _section(test: Json, key: str, kind: type) -> Any:
    if not isinstance(value := test.get(key) or kind(), kind):
        expected = msg("a list") if kind is list else msg("an object")
        message = "{key!r} must be {expected}; other files are not loaded"
        raise InputError(message, code="promptfoo_wrong_type", key=key, expected=expected)
    return value


def combinations(variables: Json) -> Iterator[Json]:
    """Yield each combination of the variables that are lists of texts, as promptfoo makes a test of each."""
    choices = [
        value if isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in variables.values()
    ]
    if math.prod(map(len, choices)) > MAX_COMBINATIONS:
        message = "the lists in `vars` make more than {limit:,} tests"
        raise InputError(message, code="promptfoo_too_many_tests", limit=MAX_COMBINATIONS)
    return (dict(zip(variables, values, strict=True)) for values in product(*choices))


def _with_input(values: Json, own: Json, mapped: Mapping[str, str]) -> Json:
    """Use a test's only variable as its input. Among several, a field name or `map` must choose."""
    if "input" in mapped or len(own) != 1 or any(FIELD_NAMES.get(fold(name)) == "input" for name in values):
        return dict(values)
    [name] = own
    return {"input": values[name]} | {key: values[key] for key in values if key != name or fold(key) not in FIELD_NAMES}


def _from_cells(row: Json, notes: Notes) -> Json:
    """Convert a row of promptfoo's CSV format to a test."""
    test: Json = {"vars": {}, "assert": [], "metadata": {}}
    for column, value in row.items():
        if not (special := PROMPTFOO_COLUMN.fullmatch(column)):
            test["vars"][column] = value
        elif value is None or not (cell := read_text(value).strip()):
            continue
        elif special[1].startswith("expected"):
            test["assert"].append(parse_assertion(cell))
        elif special[1] == "description":
            test["description"] = cell
        elif special[1] == "metadata" and special[2]:
            name = special[2][1:].removesuffix("[]")
            test["metadata"][name] = split_cell(cell, ",") if column.endswith("[]") else cell
        else:
            notes.add(msg("promptfoo's {column!r} was left out", column=column[:60]))
    return test


def parse_assertion(cell: str) -> Json:
    if not (typed := _CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    return {"type": typed[1], "value": (typed[2] or "").strip() or None}


def _with_assertions(case: Json, assertions: list[Any], values: Json, notes: Notes) -> Json:
    checks = []
    for assertion in assertions:
        check = _check(assertion, values) if isinstance(assertion, dict) else None
        if check is None:
            kind = assertion.get("type", "$ref") if isinstance(assertion, dict) else assertion
            notes.add(msg("an assertion of type {kind!r} was not imported", kind=str(kind)[:60]))
            continue
        for key in assertion.keys() - {"type", "value"}:
            notes.add(msg("an assertion's {key!r} was left out", key=key[:60]))
        checks.append(check)
    equal = [check["equals"] for check in checks if "equals" in check]
    if len(equal) == 1 and not any(FIELD_NAMES.get(fold(name)) == "reference" for name in case):
        case["reference"] = equal
        checks = [check for check in checks if "equals" not in check]
    if checks and "checks" in case:
        message = "a variable is called 'checks', and the assertions need that name"
        raise InputError(message, code="promptfoo_checks_variable", hint="Rename the variable.")
    return case | {"checks": checks} if checks else case


def _check(assertion: Json, values: Json) -> Json | None:
    """Convert an assertion to a check, or return None if there is no equivalent."""
    kind, value = str(assertion.get("type")), assertion.get("value")
    if assertion.keys() & {"transform", "contextTransform"} or assertion.get("weight") == 0:
        return None  # it is about something other than the answer, or cannot fail
    if kind == "is-json":
        return None if value else {"json": True}
    listed = value if isinstance(value, list) and kind.endswith(("-any", "-all")) else [value]
    if isinstance(value, str) and kind.endswith(("-any", "-all")):
        listed = split_cell(value, ",")
    texts = [_render_value(item, values) for item in listed]
    if not texts or None in texts:
        return None
    if name := _TEXT_CHECKS.get(kind.replace("icontains", "contains")):
        return {name: texts, "ignore_case": "icontains" in kind} if "icontains" in kind else {name: texts}
    return {_SINGLE_CHECKS[kind]: texts[0]} if kind in _SINGLE_CHECKS else None


def _render_value(value: Any, values: Json) -> str | None:
    """Substitute plain variables. Return None for a value that needs code, a file or a template engine."""
    if value is None or value == "":
        return None
    if isinstance(value, list | dict):
        return dumps(value)
    template = read_text(value)
    if template.startswith(("file://", "package:")) or re.search(r"\{[{%]", _VARIABLE.sub("", template)):
        return None
    if any(isinstance(values.get(name), list | dict | None) for name in _VARIABLE.findall(template)):
        return None
    return _VARIABLE.sub(lambda match: read_text(values[match[1]]), template)
