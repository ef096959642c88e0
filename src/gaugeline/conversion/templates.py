"""Rewriting promptfoo's Nunjucks templates as Jinja, and rendering them as promptfoo would."""

import json
from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gaugeline.conversion.source import NotConvertibleError
from gaugeline.core.case import FIELDS
from gaugeline.core.jsonio import Json

# Columns that mean something to Gaugeline, or that the conversion writes.
RESERVED = {
    *(*FIELDS, "system", "description", "test_metadata"),
    *("assertions", "graded", "unconverted", "min_score", "scored_by"),
    *("messages", "conversation_id", "session_id"),
}
_SPELLINGS = {"===": "==", "!==": "!=", "null": "none", "elseif": "elif"}


def column_of(variable: str) -> str:
    return f"var_{variable}" if variable in RESERVED or variable.startswith(("var_", "sent_", "similar_")) else variable


def compact_json(value: Any, indent: int | None = None) -> str:
    separators = (",", ": " if indent else ":")
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=separators, default=lambda _: None)


def _printed(value: Any) -> Any:
    """Return a value as JavaScript prints it."""
    if isinstance(value, list):
        return ",".join(str(_printed(item)) for item in value)
    return "" if value is None else compact_json(value) if isinstance(value, bool | dict) else value


class _Nunjucks(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, dict):
            return obj.get(attribute, self.undefined())
        return len(obj) if attribute == "length" and isinstance(obj, str | list) else super().getattr(obj, attribute)


_ENGINE = _Nunjucks(undefined=ChainableUndefined, keep_trailing_newline=True, finalize=_printed)
_ENGINE.filters |= {"dump": compact_json, "load": json.loads}
_ENGINE.filters["pairs"] = lambda value: value.items() if isinstance(value, dict) else value


def _as_jinja(source: str) -> str:
    pieces: list[str] = []
    for _, kind, text in _ENGINE.lex(source):
        if kind == "operator" and text == "=" and pieces[-1] in ("==", "!="):
            continue  # the third sign of `===`
        if kind == "block_end" and _loops_over_pairs(pieces):
            pieces.append("| pairs ")
        pieces.append(_SPELLINGS.get(text, text) if kind == "name" else text)
    return "".join(pieces)


def _loops_over_pairs(pieces: list[str]) -> bool:
    start = max(index for index, piece in enumerate(pieces) if piece.lstrip().startswith("{%"))
    words = [piece for piece in pieces[start + 1 :] if piece.strip()]
    return words[:1] == ["for"] and words[2:3] == [","]


@lru_cache(maxsize=1024)
def _compiled(source: str) -> tuple[Template, set[str]]:
    try:
        tree = _ENGINE.parse(_as_jinja(source))
        variables = meta.find_undeclared_variables(tree)
        template = _ENGINE.from_string(tree)
    except (TemplateSyntaxError, RecursionError) as error:
        raise NotConvertibleError(f"its template is not valid Jinja: {error}") from None
    return template, variables


def variables_in(source: str) -> set[str]:
    return _compiled(source)[1]


def render(source: str, variables: Json) -> str:
    if "{" not in source:
        return source
    template, used = _compiled(source)
    if "env" in used and "env" not in variables:
        raise NotConvertibleError("its template reads the environment, which may hold keys")
    try:
        return template.render(variables)
    except Exception as error:  # a user's expression can raise anything
        raise NotConvertibleError(f"its template does not render: {error}") from None


def render_within(value: Any, variables: Json) -> Any:
    """Render each text in a list or an object."""
    if isinstance(value, dict):
        return {key: render_within(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [render_within(item, variables) for item in value]
    return render(value, variables) if isinstance(value, str) else value


def for_suite(source: str, optional: set[str]) -> str:
    """Return the template over a case's columns. The `optional` variables are empty in some cases."""
    used = variables_in(source)
    defaults = (f"{{% set {name} = {name} | default('') %}}" for name in map(column_of, sorted(used & optional)))
    return "".join(defaults) + _renamed(source, {name: column_of(name) for name in used})


def for_request(source: str, *, is_chat: bool) -> str:
    """Return a template of an `http` target, in which a prompt of chat messages is called `messages`."""
    names = {name: column_of(name) for name in variables_in(source)}
    return _renamed(source, names | {"prompt": "messages" if is_chat else "prompt"})


def _renamed(source: str, names: dict[str, str]) -> str:
    pieces, previous = [], ""
    for _, kind, text in _ENGINE.lex(source):
        new_names = {"dump": "tojson"} if previous == "|" else {} if previous == "." else names
        pieces.append(new_names.get(text, text) if kind == "name" else text)
        previous = previous if kind == "whitespace" else text
    return "".join(pieces)
