"""Outlasting a database that is away for a while."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from gaugeline.core.run import CaseRecord, Run, Signatures
from gaugeline.db.outages import retry_on_outage
from gaugeline.db.store import Store
from gaugeline.runs.queries.results import PAGE, NewAnswer, NewScore, ResultQueries


class PatientResults(ResultQueries):
    """What is read and written while calls are in flight. A fault here would lose answers that are paid for."""

    def __init__(self, store: Store, still_ours: Callable[[], bool]) -> None:
        super().__init__(store)
        self._still_ours = still_ours

    def write(
        self, run: Run, new_answers: Sequence[NewAnswer], new_scores: Sequence[NewScore], hide: Callable[[str], str]
    ) -> None:
        """Drops them if another worker has taken over: our scores must not land beside its answers."""
        write = super().write
        retry_on_outage(lambda: write(run, new_answers, new_scores, hide) if self._still_ours() else None)

    def records(
        self, run: Run, slots: Iterable[int], signatures: Signatures | None = None, repeat: int | None = None
    ) -> Iterator[CaseRecord]:
        read, remaining = super().records, iter(slots)
        while page := list(islice(remaining, PAGE)):
            yield from retry_on_outage(lambda: list(read(run, page, signatures, repeat)))
