"""Terminal output as HTML for a notebook. Tables become real ones, since a browser's Chinese is not two cells wide."""

import sys
from html import escape
from io import StringIO
from typing import Any

from rich.columns import Columns
from rich.console import Console
from rich.padding import Padding
from rich.style import Style
from rich.table import Table
from rich.text import Text

# Mid tones, which can be read on white and on black. All other text takes the theme's colour.
_COLOURS = {"green": "#2e9648", "yellow": "#b07d00", "red": "#e5484d"}
_CELL = "vertical-align:baseline;padding:0.2em 0.6em"


def in_notebook() -> bool:
    """Return whether this process is a Jupyter kernel, without importing IPython."""
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def as_block(html: str) -> str:
    # Without these classes, Jupyter would typeset the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


class HtmlConsole(Console):
    """A console that collects what is printed as HTML. Styles are inline, so that none reaches other cells."""

    def __init__(self) -> None:
        super().__init__(file=StringIO(), width=100, color_system=None, force_jupyter=False, markup=False)
        self._blocks: list[str] = []

    def print(self, *objects: Any, **options: Any) -> None:
        for each in objects or [""]:
            html = self._html(each)
            self._blocks.append(
                f'<div style="white-space:pre-wrap">{html}</div>' if html else '<div style="height:0.7em"></div>'
            )

    def html(self) -> str:
        return as_block("".join(self._blocks))

    def _html(self, shown: Any) -> str:
        if isinstance(shown, str):
            return escape(shown)
        if isinstance(shown, Text):
            pieces = (_span(each.text, each.style) for each in shown.render(self) if each.text)
            return f'<span style="{self._css_of(shown.style)}">{"".join(pieces)}</span>'
        if isinstance(shown, Table):
            return self._table(shown)
        if isinstance(shown, Padding):
            return self._html(shown.renderable)
        if isinstance(shown, Columns):
            return " · ".join(map(self._html, shown.renderables))
        return f"<pre>{escape(''.join(each.text for each in self.render(shown)))}</pre>"

    def _table(self, table: Table) -> str:
        styles = [
            f"text-align:{column.justify};white-space:{'pre' if column.no_wrap else 'pre-wrap'};{_CELL}"
            for column in table.columns
        ]

        def row(tag: str, cells: Any, css: str = "") -> str:
            html = (
                f'<{tag} style="{style}">{self._html(cell)}</{tag}>' for cell, style in zip(cells, styles, strict=True)
            )
            return f'<tr style="{css}">{"".join(html)}</tr>'

        head = f"<thead>{row('th', [column.header for column in table.columns])}</thead>" if table.show_header else ""
        lines = zip(table.rows, *(column.cells for column in table.columns), strict=True)
        body = "".join(row("td", cells, self._css_of(line.style)) for line, *cells in lines)
        return f'<table style="table-layout:auto;margin:0">{head}<tbody>{body}</tbody></table>'

    def _css_of(self, style: Style | str | None) -> str:
        return _css(self.get_style(style or ""))


def _span(text: str, style: Style | None) -> str:
    css = _css(style) if style else ""
    return f'<span style="{css}">{escape(text)}</span>' if css else escape(text)


def _css(style: Style) -> str:
    colour = style.color and _COLOURS.get(style.color.name)
    rules = {
        f"color:{colour}": colour,
        "font-weight:bold": style.bold,
        "opacity:0.75": style.dim,
        "text-decoration:underline": style.underline,
    }
    return ";".join(rule for rule, applies in rules.items() if applies)
