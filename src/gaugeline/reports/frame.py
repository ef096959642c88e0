"""The JSONL report's rows as a pandas data frame."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json

if TYPE_CHECKING:
    from pandas import DataFrame

_OF_SEVERAL_RUNS = ("target", "run")
_BEFORE_METRICS = ("case_id", "input", "output", "reference")
_NUMBERS = ("latency_ms", "input_tokens", "output_tokens", "cost")
_AFTER_METRICS = ("passed", "reasons", "error", "task", "repeat", "extra", *_NUMBERS, "metadata")


def answer_frame(rows: Iterable[Json], metrics: Iterable[str], *, several_runs: bool) -> "DataFrame":
    """Return a row for each answer, with a column for each metric's value."""
    pandas = _pandas()
    names = _metric_columns(metrics)
    columns = [*_OF_SEVERAL_RUNS * several_runs, *_BEFORE_METRICS, *names.values(), *_AFTER_METRICS]
    frame = pandas.DataFrame([_flatten(row, names) for row in rows], columns=columns)
    # A column in which every value is missing would otherwise not be one of numbers.
    return frame.astype(dict.fromkeys([*names.values(), *_NUMBERS], "float64") | {"passed": "boolean"})


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        hint = "Install it: pip install pandas. `rows()` works without it."
        raise InputError("`to_pandas()` needs the package pandas", code="pandas_missing", hint=hint) from None
    return pandas


def _metric_columns(metrics: Iterable[str]) -> dict[str, str]:
    """Name each metric's column. A metric with the name of another column gets `score.` before it."""
    own = {*_OF_SEVERAL_RUNS, *_BEFORE_METRICS, *_AFTER_METRICS}
    names = {name: name for name in metrics}
    for name in [name for name in names if name in own]:
        taken = own | set(names.values())
        while names[name] in taken:
            names[name] = f"score.{names[name]}"
    return names


def _flatten(row: Json, metric_columns: dict[str, str]) -> Json:
    scores, error = row["scores"], row["error"]
    problems = {name: score for name, score in scores.items() if score["passed"] is False or score["value"] is None}
    return {
        **row,
        **{column: scores[name]["value"] for name, column in metric_columns.items() if name in scores},
        "passed": _passed(scores.values()),
        "reasons": "; ".join(_reason(name, score) for name, score in problems.items()) or None,
        "error": error and f"{error['code']}: {error['message']}",
    }


def _passed(scores: Iterable[Json]) -> bool | None:
    """Return whether an answer passed all its metrics, or None if a missing score leaves that open."""
    outcomes = {score["passed"] for score in scores if score["passed"] is not None or score["value"] is None}
    return False if False in outcomes else True if outcomes == {True} else None


def _reason(metric: str, score: Json) -> str:
    return f"{metric}: {score['reason']}" + (f" ({score['comment']})" if score["comment"] else "")
