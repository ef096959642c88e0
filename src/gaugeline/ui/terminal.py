"""Building blocks for Rich output. Any text may be a user's, so none is read as markup or as a control code."""

import re
import shlex
import sys
from collections.abc import Iterable

from rich import box
from rich.table import Table
from rich.text import Text

from gaugeline.core.case import Where
from gaugeline.core.sentences import Sentence

MAX_ROWS = 20
MAX_REASONS = 3
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    """Return one line of text, with each control character escaped."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style)


def shell_argument(text: str) -> str:
    """Quote an argument of a command that the user can copy.

    `shlex` alone would quote any Chinese name, and Windows takes its quotes for a part of the name.
    """
    if re.fullmatch(r"[\w./:@-]+", text):
        return text
    return f'"{text}"' if sys.platform == "win32" else shlex.quote(text)


def describe_where(where: Where) -> str:
    return " and ".join(f"{field}={' or '.join(values)}" for field, values in where.items())


def sentences(said: Iterable[Sentence], style: str = "") -> Text:
    return plain(" ".join(map(str, said)), style)


def table(first: str, *figures: str, last: str | None = None) -> Table:
    """Return a table with a column of names, columns of numbers and an optional `last` of text. Numbers never wrap."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
    made.add_column(plain(first), overflow="fold")
    for header in figures:
        made.add_column(plain(header), justify="right", no_wrap=True)
    if last:
        made.add_column(plain(last), overflow="fold")
    return made


def grid() -> Table:
    """Return a table of two columns: a label, and a text that wraps beside it."""
    made = Table.grid(padding=(0, 2))
    made.add_column(overflow="fold", max_width=28)
    made.add_column(overflow="fold")
    return made


def add_row(to: Table, *cells: str | Text, style: str = "") -> None:
    to.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in cells), style=style)
