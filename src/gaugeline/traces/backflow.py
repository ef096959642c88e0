"""Selects traces, and appends them as cases to a rolling dataset."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from heapq import merge
from itertools import chain

from pydantic import BaseModel

from gaugeline.core.case import TRACE_ID, TRACE_MODEL, TRACE_OUTCOME_COLUMNS, Case, expectations_of
from gaugeline.core.dataset import DatasetVersion, Origin
from gaugeline.core.errors import InputError, NotFound
from gaugeline.core.jsonio import Json, dumps
from gaugeline.datasets.queries import DatasetQueries, VersionConflict
from gaugeline.datasets.sources import build_dataset, check_dataset_name, find_version
from gaugeline.db.store import Store
from gaugeline.lib.text.leaks import find_leaks
from gaugeline.lib.text.names import find_names
from gaugeline.lib.times import typed_time
from gaugeline.scorers.checks.reading import read_checks
from gaugeline.traces.cases import UNCHECKED_SUFFIX, case_of, question_key
from gaugeline.traces.models import Backflow, Trace, TraceFilter
from gaugeline.traces.reading import matching, trace_named

METHOD = "backflow"
WENT_WRONG: Json = {"rating": "bad", "failed_metric": "any", "failed": True}


class Added(BaseModel, defer_build=True):
    id: str
    trace: str
    guards: list[str]  # what can fail an answer to it: `reference`, `checks`, and the fault


class Flowed(BaseModel, defer_build=True):
    dataset: str | None = None  # its current version, if it has one
    added: list[Added] = []
    duplicates: int = 0  # traces whose question it has, or once had
    unusable: int = 0  # traces that do not say what was asked
    unchecked: list[str] = []  # the added cases that came with nothing to fail an answer by
    left: bool = False  # the limit was reached, and more are waiting
    warnings: list[str] = []


def check_backflow(options: Backflow) -> None:
    check_dataset_name(options.dataset)
    read_checks(options.checks)
    window(options.since, options.until, options.service)
    if options.reference and len(options.traces) != 1:
        raise InputError("a reference is the answer to one question", hint="Name one trace with it.")
    if options.traces and (options.rating or options.failed_metric or options.failed or options.novel):
        raise InputError("name traces or select them, not both")


def window(since: str | None, until: str | None, service: str | None) -> TraceFilter:
    start, end = (typed_time(text) if text else None for text in (since, until))
    if start and end and start >= end:
        raise InputError(f"no time is both since {since} and until {until}")
    return TraceFilter(since=start, until=end, service=service or None)


def flow_back(store: Store, options: Backflow, *, author: str) -> Flowed:
    """Cases are only ever added, so that runs before and after still pair."""
    check_backflow(options)
    DatasetQueries.of(store).refuse_copy(options.dataset)
    while True:
        # Whoever overtook this one has finished, so the loop ends.
        with suppress(VersionConflict):
            base = DatasetQueries.of(store).current(options.dataset)
            flowed = Flowed(dataset=str(base) if base else None)
            if fresh := list(_fresh(store, base, options, flowed)):
                flowed.dataset = str(_append(store, base, fresh, options, author))
            return flowed


def _fresh(store: Store, base: DatasetVersion | None, options: Backflow, flowed: Flowed) -> Iterator[Case]:
    held = _held(store, base, even_if_removed=not options.traces)
    considered: set[str] = set()
    for trace in _selected(store, base, options):
        if trace.id in considered:
            continue
        considered.add(trace.id)
        if trace.id in held and not options.reference:
            flowed.duplicates += 1
        elif not (case := case_of(trace, options)):
            flowed.unusable += 1
        elif not held.isdisjoint({case.id, case.id.removesuffix(UNCHECKED_SUFFIX), _mark(case.id, trace.id), trace.id}):
            flowed.duplicates += 1
            if options.reference:
                flowed.warnings.append("the reference was not stored, as the case exists; give it on the case's page")
        elif len(flowed.added) == options.limit:
            flowed.left = True
            return
        else:
            held.add(case.id)
            flowed.added.append(Added(id=case.id, trace=trace.id, guards=expectations_of(case)))
            flowed.unchecked += [] if expectations_of(case) else [case.id]
            flowed.warnings += _doubts(case, options)
            yield case


def _held(store: Store, base: DatasetVersion | None, *, even_if_removed: bool) -> set[str]:
    """The ids of cases, and the marks of their traces."""
    held: set[str] = set()
    for case in DatasetQueries.of(store).cases(base) if base else ():
        held |= {case.id, _mark(case.id, str(case[TRACE_ID])) if case.get(TRACE_ID) else question_key(case)}
    for version, origins in DatasetQueries.of(store).origins().items() if base and even_if_removed else ():
        for origin in origins if base and version.partition("@")[0] == base.name else ():
            for case_id, trace_id in origin.settings.get("added", {}).items() if origin.method == METHOD else ():
                held |= {case_id, _mark(case_id, trace_id)}
    return held


def _mark(case_id: str, trace_id: str) -> str:
    """A trace whose case was unchecked may come again, once something is known to be wrong with it."""
    return trace_id + UNCHECKED_SUFFIX if case_id.endswith(UNCHECKED_SUFFIX) else trace_id


def named(store: Store, trace_ids: Iterable[str]) -> Iterator[Trace]:
    for trace_id in trace_ids:
        if not (trace := trace_named(store, trace_id)):
            raise NotFound(f"there is no trace {trace_id[:200]!r}", hint="It may have expired.")
        yield trace


def for_reasons(store: Store, within: TraceFilter, reasons: Json = WENT_WRONG) -> Iterator[Trace]:
    """Newest first. A trace comes once for each reason that it has."""
    streams = (matching(store, within.model_copy(update={name: value})) for name, value in reasons.items())
    return iter(merge(*streams, key=lambda trace: trace.started_at, reverse=True))


def _selected(store: Store, base: DatasetVersion | None, options: Backflow) -> Iterator[Trace]:
    yield from named(store, options.traces)
    within = window(options.since, options.until, options.service)
    given = {"rating": options.rating, "failed_metric": options.failed_metric, "failed": options.failed}
    reasons = {name: value for name, value in given.items() if value}
    yield from for_reasons(store, within, reasons if reasons or options.novel or options.traces else WENT_WRONG)
    if options.novel:
        from gaugeline.traces.coverage import coverage

        versions = [*([base] if base else []), *(find_version(name, store) for name in options.known)]
        found = coverage(store, chain.from_iterable(map(DatasetQueries.of(store).cases, versions)), within)
        typical = (trace_named(store, example.trace) for gap in found.gaps for example in gap.examples)
        yield from filter(None, typical)


def _doubts(case: Case, options: Backflow) -> Iterator[str]:
    if options.reference and not case.references:
        yield f"{case.id} has no reference: the one given is the answer that went wrong"
    given, expected = dumps([case.input, case.history, case.get("context"), case.tools]), dumps(case.references)
    stand_ins = (expected[leak.start : leak.end] for leak in find_leaks(expected) if options.mask)
    names = (each for each in find_names("\n".join(case.references)) if options.mask)
    if any(each not in given and each not in options.keep for each in chain(stand_ins, names)):
        yield f"the reference of {case.id} holds a masked value that no answer can know; mend it, and use --keep"


def _append(
    store: Store, base: DatasetVersion | None, fresh: list[Case], options: Backflow, author: str
) -> DatasetVersion:
    # The lineage is what remembers a case after someone has removed it.
    settings = options.model_dump(exclude_defaults=True, exclude={"dataset", "traces", "reference", "checks", "keep"})
    settings["added"] = {case.id: case[TRACE_ID] for case in fresh}
    origin = Origin(method=METHOD, parents=[str(base)] if base else [], settings=settings, author=author)
    columns = [*(base.columns if base else ("id", "input", "reference")), TRACE_ID, TRACE_MODEL, *TRACE_OUTCOME_COLUMNS]
    cases = chain(DatasetQueries.of(store).cases(base) if base else (), fresh)
    with build_dataset(store, options.dataset, cases, columns, origin) as whole:
        return DatasetQueries.of(store).add(whole.version("traces"), whole, origin, follows=base.number if base else 0)[
            0
        ]
