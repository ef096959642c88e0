"""What a user asks of a sample, turned into numbers of cases."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from gaugeline.core.case import SOURCES
from gaugeline.core.errors import InputError, suggest
from gaugeline.datasets.names import SOURCE_NAMES, fold
from gaugeline.datasets.quality.allocation import Priority, Quota
from gaugeline.lib.text.normalize import fold_width

Amount = int | str  # a number of cases, or a share of the sample such as "20%"
Strata = Mapping[str, Sequence[int]]  # the strata that have each value of a column

DEFAULT_MIX: Mapping[str, Amount] = {"production": 60, "backflow": 20, "manual": 10, "adversarial": 10}
USUAL_CAP = Fraction(1, 10)


@dataclass(frozen=True)
class Recipe:
    size: int
    seed: int = 0
    tasks: Mapping[str, Amount] = field(default_factory=dict)
    tags: Mapping[str, Amount] = field(default_factory=dict)
    mix: Mapping[str, Amount | float] | None = None  # None is the default mix; empty keeps the dataset's own
    intent: str | None = None
    cap: Amount | None = None
    floor: Amount | None = None
    valuable: Mapping[str, Amount] = field(default_factory=dict)

    def cases_for(self, amount: Amount, option: str) -> Fraction:
        number, percent = _number(amount, option)
        if not percent and number.denominator > 1:
            raise InputError(f"{option}: {amount} is no whole number of cases", hint="Write a share as in 20%.")
        cases = number * self.size / 100 if percent else number
        if cases > self.size and option != "--cap":
            raise InputError(f"{option}: {amount} is more than the whole sample of {self.size:,}")
        return cases


def task_quotas(recipe: Recipe, tasks: Strata) -> Iterator[Quota]:
    shares = {task: recipe.cases_for(amount, "--task") for task, amount in recipe.tasks.items()}
    if sum(shares.values()) > recipe.size:
        raise InputError(f"--task: the quotas add up to more than the sample of {recipe.size:,}")
    for task, count in _whole(shares).items():
        yield Quota("task", task, tasks.get(key(task), ()), count, count, Priority.TASK)


def tag_quotas(recipe: Recipe, tags: Strata) -> Iterator[Quota]:
    for tag, amount in recipe.tags.items():
        least = math.ceil(recipe.cases_for(amount, "--tag"))
        yield Quota("tag", tag, tags.get(key(tag), ()), least, None, Priority.FLOOR)


def source_quotas(recipe: Recipe, sources: Strata, available: Mapping[str, int]) -> Iterator[Quota]:
    if recipe.mix is None and DEFAULT_MIX.keys().isdisjoint(sources):
        return
    mix = DEFAULT_MIX if recipe.mix is None else recipe.mix
    weights = {SOURCE_NAMES.get(fold(source), source): _number(weight, "--mix")[0] for source, weight in mix.items()}
    for source in weights:
        if source not in SOURCES:
            raise InputError(f"--mix: {source!r} is no source", hint=suggest(source, SOURCES))
    if not weights:
        return
    if not (total := sum(weights.values())):
        raise InputError("--mix: at least one source needs a share above 0")
    counts = _whole({source: weight * recipe.size / total for source, weight in weights.items()})
    for source, count in counts.items():
        yield Quota("source", source, sources.get(source, ()), count, None if weights[source] else 0, Priority.SOURCE)
    # By default, cases from outside the mix stand in for a source that runs short, so the rest keep their shares.
    short = sum(max(0, count - available.get(source, 0)) for source, count in counts.items())
    outside = [source for source in sources if source not in counts]
    stand_ins = min(short, sum(available[source] for source in outside)) if recipe.mix is None else 0
    strata = [stratum for source in outside for stratum in sources[source]]
    yield Quota("", "", strata, stand_ins, stand_ins, Priority.PREFERENCE)
    for source, count in _shared_out(recipe.size - stand_ins, weights, available).items():
        yield Quota("", "", sources.get(source, ()), count, count, Priority.PREFERENCE)


def _shared_out(size: int, weights: Mapping[str, Fraction], available: Mapping[str, int]) -> dict[str, int]:
    """By weight. What one source cannot supply is shared among the others."""
    shares, left, weight_left = {}, Fraction(size), sum(weights.values())
    for source in sorted(filter(weights.get, weights), key=lambda source: available.get(source, 0) / weights[source]):
        shares[source] = min(Fraction(available.get(source, 0)), left * weights[source] / weight_left)
        left, weight_left = left - shares[source], weight_left - weights[source]
    return _whole(shares)


def intent_quotas(recipe: Recipe, intents: Strata, available: Mapping[str, int]) -> Iterator[Quota]:
    named = {intent: strata for intent, strata in intents.items() if intent}
    valuable = {
        key(name): math.ceil(recipe.cases_for(amount, "--valuable")) for name, amount in recipe.valuable.items()
    }
    floor = int(len(named) <= recipe.size)
    if recipe.floor is not None:
        floor = math.ceil(recipe.cases_for(recipe.floor, "--floor"))
    if recipe.cap is None:
        cap = max(floor, math.ceil(recipe.size * max(USUAL_CAP, Fraction(2, len(named) or 1))))
    elif (cap := math.floor(recipe.cases_for(recipe.cap, "--cap"))) < max(1, floor):
        raise InputError(f"--cap: {recipe.cap} allows {cap} cases, and an intent needs at least {max(1, floor)}")
    for intent in sorted(named.keys() | valuable):
        strata, least = named.get(intent, ()), valuable.get(intent, floor)
        yield Quota("intent", intent, strata, least, None, Priority.FLOOR)
        if available.get(intent, 0) > cap:
            priority = Priority.PREFERENCE if recipe.cap is None else Priority.CAP
            yield Quota("intent", intent, strata, 0, max(cap, least), priority)


def key(value: object) -> str:
    """Values are the same in any letter case, as in a filter."""
    return "" if value is None else str(value).strip().casefold()


def _number(amount: Amount | float, option: str) -> tuple[Fraction, bool]:
    if not (match := re.fullmatch(r"\s*([0-9]{1,12}(?:\.[0-9]{1,20})?)\s*(%?)\s*", fold_width(str(amount)))):
        raise InputError(f"{option}: {amount!r} is neither a number nor a share", hint="Write it as in 50 or 20%.")
    return Fraction(match[1]), bool(match[2])


def _whole(shares: Mapping[str, Fraction]) -> dict[str, int]:
    """Rounds by largest remainder, which keeps the total."""
    counts = {name: math.floor(share) for name, share in shares.items()}
    left = round(sum(shares.values())) - sum(counts.values())
    for name in sorted(shares, key=lambda name: (counts[name] - shares[name], name))[:left]:
        counts[name] += 1
    return counts
