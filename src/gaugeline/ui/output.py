"""What all commands share: printing text, tables, JSON and errors, and common options. It must load quickly."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from gaugeline.core.errors import GaugelineError, InputError, InputErrors, more_problems
from gaugeline.core.messages import Renderer, as_flag

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console


AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON instead of text.")]

_CONTROLS = {code: "\ufffd" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def new_console(*, errors: bool = False) -> "Console":
    """Return a Rich console that never reads users' text as markup."""
    from rich.console import Console

    return Console(stderr=errors, markup=False, highlight=False, emoji=False)


def echo(text: str, *, err: bool = False) -> None:
    """Print text without wrapping, so that commands and paths can be copied. `err` sends it to standard error."""
    text = Renderer(as_flag).render(text)
    print(text.translate(_CONTROLS), file=sys.stderr if err else sys.stdout, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        echo(f"warning: {Renderer(as_flag).render(warning)}", err=True)


def show_json(value: "BaseModel | dict[str, Any]") -> None:
    data = value if isinstance(value, dict) else value.model_dump(mode="json")
    print(json.dumps(data, ensure_ascii=False, indent=2))


def show_error(error: GaugelineError) -> None:
    from gaugeline.core.keys import KeyHider

    hide = KeyHider()
    for each in error.errors if isinstance(error, InputErrors) else [error]:
        echo(f"error: {Renderer(as_flag).render(hide(each.as_message()))}", err=True)
    if isinstance(error, InputErrors) and error.left_out:
        echo(more_problems(error.left_out), err=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, empty: str) -> None:
    """Print plain columns that are never cut short, so that ids can be copied and lines searched."""
    from rich.cells import cell_len, set_cell_size

    table = [headers, *rows]
    if len(table) == 1:
        echo(empty)
        return
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        echo("  ".join(map(set_cell_size, row, widths)).rstrip())


def show_lines(result: "BaseModel | dict[str, Any]", as_json: bool, *lines: str) -> None:
    """Print the result as JSON, or else the lines that describe it."""
    if as_json:
        show_json(result)
    else:
        for line in lines:
            echo(line)


def show_rows(
    result: "BaseModel", as_json: bool, headers: Sequence[str], rows: Iterable[Sequence[str]], empty: str = ""
) -> None:
    """Print the result as JSON, or else its rows as a table."""
    if as_json:
        show_json(result)
    else:
        show_table(headers, rows, empty=empty)


Map = Annotated[list[str] | None, Parameter(help="FIELD=COLUMN: the column that holds a field. May be repeated.")]
HeaderRow = Annotated[int | None, Parameter(help="The row that names the columns, counted from 1; 0 if there is none.")]
Sheet = Annotated[str | None, Parameter(help="The sheet of a workbook.")]
With = Annotated[
    list[str] | None, Parameter(name="--with", help="OPTION=VALUE: an option of the connector. May be repeated.")
]
MaxCost = Annotated[float | None, Parameter(help="Stop once all calls have cost this much. What is paid for is kept.")]
MaxTokens = Annotated[int | None, Parameter(help="Stop once all calls have used this many tokens.")]
ServerUrl = Annotated[
    str | None, Parameter(help="The server's address; by default GAUGELINE_SERVER. GAUGELINE_TOKEN holds your token.")
]
AllowHttp = Annotated[bool, Parameter(help="Send the token unencrypted, even to another machine.")]


def parse_where(texts: list[str] | None) -> dict[str, list[str]]:
    """Parse the values of --where into the accepted values of each field."""
    where: dict[str, list[str]] = {}
    for text in texts or ():
        field, equals, value = text.partition("=")
        if not equals or not field.strip():
            message = "--where {text!r} is not FIELD=VALUE"
            raise InputError(message, code="invalid_where_flag", text=text, hint="For example: --where kind=negative")
        where.setdefault(field.strip(), []).append(value)
    return where


def parse_map(pairs: list[str] | None) -> dict[str, str]:
    """Parse the values of --map into the column of each field."""
    mapping: dict[str, str] = {}
    for pair in pairs or ():
        field, equals, column = (part.strip() for part in pair.replace("＝", "=").partition("="))
        if not field or not equals:
            message = "--map takes FIELD=COLUMN, not {pair!r}"
            raise InputError(message, code="invalid_map_flag", pair=pair, hint="For example: --map input=text")
        if mapping.setdefault(field, column) != column:
            message = "--map gives {field!r} two columns: {first!r} and {second!r}"
            raise InputError(message, code="duplicate_map_flag", field=field, first=mapping[field], second=column)
    return mapping


def parse_with(pairs: list[str] | None) -> dict[str, Any]:
    """Parse the values of --with. `headers.Name=VALUE` is an entry of the mapping `headers`."""
    options: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        name, dot, entry = key.strip().partition(".")
        name = name.replace("-", "_")
        # The pair is not quoted, since it may be a key.
        if not equals or not name.isidentifier():
            message = "--with takes OPTION=VALUE"
            raise InputError(message, code="invalid_with_flag", hint="For example: --with 'query=SELECT * FROM cases'")
        if name in options and not (dot and isinstance(options[name], dict) and entry not in options[name]):
            raise InputError("--with gives {key!r} twice", code="duplicate_with_flag", key=key)
        options[name] = options.get(name, {}) | {entry: value} if dot else value
    return options
