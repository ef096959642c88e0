"""Finds the mathematics in a text, and rewrites LaTeX as the plain notation that people type."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gaugeline.lib.text.patterns import lazy_re

BOX_OPENS, BOX_CLOSES = "⟦", "⟧"
MAX_NESTING = 12  # levels of braces that `without_latex` rewrites

# A dollar sign opens mathematics only where it cannot be the price in "$5 and $6".
MATH = lazy_re(
    r"\$\$(?P<a>[^$]{1,2000}+)\$\$|\\\[(?P<b>(?:[^\\]|\\[^\[\]]){1,2000}+)\\\]|\\\((?P<c>(?:[^\\]|\\[^()]){1,2000}+)\\\)"
    r"|(?<![\\\d])\$(?!\d[\d,.]*+(?: [a-z]{2}|[.,] |[^\x00-\u2fff]))(?P<d>(?:\\.|[^$\n\\]){1,1000}+)\$(?!\d)"
)
TEXT_COMMAND = r"\\(?:text(?:bf|rm|it|normal)?|math(?:rm|bf|it)|mbox|operatorname|boldsymbol)"
SPACING = r"\\[,;:! ]|\\q?quad\b|\\(?:left|right|[bB]igg?[lr]?)(?![a-z])\.?|\\displaystyle"

_BOX = lazy_re(r"\\(?:boxed|fbox) ?\{")
_BRACE = lazy_re(r"\\.|[{}]")
_INNERMOST = r"\{([^{}]*+)\}"
_FRACTION = r"\\[dtc]?frac ?"
_SYMBOLS = {"times": "×", "cdot": "·", "div": "÷", "pi": "π", "sqrt": "√", "pm": "±", "infty": "∞", "approx": "≈"}
_SYMBOLS |= {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "lt": "<", "gt": ">", "sim": "~"}


def _improper(mixed: re.Match[str]) -> str:
    whole, numerator, denominator = map(int, mixed.groups())
    return rf"\frac{{{whole * denominator + numerator}}}{{{denominator}}}"


_FIRST: list[tuple[re.Pattern[str], Any]] = [
    (lazy_re(pattern), replacement)
    for pattern, replacement in {
        r"\{,\}|,\\!|(?<=\d)\\[ ,](?=\d{3})": ",",
        r"\^ ?(?:\\circ|\{\\circ\})|\\degree": "°",
        r"\\\\|\\(?:begin|end)\{(?:align|equation|gather)\w*+\*?\}": "\n",
        rf"{SPACING}|\\(?=[%$])|&(?= ?=)": "",
        rf"{_FRACTION}(\d) ?(\d)": r"\\frac{\1}{\2}",
        rf"{_FRACTION}(\d)(?=\{{)": r"\\frac{\1}",
        rf"{_FRACTION}{_INNERMOST} ?(\d)": r"\\frac{\1}{\2}",
        rf"(?<![\d.^])(\d{{1,20}}+) ?{_FRACTION}\{{(\d{{1,20}})\}}\{{(\d{{1,20}})\}}": _improper,
        rf"(?<![\w^/÷)}}]){_FRACTION}\{{(\d+)\}}\{{(\d+)\}}(?!\^)": r"\1/\2",
        r"\^\{(-?\d{1,3})\}": r"^\1",
    }.items()
]
_GROUPS = [
    (lazy_re(pattern), replacement)
    for pattern, replacement in {
        rf"{TEXT_COMMAND} ?{_INNERMOST}": r" \1 ",
        rf"\\(?:boxed|fbox) ?{_INNERMOST}": rf"{BOX_OPENS}\1{BOX_CLOSES}",
        rf"{_FRACTION}{_INNERMOST} ?{_INNERMOST}": r"((\1)/(\2))",
        rf"([_^\])]|\\(?!boxed|fbox|[dtc]?frac|text|math|mbox)[a-z]++) ?{_INNERMOST}": r"\1(\2)",
    }.items()
]
_COMMAND = lazy_re(rf"\\({'|'.join(_SYMBOLS)})(?![a-z]) ?")


class Box(NamedTuple):
    start: int
    end: int
    content: str


def boxes(text: str) -> Iterator[Box]:
    """Yield each outermost `\\boxed{…}`. One that is never closed ends the search."""
    position = 0
    while opening := _BOX.search(text, position):
        if (end := group_end(text, opening.end())) is None:
            return
        yield Box(opening.start(), end, text[opening.end() : end - 1].strip())
        position = end


def group_end(text: str, start: int) -> int | None:
    """Return the position after the brace that closes the group whose content begins at `start`."""
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return brace.end()
    return None


def math_content(found: re.Match[str]) -> str:
    """Return what stands between the delimiters of a match of `MATH`."""
    return found[found.lastgroup or 0].strip()


def without_latex(text: str) -> str:
    """Rewrite `\\frac{\\pi}{2}` as `((π)/(2))`, and a box as `⟦…⟧`. An unknown command stays, as in `\\log(2)`."""
    for pattern, replacement in _FIRST:
        text = pattern.sub(replacement, text)
    for _ in range(MAX_NESTING):
        before = text
        for pattern, replacement in _GROUPS:
            text = pattern.sub(replacement, text)
        if text == before:
            break
    return _COMMAND.sub(lambda command: _SYMBOLS[command[1]], text)
