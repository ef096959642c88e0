"""The options that several commands share, and how their values are read."""

from typing import Annotated, Any

from cyclopts import Parameter

from gaugeline.core.errors import InputError

Map = Annotated[list[str] | None, Parameter(help="FIELD=COLUMN: the column that holds a field. May be repeated.")]
HeaderRow = Annotated[int | None, Parameter(help="The row that names the columns, counted from 1; 0 if there is none.")]
Sheet = Annotated[str | None, Parameter(help="The sheet of a workbook.")]
With = Annotated[
    list[str] | None, Parameter(name="--with", help="OPTION=VALUE: an option of the connector. May be repeated.")
]
MaxCost = Annotated[float | None, Parameter(help="Stop once all calls have cost this much. What is paid for is kept.")]
MaxTokens = Annotated[int | None, Parameter(help="The same, in tokens.")]
ServerUrl = Annotated[
    str | None, Parameter(help="The server's address; by default GAUGELINE_SERVER. GAUGELINE_TOKEN holds your token.")
]
NamedServer = Annotated[  # `latest` is another run there, so no variable sends these commands to a server
    str | None, Parameter(help="Work on this server instead of the store at hand. GAUGELINE_TOKEN holds your token.")
]
AllowHttp = Annotated[bool, Parameter(help="Send the token unencrypted, even to another machine.")]


def parse_where(texts: list[str] | None) -> dict[str, list[str]]:
    """From the values of --where."""
    where: dict[str, list[str]] = {}
    for text in texts or ():
        field, equals, value = text.partition("=")
        if not equals or not field.strip():
            raise InputError(f"--where {text!r} is not FIELD=VALUE", hint="For example: --where kind=negative")
        where.setdefault(field.strip(), []).append(value)
    return where


def parse_map(pairs: list[str] | None) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in pairs or ():
        field, equals, column = (part.strip() for part in pair.replace("＝", "=").partition("="))
        if not field or not equals:
            raise InputError(f"--map takes FIELD=COLUMN, not {pair!r}", hint="For example: --map input=text")
        if mapping.setdefault(field, column) != column:
            raise InputError(f"--map gives {field!r} two columns: {mapping[field]!r} and {column!r}")
    return mapping


def parse_with(pairs: list[str] | None) -> dict[str, Any]:
    """`headers.Name=VALUE` is an entry of the mapping `headers`."""
    options: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        name, dot, entry = key.strip().partition(".")
        name = name.replace("-", "_")
        # The pair is not quoted, since it may be a key.
        if not equals or not name.isidentifier():
            raise InputError("--with takes OPTION=VALUE", hint="For example: --with 'query=SELECT * FROM cases'")
        if name in options and not (dot and isinstance(options[name], dict) and entry not in options[name]):
            raise InputError(f"--with gives {key!r} twice")
        options[name] = options.get(name, {}) | {entry: value} if dot else value
    return options
