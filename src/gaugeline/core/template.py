"""Prompt templates, in sandboxed Jinja. A template is rendered once, so braces in a case's text stay text."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, UndefinedError, meta, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gaugeline.core.case import FIELDS, Case, Document
from gaugeline.core.errors import InputError

MAX_REPEATED = 1_000_000  # characters or items that `*` may produce
MAX_EXPONENT = 100
_GUARDS = ("default", "d", "defined", "undefined")


class Documents(list[Document]):
    """A case's context, which prints with each document after the id by which the model can cite it."""

    def __str__(self) -> str:
        return "\n\n".join(f"[{document.id}] {document.text}" for document in self)


class _Undefined(StrictUndefined):
    __repr__ = StrictUndefined._fail_with_undefined_error  # else `{{ [typo] }}` would render


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # `order.items` means the column, not the method of a dict.
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and (abs(right) > MAX_EXPONENT or abs(left) > MAX_REPEATED):
            raise OverflowError("the power is too large")
        for items, times in ((left, right), (right, left)):
            if isinstance(items, str | list | tuple) and isinstance(times, int) and len(items) * times > MAX_REPEATED:
                raise OverflowError("the repeated text is too long")
        return super().call_binop(context, operator, left, right)


def _to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_plain)


def _plain(value: Any) -> Any:
    return asdict(value) if isinstance(value, Document) else str(value)


def _finalize(value: Any) -> Any:
    if value is None:
        return ""
    return _to_json(value) if type(value) in (list, dict) else value


@cache
def _sandbox() -> _Sandbox:
    sandbox = _Sandbox(undefined=_Undefined, keep_trailing_newline=True, finalize=_finalize)
    sandbox.filters["tojson"] = _to_json
    return sandbox


class Template:
    """A compiled template. Its errors have no location, since only the caller knows where it was written."""

    def __init__(self, source: str) -> None:
        self.source = source
        try:
            tree = _sandbox().parse(source)
            self.variables = frozenset(meta.find_undeclared_variables(tree))
            self.required_variables = self.variables - _optional_variables(tree)
            self._template = _sandbox().from_string(tree)
        except (TemplateSyntaxError, RecursionError) as error:
            hint = "Write literal braces inside {% raw %}…{% endraw %}."
            message = "the template is not valid: {cause}"
            raise InputError(message, code="invalid_template", cause=error, hint=hint) from None

    def render(self, case: Case, extra: Mapping[str, Any] | None = None) -> str:
        """Render the template with a case's fields. `extra` adds variables, or overrides the case's."""
        values = {name: _value(case, name) for name in self.variables if name in FIELDS or name in case.fields}
        try:
            return self._template.render({**values, **extra} if extra else values)
        except UndefinedError as error:
            hint = "Fill in the column, or give a default, as in {{ city | default('') }}."
            message = "the template does not render: {cause}"
            raise InputError(message, code="template_variable_missing", cause=error, hint=hint) from None
        except Exception as error:  # a user's expression can raise anything
            message = "the template does not render: {exception}: {cause}"
            raise InputError(message, code="template_failed", exception=type(error).__name__, cause=error) from None


def _optional_variables(tree: nodes.Template) -> set[str]:
    """Return the variables that a template allows to be missing, through `default` or `is defined`."""
    guards = (each for each in tree.find_all((nodes.Filter, nodes.Test)) if each.name in _GUARDS)
    return {guard.node.name for guard in guards if isinstance(guard.node, nodes.Name)}


def _value(case: Case, name: str) -> Any:
    if name == "context":
        return Documents(case.context)
    return getattr(case, name) if name in FIELDS else case.fields[name]
