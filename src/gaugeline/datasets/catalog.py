"""Describes, searches and compares dataset versions. Their cases are looked up through an in-memory index."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from tempfile import TemporaryFile
from typing import Any, Literal

from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.errors import NotFound
from gaugeline.core.jsonio import Json, digest, dumps, loads
from gaugeline.datasets.models import CaseChange, DatasetDiff, DatasetInfo, FieldChange, VersionInfo
from gaugeline.datasets.options import CaseFilter
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.sources import OpenDataset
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


def find_case(store: Store, version: DatasetVersion, case_id: str) -> Case:
    if (position := case_index(store, version).positions.get(case_id)) is None:
        message = "there is no case {case_id!r} in {version}"
        raise NotFound(message, code="unknown_dataset_case", case_id=case_id[:200], version=version)
    return DatasetQueries.of(store).case(version, position)


def filter_positions(store: Store, version: DatasetVersion, wanted: CaseFilter) -> Sequence[int]:
    """Return the positions of the cases that match the filter."""
    where = {facet: value for facet, value in vars(wanted).items() if facet in FACETS and value}
    selections = [case_index(store, version).facets[facet].get(value, ()) for facet, value in where.items()]
    if words := wanted.q.casefold().split():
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


def compare_datasets(before: OpenDataset, after: OpenDataset, limit: int) -> DatasetDiff:
    """Count the added, removed and changed cases, by id, and list up to `limit` of each. Memory holds no texts."""
    known = {case.id: (position, _quick_hash(case.fields)) for position, case in enumerate(before.cases())}
    shown: list[CaseChange] = []
    counts: Counter[str] = Counter()
    fields: Counter[str] = Counter()

    def note(change: Literal["added", "removed", "changed"], old: Json, new: Json) -> None:
        values = field_changes(old, new) if change == "changed" else {}
        if change == "changed" and not values:
            return
        fields.update(values.keys())
        counts[change] += 1
        if counts[change] <= limit:
            case = new or old
            shown.append(CaseChange(id=case["id"], change=change, input=case.get("input", ""), fields=values))

    with TemporaryFile() as changed:
        offsets: dict[str, int] = {}
        reordered, last = False, -1
        for case in after.cases():
            if not (match := known.pop(case.id, None)):
                note("added", {}, case.fields)
                continue
            reordered, last = reordered or match[0] < last, match[0]
            if match[1] != _quick_hash(case.fields):
                offsets[case.id] = changed.tell()
                changed.write(dumps(case.fields).encode() + b"\n")
        for case in before.cases() if known or offsets else ():
            if case.id in known:
                note("removed", case.fields, {})
            elif case.id in offsets:
                changed.seek(offsets[case.id])
                note("changed", case.fields, loads(changed.readline().decode()))
    return DatasetDiff(
        before=str(before),
        after=str(after),
        added=counts["added"],
        removed=counts["removed"],
        changed=counts["changed"],
        unchanged=before.count - counts["removed"] - counts["changed"],
        reordered=reordered,
        fields=dict(fields.most_common()),
        cases=sorted(shown, key=lambda each: each.change),
    )


def _quick_hash(fields: Json) -> int:
    """Hash a case faster than `digest`. Key order can change the hash, so `field_changes` confirms a difference."""
    return hash(repr(fields))


def field_changes(old: Json, new: Json) -> dict[str, FieldChange]:
    """Return the fields whose values differ."""
    names = (name for name in old | new if not _values_equal(old.get(name), new.get(name)))
    return {name: FieldChange(before=old.get(name), after=new.get(name)) for name in names}


def _values_equal(old: Any, new: Any) -> bool:
    """Compare as JSON text does. In Python, 1, 1.0 and True are equal, and NaN differs from itself."""
    return old == new if isinstance(old, str) or old is None else digest(old) == digest(new)
