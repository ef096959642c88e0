"""Converts a row of another tool's format into cases.

Each converter takes the row, the name of its question column, and the file's rows.
"""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import takewhile
from typing import Any

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, as_text, dumps
from gaugeline.core.messages import N_, msg
from gaugeline.datasets.parsing import names, values
from gaugeline.datasets.parsing.names import FIELD_NAMES, RIGHT_ANSWER_NAMES, field_for_column, fold, how_to_map
from gaugeline.datasets.parsing.nesting import get_path, parse_path
from gaugeline.datasets.parsing.raw_rows import Notes, RawRows, is_filled
from gaugeline.datasets.parsing.values import READERS, read_call, read_list, read_text, role_of
from gaugeline.lib.tables.cells import parse_structure

LETTERS = "ABCDEFGHIJ"
_EVAL_LOG_COLUMNS = {"modeloutput", "samplescore", "llmname"}  # beside these, the last reply is a model's
_INSPECT_SAMPLE_KEYS = ("id", "input", "choices", "target", "metadata", "scores")
_JSON_SCHEMA_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"} | {
    **dict.fromkeys(("String", "char"), "string"),
    **dict.fromkeys(("Array", "ArrayList", "Queue", "Stack"), "array"),
    **dict.fromkeys(("HashMap", "Hashtable"), "object"),
    "long": "integer",
    "double": "number",
    "Boolean": "boolean",
}


class ReplyRole(Enum):
    """How to treat the assistant's messages that follow the question."""

    EXPECTED = auto()  # the right answer, to the last question that has one
    KEPT = auto()  # the same, but `map` names the reference, so the last question is the one to ask
    RECORDED_TEXT = auto()  # the row has its own reference, so a text is a model's; calls alone are still expected
    RECORDED = auto()  # what a model did, which may be wrong


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(turn, dict) and role_of(turn) for turn in value)


def is_round_list(value: list[Any]) -> bool:
    """Return whether the list is a conversation of items such as `{user, assistant}`."""
    roles = names.ROLE_NAMES.keys()
    return bool(value) and all(isinstance(each, dict) and {*map(fold, each)} <= roles for each in value)


def conversation_to_case(row: Json, column: str, notes: Notes, reply: ReplyRole) -> Json:
    """Make a case of a conversation: its last question is the input, and what follows is expected."""
    try:
        messages = list(_chat_messages(row.pop(column)))
        tools = READERS["tools"](row.get("tools"))
    except InputError as error:
        raise values.with_message(error, msg("the conversation {cause}", cause=error.message)) from None
    if not messages:
        raise InputError("{column!r} holds no turns", code="empty_conversation", column=column)
    case: Json = {}
    if len(messages) > 1 and messages[0]["role"] == "system" and not row.get("system"):
        case["system"] = message_text(messages.pop(0))
    roles = [message["role"] for message in messages]
    asked = [at for at, role in enumerate(roles) if role == "user"] or [0]
    answered = [at for at in asked if "assistant" in roles[at + 1 :]]
    at = answered[-1] if answered and reply is ReplyRole.EXPECTED else asked[-1]
    after = messages[at + 1 :]
    case |= {"input": message_text(messages[at]), "history": messages[:at], "images": _image_urls(messages[at])}
    calls = [call for message in after for call in message.get("tool_calls", ())]
    case["expected_calls"] = [{key: read_call(call)[key] for key in ("name", "arguments")} for call in calls]
    replies = [said for message in after if message["role"] == "assistant" and (said := message_text(message))]
    if reply is ReplyRole.RECORDED or (reply is ReplyRole.RECORDED_TEXT and replies):
        case["recorded_calls"] = case.pop("expected_calls")
        if replies:
            answer = "last_reply" if "answer" in row else "answer"
            case[answer] = replies[-1]
            note = msg("the last reply was read as a model's answer, and kept as the column {answer!r}", answer=answer)
            notes.about_file(note)
    elif replies:
        case["reference"] = [replies[-1]]
    if len(replies) > 1 or any(message["role"] in ("user", "system") for message in after):
        notes.add(msg("after the last answered question, only tool calls and the last reply were kept"))
    if tools:
        case["tools"] = _with_tool_results(tools, calls, after, notes)
    elif any(message["role"] == "tool" for message in after):
        notes.add(msg("a tool's result was left out, as the row has no `tools`"))
    for field, value in case.items():
        if value and row.get(field) and field != "tools":
            clash = "both the conversation and the column {field!r} give that field"
            raise InputError(clash, code="conversation_field_clash", field=field, hint="Rename the column.")
    filled = {field: value for field, value in case.items() if value or field == "input"}
    return filled | {name: value for name, value in row.items() if not case.get(name)}


def _chat_messages(turns: Any) -> Iterator[Json]:
    """Yield the turns as chat messages. ShareGPT's tool calls have no ids, so they are numbered."""
    waiting: list[str] = []
    for number, turn in enumerate(read_list(turns), 1):
        role = turn.get("from", turn.get("role")) if isinstance(turn, dict) else None
        said = turn.get("value", turn.get("content")) if role else None
        if role == "function_call" or (role and turn.get("function_call")):
            calls = [
                {"id": f"call_{number}_{place}", "type": "function"}
                | {"function": {"name": call["name"], "arguments": dumps(call["arguments"])}}
                for place, call in enumerate(map(read_call, read_list(turn.get("function_call") or said)), 1)
            ]
            waiting = [str(call["id"]) for call in calls]
            yield {"role": "assistant", "content": "", "tool_calls": calls}
        elif role in ("observation", "function"):
            yield {"role": "tool", "content": as_text(said), "tool_call_id": waiting.pop(0) if waiting else "call"}
        else:
            yield from map(_with_image_urls, READERS["history"]([turn]))


def _with_image_urls(message: Json) -> Json:
    """Convert the `image` parts of Inspect and EvalScope to `image_url` parts."""

    def converted(part: Any) -> Any:
        is_picture = isinstance(part, dict) and isinstance(part.get("image"), str)
        return {"type": "image_url", "image_url": {"url": part["image"]}} if is_picture else part

    content = message["content"]
    return message | {"content": list(map(converted, content))} if isinstance(content, list) else message


def _content_parts(message: Json) -> list[Json]:
    content = message["content"]
    listed = content if isinstance(content, list) else [content]
    parts = [part if isinstance(part, dict) else {"text": part} for part in listed if part is not None]
    parts = [part for part in parts if part.get("type") not in ("reasoning", "thinking")]  # it is not what was said
    if not all("text" in part or "image_url" in part for part in parts):
        raise InputError("a message has a part that is neither text nor an image", code="unsupported_message_part")
    return parts


def message_text(message: Json) -> str:
    return "\n".join(read_text(part["text"]) for part in _content_parts(message) if "text" in part)


def _image_urls(message: Json) -> list[Any]:
    images = [part["image_url"] for part in _content_parts(message) if "image_url" in part]
    return [image.get("url") if isinstance(image, dict) else image for image in images]


def _with_tool_results(tools: list[Json], calls: list[Json], after: list[Json], notes: Notes) -> list[Json]:
    """Give each tool its first recorded result as its scripted result."""
    tool_of = {str(call.get("id")): read_call(call)["name"] for call in calls}
    results: dict[str | None, Any] = {}
    for message in after:
        if message["role"] == "tool":
            name = tool_of.get(str(message.get("tool_call_id")))
            if name is None or results.setdefault(name, message["content"]) != message["content"]:
                notes.add(msg("a tool's result was left out: each tool keeps its first"))
    return [tool | {"result": results[tool["name"]]} if tool["name"] in results else tool for tool in tools]


def alpaca(row: Json, question: str, rows: RawRows) -> list[Json]:
    """Join the instruction and its input into one question."""
    addition = next((column for column in row if fold(column) == "input"), "input")
    rows.origins.setdefault("input", [question, addition] if addition in row else [question])
    parts = (_pop_text(row, question), _pop_text(row, addition))
    return [{"input": "\n".join(part for part in parts if part.strip())} | row]


def instances(row: Json, question: str, rows: RawRows) -> list[Json]:
    """Make a case of each input and output that is listed under one instruction."""
    rows.notes.about_file(msg("each item of 'instances' was read as a case, with its 'output' as the reference"))
    rows.origins |= {"input": [question, "instances"], "reference": ["instances"]}
    listed = read_list(row.pop("instances", None)) or [{}]
    if not all(isinstance(each, dict) for each in listed):
        raise InputError("an item of 'instances' is not an object", code="instance_not_object")
    cases = [_shared_columns(len(listed), row) | each for each in listed]
    return [alpaca({"reference": case.pop("output", None)} | case, question, rows)[0] for case in cases]


def find_answer_list(row: Json, question: str) -> str | None:
    """Return the column that lists one answer for each of the row's questions."""
    lists = (name for name, cell in row.items() if isinstance(cell, list) and len(cell) == len(row[question]))
    return next((name for name in lists if fold(name) in (*RIGHT_ANSWER_NAMES, "answers", "outputs")), None)


def listed_questions(row: Json, question: str, rows: RawRows) -> list[Json]:
    """Make a case of each text in a list. An input beside the list becomes the context or the system prompt."""
    row[question] = asked = read_list(row.get(question), prose=True)
    if not asked:
        rows.notes.add(msg("an item with nothing in {question!r} was left out", question=question))
        return []
    rows.origins["input"], rows.is_benchmark = [question], True
    rows.notes.about_file(msg("each text in {question!r} was read as a case", question=question))
    cases = [{"input": each} for each in asked]
    if "reference" not in rows.mapped and (answers := find_answer_list(row, question)):
        rows.origins["reference"] = [answers]
        pattern = N_("{answers!r} was read as their references; if it is not, use {value}")
        rows.notes.about_file(msg(pattern, answers=answers, value=how_to_map("reference")))
        for case, answer in zip(cases, row.pop(answers), strict=True):
            is_texts = isinstance(answer, list) and all(isinstance(each, str) for each in answer)
            case["reference"] = dumps(answer) if isinstance(answer, list) and not is_texts else answer
    elif "reference" in rows.origins:
        pattern = N_("{reference!r} has no answer for each question, and was kept as a column")
        rows.notes.add(msg(pattern, reference=rows.origins["reference"][0]))
        row = {f"outer_{name}" if name in rows.origins["reference"] else name: cell for name, cell in row.items()}
    del row[question]
    for column in [column for column in row if FIELD_NAMES.get(fold(column)) == "input"]:
        field = "context" if fold(column) == "input" else "system"
        if field in row:
            message = "both {column!r} and {field!r} could be the {field} of the questions in {question!r}"
            raise InputError(message, code="ambiguous_shared_text", column=column, field=field, question=question)
        rows.origins[field], row[field] = [column], row.pop(column)
        role = msg("system prompt") if field == "system" else msg("context")
        note = msg("{column!r} is beside the questions, and was read as their {role}", column=column, role=role)
        rows.notes.about_file(note)
    return [case | _shared_columns(len(cases), row) for case in cases]


def texts_by_id(row: Json, question: str, rows: RawRows) -> list[Json]:
    rows.notes.about_file(msg("each text was read as a case, with its key as the id"))
    rows.origins |= {"id": ["the keys"], "input": ["the texts"]}
    return [{"id": key, "input": asked} for key, asked in row.items()]


def _shared_columns(count: int, row: Json) -> Json:
    """Rename the row's id if it is about to be shared by several cases."""
    ids = [name for name in row if count > 1 and field_for_column(name) == "id"]
    return {f"outer_{name}" if name in ids else name: cell for name, cell in row.items()}


def lettered_columns(row: Json, question: str, rows: RawRows) -> list[Json]:
    """Append the choices in the columns A, B, C and so on to the question."""
    letters = list(takewhile(lambda letter: is_filled(row.get(letter)), LETTERS))
    rows.origins.setdefault("input", [question, *letters])
    if any(is_filled(row.get(letter)) for letter in LETTERS[len(letters) :]):
        rows.notes.add(msg("the options after an empty one were not added to the input"))
    asked = _pop_text(row, question)
    return [{"input": values.append_choices(asked, {letter: read_text(row[letter]) for letter in letters})} | row]


def quiz(row: Json, question: str, rows: RawRows) -> list[Json]:
    """Read a row without a header: a question, its choices and the right letter."""
    *columns, last = row
    if len(columns) < 3 or not values.parse_letters(row[last]):
        message = "the row is not a question, its options and the right letter, as the first rows are"
        raise InputError(message, code="malformed_quiz_row")
    rows.origins = {"input": columns, "reference": [last]} | rows.origins
    options = dict(zip(LETTERS, (row[column] for column in columns[1:]), strict=False))
    asked = row[question].strip() and values.append_choices(row[question], options)
    return [{"input": asked, "reference": row[last].strip()} | options]


def pair(row: Json, question: str, rows: RawRows) -> list[Json]:
    return [{"input": row.pop(question)} | row]


def chat(row: Json, question: str, rows: RawRows) -> list[Json]:
    """Convert a conversation. The row's other columns decide whether its last reply is expected or only recorded."""
    if question not in row or (question == "input" and not is_conversation(parse_structure(row[question]))):
        return [row]
    filled = {fold(column) for column in row if is_filled(row[column])}
    if filled & _EVAL_LOG_COLUMNS or (filled - rows.reserved).intersection(RIGHT_ANSWER_NAMES):
        reply = ReplyRole.KEPT if "reference" in rows.mapped else ReplyRole.RECORDED
    elif {"ideal", "reference"} & row.keys() or "reference" in map(FIELD_NAMES.get, filled):
        reply = ReplyRole.RECORDED_TEXT
    else:
        reply = ReplyRole.KEPT if rows.mapped.get("reference") else ReplyRole.EXPECTED
    case = conversation_to_case(row, question, rows.notes, reply)
    if reply is ReplyRole.RECORDED and "answer" not in row:
        rows.reserved.add("answer")
    return [case]


def user_turns(row: Json, question: str, rows: RawRows) -> list[Json]:
    """Read a list of user turns as the input and its follow-ups. A list of references has one for each turn."""
    listed = read_list(row.pop(question, None))
    if any(isinstance(turn, dict) and role_of(turn) for turn in listed):
        return chat(row | {question: listed}, question, rows)
    turns = [read_text(turn.get("content", turn) if isinstance(turn, dict) else turn) for turn in listed]
    references = parse_structure(row.get("reference"))
    if len(turns) > 1 and isinstance(references, list) and len(references) == len(turns):
        rows.notes.add(
            msg("'reference' has one answer for each turn: the last is the reference, and all are in 'turn_references'")
        )
        row |= {"reference": references[-1:], "turn_references": references}
    return [{"input": turns[0] if turns else "", "followups": turns[1:]} | row]


def bfcl(row: Json, question: str, rows: RawRows) -> list[Json]:
    """Read a BFCL question, which is a list of turns, each a list of messages."""
    first, *later = read_list(row.pop(question, None)) or [[]]
    messages = [READERS["history"](turn) for turn in later]
    if any([message["role"] for message in turn] != ["user"] for turn in messages):
        rows.notes.add(msg("of the later turns, only the user's messages were kept"))
    if later:
        row["followups"] = [message_text(each) for turn in messages for each in turn if each["role"] == "user"]
    if "function" in row and "tools" not in row:
        rows.origins["tools"] = ["function"]
        row["tools"] = [_with_json_types(tool, rows) for tool in READERS["tools"](row.pop("function"))]
        if any("." in tool["name"] for tool in row["tools"]):
            rows.notes.add(msg("a tool's name has a dot, which some services refuse"))
    return [conversation_to_case(row | {question: first}, question, rows.notes, ReplyRole.RECORDED)]


def inspect_sample(row: Json, question: str, rows: RawRows) -> list[Json]:
    """Read a sample of an Inspect log, keeping the model's last answer as the column `answer`."""
    if row.get("epoch") not in (1, "1"):
        rows.notes.add(msg("an epoch after the first was left out"))
        return []
    note = msg("of each sample's transcript, only the model's last answer was kept, as the column 'answer'")
    rows.notes.about_file(note)
    attachments = row["attachments"] if isinstance(row.get("attachments"), dict) else {}
    case = {key: row[key] for key in _INSPECT_SAMPLE_KEYS if is_filled(row.get(key))}
    case["answer"] = get_path(row, parse_path("output.choices[0].message.content"))
    case = with_attachments(case, attachments)
    case["answer"] = message_text({"content": case["answer"]})
    if row.get("error"):
        case["status"] = "error"
    if isinstance(case.get("input"), list):
        return [conversation_to_case(case, "input", rows.notes, ReplyRole.RECORDED)]
    return [case]


def deepeval(row: Json, question: str, rows: RawRows) -> list[Json]:
    """Read a DeepEval row. Its CSV and JSONL files join documents with `|`."""
    for column in ("context", "retrieval_context"):
        if isinstance(cell := row.get(column), str) and "|" in cell and parse_structure(cell) is cell:
            rows.notes.about_file(msg("{column!r} was split into documents at each |", column=column))
            row[column] = cell.split("|")
    return langfuse(row, question, rows)


def langfuse(row: Json, asked: str, rows: RawRows) -> list[Json]:
    """Read a Langfuse dataset item, whose input may be text, a conversation or an object."""
    if row.get("status") == "ARCHIVED":
        rows.notes.add(msg("an archived item was left out"))
        return []
    value = parse_structure(row.get(asked))
    if isinstance(value, dict) and len(value) == 1 and not isinstance(only := next(iter(value.values())), dict):
        value = row[asked] = only
    if is_conversation(value):
        return chat(row | {asked: value}, asked, rows)
    if isinstance(value, dict):
        questions = [key for key in value if FIELD_NAMES.get(fold(key)) == "input"]
        if len(questions) == 1 and not (value.keys() - {asked}) & row.keys():
            del row[asked]
            return [{"input": value.pop(questions[0])} | value | row]
    if isinstance(row.get(asked), list | dict):
        row[asked] = dumps(row[asked])
    return [row]


def _pop_text(row: Json, column: str) -> str:
    try:
        return "" if (value := row.pop(column, None)) is None else read_text(value)
    except InputError as error:
        raise values.in_column(error, column) from None


def _with_json_types(schema: Any, rows: RawRows) -> Any:
    """Replace BFCL's Python and Java type names with JSON Schema's, which providers require."""
    if not isinstance(schema, dict):
        return schema
    converted = {key: value if key == "default" else _with_json_types(value, rows) for key, value in schema.items()}
    if isinstance(kind := schema.get("type"), str) and kind in _JSON_SCHEMA_TYPES:
        rows.notes.about_file(msg("the types of the tools' parameters were given JSON Schema's names"))
        converted["type"] = _JSON_SCHEMA_TYPES[kind]
    return converted


def with_attachments(value: Any, attachments: Json) -> Any:
    """Resolve the references by which Inspect stores each long text and image only once."""
    if isinstance(value, dict):
        return {key: with_attachments(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [with_attachments(item, attachments) for item in value]
    if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
        return attachments.get(value.partition("://")[2], value)
    return value
