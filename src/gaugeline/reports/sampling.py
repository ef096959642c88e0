"""Chooses what to show when there is too much, so that a common failure cannot hide a rare one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from math import inf
from typing import TypeVar

from gaugeline.verdicts.models import REQUIREMENT_FAILED, CaseChange, Part, TaskDifference, TaskFigure

Item = TypeVar("Item")
SEEN_AT_A_GLANCE = 10


def spread(
    items: Iterable[Item], most: int, task: Callable[[Item], Hashable], reason: Callable[[Item], Hashable]
) -> list[Item]:
    """Tasks take turns, and so do the reasons within a task, the largest group first."""
    by_task = (_in_turns(_groups(of_task, reason)) for of_task in _groups(items, task))
    return list(islice(_in_turns(by_task), most))


def spread_changes(changes: Iterable[CaseChange], most: int) -> list[CaseChange]:
    return spread(changes, most, lambda change: change.task, lambda change: causes_of_case(change.reasons))


def causes(counts: Mapping[str, int]) -> dict[str, int]:
    """For reasons over several metrics: one that failed only because a metric that it requires did is no cause."""
    return {code: count for code, count in counts.items() if code != REQUIREMENT_FAILED} or dict(counts)


def causes_of_case(reasons: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(causes(Counter(reasons.values())))


def largest(parts: Sequence[Part], most: int) -> tuple[list[Part], list[Part]]:
    """Those that moved most either way, in their own order; and the rest."""
    kept = {part.name for part in sorted(parts, key=lambda part: -abs(part.points))[:most]}
    return [part for part in parts if part.name in kept], [part for part in parts if part.name not in kept]


def worst(figures: Mapping[str, Item], by: str, most: int) -> list[tuple[str, Item]]:
    """Those that lack the attribute `by` or are lowest in it, worst first. A few keep the suite's order."""

    def value(name: str) -> float:
        found = getattr(figures[name], by)
        return -inf if found is None else float(found)

    names = sorted(figures, key=value)[:most] if len(figures) > min(most, SEEN_AT_A_GLANCE) else figures
    return [(name, figures[name]) for name in names]


def tasks_within(tasks: Mapping[str, TaskFigure | TaskDifference], rows: int) -> int:
    """How many of them surely fit in that many rows, with a row for each of their metrics."""
    return max(1, rows // (1 + max((len(task.metrics) for task in tasks.values()), default=0)))


def _groups(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return sorted(groups.values(), key=len, reverse=True)


def _in_turns(groups: Iterable[Iterable[Item]]) -> Iterator[Item]:
    return (item for turn in zip_longest(*groups) for item in turn if item is not None)
