"""How many cases to take from each stratum, when quotas over several columns pull in different ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from gaugeline.datasets.quality.similar import Array

MAX_INTEGERS = 1_000
MAX_ROUNDS = 300
MAX_STEPS = 50_000  # quotas that contradict each other never settle


class Priority(IntEnum):
    """The cost of missing a quota by one case. Where not all can hold, the cheapest give way."""

    PROPORTION = 4
    PREFERENCE = 30
    SOURCE = 150
    TASK = 700
    FLOOR = 3_000
    SIZE = 20_000
    CAP = 100_000


@dataclass(frozen=True)
class Quota:
    of: str  # size, task, source, tag or intent; empty if it only steers, and a miss is not reported
    value: str
    strata: Sequence[int]
    least: int
    most: int | None
    priority: Priority

    def nearest(self, count: float) -> float:
        return max(self.least, count if self.most is None else min(count, self.most))


def allocate(
    available: Array, quotas: Sequence[Quota], partitions: Sequence[Sequence[Sequence[int]]], luck: Array
) -> Array:
    """Meets every quota if that is possible, and otherwise keeps the strata in proportion.

    The last quota is the size. Each partition divides the strata by one column, whose totals are then off by less
    than one case. `luck` is a seeded number from 0 to 1 for each stratum, and decides how fractions are rounded.
    """
    fair = _fair_shares(available, quotas)
    totals = [(strata, fair[strata].sum()) for partition in partitions for strata in map(np.array, partition)]
    proportions = [
        Quota("", "", strata.tolist(), int(total + 0.01), int(np.ceil(total - 0.01)), Priority.PROPORTION)
        for strata, total in totals
    ]
    return _rounded(fair, available, [*quotas, *proportions], luck)


def _fair_shares(available: Array, quotas: Sequence[Quota]) -> Array:
    """Iterative proportional fitting: each quota in turn scales its strata, as little as it takes."""
    weights = available * quotas[-1].least / available.sum()
    members = [np.array(quota.strata, dtype=int) for quota in quotas]
    factors = np.ones(len(quotas))
    for _ in range(min(MAX_ROUNDS, 10 + MAX_STEPS // len(quotas))):
        before = np.minimum(weights, available)
        for number, (quota, strata) in enumerate(zip(quotas, members, strict=True)):
            unscaled = weights[strata] / factors[number]
            total = np.minimum(unscaled, available[strata]).sum()
            wanted = quota.nearest(total)
            factors[number] = 1 if wanted == total or not total else _factor(unscaled, available[strata], wanted)
            weights[strata] = unscaled * factors[number]
        if np.abs(np.minimum(weights, available) - before).sum() < 1e-4:
            break
    return np.asarray(np.minimum(weights, available))


def _factor(weights: Array, available: Array, wanted: float) -> float:
    """What the weights must be scaled by to add up to `wanted`, when none counts for more than is available."""
    full_at = available / weights
    order = np.argsort(full_at)
    full, open_weights = np.cumsum(available[order]), np.cumsum(weights[order][::-1])[::-1]
    totals = full + full_at[order] * np.append(open_weights[1:], 0)
    return float(np.clip(np.interp(wanted, np.append(0, totals), np.append(0, full_at[order])), 1e-9, 1e9))


def _rounded(fair: Array, available: Array, quotas: Sequence[Quota], luck: Array) -> Array:
    """An integer programme. A stratum's count is its whole share, a case for its fraction, and any more needed."""
    from scipy.sparse import csr_array, hstack, identity

    whole = np.floor(fair + 1e-6)
    fraction = np.minimum(1, available - whole)
    rows = np.repeat(np.arange(len(quotas)), [len(quota.strata) for quota in quotas])
    columns = [stratum for quota in quotas for stratum in quota.strata]
    members = csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(quotas), len(fair)))
    misses, penalties = identity(len(quotas)), [int(quota.priority) for quota in quotas]
    # Pareto sampling: a fraction is rounded up about as often as it is large.
    odds = luck * (1 - (fair - whole)) / np.maximum(luck * (1 - (fair - whole)) + (1 - luck) * (fair - whole), 1e-12)
    parts = _cheapest(
        np.concatenate([luck / 10 - 1, odds.clip(0, 1), 1 + luck / 10, penalties, penalties]),
        np.concatenate([whole, fraction, available - whole - fraction, [np.inf] * 2 * len(quotas)]),
        hstack([members, members, members, misses, -misses], format="csc"),
        np.array([(quota.least, np.inf if quota.most is None else quota.most) for quota in quotas]).T,
    )
    return np.asarray(parts[: 3 * len(fair)].reshape(3, -1).sum(axis=0))


def _cheapest(costs: Array, most: Array, matrix: Any, totals: Array) -> Array:
    """Whole numbers from 0 to `most`, whose sums by the rows of `matrix` lie within `totals`."""
    from scipy.optimize import Bounds, LinearConstraint, linprog, milp
    from scipy.sparse import vstack

    values, free = np.zeros(len(costs)), most > 0
    if free.sum() > MAX_INTEGERS:
        # Allowing fractions is far quicker. It leaves a few to settle, along with the values that cost least to move.
        capped = np.isfinite(totals[1])
        relaxed = linprog(
            costs[free],
            A_ub=vstack([-matrix[:, free], matrix[capped][:, free]]),
            b_ub=np.concatenate([-totals[0], totals[1][capped]]),
            bounds=np.stack([values[free], most[free]], axis=1),
            options={"presolve": False},
        )
        regret = np.full(len(costs), np.inf)
        values[free], regret[free] = relaxed.x, np.abs(relaxed.lower.marginals + relaxed.upper.marginals)
        free = (np.abs(values - values.round()) > 1e-6) | np.isinf(most)
        free[np.argsort(np.where(free, np.inf, regret), kind="stable")[: MAX_INTEGERS // 2]] = True
        values = np.where(free, 0, values.round())
    values[free] = milp(
        costs[free],
        integrality=1,
        bounds=Bounds(0, most[free]),
        constraints=LinearConstraint(matrix[:, free], *(totals - matrix @ values)),
        options={"presolve": False, "mip_rel_gap": 1e-6, "node_limit": 200},
    ).x
    return values.round().astype(int)
