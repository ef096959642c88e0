"""Draws a stratified sample. The seed and each case's id decide it, so the order of rows does not."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.datasets.quality import quotas
from gaugeline.datasets.quality.allocation import Priority, Quota, allocate
from gaugeline.datasets.quality.families import founders
from gaugeline.datasets.quality.quotas import Recipe, Strata, key

MAX_INTENTS = 5_000


class Unmet(BaseModel):
    quota: str  # size, task, source, tag or intent
    value: str
    wanted: int
    got: int  # above `wanted` where a cap or an exact quota was exceeded
    available: int


@dataclass(frozen=True)
class Drawn:
    ids: set[str]  # with the variants
    size: int  # without them
    mix: dict[str, dict[str, int]]
    unmet: list[Unmet]


class _Stratum(NamedTuple):
    task: str
    source: str
    kind: str
    intent: str
    tags: tuple[str, ...]  # only those that have a quota


def draw(cases: Iterable[Case], recipe: Recipe) -> Drawn:
    founder_of, members, spelling = _stratify(cases, recipe)
    strata = sorted(members)
    available = np.array([len(members[stratum]) for stratum in strata])
    by = {column: _by_value([getattr(each, column)] for each in strata) for column in ("task", "source", "kind")}
    intents, tags = _by_value([each.intent] for each in strata), _by_value(each.tags for each in strata)
    if len(intents) > MAX_INTENTS:
        message = f"the column {recipe.intent!r} has {len(intents):,} values, over the limit of {MAX_INTENTS:,} intents"
        raise InputError(message, hint="Name a column that groups the cases.")

    def totals(values: Strata, counts: Sequence[int]) -> dict[str, int]:
        return {value: sum(counts[stratum] for stratum in held) for value, held in values.items()}

    wanted = [
        *quotas.source_quotas(recipe, by["source"], totals(by["source"], available.tolist())),
        *quotas.task_quotas(recipe, by["task"]),
        *quotas.tag_quotas(recipe, tags),
        *quotas.intent_quotas(recipe, intents, totals(intents, available.tolist())),
        Quota("size", "", range(len(strata)), recipe.size, recipe.size, Priority.SIZE),
    ]
    luck = np.array([_luck(recipe.seed, repr(tuple(stratum))) for stratum in strata])
    taken = allocate(available, wanted, [list(values.values()) for values in (*by.values(), intents)], luck).tolist()

    chosen: set[str] = set()
    for stratum, count in zip(strata, taken, strict=True):
        chosen.update(sorted(members[stratum], key=lambda case_id: _luck(recipe.seed, case_id))[:count])
    unmet = []
    for quota in sorted(wanted, key=lambda quota: quota.of != "size"):
        got, there = sum(taken[stratum] for stratum in quota.strata), int(available[list(quota.strata)].sum())
        bound = int(quota.nearest(got))
        if quota.of and got != bound:
            value = spelling.get(quota.value, quota.value) if quota.of == "intent" else quota.value
            unmet.append(Unmet(quota=quota.of, value=value, wanted=bound, got=got, available=there))
    mix = {
        column: {spelling.get(value, value): count for value, count in totals(values, taken).items() if value and count}
        for column, values in (by | {"intent": intents, "tag": tags}).items()
    }
    ids = {case_id for case_id, founder in founder_of.items() if founder in chosen}
    return Drawn(ids, len(chosen), {column: counts for column, counts in mix.items() if counts}, unmet)


def _stratify(
    cases: Iterable[Case], recipe: Recipe
) -> tuple[dict[str, str], dict[_Stratum, list[str]], dict[str, str]]:
    """Each case's founder, the founders in each stratum, and how each task and intent is spelt."""
    parents = {}
    spelling: dict[str, str] = {}
    members = defaultdict(list)
    wanted_tags = {key(tag) for tag in recipe.tags}
    for case in cases:
        intent = case.fields.get(recipe.intent or "")
        tags = tuple(sorted(wanted_tags.intersection(map(key, case.tags))))
        stratum = _Stratum(key(case.task), key(case.source), case.kind, key(intent), tags)
        if stratum not in members:
            spelling |= {key(value): str(value) for value in (case.task, intent) if value}
        members[stratum].append(case.id)
        parents[case.id] = case.parent
    founder_of = founders(parents)
    kept = {stratum: [each for each in ids if founder_of[each] == each] for stratum, ids in members.items()}
    return founder_of, {stratum: ids for stratum, ids in kept.items() if ids}, spelling


def _by_value(values_of_strata: Iterable[Iterable[str]]) -> Strata:
    strata = defaultdict(list)
    for stratum, values in enumerate(values_of_strata):
        for value in values:
            strata[value].append(stratum)
    return dict(strata)


def _luck(seed: int, name: str) -> float:
    return int.from_bytes(blake2b(f"{seed}:{name}".encode(), digest_size=8).digest()) / 2**64
