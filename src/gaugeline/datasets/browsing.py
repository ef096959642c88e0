"""Finds cases within a stored version, which is read once for its ids and labels and then only a page at a time."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.jsonio import dumps, loads
from gaugeline.datasets.queries.versions import DatasetQueries
from gaugeline.db.store import Store

UNSET = "(none)"
FACETS = ("task", "kind", "source", "tag")
INDEXES_KEPT = 4


@dataclass(frozen=True)
class Index:
    positions: dict[str, int]  # by id
    facets: dict[str, dict[str, Sequence[int]]]  # the positions by value, the most frequent value first

    def counts(self, facet: str) -> dict[str, int]:
        return {value: len(positions) for value, positions in self.facets[facet].items()}


def index_of(store: Store, version: DatasetVersion) -> Index:
    return _index(_Content(store, version))


def matching(store: Store, version: DatasetVersion, where: Mapping[str, str], search: str) -> Sequence[int]:
    """The positions of the cases that have these facets' values, and each word of `search` in some value."""
    selections = [index_of(store, version).facets[facet].get(value, ()) for facet, value in where.items() if value]
    if words := search.casefold().split():
        selections.append(_holding(store, version, words))
    if len(selections) < 2:
        return selections[0] if selections else range(version.cases)
    return sorted(set(selections[0]).intersection(*selections[1:]))


@dataclass(frozen=True, eq=False)
class _Content:
    """Equal where the cases are, so that every request in a workspace shares one index of them."""

    store: Store
    version: DatasetVersion

    @property
    def key(self) -> tuple[str, str]:
        return self.store.workspace, self.version.digest

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Content) and other.key == self.key


@lru_cache(INDEXES_KEPT)
def _index(content: _Content) -> Index:
    positions = {}
    found: list[dict[str, array[int]]] = [defaultdict(lambda: array("I")) for _ in FACETS]
    tasks, kinds, sources, tags = found
    for position, case in enumerate(map(loads, DatasetQueries.of(content.store).bodies(content.version))):
        positions[case["id"]] = position
        tasks[case.get("task", UNSET)].append(position)
        kinds[case.get("kind", "positive")].append(position)
        sources[case.get("source", UNSET)].append(position)
        for tag in case.get("tags", ()):
            tags[tag].append(position)
    ranked = (dict[str, Sequence[int]](sorted(values.items(), key=lambda item: -len(item[1]))) for values in found)
    return Index(positions, dict(zip(FACETS, ranked, strict=True)))


def _holding(store: Store, version: DatasetVersion, words: list[str]) -> list[int]:
    """A body is parsed only if its JSON has the words, which may yet be the names of fields."""
    spelled = [dumps(word)[1:-1] for word in words]
    found = []
    for position, body in enumerate(DatasetQueries.of(store).bodies(version)):
        if all(map(body.casefold().__contains__, spelled)) and all(
            map(_text(loads(body)).casefold().__contains__, words)
        ):
            found.append(position)
    return found


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        return "\n".join(map(_text, value.values() if isinstance(value, dict) else value))
    return dumps(value)
