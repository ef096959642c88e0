"""Selects cases of a run or a comparison from the sets that were kept for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

import numpy as np

from gaugeline.core.errors import InputError, NotFound
from gaugeline.core.jsonio import loads
from gaugeline.core.label import Consensus, ScoreRef
from gaugeline.core.run import CaseRecord, Run
from gaugeline.db.cache import Cache, PartKey
from gaugeline.db.database import Database
from gaugeline.db.store import Store
from gaugeline.evaluation.drift import baseline_signatures
from gaugeline.evaluation.kept_views import comparison_view, run_view
from gaugeline.evaluation.lookups import Lookups
from gaugeline.lib.stats.estimates import Ints, Mask
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.labelled import overridden
from gaugeline.verdicts.listing import FIELDS, SLOTS, Show, Sort, field_key, slots_by_place, unpacked

MAX_SEARCH_LENGTH = 200


@dataclass(frozen=True)
class CaseFilter:
    """What is empty selects every case."""

    show: Show | None = None  # by default the regressed cases of a comparison, and the failed ones of a run
    task: str = ""
    metric: str = ""  # it failed, moved or went unscored, as fits `show`; otherwise it applies
    reason: str = ""
    tag: str = ""
    kind: str = ""
    source: str = ""
    mode: str = ""  # one of the case's failure modes
    layer: str = ""  # of a regression
    expected: str = ""  # the class that a `label` metric wanted
    given: str = ""  # and the one that the answer gave
    q: str = ""  # text in the case or in an answer to it
    sort: Sort | None = None  # by default, the datasets' order


@lru_cache(maxsize=8)
def _settled(database: Database, workspace: str, run_id: str, stamp: str) -> dict[ScoreRef, Consensus]:
    """Kept as long as the view is, since a page would otherwise read every label of the suite."""
    store = Store(database, workspace)
    return LabelQueries.of(store).settled(run) if (run := RunQueries.of(store).get(run_id)) else {}


class Selected:
    """`runs` are one run, or a baseline and a candidate."""

    def __init__(self, store: Store, runs: Sequence[Run], wanted: CaseFilter) -> None:
        self._store, self._runs = store, runs
        if len(runs) == 1:
            alone = run_view(store, runs[0])
            key, self.listing, self._signatures = alone.id, alone.value.listing, [runs[0].signatures]
            self._stamp = alone.key
        elif len(runs) == 2:
            both = comparison_view(store, runs[0], runs[1])
            signatures = both.value.comparison.signatures
            key, self.listing, self._stamp = both.id, both.value.listing, both.key
            self._signatures = [baseline_signatures(runs[0], runs[1], signatures), signatures]
        else:
            raise InputError("cases are listed for one run, or for a baseline and a candidate")
        self.show = wanted.show or next(iter(self.listing.counts))
        if self.show not in self.listing.counts:
            raise NotFound(f"there are no {self.show} cases here", hint=f"Show: {', '.join(self.listing.counts)}.")

        shows = {show: PartKey(show, wanted.metric, wanted.reason).stored() for show in self.listing.counts}
        fields = [field_key(k, value) for k in ("task", "layer", *FIELDS) if (value := getattr(wanted, k))]
        sort = PartKey("sort", name=wanted.sort or "")
        sets = Cache.of(store).parts(key, [*SLOTS, sort, *shows.values(), *fields])
        self._slots = [slots_by_place(sets[each]) for each in reversed(SLOTS[: len(runs)])]
        kept = self._holding(wanted.q.strip())
        if wanted.expected or wanted.given:
            kept &= self._of_classes(wanted)
        for field in fields:
            kept &= unpacked(sets.get(field), len(kept))
        masks = {show: unpacked(sets.get(each), len(kept)) & kept for show, each in shows.items()}
        self.counts: dict[Show, int] = {show: int(np.count_nonzero(mask)) for show, mask in masks.items()}
        self._shown = masks[self.show]
        self._order = slots_by_place(sets[sort]).astype(int) if sort in sets else None
        self.places: Ints = (
            np.flatnonzero(self._shown) if self._order is None else self._order[self._shown[self._order]]
        )

    def listed_before(self, place: int) -> int:
        """How many of the selected cases come before this one, which need not be among them."""
        earlier = np.s_[:place] if self._order is None else self._order[: (self._order == place).argmax()]
        return int(np.count_nonzero(self._shown[earlier]))

    def place_of(self, slot: int) -> int:
        return int((self._slots[-1] == slot).argmax())

    def cases(self, places: Ints) -> Iterator[CaseRecord]:
        """Without answers."""
        return ResultQueries.of(self._store).records(self._runs[-1], self._slots[-1][places].tolist(), {}, repeat=0)

    def records(self, places: Ints | list[int]) -> Iterator[list[CaseRecord | None]]:
        """One from each run. The baseline's is held to the metrics that the candidate applies."""
        slots = [each[places].tolist() for each in self._slots]
        *olds, news = (
            overridden(
                ResultQueries.of(self._store).records(run, (slot for slot in own if slot >= 0), signatures),
                _settled(self._store.database, self._store.workspace, run.id, self._stamp),
            )
            for run, own, signatures in zip(self._runs, slots, self._signatures, strict=True)
        )
        for base_slot, new in zip(slots[0], news, strict=True):
            yield [*(replace(next(old), metrics=new.metrics) if base_slot >= 0 else None for old in olds), new]

    def _of_classes(self, wanted: CaseFilter) -> Mask:
        signatures = {name: each for name, each in self._signatures[-1].items() if wanted.metric in ("", name)}
        slots = [
            row.slot
            for row in ResultQueries.of(self._store).score_rows(self._runs[-1], signatures)
            for expected, _, given in (count.partition("\t") for count in loads(row.counts or "{}"))
            if wanted.expected in ("", expected) and wanted.given in ("", given)
        ]
        return np.isin(self._slots[-1], slots)

    def _holding(self, text: str) -> Mask:
        if len(text) > MAX_SEARCH_LENGTH:
            raise InputError(f"a search may have {MAX_SEARCH_LENGTH} characters at most")
        found = np.full(self.listing.cases, not text)
        if text:
            lookups = Lookups(self._store)
            for run, slots in zip(self._runs, self._slots, strict=True):
                asked = lookups.cases_with(run, text) if slots is self._slots[-1] else ()
                found |= np.isin(slots, list(chain(asked, lookups.answers_with(run, text))))
        return found
