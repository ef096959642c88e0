"""Count, before a run, the answers that `--cache` will take."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import product

from gaugeline.core.jsonio import Json
from gaugeline.core.keys import KeyHider
from gaugeline.core.messages import N_, msg
from gaugeline.core.run import PlannedCase
from gaugeline.core.suite import Suite
from gaugeline.db.store import Store
from gaugeline.runs.queries.answer_cache import AnswerCacheQueries
from gaugeline.runs.queries.results import PAGE, stored_request
from gaugeline.runs.target import Target

_NOT_CACHED = N_(
    "target {target!r} is not cached, since an application or a function can change unseen. To cache it, give it a"
    " `version`, and change that whenever its answers may change"
)


class CacheForecast:
    def __init__(self, store: Store, suite: Suite) -> None:
        self.counts: Counter[str] = Counter()  # by target
        self.complete_from: dict[str, str] = {}  # for a target that needs no call, the id of one of its sources
        self._store, self._suite = store, suite
        self._digests: dict[str, dict[tuple[int, int], str]] = defaultdict(dict)  # by target, dataset and position

    def add(self, target: Target, dataset: int, position: int, request: Json) -> None:
        if target.cache_scope is not None:
            self._digests[target.name][dataset, position] = stored_request(request, self._hide)[1]

    def look_up(self, targets: Iterable[Target], cases: Sequence[PlannedCase]) -> list[str]:
        """Count the cached answers to these cases. Return a warning for each target that is called all the same."""
        warnings: list[str] = []
        for target in targets:
            if target.cache_scope is not None:
                self._count(target.name, target.cache_scope, cases)
            elif not target.provider.answer_columns():
                warnings.append(msg(_NOT_CACHED, target=target.name))
        return warnings

    def _count(self, target: str, scope: str, cases: Sequence[PlannedCase]) -> None:
        known, sources = self._digests.pop(target, {}), Counter[str]()
        digests = [known[key] for case in cases if (key := (case.dataset, case.position)) in known]
        for repeat, start in product(range(1, self._suite.repeats + 1), range(0, len(digests), PAGE)):
            page = digests[start : start + PAGE]
            found = AnswerCacheQueries.of(self._store).find(scope, page, repeat, besides=None)
            sources.update(found[each].run for each in page if each in found)
        self.counts[target] = sources.total()
        if sources and sources.total() == len(cases) * self._suite.repeats:
            self.complete_from[target] = sources.most_common(1)[0][0]

    @cached_property
    def _hide(self) -> KeyHider:
        return KeyHider(self._suite.key_variables)
