"""The descriptions of a class's fields. Each is written once, under its field, where editors find it."""

import ast
import inspect
from itertools import pairwise
from textwrap import fill
from typing import NamedTuple, TypeVar

Class = TypeVar("Class", bound=type)


class FieldDoc(NamedTuple):
    name: str
    type: str
    description: str


def field_docs(owner: type) -> list[FieldDoc]:
    """Return the public fields and properties of a class, read from its source."""
    [definition] = ast.parse(inspect.getsource(owner)).body
    assert isinstance(definition, ast.ClassDef)
    found = []
    for statement, following in pairwise([*definition.body, None]):
        match statement, following:
            case ast.AnnAssign(ast.Name(name), kind), ast.Expr(ast.Constant(str(text))):
                pass
            case ast.AnnAssign(ast.Name(name), kind), _:
                text = ""
            case ast.FunctionDef(name, decorator_list=[ast.Name("property")], returns=ast.expr() as kind), _:
                text = getattr(owner, name).__doc__ or ""
            case _:
                continue
        if not name.startswith("_"):
            found.append(FieldDoc(name, ast.unparse(kind).replace("'", ""), " ".join(text.split())))
    return found


class _Docstring:
    """A class's `__doc__`. It reads the source only when it is asked for, which keeps start-up quick."""

    def __init__(self, summary: str) -> None:
        self._summary = inspect.cleandoc(summary)

    def __get__(self, instance: object, owner: type) -> str:
        try:
            lines = [f"{each.name}: {each.description}" for each in field_docs(owner)]
        except OSError:  # installed without its source
            return self._summary
        wrapped = (fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines)
        return "\n".join([self._summary, "", "Attributes:", *wrapped])


def documented(owner: Class) -> Class:
    """Add the descriptions of the fields to what `help()` shows, as Python discards them."""
    owner.__doc__ = _Docstring(owner.__doc__ or "")  # type: ignore[assignment]
    return owner
