"""Which case of one run is which case of another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gaugeline.core.case import CONTENT_FIELDS, FIELDS, Case
from gaugeline.core.jsonio import digest
from gaugeline.core.run import PlannedCase, Run
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.db.store import Store
from gaugeline.runs.queries.runs import RunQueries

Pair = tuple[PlannedCase, PlannedCase]


@dataclass
class Pairing:
    """The lists hold case ids. A case that a run's dataset has but the run did not ask is in none of them."""

    slots: dict[int, int] = field(default_factory=dict)  # from the baseline's to the candidate's
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    lost_metrics: Counter[str] = field(default_factory=Counter)  # paired cases that only the baseline scored by each

    @cached_property
    def base_slots(self) -> dict[int, int]:
        """From the candidate's slots to the baseline's."""
        return {new: old for old, new in self.slots.items()}


def pair(store: Store, base: Run, candidate: Run) -> Pairing:
    before, now = (
        sorted(RunQueries.of(store).plan(run), key=lambda c: (c.dataset, c.position)) for run in (base, candidate)
    )
    pairs = list(_same_ids(base, before, candidate, now))
    changed = _changed(store, base, candidate, pairs)
    found_before, found_now = {old.slot for old, _ in pairs}, {new.slot for _, new in pairs}
    return Pairing(
        slots={old.slot: new.slot for old, new in pairs if new.slot not in changed},
        added=_absent_from(store, base, [case for case in now if case.slot not in found_now]),
        removed=_absent_from(store, candidate, [case for case in before if case.slot not in found_before]),
        changed=[case.case_id for case in now if case.slot in changed],
        lost_metrics=_lost_metrics(base, candidate, (each for each in pairs if each[1].slot not in changed)),
    )


def _lost_metrics(base: Run, candidate: Run, pairs: Iterable[Pair]) -> Counter[str]:
    """A metric that was only renamed has kept its signature."""
    lost: Counter[str] = Counter()
    for (before, now), cases in Counter((old.metrics, new.metrics) for old, new in pairs).items():
        kept = {candidate.signatures.get(name) for name in now}
        lost.update({name: cases for name in before if name not in now and base.signatures.get(name) not in kept})
    return lost


def _same_ids(base: Run, before: list[PlannedCase], candidate: Run, now: list[PlannedCase]) -> Iterator[Pair]:
    """Where several datasets share an id, it is matched within datasets of the same content, or else name."""
    if len(base.datasets) == len(candidate.datasets) == 1:
        by_id = {case.case_id: case for case in before}
        yield from ((by_id[case.case_id], case) for case in now if case.case_id in by_id)
        return
    for mark in ("name digest", "digest", "name", ""):
        groups: defaultdict[tuple[str, ...], tuple[list[PlannedCase], ...]] = defaultdict(lambda: ([], []))
        for side, (run, cases) in enumerate(((base, before), (candidate, now))):
            marks = [[getattr(version, name) for name in mark.split()] for version in run.datasets]
            for case in cases:
                groups[case.case_id, *marks[case.dataset]][side].append(case)
        before, now = [], []
        for old, new in groups.values():
            if mark or len(old) == len(new) == 1:
                yield from zip(old, new, strict=False)
                old, new = old[len(new) :], new[len(old) :]
            before += old
            now += new


def _changed(store: Store, base: Run, candidate: Run, pairs: list[Pair]) -> set[int]:
    """The candidate's slots whose content differs."""
    by_versions: defaultdict[tuple[int, int], list[Pair]] = defaultdict(list)
    for old, new in pairs:
        by_versions[old.dataset, new.dataset].append((old, new))
    changed: set[int] = set()
    for (first, second), group in by_versions.items():
        versions = base.datasets[first], candidate.datasets[second]
        if versions[0].digest != versions[1].digest:
            names = [
                *CONTENT_FIELDS,
                *_columns_read(base, candidate, set(versions[0].columns) & set(versions[1].columns)),
            ]
            was, is_now = (
                [_content(case, names) for case in DatasetQueries.of(store).cases(version)] for version in versions
            )
            changed.update(new.slot for old, new in group if was[old.position] != is_now[new.position])
    return changed


def _columns_read(base: Run, candidate: Run, shared: set[str]) -> list[str]:
    if base.columns_read is not None and candidate.columns_read is not None:
        shared = shared & {*base.columns_read, *candidate.columns_read}
    return sorted(shared.difference(FIELDS, base.recorded_columns, candidate.recorded_columns))


def _content(case: Case, names: Sequence[str]) -> str:
    spelled_out = case.fields | {"input": case.input, "kind": case.kind, "reference": case.references}
    return digest([spelled_out.get(name) for name in names])


def _absent_from(store: Store, other: Run, unmatched: list[PlannedCase]) -> list[str]:
    ids = [case.case_id for case in unmatched]
    if not ids or other.selection.every_case:
        return ids
    held = {case.id for version in other.datasets for case in DatasetQueries.of(store).cases(version)}
    return [each for each in ids if each not in held]
