"""Draws a stratified sample under quotas. It depends on the seed and the case ids, but not on the order of rows."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from gaugeline.core.case import SOURCES, Case
from gaugeline.core.errors import InputError, suggest
from gaugeline.core.messages import option
from gaugeline.datasets.models import UnmetQuota
from gaugeline.datasets.options import Amount, SampleOptions
from gaugeline.datasets.parsing.names import SOURCE_NAMES, fold
from gaugeline.datasets.quality.duplicates import Array, root_ids
from gaugeline.lib.text.normalize import fold_width

MAX_INTEGERS = 1_000
MAX_ROUNDS = 300
MAX_STEPS = 50_000  # contradictory quotas never converge
Strata = Mapping[str, Sequence[int]]  # the strata that have each value of a column
DEFAULT_MIX: Mapping[str, Amount] = {"production": 60, "backflow": 20, "manual": 10, "adversarial": 10}
DEFAULT_CAP = Fraction(1, 10)
MAX_INTENTS = 5_000


class Priority(IntEnum):
    """The cost of missing a quota by one case. If not all quotas can be met, the cheapest give way."""

    PROPORTION = 4
    PREFERENCE = 30
    SOURCE = 150
    TASK = 700
    FLOOR = 3_000
    SIZE = 20_000
    CAP = 100_000


@dataclass(frozen=True)
class Quota:
    """A lower and an upper bound on the number of cases that are drawn from some strata."""

    of: str  # size, task, source, tag or intent; empty if it only steers, and a miss is not reported
    value: str
    strata: Sequence[int]
    least: int
    most: int | None
    priority: Priority

    def nearest(self, count: float) -> float:
        return max(self.least, count if self.most is None else min(count, self.most))


def allocate(available: Array, quotas: Sequence[Quota], partitions: Sequence[Strata], randomness: Array) -> Array:
    """Decide how many cases each stratum gives: meet all quotas if possible, and otherwise stay in proportion.

    The last quota is the size. Each partition divides the strata by one column, whose totals are then off by less
    than one case. `randomness`, a seeded number from 0 to 1 for each stratum, decides how fractions are rounded.
    """
    fair = _fair_shares(available, quotas)
    totals = [(strata, fair[strata].sum()) for by in partitions for strata in map(np.array, by.values())]
    proportions = [
        Quota("", "", strata.tolist(), int(total + 0.01), int(np.ceil(total - 0.01)), Priority.PROPORTION)
        for strata, total in totals
    ]
    return _round_shares(fair, available, [*quotas, *proportions], randomness)


def _fair_shares(available: Array, quotas: Sequence[Quota]) -> Array:
    """Fit shares by iterative proportional fitting: each quota in turn scales its strata as little as it can."""
    weights = available * quotas[-1].least / available.sum()
    members = [np.array(quota.strata, dtype=int) for quota in quotas]
    factors = np.ones(len(quotas))
    for _ in range(min(MAX_ROUNDS, 10 + MAX_STEPS // len(quotas))):
        before = np.minimum(weights, available)
        for number, (quota, strata) in enumerate(zip(quotas, members, strict=True)):
            unscaled = weights[strata] / factors[number]
            total = np.minimum(unscaled, available[strata]).sum()
            wanted = quota.nearest(total)
            factors[number] = 1 if wanted == total or not total else _scale_factor(unscaled, available[strata], wanted)
            weights[strata] = unscaled * factors[number]
        if np.abs(np.minimum(weights, available) - before).sum() < 1e-4:
            break
    return np.asarray(np.minimum(weights, available))


def _scale_factor(weights: Array, available: Array, wanted: float) -> float:
    """Return the factor that makes the weights add up to `wanted`, when each is capped at what is available."""
    full_at = available / weights
    order = np.argsort(full_at)
    full, open_weights = np.cumsum(available[order]), np.cumsum(weights[order][::-1])[::-1]
    totals = full + full_at[order] * np.append(open_weights[1:], 0)
    return float(np.clip(np.interp(wanted, np.append(0, totals), np.append(0, full_at[order])), 1e-9, 1e9))


def _round_shares(fair: Array, available: Array, quotas: Sequence[Quota], randomness: Array) -> Array:
    """Round by integer programming. A count is the whole share, plus one for the fraction, plus any more needed."""
    from scipy.sparse import csr_array, hstack, identity

    whole = np.floor(fair + 1e-6)
    fraction = np.minimum(1, available - whole)
    rows = np.repeat(np.arange(len(quotas)), [len(quota.strata) for quota in quotas])
    columns = [stratum for quota in quotas for stratum in quota.strata]
    members = csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(quotas), len(fair)))
    misses, penalties = identity(len(quotas)), [int(quota.priority) for quota in quotas]
    # Pareto sampling: a fraction is rounded up about as often as it is large.
    rest = fair - whole
    odds = randomness * (1 - rest) / np.maximum(randomness * (1 - rest) + (1 - randomness) * rest, 1e-12)
    parts = _minimize_cost(
        np.concatenate([randomness / 10 - 1, odds.clip(0, 1), 1 + randomness / 10, penalties, penalties]),
        np.concatenate([whole, fraction, available - whole - fraction, [np.inf] * 2 * len(quotas)]),
        hstack([members, members, members, misses, -misses], format="csc"),
        np.array([(quota.least, np.inf if quota.most is None else quota.most) for quota in quotas]).T,
    )
    return np.asarray(parts[: 3 * len(fair)].reshape(3, -1).sum(axis=0))


def _minimize_cost(costs: Array, most: Array, matrix: Any, totals: Array) -> Array:
    """Find the cheapest integers from 0 to `most` whose sums by the rows of `matrix` lie within `totals`."""
    from scipy.optimize import Bounds, LinearConstraint, linprog, milp
    from scipy.sparse import vstack

    values, free = np.zeros(len(costs)), most > 0
    if free.sum() > MAX_INTEGERS:
        # Allowing fractions is far quicker. It leaves a few to round, along with the values that cost least to move.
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


def _cases_for(amount: Amount, size: int, name: str) -> Fraction:
    """Convert the amount that the option `name` gives to a number of cases."""
    number, percent = _parse_amount(amount, name)
    if not percent and number.denominator > 1:
        message = "{name}: {amount} is not a whole number of cases"
        hint = "Write a share as in 20%."
        raise InputError(message, code="fractional_amount", name=option(name), amount=amount, hint=hint)
    cases = number * size / 100 if percent else number
    if cases > size and name != "cap":
        message = "{name}: {amount} is more than the whole sample of {size:,}"
        raise InputError(message, code="amount_exceeds_sample", name=option(name), amount=amount, size=size)
    return cases


def task_quotas(options: SampleOptions, tasks: Strata) -> Iterator[Quota]:
    shares = {task: _cases_for(amount, options.size, "task") for task, amount in (options.tasks or {}).items()}
    if sum(shares.values()) > options.size:
        message = "{option.task}: the quotas add up to more than the sample of {size:,}"
        raise InputError(message, code="task_quotas_exceed_sample", size=options.size)
    for task, count in _round_keeping_total(shares).items():
        yield Quota("task", task, tasks.get(value_key(task), ()), count, count, Priority.TASK)


def tag_quotas(options: SampleOptions, tags: Strata) -> Iterator[Quota]:
    for tag, amount in (options.tags or {}).items():
        least = math.ceil(_cases_for(amount, options.size, "tag"))
        yield Quota("tag", tag, tags.get(value_key(tag), ()), least, None, Priority.FLOOR)


def source_quotas(options: SampleOptions, sources: Strata, available: Mapping[str, int]) -> Iterator[Quota]:
    if options.mix is None and DEFAULT_MIX.keys().isdisjoint(sources):
        return
    mix = DEFAULT_MIX if options.mix is None else options.mix
    weights = {SOURCE_NAMES.get(fold(name), name): _parse_amount(weight, "mix")[0] for name, weight in mix.items()}
    for source in weights:
        if source not in SOURCES:
            message = "{option.mix}: {source!r} is not a source"
            raise InputError(message, code="unknown_mix_source", source=source, hint=suggest(source, SOURCES))
    if not weights:
        return
    if not (total := sum(weights.values())):
        raise InputError("{option.mix}: at least one source needs a share above 0", code="empty_mix")
    counts = _round_keeping_total({source: weight * options.size / total for source, weight in weights.items()})
    for source, count in counts.items():
        yield Quota("source", source, sources.get(source, ()), count, None if weights[source] else 0, Priority.SOURCE)
    # By default, cases from outside the mix stand in for a source that runs short, so the rest keep their shares.
    short = sum(max(0, count - available.get(source, 0)) for source, count in counts.items())
    outside = [source for source in sources if source not in counts]
    stand_ins = min(short, sum(available[source] for source in outside)) if options.mix is None else 0
    strata = [stratum for source in outside for stratum in sources[source]]
    yield Quota("", "", strata, stand_ins, stand_ins, Priority.PREFERENCE)
    for source, count in _apportion(options.size - stand_ins, weights, available).items():
        yield Quota("", "", sources.get(source, ()), count, count, Priority.PREFERENCE)


def _apportion(size: int, weights: Mapping[str, Fraction], available: Mapping[str, int]) -> dict[str, int]:
    """Split `size` by weight. What one source cannot supply is shared among the others."""
    shares, left, weight_left = {}, Fraction(size), sum(weights.values())
    for source in sorted(filter(weights.get, weights), key=lambda source: available.get(source, 0) / weights[source]):
        shares[source] = min(Fraction(available.get(source, 0)), left * weights[source] / weight_left)
        left, weight_left = left - shares[source], weight_left - weights[source]
    return _round_keeping_total(shares)


def intent_quotas(options: SampleOptions, intents: Strata, available: Mapping[str, int]) -> Iterator[Quota]:
    named = {intent: strata for intent, strata in intents.items() if intent}
    amounts = (options.valuable or {}).items()
    valuable = {value_key(name): math.ceil(_cases_for(amount, options.size, "valuable")) for name, amount in amounts}
    floor = int(len(named) <= options.size)
    if options.floor is not None:
        floor = math.ceil(_cases_for(options.floor, options.size, "floor"))
    if options.cap is None:
        cap = max(floor, math.ceil(options.size * max(DEFAULT_CAP, Fraction(2, len(named) or 1))))
    elif (cap := math.floor(_cases_for(options.cap, options.size, "cap"))) < max(1, floor):
        message = "{option.cap}: {cap} allows {cases} cases, and an intent needs at least {least}"
        raise InputError(message, code="cap_below_floor", cap=options.cap, cases=cap, least=max(1, floor))
    for intent in sorted(named.keys() | valuable):
        strata, least = named.get(intent, ()), valuable.get(intent, floor)
        yield Quota("intent", intent, strata, least, None, Priority.FLOOR)
        if available.get(intent, 0) > cap:
            priority = Priority.PREFERENCE if options.cap is None else Priority.CAP
            yield Quota("intent", intent, strata, 0, max(cap, least), priority)


def value_key(value: object) -> str:
    """Normalize a value so that letter case does not matter, as in a filter."""
    return "" if value is None else str(value).strip().casefold()


def _parse_amount(amount: Amount | float, name: str) -> tuple[Fraction, bool]:
    if not (match := re.fullmatch(r"\s*([0-9]{1,12}(?:\.[0-9]{1,20})?)\s*(%?)\s*", fold_width(str(amount)))):
        message = "{name}: {amount!r} is neither a number nor a share"
        hint = "Write it as in 50 or 20%."
        raise InputError(message, code="malformed_amount", name=option(name), amount=amount, hint=hint)
    return Fraction(match[1]), bool(match[2])


def _round_keeping_total(shares: Mapping[str, Fraction]) -> dict[str, int]:
    """Round by largest remainder, which keeps the total."""
    counts = {name: math.floor(share) for name, share in shares.items()}
    left = round(sum(shares.values())) - sum(counts.values())
    for name in sorted(shares, key=lambda name: (counts[name] - shares[name], name))[:left]:
        counts[name] += 1
    return counts


@dataclass(frozen=True)
class Selection:
    ids: set[str]  # with the variants
    size: int  # without them
    mix: dict[str, dict[str, int]]
    unmet: list[UnmetQuota]


class _Stratum(NamedTuple):
    task: str
    source: str
    kind: str
    intent: str
    tags: tuple[str, ...]  # only those that have a quota


def select_sample(cases: Iterable[Case], options: SampleOptions) -> Selection:
    """Choose the sample's cases, each with its variants, and report the quotas that could not be met."""
    root_of, members, spelling = _stratify(cases, options)
    strata = sorted(members)
    available = np.array([len(members[stratum]) for stratum in strata])
    by = {column: _by_value([getattr(each, column)] for each in strata) for column in ("task", "source", "kind")}
    intents, tags = _by_value([each.intent] for each in strata), _by_value(each.tags for each in strata)
    if len(intents) > MAX_INTENTS:
        message = "the column {intent!r} has {count:,} values, over the limit of {limit:,} intents"
        hint = "Name a column that groups the cases."
        raise InputError(
            message, code="too_many_intents", intent=options.intent, count=len(intents), limit=MAX_INTENTS, hint=hint
        )

    def totals(values: Strata, counts: Sequence[int]) -> dict[str, int]:
        return {value: sum(counts[stratum] for stratum in held) for value, held in values.items()}

    wanted = [
        *source_quotas(options, by["source"], totals(by["source"], available.tolist())),
        *task_quotas(options, by["task"]),
        *tag_quotas(options, tags),
        *intent_quotas(options, intents, totals(intents, available.tolist())),
        Quota("size", "", range(len(strata)), options.size, options.size, Priority.SIZE),
    ]
    randomness = np.array([_seeded_random(options.seed, repr(tuple(stratum))) for stratum in strata])
    taken = allocate(available, wanted, [*by.values(), intents], randomness).tolist()

    chosen: set[str] = set()
    for stratum, count in zip(strata, taken, strict=True):
        chosen.update(sorted(members[stratum], key=lambda case_id: _seeded_random(options.seed, case_id))[:count])
    unmet = []
    for quota in sorted(wanted, key=lambda quota: quota.of != "size"):
        got, there = sum(taken[stratum] for stratum in quota.strata), int(available[list(quota.strata)].sum())
        bound = int(quota.nearest(got))
        if quota.of and got != bound:
            value = spelling.get(quota.value, quota.value) if quota.of == "intent" else quota.value
            unmet.append(UnmetQuota(quota=quota.of, value=value, wanted=bound, got=got, available=there))
    mix = {
        column: {spelling.get(value, value): count for value, count in totals(values, taken).items() if value and count}
        for column, values in (by | {"intent": intents, "tag": tags}).items()
    }
    ids = {case_id for case_id, root in root_of.items() if root in chosen}
    return Selection(ids, len(chosen), {column: counts for column, counts in mix.items() if counts}, unmet)


def _stratify(
    cases: Iterable[Case], options: SampleOptions
) -> tuple[dict[str, str], dict[_Stratum, list[str]], dict[str, str]]:
    """Return each case's root, the roots in each stratum, and the original spelling of each task and intent."""
    parents = {}
    spelling: dict[str, str] = {}
    members = defaultdict(list)
    wanted_tags = {value_key(tag) for tag in (options.tags or {})}
    for case in cases:
        intent = case.fields.get(options.intent or "")
        tags = tuple(sorted(wanted_tags.intersection(map(value_key, case.tags))))
        stratum = _Stratum(value_key(case.task), value_key(case.source), case.kind, value_key(intent), tags)
        if stratum not in members:
            spelling |= {value_key(value): str(value) for value in (case.task, intent) if value}
        members[stratum].append(case.id)
        parents[case.id] = case.parent
    root_of = root_ids(parents)
    kept = {stratum: [each for each in ids if root_of[each] == each] for stratum, ids in members.items()}
    return root_of, {stratum: ids for stratum, ids in kept.items() if ids}, spelling


def _by_value(values_of_strata: Iterable[Iterable[str]]) -> Strata:
    strata = defaultdict(list)
    for stratum, values in enumerate(values_of_strata):
        for value in values:
            strata[value].append(stratum)
    return dict(strata)


def _seeded_random(seed: int, name: str) -> float:
    return int.from_bytes(blake2b(f"{seed}:{name}".encode(), digest_size=8).digest()) / 2**64
