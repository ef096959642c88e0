"""Build the sets of case ids by which the case list of a run or a comparison is filtered and sorted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gaugeline.core.run import Run, Signatures
from gaugeline.db.cache import PartKey
from gaugeline.db.store import Store
from gaugeline.lib.stats.estimates import Floats, Ints, Mask
from gaugeline.lib.stats.means import NEGLIGIBLE
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.verdicts.arrays import Layout, Observations, any_per_case, mean_of_known
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.explanation import moved_by_reason
from gaugeline.verdicts.loading import MAX_VALUE_LENGTH, case_groups
from gaugeline.verdicts.models import CaseChange, Comparison, FlakyCase, ResultModel

Show = Literal["regressed", "worsened", "improved", "flaky", "moved", "failed", "passed", "errors", "unpaired", "all"]
Sort = Literal["latency", "cost"]
SORTED_BY: dict[Sort, str] = {"latency": "listed_latency_ms", "cost": "cost"}
FIELDS = {"tag": "tags", "kind": "kind", "source": "source", "mode": "failure_modes"}  # by the name of the filter
MAX_CHOICES = 200  # of one filter
SLOTS = (PartKey("slots"), PartKey("base_slots"))  # not sets: the slot at each position, or -1 if none

CaseError = tuple[int, str, str]  # a row, a metric (empty for a failed call) and a reason code


class Listing(ResultModel):
    """The tabs of a case list with their counts, and the choices of its filters."""

    cases: int
    counts: dict[Show, int]
    choices: dict[str, list[str]] = Field(default_factory=dict)  # by filter, commonest first


class CaseSets:
    """Collects the sets. A case is stored as its position in dataset order, so a filtered list needs no sorting."""

    def __init__(self, store: Store, run: Run, layout: Layout) -> None:
        self._layout = layout
        self._rows: defaultdict[PartKey, list[Ints]] = defaultdict(list)
        self._shows: list[Show] = []
        self._spellings: dict[PartKey, str] = {}
        self._amounts: dict[Sort, Floats] = {}
        self.base_slots: Ints | None = None
        for task, rows in layout.task_rows.items():
            self.add(PartKey("task", name=task), rows)
        groups = case_groups(store, run, layout, list(FIELDS.values()))
        for kind, field in FIELDS.items():
            for value, rows in groups[field].items():
                if value:
                    self.add(field_key(kind, value), rows)
                    self._spellings[field_key(kind, value)] = value

    def add(self, key: PartKey, rows: Ints) -> None:
        if len(rows):
            self._rows[key.stored()].append(rows)

    def replace(self, key: PartKey, rows: Ints) -> None:
        self._rows.pop(key.stored(), None)
        self.add(key, rows)

    def show(self, show: Show, cases: Mask, cells: Mask, *sides: Observations) -> None:
        """Add the sets of one tab. `cells` is what the metric filter selects; `sides` supply the failure reasons."""
        self._shows.append(show)
        self.add(PartKey(show), np.flatnonzero(cases))
        for column, metric in enumerate(self._layout.metrics):
            rows = np.flatnonzero(cases & cells[:, column])
            self.add(PartKey(show, metric), rows)
            for side in sides:
                position, repeat = np.nonzero(side.failed[rows, column, : side.repeats])
                codes = side.reasons[rows[position], column, repeat]
                for code in np.unique(codes).tolist():
                    for named in (metric, ""):
                        self.add(PartKey(show, named, side.reason_codes[code]), rows[position[codes == code]])

    def errors(self, errors: Iterable[CaseError]) -> None:
        """Add the sets of the errors tab."""
        self._shows.append("errors")
        found = defaultdict(list)
        for row, metric, reason in errors:
            for key in {("", ""), (metric, ""), ("", reason), (metric, reason)}:
                found[key].append(row)
        for key, rows in found.items():
            self.add(PartKey("errors", *key), np.array(rows))

    def sortable(self, now: Observations, before: Observations | None = None) -> None:
        """Add the sort orders: by each case's mean, or with `before` by how much the mean rose."""
        for sort, name in SORTED_BY.items():
            amounts = mean_of_known(now.usage[name]) - (mean_of_known(before.usage[name]) if before else 0)
            if not np.isnan(amounts).all():
                self._amounts[sort] = amounts

    def packed(self) -> tuple[Listing, list[tuple[PartKey, bytes]]]:
        """Return the listing, and each set encoded for the cache."""
        order = self._layout.dataset_order
        position = np.argsort(order)
        members = {key: _distinct(position[np.concatenate(parts)]) for key, parts in self._rows.items()}
        choices: defaultdict[str, dict[str, None]] = defaultdict(dict, metric=dict.fromkeys(self._layout.metrics))
        for key in sorted(members, key=lambda key: (-len(members[key]), key)):
            if key.name:
                choices["reason" if key.kind in self._shows else key.kind][self._spellings.get(key, key.name)] = None
        choices["sort"] = dict.fromkeys(self._amounts)
        listing = Listing(
            cases=len(order),
            counts={show: len(members.get(PartKey(show), ())) for show in self._shows},
            choices={kind: list(names)[:MAX_CHOICES] for kind, names in choices.items()},
        )
        sets = [(key, _pack_set(positions, len(order))) for key, positions in members.items()]
        for sort, amounts in self._amounts.items():  # positions, highest first and unknown last
            ranked = np.argsort(-amounts[order], kind="stable")
            sets.append((PartKey("sort", name=sort), ranked.astype("<i4").tobytes()))
        slots = [order] if self.base_slots is None else [order, self.base_slots[order]]
        return listing, sets + [(key, each.astype("<i4").tobytes()) for key, each in zip(SLOTS, slots, strict=False)]


def sets_of_run(store: Store, run: Run, layout: Layout, observed: Observations) -> CaseSets:
    raw, observed = observed, observed.with_labels
    sets, failed = CaseSets(store, run, layout), _failed(observed)
    passing, failing = observed.stable_outcomes(layout.applies)
    sets.show("failed", any_per_case(failed), failed, observed)
    sets.show("flaky", any_per_case(failed) & ~failing, failed, observed)
    sets.errors(_case_errors(store, run, run.signatures, layout, raw, None))
    sets.show("passed", passing, layout.applies)
    sets.show("all", np.ones_like(passing), layout.applies, observed)
    sets.sortable(raw)
    return sets


def sets_of_comparison(
    store: Store,
    base: Run,
    candidate: Run,
    slots: Mapping[int, int],
    evidence: Evidence,
    comparison: Comparison,
    base_signatures: Signatures,
) -> CaseSets:
    layout, paired = evidence.layout, evidence.paired
    old, new = evidence.base.with_labels, evidence.candidate.with_labels

    def among(changes: Iterable[CaseChange | FlakyCase]) -> Mask:
        return np.isin(layout.all_rows, [change.candidate_slot for change in changes])

    sets, before, now = CaseSets(store, candidate, layout), _failed(old), _failed(new)
    sets.base_slots = np.full(candidate.cases, -1)
    sets.base_slots[list(slots.values())] = list(slots)
    moved = np.abs(np.nan_to_num(evidence.candidate.means - evidence.base.means)) > NEGLIGIBLE
    sets.show("regressed", among(comparison.regressions), now, new)
    sets.show("worsened", among(comparison.worsened), now & ~before, new)
    sets.show("improved", among(comparison.improvements), before, old)
    sets.show("flaky", among(comparison.flaky), before | now, old, new)
    sets.show("moved", any_per_case(moved), moved, evidence.base, evidence.candidate)
    for reason, rows in moved_by_reason(evidence).items():  # the reason can change while the score stays
        sets.replace(PartKey("moved", name=reason), rows)
    sets.show("failed", any_per_case(now), now, new)
    of_base = _case_errors(store, base, base_signatures, layout, evidence.base, slots)
    sets.errors([*_case_errors(store, candidate, comparison.signatures, layout, evidence.candidate, None), *of_base])
    sets.show("unpaired", ~paired, layout.applies, new)
    sets.show("all", paired, layout.applies, old, new)
    sets.sortable(evidence.candidate, evidence.base)
    for group in comparison.explanation.layers:
        of_layer = among(change for change in comparison.regressions if change.layer == group.layer)
        sets.add(PartKey("layer", name=group.layer), np.flatnonzero(of_layer))
    return sets


def field_key(kind: str, value: str) -> PartKey:
    """Return the key of a filter value. Values of a case's own fields ignore letter case, as in `case_groups`."""
    return PartKey(kind, name=value.strip()[:MAX_VALUE_LENGTH].casefold() if kind in FIELDS else value).stored()


def unpack_set(members: bytes | None, cases: int) -> Mask:
    """Decode a cached set into a mask by position."""
    if members and members[0]:
        return np.unpackbits(np.frombuffer(members, np.uint8, offset=1), count=cases).view(bool)
    mask = np.zeros(cases, dtype=bool)
    if members:
        mask[np.frombuffer(members, "<i4", offset=1)] = True
    return mask


def unpack_slots(stored: bytes) -> NDArray[np.int32]:
    return np.frombuffer(stored, "<i4")


def _distinct(positions: Ints) -> Ints:
    """Return the sorted distinct values. This is ten times as fast as `np.unique`, which hashes."""
    ordered = np.sort(positions)
    return ordered[np.diff(ordered, prepend=-1) > 0]


def _pack_set(positions: Ints, cases: int) -> bytes:
    """Encode a set as a bitmap or as a list of positions, whichever is shorter. The first byte says which."""
    if 32 * len(positions) < cases:
        return b"\0" + positions.astype("<i4").tobytes()
    mask = np.zeros(cases, dtype=bool)
    mask[positions] = True
    return b"\1" + np.packbits(mask).tobytes()


def _failed(side: Observations) -> Mask:
    """Return, by case and metric, whether any repeat failed."""
    return np.asarray(side.failed[:, :, : side.repeats].any(axis=2))


def _case_errors(
    store: Store, run: Run, signatures: Signatures, layout: Layout, side: Observations, slots: Mapping[int, int] | None
) -> Iterator[CaseError]:
    """Yield the calls that failed, and the answers that could not be scored."""
    own = np.s_[:, : side.repeats]
    rows: Mapping[int, int] = {slot: slot for slot in range(run.cases)} if slots is None else slots
    if (side.requested[own] & ~side.answered[own]).any():
        for answer in ResultQueries.of(store).answer_rows(run):
            if answer.error and answer.repeat <= run.repeats and answer.slot in rows:
                yield rows[answer.slot], "", answer.error
    if (side.missing_scores(layout) & side.answered[own][:, None]).any():
        for score in ResultQueries.of(store).score_rows(run, signatures):
            if score.value is None and score.repeat <= run.repeats and score.slot in rows:
                yield rows[score.slot], score.metric, score.reason
