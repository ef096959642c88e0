"""Chooses the cases to show when there are too many, so that a common failure cannot hide a rare one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice, zip_longest
from typing import TypeVar

from gaugeline.analysis.shapes import CaseChange

Item = TypeVar("Item")


def spread(
    items: Iterable[Item], most: int, task: Callable[[Item], Hashable], reason: Callable[[Item], Hashable]
) -> list[Item]:
    """Tasks take turns, and so do the reasons within a task, the largest group first."""
    by_task = (_in_turns(_groups(of_task, reason)) for of_task in _groups(items, task))
    return list(islice(_in_turns(by_task), most))


def spread_changes(changes: Iterable[CaseChange], most: int) -> list[CaseChange]:
    return spread(changes, most, lambda change: change.task, lambda change: tuple(change.reasons.items()))


def _groups(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return sorted(groups.values(), key=len, reverse=True)


def _in_turns(groups: Iterable[Iterable[Item]]) -> Iterator[Item]:
    return (item for turn in zip_longest(*groups) for item in turn if item is not None)
