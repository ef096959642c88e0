"""What is read from another tool's file, in the same form for every tool."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gaugeline.core.answer import Answer
from gaugeline.core.jsonio import Json
from gaugeline.lib.text.normalize import fold_width

_WORDS = {"yes": 1.0, "true": 1.0, "pass": 1.0, "no": 0.0, "false": 0.0, "fail": 0.0}
ROUNDING_ERROR = 1e-6  # a cosine of equal vectors may be slightly over 1


class GivenScore(NamedTuple):
    value: float | None  # None if it is missing, or the scorer failed
    comment: str = ""
    usage: Json | None = None


class Result(NamedTuple):
    case_id: str
    repeat: int
    answer: Answer
    scores: dict[str, GivenScore]


class Method(NamedTuple):
    """What the file says about how a metric's scores were made."""

    settings: Any = None
    version: str | None = None  # of the scorer's code; None if the file does not show it
    is_rating: bool = False  # it is not on a scale from 0 to 1, whatever its values are
    lower_is_better: bool = False


@dataclass
class Results:
    tool: str
    task: str
    model: str | None = None
    currency: str | None = None
    repeats: int = 1
    cases: dict[str, Json] = field(default_factory=dict)  # by id, each as a row of a dataset
    results: list[Result] = field(default_factory=list)
    methods: dict[str, Method] = field(default_factory=dict)  # by metric
    unfinished: str | None = None  # why the file lacks some results
    warnings: list[str] = field(default_factory=list)


def score_value(value: Any) -> float | None:
    """Read a number, a bool or a word such as "yes". Anything else is no score, and never 0."""
    if isinstance(value, str):
        value = _WORDS.get(value.strip().lower(), fold_width(value))
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            bounded = min(max(number, 0.0), 1.0)
            return bounded if abs(number - bounded) < ROUNDING_ERROR else number
    return None
