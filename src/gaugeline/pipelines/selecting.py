"""Turns the options that pick part of a suite into preflight's scope."""

from collections.abc import Mapping

from gaugeline.analysis.summary import failed_cases
from gaugeline.core.errors import InputError, Problems
from gaugeline.core.options import as_conditions
from gaugeline.core.run import Selection
from gaugeline.runner.preflight import Scope
from gaugeline.store import Store
from gaugeline.store.finding import RunRef, find_runs


def scope_of(
    store: Store,
    targets: list[str],
    tier: str | None,
    limit: int | None,
    where: Mapping[str, object] | None,
    failed_in: RunRef | None,
    problems: Problems,
) -> Scope:
    selection = Selection(tier=tier, where=as_conditions(where))
    with problems.caught():
        if limit is not None and limit < 1:
            raise InputError("--limit must be at least 1")
        selection.limit = limit
    with problems.caught():
        if failed_in is not None:
            runs = find_runs(store, failed_in)
            if not (failed := set().union(*(failed_cases(store, run) for run in runs))):
                raise InputError(f"no case failed in {runs[0].label}, so there is nothing to ask again")
            selection.failed_in = ",".join(run.id for run in runs)
            return Scope(targets, selection, lambda _, case: case.id in failed)
    return Scope(targets, selection)
