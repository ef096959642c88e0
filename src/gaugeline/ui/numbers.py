"""Formatting numbers, the same in the terminal and on a page. A missing number is a dash, never a zero."""

from math import floor, log10

MISSING = "–"


def score(value: float | None) -> str:
    """Format a score with one decimal. Only a perfect score reads 100.0, and only zero reads 0.0."""
    if value is None:
        return MISSING
    if 1e-9 < value < 0.05:
        return "<0.1"
    return ">99.9" if 99.95 <= value < 100 - 1e-9 else f"{value:.1f}"


def percent(value: float | None) -> str:
    """Format a share from 0 to 100. As with a score, only zero reads 0%."""
    return MISSING if value is None else score(value).removesuffix(".0") + "%"


def points(value: float | None) -> str:
    """Format a difference with its sign. One that is not zero never reads as zero."""
    if value is None:
        return MISSING
    if abs(value) < 1e-9:
        return "0.0"
    return f"{value:+.{_decimals(2 * value, digits=1, least=1)}f}"


def score_interval(low: float | None, high: float | None) -> str:
    return MISSING if low is None or high is None else f"[{low:.1f}, {high:.1f}]"


def points_interval(low: float | None, high: float | None) -> str:
    return MISSING if low is None or high is None else f"[{points(low)}, {points(high)}]"


def raw(value: float | None) -> str:
    """Format a number of an unknown unit and size, with at least four significant digits."""
    if value is None:
        return MISSING
    if value and not 1e-6 <= abs(value) < 1e15:
        return f"{value:.4g}"
    return f"{value:z,.{_decimals(value, digits=4, least=2)}f}".rstrip("0").rstrip(".")


def raw_change(value: float | None) -> str:
    return ("+" if value and value > 0 else "") + raw(value)


def raw_interval(low: float | None, high: float | None) -> str:
    return MISSING if low is None or high is None else f"[{raw(low)}, {raw(high)}]"


def raw_change_interval(low: float | None, high: float | None) -> str:
    return MISSING if low is None or high is None else f"[{raw_change(low)}, {raw_change(high)}]"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def chance(value: float) -> str:
    """Format a probability in whole percent. It is an estimate, so it never reads as certain."""
    if value < 0.005:
        return "<1%"
    return ">99%" if value >= 0.995 else f"{value:.0%}"


def exact(value: float) -> str:
    """Format a number with no more decimals than it has."""
    return f"{value:,.10f}".rstrip("0").rstrip(".")


def count(value: float | None) -> str:
    return MISSING if value is None else f"{value:,.0f}"


def count_range(least: float, most: float) -> str:
    return "–".join(dict.fromkeys((count(least), count(most))))


def correlation(value: float | None) -> str:
    return MISSING if value is None else f"{value:+z.2f}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return MISSING
    if abs(milliseconds) >= 10_000:
        return f"{milliseconds / 1000:,.1f} s"
    return f"{milliseconds:z,.{min(2, _decimals(milliseconds, digits=2, least=0))}f} ms"


def money(value: float | None, currency: str | None) -> str:
    """Format an amount, with three significant digits for the fractions of a cent that one call costs."""
    if value is None:
        return MISSING
    return f"{value:,.{_decimals(value, digits=3, least=2)}f} {currency or ''}".rstrip()


def usage(name: str, value: float | None, currency: str | None) -> str:
    """Format a usage figure in its own unit."""
    if name.endswith("_ms"):
        return duration(value)
    if name.endswith("_rate"):
        return percent(value)
    return money(value, currency) if name.startswith("cost") else count(value)


def usage_change(name: str, value: float | None, currency: str | None) -> str:
    return ("+" if value and value > 0 else "") + usage(name, value, currency)


def _decimals(value: float, digits: int, least: int) -> int:
    """Return how many decimals are needed to show `digits` significant digits."""
    return max(least, digits - 1 - floor(log10(abs(value)))) if abs(value) > 1e-12 else least
