"""The cases that variants are made from."""

from collections.abc import Iterable, Iterator, Sequence

from gaugeline.core.case import GENERATION_METHOD, Case, Where
from gaugeline.core.errors import InputError
from gaugeline.core.options import as_list
from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.scorers.scoring import PERTURBED
from gaugeline.traces.backflow import trace_to_case, traces_by_id, traces_matching_any
from gaugeline.traces.options import Backflow, TraceFilter
from gaugeline.traces.search import matching_traces


def low_scoring(store: Store, run: Run, below: float | None) -> Iterator[Case]:
    """Worst first: those with a failed score, or with a mean under `below` of 100. An error is no score."""
    totals: dict[int, tuple[float, int, bool]] = {}
    for row in ResultQueries.of(store).score_rows(run, run.signatures):
        if row.value is not None and row.repeat <= run.repeats:
            total, count, failed = totals.get(row.slot, (0, 0, False))
            totals[row.slot] = (total + row.value, count + 1, failed or row.passed is False)
    means = {slot: 100 * total / count for slot, (total, count, _) in totals.items()}
    slots = [slot for slot, mean in means.items() if (totals[slot][2] if below is None else mean < below)]
    if not slots:
        what = "failed" if below is None else f"scored below {below:g}"
        raise InputError(f"no case {what} in run {run.label}", hint="--below N takes those with a mean score under N.")
    ids = {case.slot: case.case_id for case in RunQueries.of(store).plan(run)}
    slots.sort(key=lambda slot: (means[slot], ids[slot]))
    return (record.case for record in ResultQueries.of(store).records(run, slots, {}, repeat=0))


def from_traces(store: Store, wanted: TraceFilter | Sequence[str], task: str | None) -> Iterator[Case]:
    """Masked. Unless the filter asks for an outcome, only those that went wrong."""
    if not isinstance(wanted, TraceFilter):
        traces = iter(list(traces_by_id(store, as_list(wanted))))  # an unknown id is refused before anything is made
    elif wanted.rating or wanted.failed_metric or wanted.failed is not None:
        traces = matching_traces(store, wanted)
    else:
        traces = traces_matching_any(store, wanted)
    options = Backflow(dataset="", task=task)
    return filter(None, (trace_to_case(trace, options) for trace in traces))


def originals(cases: Iterable[Case], where: Where) -> Iterator[Case]:
    """One for each id. Variants that Gaugeline made get none of their own."""
    seen = set()
    for case in cases:
        is_variant = case.parent and (GENERATION_METHOD in case or PERTURBED in case.tags)
        if case.id not in seen and case.matches(where) and not is_variant:
            seen.add(case.id)
            yield case
