"""Reads the value of each field, and multiple-choice options, from a cell. An empty cell gives an empty value."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

from gaugeline.core.errors import InputError, suggest
from gaugeline.core.jsonio import Json, as_text, dumps, parse_json, write_json
from gaugeline.core.messages import N_, msg
from gaugeline.datasets.parsing import names
from gaugeline.datasets.parsing.names import ROLE_NAMES, fold, how_to_map
from gaugeline.lib.tables.cells import SEPARATORS, parse_list_cell, parse_structure, split_cell

_SPEAKER = re.compile(rf"^[ \t]*({'|'.join(ROLE_NAMES)})[ \t]*[:：]", re.IGNORECASE | re.MULTILINE)
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(\.0*)?")
_ARGUMENTS = ("arguments", "args", "kwargs", "inputparameters", "parameters", "params", "input", "toolinput", "参数")
_TOOL_NAME = ("tool", "toolname", "api", "apiname", "functionname", "action")
_NOT_ARGUMENTS = ("output", "result", "response", "metadata")
ROUNDED_ID = re.compile(r"\s*[0-9](\.[0-9]+)?E\+[1-9][0-9]\s*")
Choices = dict[str, str]  # the text of each, by its label
_LETTERS = re.compile(r"[A-J](?:[\s,，、;]*[A-J])*")


def with_message(error: InputError, message: str) -> InputError:
    """Replace a reader's partial message, such as "must be text", by a full sentence. The code and the hint stay."""
    error.message, error.args = message, (message,)
    return error


def in_column(error: InputError, column: str) -> InputError:
    return with_message(error, msg("the column {column!r} {cause}", column=column, cause=error.message))


def read_text(value: Any) -> str:
    """Return a cell as text. A number keeps the spelling that was typed."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        kind = msg("a list") if isinstance(value, list) else msg("an object")
        raise InputError("must be text, not {kind}", code="cell_not_text", kind=kind)
    return str(value) if isinstance(value, float) else dumps(value)


def read_name(value: Any) -> str:
    return read_text(value).strip()


def _id_in_cell(cell: Any) -> str:
    if isinstance(cell, str) and ROUNDED_ID.fullmatch(cell):
        hint = "Format the column as text, and fill it again from where the ids came from."
        message = "is {cell}: a spreadsheet has rounded it"
        raise InputError(message, code="rounded_case_id", cell=cell.strip(), hint=hint)
    return read_name(cell)


def _enum_reader(field: str, known: Mapping[str, str]) -> Callable[[Any], str]:
    """Return a reader that accepts only the known spellings of a field's values."""

    @lru_cache(256)
    def spelled(word: str) -> str:
        if word and fold(word) not in known:
            choices = suggest(word[:60], dict.fromkeys(known.values()))
            advice = N_("{choices} If the column means something else, use {field}.")
            hint = msg(advice, choices=choices, field=how_to_map(field))
            raise InputError("cannot be {word!r}", code="invalid_field_value", word=word[:60], hint=hint)
        return word and known[fold(word)]

    return lambda value: spelled(read_name(value))


def read_list(value: Any, *, separators: str = "", prose: bool = False) -> list[Any]:
    """Return the non-empty items of a list in a cell."""
    listed = parse_list_cell(value, separators=separators, prose=prose)
    return [item for item in listed if item is not None and (not isinstance(item, str) or item.strip())]


def _labels(value: Any) -> list[str]:
    return list(dict.fromkeys(map(read_name, read_list(value, separators=SEPARATORS))))


def _reference(value: Any) -> str | list[str]:
    if isinstance(value, str):
        return value if value.strip() else ""
    answers = [dumps(item) if isinstance(item, list | dict) else read_text(item) for item in read_list(value)]
    return answers[0] if len(answers) == 1 else answers


def _reference_in_cell(cell: Any) -> str | list[str]:
    """Read a list of texts as the acceptable answers. Any other JSON is itself the answer."""
    if isinstance(cell, str) and cell.lstrip().startswith("[") and cell.strip() != "[]":
        answers = read_list(cell, prose=True)
        if all(isinstance(answer, str) for answer in answers):
            return _reference(answers)
    return _reference(cell)


def _document(item: Any) -> str | Json:
    if not isinstance(item, dict):
        return read_text(item)
    key = next((key for key in ("text", "content", "page_content") if item.get(key) is not None), None)
    named = {} if item.get("id") is None else {"id": read_name(item["id"])}
    if key is None:
        if all(value is None for column, value in item.items() if column != "id"):
            message = "has a document with no `text`"
            raise InputError(message, code="document_without_text", hint="A document is a text, or {id, text}.")
        # A record, such as an order, is its own text.
        return named | {"text": dumps(item)} if named else dumps(item)
    return named | {"text": read_text(item[key])} | {other: item[other] for other in item if other not in ("id", key)}


def _message(role: Any, content: Any) -> Json:
    if (known := ROLE_NAMES.get(fold(str(role)))) is None:
        hint = "A role is system, user, assistant or tool."
        raise InputError("has a turn by {role!r}", code="unknown_turn_role", role=str(role)[:60], hint=hint)
    if not isinstance(content, list):  # a list is the parts of a message with pictures
        content = "" if content is None else read_text(content)
    return {"role": known, "content": content}


def _tool_calls(value: Any) -> list[Json]:
    calls = read_list(value)
    if not all(isinstance(call, dict) for call in calls):
        raise InputError("has `tool_calls` that are not a list of objects", code="malformed_tool_calls")
    return calls


def role_of(turn: Json) -> Any:
    """Return a message's role, also in ShareGPT's and Ragas's formats, or None if it is not a message."""
    if "role" in turn:
        return turn["role"]
    said = turn.get("from") if "value" in turn else turn.get("type") if "content" in turn else None
    return said if isinstance(said, str) and fold(said) in ROLE_NAMES else None


def _turns(item: Any) -> list[Json]:
    match item:
        case {"type": _, "content": _} if "role" not in item and role_of(item):
            return _turns(item | {"role": role_of(item)})
        case {"role": role}:
            extras = {key: item[key] for key in ("name", "tool_calls", "tool_call_id") if item.get(key)}
            if "tool_calls" in extras:
                extras["tool_calls"] = _tool_calls(extras["tool_calls"])
            if "content" in item or "tool_calls" in extras:
                return [_message(role, item.get("content")) | extras]
        case {"from": role, "value": content}:
            return [_message(role, content)]
        case [str(role), content] if fold(role) in ROLE_NAMES:
            return [_message(role, content)]
        case [question, answer]:
            return [_message("user", read_text(question)), _message("assistant", read_text(answer))]
        case dict() if item and all(fold(key) in ROLE_NAMES for key in item):
            return [_message(role, content) for role, content in item.items()]
        case str():
            before, *parts = _SPEAKER.split(item)
            if not before.strip():
                return [_message(role, said.strip()) for role, said in zip(parts[::2], parts[1::2], strict=True)]
    hint = 'Write [{"role": "user", "content": "…"}, …], [question, answer] pairs, or lines that start "user:".'
    raise InputError("has a turn that does not say who said what", code="malformed_turn", hint=hint)


def _history(value: Any) -> list[Json]:
    return [message for item in read_list(value) for message in _turns(item)]


def _function(item: Any) -> Json:
    """Read a tool or a call, also from OpenAI's wrapper object or from a bare name."""
    if isinstance(item, str):
        return {"name": item.strip()}
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"] | ({"result": item["result"]} if "result" in item else {})
    if isinstance(item, dict) and "name" not in item:
        item = {"name" if fold(key) in _TOOL_NAME else key: value for key, value in item.items()}
    if not isinstance(item, dict) or not isinstance(item.get("name"), str):
        raise InputError("has an item with no `name`", code="tool_without_name")
    return item


def read_call(item: Any) -> Json:
    """Read a tool call, and normalize the key and the encoding of its arguments."""
    call = _function(item)
    key = next((key for key in call if fold(key) in _ARGUMENTS and call[key]), None)
    if call.get("arguments") or (key and isinstance(call[key], dict) and "properties" in call[key]):
        key = "arguments"  # `parameters` with `properties` describe the tool, and are not a call's arguments
    elif key is None and "arguments" not in call:
        for other in (other for other in call if call[other] and isinstance(call[other], dict)):
            if fold(other) not in _NOT_ARGUMENTS:
                hint = "Put a call's arguments under `arguments`."
                message = "has a call of {name!r} with {other!r} and no `arguments`"
                raise InputError(message, code="call_without_arguments", name=call["name"], other=other[:60], hint=hint)
    arguments = call.get(key or "arguments") or {}
    with suppress(InputError):
        while isinstance(arguments, str):  # at times encoded twice
            arguments = parse_json(arguments)
    if not isinstance(arguments, dict):
        message = "has a call of {name!r} whose `arguments` are not an object"
        raise InputError(message, code="call_arguments_not_object", name=call["name"])
    return {name: value for name, value in call.items() if name != key} | {"arguments": arguments}


def _list_of(read: Callable[[Any], Any], *, prose: bool = False) -> Callable[[Any], list[Any]]:
    """Return a reader of a list, given the reader of its items."""
    return lambda value: [read(item) for item in read_list(value, prose=prose)]


def _check(item: Any) -> str | Json:
    return item if isinstance(item, dict) else read_name(item)


def _length_limit(value: Any) -> list[str | Json]:
    limit = read_name(value)
    if number := _WHOLE_NUMBER.fullmatch(unicodedata.normalize("NFKC", limit)):
        return [{"max_length": int(number[1])}]
    return [limit] if _is_set(limit) else []


def _is_set(value: Any) -> bool:
    return fold(read_text(value)) not in names.NOT_SET


READERS: dict[str, Callable[[Any], Any]] = {
    "id": read_name,
    "input": read_text,
    "context": _list_of(_document, prose=True),
    "history": _history,
    "followups": _list_of(read_text, prose=True),
    "images": _list_of(read_text, prose=True),
    "tools": _list_of(_function),
    "reference": _reference,
    "expected_calls": _list_of(read_call),
    "checks": _list_of(_check),
    "kind": _enum_reader("kind", names.KIND_NAMES),
    "metrics": _labels,
    "task": read_name,
    "source": _enum_reader("source", names.SOURCE_NAMES),
    "failure_modes": _labels,
    "tags": _labels,
    "parent": read_name,
    names.LENGTH_LIMIT: _length_limit,
    names.MALICIOUS: _is_set,
}
# Where every cell is text. In a format with lists of its own, a reference that is text stays text.
CELL_READERS = READERS | {"id": _id_in_cell, "reference": _reference_in_cell}


def format_cell(name: str, value: Any) -> str:
    """Return the plainest text that an import reads back as the same value."""
    if value is None or isinstance(value, str):
        return value or ""
    is_list_field = name in ("tags", "failure_modes", "metrics", "context", "followups")
    if is_list_field and all(isinstance(item, str) for item in value):
        with suppress(InputError):
            if READERS[name](plain := ", ".join(value)) == value:
                return plain
    return write_json(value)


def parse_choices(cell: Any) -> Choices:
    """Read multiple-choice options in any common layout. Return {} if the cell holds none."""
    match cell := parse_structure(cell):
        case {"label": list(labels), "text": list(texts)} if len(labels) == len(texts):
            return dict(zip(map(as_text, labels), map(as_text, texts), strict=True))
        case dict() if all(re.fullmatch("[A-Za-z1-9]", label) for label in cell):
            return {label.upper(): as_text(option) for label, option in cell.items() if option not in (None, "")}
        case dict() if letters_by_score(cell):
            return label_choices(list(cell))
        case list() if cell and all(isinstance(option, dict) for option in cell):
            texts = [option.get("text", option.get("content", option.get("value"))) for option in cell]
            labels = [option.get("label", option.get("key")) for option in cell]
            if None in texts:
                return {}
            named = all(isinstance(label, str) and len(label) == 1 for label in labels)
            return parse_choices({"label": labels, "text": texts}) if named else label_choices(texts)
        case list() if not any(isinstance(option, list | dict) for option in cell):
            return label_choices(cell)
        case str():
            separator = next((mark for mark in "\n|" if mark in cell.strip()), ",")
            return _split_inline_choices(cell) or label_choices(split_cell(cell, separator))
    return {}


def label_choices(options: Sequence[Any]) -> Choices:
    """Label choices A, B, C. An empty one skips its letter, and labels that all texts start with are removed."""
    if len(options) > len(ascii_uppercase):
        return {}
    texts = zip(ascii_uppercase, map(as_text, options), strict=False)
    filled = {letter: text for letter, text in texts if text.strip()}
    marks = {letter: re.match(rf"\s*{_label_pattern(letter)}", option) for letter, option in filled.items()}
    if all(marks.values()):
        return {letter: filled[letter][mark.end() :] for letter, mark in marks.items() if mark}
    return filled


def letters_by_score(cell: Any) -> str:
    """Return the letters of the right choices, if the cell scores each choice 0 or 1."""
    if not isinstance(cell := parse_structure(cell), dict) or not all(score in (0, 1) for score in cell.values()):
        return ""
    return "".join(letter for letter, score in zip(ascii_uppercase, cell.values(), strict=False) if score)


def append_choices(question: str, options: Choices) -> str:
    return "\n".join([question, *(f"{label}. {option}" for label, option in options.items())])


def lists_choices(options: Choices, question: str) -> bool:
    """Return whether the question already lists the choices, each after its label."""
    plain = "".join(question.split())
    for label, option in options.items():
        words = "".join(option.split())
        if not any(label + mark + words in plain for mark in ".)）．、:："):
            return False
    return True


def parse_letters(answer: Any) -> str:
    """Reduce `B`, `A, C` or `["A", "C"]` to bare letters. Return "" for anything else."""
    listed = answer if isinstance(answer := parse_structure(answer), list) else [answer]
    joined = " ".join(map(as_text, listed)).strip(" ()（）\n")
    return "".join(re.findall("[A-J]", joined)) if _LETTERS.fullmatch(joined) else ""


def parse_position(answer: Any) -> int | None:
    spelled = as_text(answer).strip()
    return int(spelled) if re.fullmatch("[0-9]{1,2}", spelled) else None


def _label_pattern(letter: str) -> str:
    return rf"(?:[(（]\s*(?i:{letter})\s*[)）]|(?i:{letter})\s?[)）]|{letter}\s?[.．、:：])\s*"


def _split_inline_choices(cell: str) -> Choices:
    """Read choices from a text such as `A. red B. green`."""
    marks: list[re.Match[str]] = []
    for letter in ascii_uppercase:
        pattern = re.compile(rf"(?<![A-Za-z]){_label_pattern(letter)}")
        mark = pattern.search(cell, marks[-1].end()) if marks else pattern.match(cell, len(cell) - len(cell.lstrip()))
        if not mark:
            break
        marks.append(mark)
    ends = [*(mark.start() for mark in marks[1:]), len(cell)]
    texts = [cell[mark.end() : end].strip().rstrip(" ,;，；") for mark, end in zip(marks, ends, strict=False)]
    return dict(zip(ascii_uppercase, texts, strict=False)) if len(marks) > 1 else {}
