"""The options of `review queue` and `judge try`, shared by their commands, Python functions and routes."""

from dataclasses import dataclass
from numbers import Integral, Real

from gaugeline.core import messages
from gaugeline.core.errors import InputError
from gaugeline.core.parameters import option

_RANGES = {"per_task": (1, 10_000), "random": (0, 1), "double": (0, 1), "reviewers": (2, 20), "recheck": (0, 1)}


@dataclass(frozen=True, kw_only=True)
class QueueOptions:
    """How large a labelling queue is, and what it consists of."""

    per_task: int = option(100, "How many answers of each task the queue should hold. By default 100.")
    random: float = option(0.5, "The minimum share of those answers that is sampled at random. By default 0.5.")
    double: float = option(0.1, "The share of items that several reviewers label, from 0 to 1. By default 0.1.")
    reviewers: int = option(2, "How many reviewers label each of the --double items. By default 2.")
    recheck: float = option(
        0.1, "How many labelled answers of earlier runs to mix in, as a share of the queue. By default 0.1."
    )
    against: str | None = option(
        None, "The run to compare with, to find regressions. By default the one that this run was gated against."
    )

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value, flag = getattr(self, name), messages.option(name)
            if not (isinstance(value, Real) and low <= float(value) <= high):
                message = "{name} must be a number from {low:,} to {high:,}"
                raise InputError(message, code="queue_size_out_of_range", name=flag, low=low, high=high)
            if name in ("per_task", "reviewers") and not isinstance(value, Integral):
                raise InputError("{name} must be a whole number", code="queue_size_not_whole", name=flag)


@dataclass(frozen=True, kw_only=True)
class JudgeTrialOptions:
    against: str | None = option(
        None, "A run whose judge to compare with, and whose suite's labels to use. By default the suite's newest."
    )
    estimate: bool = option(False, "Only estimate the cost.")
    max_cost: float | None = option(None, "Stop once all calls have cost this much. Their results are saved.")
    max_tokens: int | None = option(None, "Stop once all calls have used this many tokens.")
