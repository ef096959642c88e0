"""Finds mathematical expressions in text, evaluates plain arithmetic exactly, and rewrites LaTeX as plain notation."""

import ast
import math
import operator
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from gaugeline.lib.text.patterns import Rewrites, lazy_re, rewrite

MAX_LENGTH = 300  # characters that are read on each side of a number
MAX_BITS = 10_000  # of a power
MAX_FACTORIAL = 200
CLOSE_DIGITS = 6  # a decimal with this many significant digits stands for the value that it rounds

_NUMBER = r"(?:\d++(?:,\d{3}(?!\d))*+(?:\.\d++)?+|\.\d++)(?:[eE][+-]?\d{1,3}(?!\d))?+"
_FUNCTION = r"\\[a-zA-Z]++|(?<![A-Za-z])(?:sqrt|a?(?:rc)?(?:sin|cos|tan)|cot|log|ln|lg|exp)(?![A-Za-z])"
_CONSTANT = r"[π∞α-κξ-ψ]|(?<![A-Za-z])pi(?![A-Za-z])"
# A letter is a variable, but for the article in "18 - a lot" and the units in "220V", "5m" and "18/h".
_VARIABLE = (
    r"(?<![A-Za-z'°])(?![aAI] [a-z]{2})(?!(?<=\d)[A-Zghklmstw])(?!(?<=/)[dghlLms])"
    r"(?!(?<=\d)x (?:\w+er|more|less|as|the)\b)(?:[abcxyz]{2,3}(?<!by)(?<!cc)|[A-Za-z])(?![A-Za-z']|\.[a-z])"
)
_SYMBOL = f"(?:{_FUNCTION}|{_CONSTANT}|{_VARIABLE})"
_INSIDE = rf"(?:[-\d.,+*/×·÷^_!√∛±%°$²³ ]|{_SYMBOL})"
_GROUP = rf"\({_INSIDE}++\)"
for _ in range(4):
    _GROUP = rf"\((?:{_INSIDE}|{_GROUP})++\)"
_FACTOR = (
    rf"(?:[√∛±](?:\[\d\])? ?|(?:{_FUNCTION})(?:[_^](?:\w|\(\w+\)))? (?=[\d(]))*+"
    rf"(?:[$¥€]?{_NUMBER}%?(?: (?=[π√]|pi\b)|\.(?=\\))?|{_SYMBOL}|{_GROUP}|\|{_INSIDE}++(?<! )\|(?<!\|\|))"
    r"(?:[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]|!(?=[⟧)]| ?[-+*/×·=] ?[\d(]))*+"
)
_OPERATOR = r"(?: ?[-+/×·÷^_<>≤≥≠±] ?|\*| \* | x (?=[\d($])|(?<=\d):(?=\d)|(?<=\d)x(?=\d)| ?[<>]= ?)"
_EXPRESSION = lazy_re(rf"-?(?:{_FACTOR})++(?:{_OPERATOR}-?(?:{_FACTOR})++)*+")
_WITH_WORKING = lazy_re(
    r"(?<![-+*/×·÷^\w.)])(?<![-+*/×·÷] )(\d{1,20}+(?:\.\d{1,20})?) ?\((?=[\d.]++ ?[-+*/×÷])([-+*/×÷\d. ]{3,60})\)"
    r"(?! ?[-+*/×·÷^=(\d])",
    re.ASCII,
)
_TIMES = lazy_re(r"[×·]|(?<=[\d)]) ?x ?(?=[\d(])|(?<=[\d)])(?=\()|(?<=\))(?=\d)")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_OPERATIONS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def expression_around(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the span of the expression that holds the number at `start`, such as `5x + 1` for the 1."""
    line_start = text.rfind("\n", max(0, start - MAX_LENGTH), start) + 1 or max(0, start - MAX_LENGTH)
    for found in _EXPRESSION.finditer(text, line_start, end + MAX_LENGTH):
        if found.end() > start:
            return found.span() if found.start() <= start else (start, end)
    return start, end


def expression_at(text: str, start: int) -> str:
    """Return the expression that begins at `start`, or an empty text."""
    return found[0] if (found := _EXPRESSION.match(text, start, start + MAX_LENGTH)) else ""


def exact_value(expression: str) -> Fraction | None:
    """Compute sums, products, quotients, whole powers and factorials. Anything else, or anything huge, gives None."""
    code = re.sub(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"^({power[0].translate(_SUPERSCRIPTS)})", expression)
    code = _TIMES.sub("*", re.sub("[$¥€°]", "", code)).replace("÷", "/").replace("^", "**")
    if re.search(r"[^-+*/() !%]", re.sub(_NUMBER, "", code)):
        return None
    # Python's parser gives the precedence. Numbers are quoted so that they do not become floats.
    code = re.sub(rf"({_NUMBER})([%!]?)", lambda it: repr(it[1].replace(",", "") + it[2]) + " ", code)
    try:
        return None if re.search("' +'", code) else _evaluate(ast.parse(code.strip(), mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError):
        return None


def strip_workings(text: str) -> str:
    """Drop the brackets of `18(9+9)`, which show how the number came about and do not multiply it."""
    return _WITH_WORKING.sub(lambda it: it[1] if exact_value(it[2]) == Fraction(it[1]) else it[0], text)


def is_rounding(written: str, value: Fraction, least_digits: int = 1) -> bool:
    """Return whether `written` is a decimal, with at least so many significant digits, that `value` rounds to."""
    if not (decimal := re.fullmatch(r"-?(\d*)\.(\d+)", written)):
        return False
    close = abs(Fraction(written) - value) * 2 * 10 ** len(decimal[2]) <= 1
    return close and len((decimal[1] + decimal[2]).lstrip("0")) >= least_digits


def _evaluate(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(str(number)) if number.endswith("%"):
            return Fraction(number[:-1]) / 100
        case ast.Constant(str(number)) if number.endswith("!") and int(number[:-1]) <= MAX_FACTORIAL:
            return Fraction(math.factorial(int(number[:-1])))
        case ast.Constant(str(number)):
            return Fraction(number)
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand)
        case ast.BinOp(left, ast.Pow(), right):
            base, power = _evaluate(left), _evaluate(right)
            if power.denominator == 1 and abs(power) * (base.numerator * base.denominator).bit_length() <= MAX_BITS:
                return base**power.numerator
        case ast.BinOp(left, operation, right) if type(operation) in _OPERATIONS:
            return Fraction(_OPERATIONS[type(operation)](_evaluate(left), _evaluate(right)))
    raise ValueError("not plain arithmetic")


BOX_OPENS, BOX_CLOSES = "⟦", "⟧"
MAX_NESTING = 12  # levels of braces that `latex_to_plain` rewrites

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


_FIRST: Rewrites = {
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
}
_GROUPS: Rewrites = {
    rf"{TEXT_COMMAND} ?{_INNERMOST}": r" \1 ",
    rf"\\(?:boxed|fbox) ?{_INNERMOST}": rf"{BOX_OPENS}\1{BOX_CLOSES}",
    rf"{_FRACTION}{_INNERMOST} ?{_INNERMOST}": r"((\1)/(\2))",
    rf"([_^\])]|\\(?!boxed|fbox|[dtc]?frac|text|math|mbox)[a-z]++) ?{_INNERMOST}": r"\1(\2)",
}
_COMMAND = lazy_re(rf"\\({'|'.join(_SYMBOLS)})(?![a-z]) ?")


class Box(NamedTuple):
    """A LaTeX box around a final answer, with its position and content."""

    start: int
    end: int
    content: str


def boxes(text: str) -> Iterator[Box]:
    """Yield each outermost `\\boxed{…}`. One that is never closed ends the search."""
    position = 0
    while opening := _BOX.search(text, position):
        depth = 1
        for brace in _BRACE.finditer(text, opening.end()):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                break
        else:
            return
        position = brace.end()
        yield Box(opening.start(), position, text[opening.end() : brace.start()].strip())


def math_content(found: re.Match[str]) -> str:
    """Return what stands between the delimiters of a match of `MATH`."""
    return found[found.lastgroup or 0].strip()


def latex_to_plain(text: str) -> str:
    """Rewrite `\\frac{\\pi}{2}` as `((π)/(2))`, and a box as `⟦…⟧`. An unknown command stays, as in `\\log(2)`."""
    text = rewrite(text, _FIRST)
    for _ in range(MAX_NESTING):
        before = text
        text = rewrite(text, _GROUPS)
        if text == before:
            break
    return _COMMAND.sub(lambda command: _SYMBOLS[command[1]], text)
