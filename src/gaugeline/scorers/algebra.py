"""The worker process of the `math` scorer, which decides whether two LaTeX formulas are equal.

Never import this module elsewhere: SymPy can run for ever, and only a process can be killed.

math-verify parses and compares single values. Lists, equations and decimals are taken apart here first, because it
would round to six decimals, drop trailing letters as units, read `2(3)` as 5, and match any equation by its right side.
"""

import faulthandler
import json
import re
import sys
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, NormalizationConfig, latex2sympy
from math_verify import verify

from gaugeline.lib.text.expressions import CLOSE_DIGITS, is_rounding
from gaugeline.lib.text.patterns import Rewrites, rewrite

_NORMALIZATION = NormalizationConfig(basic_latex=True, units=False, malformed_operators=True, nits=False, boxed="none")
_CONVERSION = ConversionConfig(lowercase_symbols=False)
_OPENS = r"\\begin\{\w+\}|\\langle|\\\{|[(\[{]"
_CLOSES = r"\\end\{\w+\}|\\rangle|\\\}|[)\]}]"
_EQUALS = r"(?<![<>!])=|\\in(?![a-z])"
_INEQUALITY = re.compile(r"[<>]|\\(?:le|ge|ne|neq|lt|gt)(?![a-z])")
_NAME = re.compile(r"(?:\\?[A-Za-z]+ ?(?:_\{[^{}]*\}|_\w)?(?: ?\([\w ,]*\))?|\([A-Za-z_\d ,{}]+\))")
_DECIMAL = re.compile(r"-?\d*\.\d+")
_BASE = re.compile(r"([\dA-F]+) ?_ ?\{?\(?(\d+)\)?\}?")
_REWRITES: Rewrites = {
    r"(\d*)\.(\d*) ?\\(?:overline|bar)\{(\d+)\}": lambda it: _fraction(
        Fraction(f"0{it[1]}.{it[2]}0") + Fraction(int(it[3]), (10 ** len(it[3]) - 1) * 10 ** len(it[2]))
    ),
    r"(?<![\w.])(\d+(?:\.\d+)?)[eE]([+-]?\d+)(?![\w.])": r"(\1 \\cdot 10^{\2})",
    r"\d*\.\d+": lambda it: _fraction(Fraction(it[0])),
    r"(?<![\d_^])(?<![_^]\{)(?<!\\log )(?<!\\log)(\d+) ?(?=\()": r"\1 \\cdot ",
    r"\) ?(?=[(\d]|\\frac)": r") \\cdot ",
    r"\\%": r" \\cdot \\frac{1}{100}",
    r"(\\(?:sin|cos|tan|cot)) *\(?(\d+) ?\^ ?\\circ(?: *\))?": r"\1(\\frac{\2 \\pi}{180})",
    r"\\lg(?![a-z])": r"\\log_{10}",
}


class UnreadableError(Exception):
    """A formula cannot be parsed. The message is that formula."""


def compare(reference: str, answer: str, question: str) -> str:
    """Return `equal`, `rounded`, `different`, `unreadable`, `unreadable_reference` or `too_large`."""
    try:
        if _same_lists(reference, answer, question):
            return "equal"
        return "rounded" if _rounds(_split(reference, _EQUALS)[-1], _split(answer, _EQUALS)[-1], 1) else "different"
    except (MemoryError, RecursionError, OverflowError):
        return "too_large"
    except UnreadableError as error:
        return "unreadable_reference" if str(error) in reference and str(error) not in answer else "unreadable"
    except Exception:  # the parser and SymPy raise bare exceptions of every kind
        return "unreadable"


def _same_lists(reference: str, answer: str, question: str) -> bool:
    wanted, given = _items(reference), _items(answer)
    if len(wanted) == 1 and len(given) > 1:
        given = _items(_without_thousands(answer))
    if any(map(_INEQUALITY.search, (reference, answer))) and (same := _same_solutions(wanted, given)) is not None:
        return same
    # A point may be written without its brackets, or as "x = 1, y = 2".
    if len(wanted) == 1 < len(given) and (point := _tuple(_split(wanted[0], _EQUALS)[-1])) and point[0] == "()":
        return not _is_set(answer) and _in_order(point[1], given, question)
    if len(given) == 1 < len(wanted) and (point := _tuple(_split(given[0], _EQUALS)[-1])) and point[0] == "()":
        return _count_variables(wanted) > 1 and _in_order(wanted, point[1], question)
    if _count_variables(wanted) > 1 and not _count_variables(given):
        return _in_order(wanted, given, question)
    if len(wanted) == 1:  # it may be given in several forms, which must all be right
        return all(_same_items(wanted[0], each, question) for each in given)
    return _in_any_order(wanted, given, question)


def _in_order(wanted: list[str], given: list[str], question: str) -> bool:
    return len(wanted) == len(given) and all(_same_items(*pair, question) for pair in zip(wanted, given, strict=True))


def _in_any_order(wanted: list[str], given: list[str], question: str) -> bool:
    if len(wanted) != len(given):
        return False
    left = list(given)
    for item in wanted:
        if (partner := next((each for each in left if _same_items(item, each, question)), None)) is None:
            return False
        left.remove(partner)
    return True


def _same_items(reference: str, answer: str, question: str) -> bool:
    if _compact(reference) == _compact(answer):
        return True
    wanted, given = _sides(reference), _sides(answer)
    if len(wanted) > 1 and len(given) > 1:
        names = {_compact(wanted[0]), _compact(given[0])}
        if (len(names) == 1 or names == {"y", "f(x)"}) and _same_values(wanted[-1], given[-1], question):
            return True
        return _same_equations(wanted, given)
    if len(wanted) > 1 and not _NAME.fullmatch(wanted[0]) and not _names_a_value(wanted[:-1], question):
        return False
    if not _same_values(wanted[-1], given[-1], question):
        return False
    # An identity, such as `x + x - 2x + 3 = 3`, only shows the step before the result.
    return len(given) == 1 or _names_a_value(given[:-1], question) or _same_values(given[-2], given[-1], question)


def _names_a_value(left_sides: list[str], question: str) -> bool:
    """Return whether the left side only names a value, as in `x = 3` but not in the equation `x^2 + x = 3`."""
    for side in left_sides:
        has_variable = re.search(r"(?<![\\a-z])[a-z]", re.sub(r"\\[a-z]+", "", side))
        is_sum = len(_split(side.lstrip("-"), "[-+]")) > 1
        if not (has_variable and (is_sum or re.match(r"-?\d+ ?[a-z]", side))) or _compact(side) in _compact(question):
            return True
    return False


def _same_equations(wanted: list[str], given: list[str]) -> bool:
    """Return whether one equation is the other times a constant."""
    if _tuple(wanted[-1]) or _tuple(given[-1]):
        return False
    ours, theirs = (_parsed(sides[0]) - _parsed(sides[-1]) for sides in (wanted, given))
    ratio = sympy.simplify((ours / theirs).doit())
    return bool(ours.free_symbols and ratio.is_number and ratio.is_finite and not ratio.is_zero)


def _same_values(reference: str, answer: str, question: str) -> bool:
    if _compact(reference) == _compact(answer):
        return True
    if _is_set(reference) or _is_set(answer):
        return _in_any_order(_items(reference), _items(answer), question)
    wanted, given = _tuple(reference), _tuple(answer)
    if wanted and given:
        return wanted[0] == given[0] and _in_order(wanted[1], given[1], question)
    if reference.count("'") != answer.count("'"):  # the parser drops a prime
        return False
    if ":" in reference and ":" in answer:
        return _same_ratios(_split(reference, ":"), _split(answer, ":"))
    bases = [_BASE.fullmatch(each) for each in (reference, answer)]
    if any(bases):  # the parser ignores a base
        digits = [base[1] if base else each for base, each in zip(bases, (reference, answer), strict=True)]
        return digits[0] == digits[1] and len({base[2] for base in bases if base}) == 1
    if (r"\circ" in reference) != (r"\circ" in answer) and r"\pi" in reference + answer:
        reference, answer = (re.sub(r"\^ ?\\circ", r" \\cdot \\frac{\\pi}{180}", each) for each in (reference, answer))
    return _equal(_parsed(reference), _parsed(answer)) or _rounds(reference, answer, CLOSE_DIGITS)


def _same_ratios(wanted: list[str], given: list[str]) -> bool:
    """Compare ratios, so that 2:4:6 equals 1:2:3. A possible time of day, such as 4:30, must match exactly."""
    if len(wanted) != len(given):
        return False
    ours, theirs = list(map(_parsed, wanted)), list(map(_parsed, given))
    if re.fullmatch(r"\d\d?:[0-5]\d", ":".join(wanted)):
        return ours == theirs
    return all(_equal(our * theirs[0], their * ours[0]) for our, their in zip(ours, theirs, strict=True))


def _equal(wanted: Any, given: Any) -> bool:
    if not all(isinstance(each, sympy.Expr) and not each.is_Matrix for each in (wanted, given)):
        return _verified(wanted, given)
    wanted, given = wanted.doit(), given.doit()
    if wanted == given:
        return not wanted.has(sympy.nan, sympy.zoo)
    difference = wanted - given
    if not difference.free_symbols:
        return bool(difference.equals(0))
    # Most wrong answers differ at any point, which is far quicker to see than to simplify.
    symbols = sorted(difference.free_symbols, key=str)
    probe = difference.evalf(30, subs={each: sympy.Rational(13 + 4 * at, 7) for at, each in enumerate(symbols)})
    if probe.is_comparable and abs(probe) > 1e-20:
        return False
    return sympy.simplify(difference) == 0 or _verified(wanted, given)


def _verified(wanted: Any, given: Any) -> bool:
    return bool(verify(wanted, given, timeout_seconds=None))


def _rounds(first: str, second: str, least_digits: int) -> bool:
    """Return whether one is a decimal that the other rounds to. To count as equal, the other must not terminate."""
    for decimal, other in ((first, second), (second, first)):
        if _DECIMAL.fullmatch(decimal) and len(_items(other)) == 1 and not _tuple(other):
            value = _parsed(other).doit()
            if isinstance(value, sympy.Expr) and value.is_comparable and value.is_finite:
                ends = value.is_Rational and not pow(10, int(value.q).bit_length(), int(value.q))
                if is_rounding(decimal, Fraction(str(value.evalf(40))), least_digits):
                    return least_digits == 1 or not ends
    return False


def _same_solutions(wanted: list[str], given: list[str]) -> bool | None:
    """Compare inequalities in one variable by the numbers that meet them. None if they are anything else."""
    try:
        (ours, our_names), (theirs, their_names) = _solutions(wanted), _solutions(given)
    except (UnreadableError, NotImplementedError, AttributeError, TypeError):
        return None
    return len(our_names | their_names) == 1 and bool(ours == theirs or ours.symmetric_difference(theirs).is_empty)


def _solutions(items: list[str]) -> tuple[Any, set[Any]]:
    union, names = sympy.EmptySet, set()
    for item in items:
        common = sympy.Reals
        for condition in item.split(r"\land"):
            value = _parsed(condition if _INEQUALITY.search(condition) else _split(condition, _EQUALS)[-1])
            names |= value.free_symbols
            if isinstance(value, sympy.Expr):
                value = sympy.FiniteSet(value.doit())
            elif not isinstance(value, sympy.Set):
                parts = value.args if isinstance(value, sympy.And) else [value]
                value = sympy.Intersection(*(part.doit().as_set() for part in parts))
            common &= value.doit()
        union |= common
    if len(names) > 1:
        raise UnreadableError
    return union, names


@lru_cache(maxsize=4096)
def _parsed(written: str) -> Any:
    latex = rewrite(written, _REWRITES)
    try:
        value = latex2sympy(latex, is_real=True, normalization_config=_NORMALIZATION, conversion_config=_CONVERSION)
    except (MemoryError, RecursionError):
        raise
    except Exception:
        raise UnreadableError(written) from None
    imaginary = {each: sympy.I for each in value.free_symbols if str(each) == "i"}
    return value.subs(imaginary) if imaginary else value


def _items(latex: str) -> list[str]:
    """Return the members of a list or set, with each ± written out."""
    latex = latex.strip()
    name, *value = _split(latex, _EQUALS)
    latex = value[0] if len(value) == 1 and _is_set(value[0]) and _NAME.fullmatch(name) else latex
    if _is_set(latex):
        latex = re.sub(r"^\s*[a-z](?: ?\\in ?\S+?)? ?(?:\||\\mid|:)", "", re.sub(r"^\\?\{|\\?\}$", "", latex))
    if re.fullmatch(r"(?:[A-Za-z] ?= ?)?-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", latex):
        latex = _without_thousands(latex)
    latex = re.sub(r"(?<![^\s,;])x_\{?\d\}? ?=", "x=", latex)  # the roots of an equation have no order
    items = []
    for item in filter(None, _split(latex, "[,;]")):
        items += [re.sub(r"(^|[=({] ?)\+", r"\1", item.replace(r"\pm", sign)) for sign in "+-"[: 1 + (r"\pm" in item)]]
    return items


def _sides(item: str) -> list[str]:
    """Return the sides of an equation. Of `√2 ≈ 1.41`, only the exact value counts."""
    exact, *approximate = _split(item, r"\\approx")
    if approximate and (not exact or _NAME.fullmatch(exact)) and exact != r"\pi":
        exact = f"{exact}={approximate[0]}"
    return [side for side in _split(exact, _EQUALS) if side] or [item]


def _count_variables(items: list[str]) -> int:
    """Return how many different variables the items assign values to."""
    return len({_compact(sides[0]) for sides in map(_sides, items) if len(sides) > 1})


def _tuple(latex: str) -> tuple[str, list[str]] | None:
    """Return the brackets and the members of a point, an interval or a column vector."""
    if vector := re.fullmatch(r"\\begin\{[pb]matrix\}([^&]*)\\end\{[pb]matrix\}", latex):
        return "()", list(filter(None, _split(vector[1], r"\\\\")))
    latex = re.sub(r"^\\langle(.*)\\rangle$", r"(\1)", latex)
    if latex[:1] in ("(", "[") and _is_one_group(latex) and len(members := _split(latex[1:-1], ",")) > 1:
        return latex[0] + latex[-1], [member.removeprefix("+") for member in members]
    return None


def _is_set(latex: str) -> bool:
    return bool(re.match(r"\\?\{", latex)) and _is_one_group(latex)


def _is_one_group(latex: str) -> bool:
    depth = 0
    for bracket in re.finditer(f"({_OPENS})|{_CLOSES}", latex):
        depth += 1 if bracket[1] else -1
        if not depth:
            return bracket.end() == len(latex)
    return False


def _split(latex: str, separator: str) -> list[str]:
    """Split at each separator that is outside all brackets."""
    pieces, depth, start = [], 0, 0
    for found in re.finditer(f"({_OPENS})|({_CLOSES})|{separator}", latex):
        depth += bool(found[1]) - bool(found[2])
        if not (depth or found[1] or found[2]):
            pieces.append(latex[start : found.start()].strip())
            start = found.end()
    return [*pieces, latex[start:].strip()]


def _without_thousands(latex: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", latex)


def _fraction(value: Fraction) -> str:
    return rf"(\frac{{{value.numerator}}}{{{value.denominator}}})"


def _compact(latex: str) -> str:
    return re.sub(r"\s|\\left|\\right", "", re.sub(r"(?<=[_^])\{(\w)\}", r"\1", latex))


MAX_MEMORY = 2 * 1024**3  # bytes
GRACE_SECONDS = 1


def main() -> None:
    """Answer each line of JSON on standard input with one line, until the input is closed."""
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # a lower limit is already in force
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    for line in sys.stdin:
        seconds, *arguments = json.loads(line)
        # The parent kills this process when the time is up. If the parent is gone, this watchdog ends it instead,
        # even in the middle of one long multiplication, where no Python code would get to run.
        faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True)
        print(compare(*arguments), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
