"""Choose and order a run's cases. A case's slot is its index in that order."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Container

from gaugeline.core.jsonio import digest
from gaugeline.core.run import PlannedCase

BATCH_SIZE = 200

Positions = Container[tuple[int, int]]  # cases, each as its dataset index and its position there
Family = list[PlannedCase]  # a case, then its variants


def in_run_order(cases: list[PlannedCase], seed: int) -> list[PlannedCase]:
    """Give each case its slot and batch. Every prefix of the order is a stratified random sample."""
    rng = random.Random(seed)

    def shuffled(stratum: list[Family]) -> float:
        rng.shuffle(stratum)
        return rng.random()

    ordered: list[PlannedCase] = []
    batch = batch_start = 0
    for family in _interleaved(cases, shuffled):
        if len(ordered) - batch_start >= BATCH_SIZE:
            batch, batch_start = batch + 1, len(ordered)
        for case in family:
            case.slot, case.batch = len(ordered), batch
            ordered.append(case)
    return ordered


def apply_limit(cases: list[PlannedCase], limit: int) -> list[PlannedCase]:
    """Pick `limit` cases from all tasks. The choice is the same in every run, so limited runs can be compared."""

    def by_id(stratum: list[Family]) -> float:
        stratum.sort(key=_fixed_rank)
        return 0

    return [case for family in _interleaved(cases, by_id) for case in family][:limit]


def apply_tier(cases: list[PlannedCase], per_task: int, needed: Positions, negative: Positions) -> list[PlannedCase]:
    """Pick the first families of each task, ranked by a hash of their id, and those with a `needed` case.

    A smaller tier is therefore a subset of a larger one, and a new case displaces at most one other. Negative cases
    have their own quota, so that a tier does not miss the few that a suite has.
    """
    taken: Counter[str | None] = Counter()
    negatives: Counter[str | None] = Counter()
    selected = []
    for family in sorted(_families(cases), key=_fixed_rank):
        task, positions = family[0].task, [(case.dataset, case.position) for case in family]
        taken[task] += 1
        negatives[task] += (is_negative := any(position in negative for position in positions))
        within = taken[task] <= per_task or (is_negative and negatives[task] <= per_task)
        if within or any(position in needed for position in positions):
            selected += family
    return sorted(selected, key=lambda case: (case.dataset, case.position))


def _fixed_rank(family: Family) -> str:
    return digest(family[0].case_id)


def _interleaved(cases: list[PlannedCase], arrange: Callable[[list[Family]], float]) -> list[Family]:
    """Spread each task evenly over the order. `arrange` sorts a task's families and returns its offset, 0 to 1."""
    strata: dict[tuple[int, str | None], list[Family]] = defaultdict(list)
    for family in _families(cases):
        strata[family[0].dataset, family[0].task].append(family)
    spread = []
    for stratum in strata.values():
        offset = arrange(stratum)
        spread += [((index + offset) / len(stratum), family) for index, family in enumerate(stratum)]
    return [family for _, family in sorted(spread, key=lambda item: item[0])]


def _families(cases: list[PlannedCase]) -> list[Family]:
    parents = {(case.dataset, case.case_id): case.parent for case in cases if case.parent}
    if not parents:
        return [[case] for case in cases]
    families: dict[tuple[int, str], list[tuple[int, PlannedCase]]] = defaultdict(list)
    for case in cases:
        line = [case.case_id]
        while (parent := parents.get((case.dataset, line[-1]))) and parent not in line:
            line.append(parent)
        families[case.dataset, line[-1]].append((len(line), case))
    return [[case for _, case in sorted(family, key=lambda item: item[0])] for family in families.values()]
