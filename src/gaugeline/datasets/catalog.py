"""Describes stored datasets, and filters and searches a version's cases through an in-memory index."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.jsonio import dumps, loads
from gaugeline.datasets.models import DatasetInfo, VersionInfo
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.db.store import Store

UNSET = "(none)"
FACETS = ("task", "kind", "source", "tag")
MAX_CACHED_INDEXES = 4


@dataclass(frozen=True)
class CaseIndex:
    """The positions of a version's cases, by id and by task, kind, source and tag."""

    positions: dict[str, int]  # by id
    facets: dict[str, dict[str, Sequence[int]]]  # the positions by value, the most frequent value first

    def counts(self, facet: str) -> dict[str, int]:
        return {value: len(positions) for value, positions in self.facets[facet].items()}


def case_index(store: Store, version: DatasetVersion) -> CaseIndex:
    """Return the version's index. Building it reads every case, so the last few are cached."""
    return _build_index(_IndexKey(store.workspace, version.digest, store, version))


def filter_positions(store: Store, version: DatasetVersion, where: Mapping[str, str], search: str) -> Sequence[int]:
    """Return the positions of the cases that have these facet values and contain every word of `search`."""
    selections = [case_index(store, version).facets[facet].get(value, ()) for facet, value in where.items() if value]
    if words := search.casefold().split():
        selections.append(_search_positions(store, version, words))
    if len(selections) < 2:
        return selections[0] if selections else range(version.cases)
    return sorted(set(selections[0]).intersection(*selections[1:]))


@dataclass(frozen=True)
class _IndexKey:
    """A cache key that is equal for equal cases, so that all requests in a workspace share one index."""

    workspace: str
    digest: str
    store: Store = field(compare=False)
    version: DatasetVersion = field(compare=False)


@lru_cache(MAX_CACHED_INDEXES)
def _build_index(key: _IndexKey) -> CaseIndex:
    positions = {}
    found: list[dict[str, array[int]]] = [defaultdict(lambda: array("I")) for _ in FACETS]
    tasks, kinds, sources, tags = found
    for position, case in enumerate(map(loads, DatasetQueries.of(key.store).bodies(key.version))):
        positions[case["id"]] = position
        tasks[case.get("task", UNSET)].append(position)
        kinds[case.get("kind", "positive")].append(position)
        sources[case.get("source", UNSET)].append(position)
        for tag in case.get("tags", ()):
            tags[tag].append(position)
    ranked = (dict[str, Sequence[int]](sorted(values.items(), key=lambda item: -len(item[1]))) for values in found)
    return CaseIndex(positions, dict(zip(FACETS, ranked, strict=True)))


def _search_positions(store: Store, version: DatasetVersion, words: list[str]) -> list[int]:
    """Find the words in the raw JSON first. Only the hits are parsed, to rule out matches in field names."""
    spelled = [dumps(word)[1:-1] for word in words]
    found = []
    for position, body in enumerate(DatasetQueries.of(store).bodies(version)):
        folded = body.casefold()
        if all(word in folded for word in spelled):
            text = _searchable_text(loads(body)).casefold()
            if all(word in text for word in words):
                found.append(position)
    return found


def _searchable_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        return "\n".join(map(_searchable_text, value.values() if isinstance(value, dict) else value))
    return dumps(value)


def dataset_info(store: Store, version: DatasetVersion) -> DatasetInfo:
    """Describe a version, together with all versions of the same dataset."""
    tags, current = DatasetQueries.of(store).tags(version.name), DatasetQueries.of(store).current(version.name)
    versions = [
        VersionInfo(**dict(each), dataset=str(each), tags=tags.get(str(each), []), current=each == current)
        for each in DatasetQueries.of(store).versions(version.name)
    ]
    return DatasetInfo(**dict(next(each for each in versions if each.number == version.number)), versions=versions)
