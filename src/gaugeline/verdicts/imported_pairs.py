"""Pair the cases of two runs when one was imported from another tool, which records no more than their questions."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from gaugeline.core.imported import question_digest
from gaugeline.core.jsonio import digest
from gaugeline.core.run import PlannedCase, Run
from gaugeline.db.store import Store
from gaugeline.runs.queries.results import ResultQueries


class _Asked(NamedTuple):
    planned: PlannedCase
    question: str
    reference: str | None


def same_questions(
    store: Store, base: Run, before: list[PlannedCase], candidate: Run, now: list[PlannedCase]
) -> tuple[list[tuple[PlannedCase, PlannedCase]], set[int]]:
    """Return the cases with equal questions, and the candidate's slots of those that have two different references.

    A question that is asked several times is matched by id where possible, and otherwise in order.
    """
    old, new = _asked(store, base, before), _asked(store, candidate, now)
    pairs = _take_pairs(old, new, lambda case: (case.question, case.reference, case.planned.case_id))
    pairs += _take_pairs(old, new, lambda case: (case.question, case.reference))
    rest = _take_pairs(old, new, lambda case: case.question)
    changed = {second.planned.slot for first, second in rest if first.reference and second.reference}
    return [(first.planned, second.planned) for first, second in pairs + rest], changed


def questions_of(store: Store, run: Run, plan: list[PlannedCase]) -> list[str]:
    return [case.question for case in _asked(store, run, plan).values()]


def _asked(store: Store, run: Run, plan: list[PlannedCase]) -> dict[int, _Asked]:
    cases = ResultQueries.of(store).cases(run)
    by_slot = [(question_digest(case), digest(case.references) if case.references else None) for case in cases]
    return {planned.slot: _Asked(planned, *by_slot[planned.slot]) for planned in plan}


def _take_pairs(
    old: dict[int, _Asked], new: dict[int, _Asked], key: Callable[[_Asked], Hashable]
) -> list[tuple[_Asked, _Asked]]:
    """Remove the cases with equal keys from both sides, and return them in pairs."""
    waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for slot, case in old.items():
        waiting[key(case)].append(slot)
    matched = [(slots.popleft(), slot) for slot, case in new.items() if (slots := waiting.get(key(case)))]
    return [(old.pop(first), new.pop(second)) for first, second in matched]
