"""From cases to the same cases with their variants."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice
from random import Random
from typing import Any

from gaugeline.core.case import FIELDS, Case
from gaugeline.core.errors import InputError, suggest
from gaugeline.generation.perturbing.masking import masked
from gaugeline.generation.perturbing.methods import METHODS, Original
from gaugeline.lib.tables.cells import parse_structure
from gaugeline.lib.text.tokens import is_chinese
from gaugeline.scorers.scoring import PERTURBED
from gaugeline.targets.builtin.recorded import COPIED

MAX_PER_CASE = 100
TRIES = 4  # for each variant, before a case is taken to have no more

_OTHER_NAMES = {"typos": "typo", "homophone": "typo", "homophones": "typo", "mixed_language": "mixed"}


class Perturbation:
    """A case's variants depend only on the settings and on that case. The tallies are those of the last pass."""

    def __init__(self, seed: int, kinds: Sequence[str], per_case: int | None) -> None:
        self.seed = seed
        self.kinds = _known(kinds)
        self.per_case = len(self.kinds) if per_case is None else per_case
        if not 1 <= self.per_case <= MAX_PER_CASE:
            raise InputError(f"--per-case must be from 1 to {MAX_PER_CASE}")
        self.made: Counter[str] = Counter()
        self.parents = self.replaced = 0
        self.short: list[str] = []

    def applied(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Each case, then its variants. Earlier perturbed variants are left out."""
        self.made, self.parents, self.replaced, self.short = Counter(), 0, 0, []
        for case in cases:
            if case.parent and PERTURBED in case.tags:
                self.replaced += 1
                continue
            self.parents += 1
            variants = list(islice(self._variants(case), self.per_case))
            if len(variants) < self.per_case:
                self.short.append(case.id)
            yield case
            yield from variants

    def check(self, cases: Iterable[Case]) -> None:
        if not any(case.parent and PERTURBED in case.tags for case in self.applied(cases)):
            raise InputError("no case has an input that can be changed in these ways", hint="Try other --kinds.")

    def _variants(self, case: Case) -> Iterator[Case]:
        text = case.input
        if not text.strip():
            return
        expected = _texts_in([case.references, case.expected_calls, case.checks])
        original = Original(text, masked(text, expected), is_chinese(text))
        random = Random(f"{self.seed}:{case.id}")
        seen, numbers = {text}, Counter[str]()
        for kind in islice(cycle(random.sample(self.kinds, len(self.kinds))), self.per_case * len(self.kinds)):
            attempts = (METHODS[kind](original, random) for _ in range(TRIES))
            if changed := next((each for each in attempts if each not in seen), None):
                seen.add(changed)
                numbers[kind] += 1
                self.made[kind] += 1
                yield _variant(case, changed, kind, numbers[kind])


def _variant(parent: Case, text: str, kind: str, number: int) -> Case:
    own = {"id": f"{parent.id}~{kind}{number}", "input": text, "parent": parent.id, "source": "synthetic"}
    origin = {"parent_source": parent.source} if parent.source else {}
    if copied := [name for name in parent.fields if name not in FIELDS and name != COPIED]:
        origin[COPIED] = ", ".join(copied)
    return Case(parent.fields | own | origin | {"tags": list(dict.fromkeys([*parent.tags, PERTURBED, kind]))})


def _texts_in(value: Any) -> Iterator[str]:
    """An answer may have to copy these from the input, so changing them there would change what is right."""
    if isinstance(value, str):
        yield value.strip()
        value = parse_structure(value)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _known(kinds: Sequence[str]) -> list[str]:
    typed = [
        name.lower().replace("-", "_") for each in kinds for name in each.replace("，", ",").replace(",", " ").split()
    ]
    names = [_OTHER_NAMES.get(name, name) for name in typed]
    for name in names:
        if name not in METHODS:
            raise InputError(f"--kinds: there is no kind {name!r}", hint=suggest(name, METHODS))
    return [name for name in METHODS if name in names or not names]
