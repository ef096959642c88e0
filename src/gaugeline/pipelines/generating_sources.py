"""The cases that variants are made from."""

from collections.abc import Iterable, Iterator

from gaugeline.core.case import Case, Where
from gaugeline.core.edit import METHOD
from gaugeline.core.errors import InputError
from gaugeline.core.run import Run
from gaugeline.scorers.scoring import PERTURBED
from gaugeline.store import Store


def low_scoring(store: Store, run: Run, below: float | None) -> Iterator[Case]:
    """Worst first: those with a failed score, or with a mean under `below` of 100. An error is no score."""
    totals: dict[int, tuple[float, int, bool]] = {}
    for row in store.results.score_rows(run, run.signatures):
        if row.value is not None and row.repeat <= run.repeats:
            total, count, failed = totals.get(row.slot, (0, 0, False))
            totals[row.slot] = (total + row.value, count + 1, failed or row.passed is False)
    means = {slot: 100 * total / count for slot, (total, count, _) in totals.items()}
    slots = [slot for slot, mean in means.items() if (totals[slot][2] if below is None else mean < below)]
    if not slots:
        what = "failed" if below is None else f"scored below {below:g}"
        raise InputError(f"no case {what} in run {run.label}", hint="--below N takes those with a mean score under N.")
    ids = {case.slot: case.case_id for case in store.runs.plan(run)}
    slots.sort(key=lambda slot: (means[slot], ids[slot]))
    return (record.case for record in store.results.records(run, slots, {}, repeat=0))


def originals(cases: Iterable[Case], where: Where) -> Iterator[Case]:
    """Variants that Gaugeline made get none of their own."""
    for case in cases:
        if case.matches(where) and not (case.parent and (METHOD in case or PERTURBED in case.tags)):
            yield case
