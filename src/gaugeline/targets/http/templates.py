"""Request templates. They are parsed before any case is seen, so a case's text can only ever fill in a value.

`${NAME}` becomes a template variable, like a column. Rendered text is never searched for `${NAME}` again.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, as_text, loads
from gaugeline.core.keys import VARIABLE
from gaugeline.core.messages import msg
from gaugeline.core.template import Template
from gaugeline.targets.http.endpoint import CONTROL, RequestTarget

KEY_PREFIX = "_key_"
CONVERSATION_ID = "conversation_id"
_EXPRESSION = re.compile(r"\{\{-?((?:(?!\}\}).)*?)-?\}\}", re.DOTALL)
_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|" + VARIABLE.pattern, re.DOTALL)
_JSON_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\ue000\d+\ue001')
_MARK = re.compile("\ue000(\\d+)\ue001")
_ABSENT: Any = object()


class ValueTemplate:
    """The template of one value. If it is a single `{{ … }}`, the rendered value keeps its JSON type."""

    def __init__(self, source: str, *, textual: bool = False) -> None:
        source = VARIABLE.sub("{{ " + KEY_PREFIX + r"\1 }}", source)
        whole = _EXPRESSION.fullmatch(source)
        self._name = whole[1].strip() if whole else None
        self._typed = whole is not None and not textual
        self.template = Template("{{ (" + whole[1] + ") | tojson }}" if whole and self._typed else source)

    def render(self, case: Case, names: Json) -> Any:
        if self._name:
            value = names.get(self._name, case.fields.get(self._name))
            if type(value) is str:
                return value
            if value is None and self._name == CONVERSATION_ID:
                return _ABSENT  # until the application has given one
        text = self.template.render(case, names)
        return loads(text) if self._typed else text


def body_structure(body: Any) -> Any:
    """Parse a body that is written as JSON text. A `{{ … }}` in it may be inside or outside quotes."""
    if not isinstance(body, str) or _EXPRESSION.fullmatch(body.strip()):
        return body.strip() if isinstance(body, str) else body
    tags: list[str] = []

    def set_aside(tag: re.Match[str]) -> str:
        tags.append(tag[0])
        return f"\ue000{len(tags) - 1}\ue001"

    def in_quotes(token: re.Match[str]) -> str:
        if mark := _MARK.fullmatch(token[0]):
            tags[int(mark[1])] = re.sub(r"\|\s*tojson\s*(?=-?\}\}$)", "", tags[int(mark[1])])
            return f'"{token[0]}"'
        return token[0]

    def put_back(node: Any) -> Any:
        if isinstance(node, dict):
            return {put_back(key): put_back(value) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(put_back, node))
        return _MARK.sub(lambda mark: tags[int(mark[1])], node) if isinstance(node, str) else node

    try:
        return put_back(loads(_JSON_TOKEN.sub(in_quotes, _TAG.sub(set_aside, body))))
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too deep")
        message = msg('is not JSON ({cause}). Write a mapping, as in {query: "{{ input }}"}', cause=cause)
        raise ValueError(message) from None


def fixed_part(url: str) -> str:
    """Return the part of a URL before its first template expression."""
    return url.partition("{{")[0]


class RequestTemplate:
    """The templates of a URL, a body and the headers that depend on the case. Raises InputError if one is invalid."""

    def __init__(self, method: str, url: str, headers: dict[str, str], body: Any) -> None:
        self._method = method
        self._templates: list[Template] = []
        fixed = urlsplit(fixed_part(url))
        rest = url[len(f"{fixed.scheme}://{fixed.netloc}") :]
        # Expressions may hold ? and &, so they are set aside while the address is split.
        self._in_url = (match[0] for match in _TAG.finditer(rest))
        path, _, query = _TAG.sub("\0", rest).partition("#")[0].partition("?")
        self._path = self._pieces(path or "/")
        self.path_varies = any(isinstance(piece, ValueTemplate) for piece in self._path)
        self._query = [self._pieces(parameter) for parameter in query.split("&") if parameter]
        self._headers = {name.lower(): self._value(source, textual=True) for name, source in headers.items()}
        self._body = self._compiled(body)
        self.variables = frozenset[str]().union(*(template.variables for template in self._templates))
        self.required = frozenset[str]().union(*(template.required_variables for template in self._templates))

    def _value(self, source: str, *, textual: bool = False) -> ValueTemplate:
        value = ValueTemplate(source, textual=textual)
        self._templates.append(value.template)
        return value

    def _pieces(self, text: str) -> list[str | ValueTemplate]:
        parts = filter(None, re.split("(\0)", text))
        return [self._value(next(self._in_url), textual=True) if part == "\0" else part for part in parts]

    def _compiled(self, node: Any) -> Any:
        if isinstance(node, dict):
            if any(map(_TAG.search, node)):
                message = "a name in the body cannot be a template"
                raise InputError(message, code="template_in_body_key", hint="Only values can be templates.")
            return {key: self._compiled(value) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(self._compiled, node))
        return self._value(node) if isinstance(node, str) and _TAG.search(node) else node

    def body(self, case: Case, names: Json) -> Any:
        def rendered(node: Any) -> Any:
            if isinstance(node, dict):
                return {key: value for key, each in node.items() if (value := rendered(each)) is not _ABSENT}
            if isinstance(node, list):
                return [value for value in map(rendered, node) if value is not _ABSENT]
            return node.render(case, names) if isinstance(node, ValueTemplate) else node

        return None if (body := rendered(self._body)) is _ABSENT else body

    def address(self, case: Case, names: Json) -> RequestTarget:
        def encoded(pieces: list[str | ValueTemplate]) -> Iterator[Any]:
            for piece in pieces:
                if isinstance(piece, ValueTemplate):
                    value = piece.render(case, names)
                    yield value if value is _ABSENT else quote(as_text(value), safe="", errors="replace")
                else:
                    yield piece

        path = "".join(piece for piece in encoded(self._path) if piece is not _ABSENT)
        if not {".", ".."}.isdisjoint(path.split("/")):
            message = "the address would have '.' or '..' as a path segment, and lead somewhere else"
            raise InputError(message, code="dot_segment_in_url")
        parameters = [list(encoded(pieces)) for pieces in self._query]
        query = "&".join("".join(pieces) for pieces in parameters if _ABSENT not in pieces)
        headers = {
            name: text for name, value in self._headers.items() if (text := value.render(case, names)) is not _ABSENT
        }
        for name, text in headers.items():
            if CONTROL.search(text):
                message = "the header {name} would hold a line break or another control character"
                raise InputError(message, code="control_character_in_header", name=name)
        return RequestTarget(self._method, f"{path}?{query}" if query else path, headers)
