"""Turns the options that pick part of a suite into preflight's scope."""

from collections.abc import Mapping, Sequence

from gaugeline.core.errors import InputError, Problems, suggest
from gaugeline.core.options import as_conditions, as_list
from gaugeline.core.run import Run, Selection
from gaugeline.core.suite import Suite
from gaugeline.db.store import Store
from gaugeline.runs.archive.reading import find_or_import_runs
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.preflight import Scope
from gaugeline.verdicts.summary import failed_cases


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
            runs = find_or_import_runs(store, failed_in)
            if not (failed := set().union(*(failed_cases(store, run) for run in runs))):
                raise InputError(f"no case failed in {runs[0].label}, so there is nothing to ask again")
            selection.failed_in = ",".join(run.id for run in runs)
            return Scope(targets, selection, lambda _, case: case.id in failed)
    return Scope(targets, selection)


def target_names(suite: Suite, wanted: str | Sequence[str] | None, problems: Problems) -> list[str]:
    asked_for = [] if wanted is None else as_list(wanted)
    names = list(dict.fromkeys([*(asked_for or suite.targets), *filter(None, [suite.anchor])]))
    for name in (name for name in names if name not in suite.targets):
        problems.add(InputError(f"there is no target {name!r}", hint=suggest(name, suite.targets)), suite.at("targets"))
    return [name for name in names if name in suite.targets]


def tested(suite: Suite, targets: list[str]) -> list[str]:
    """Those that get a verdict: not the anchor, unless it is alone."""
    return [each for each in targets if each != suite.anchor or len(targets) == 1]


def counterparts(store: Store, reference: RunRef | None, targets: list[str], problems: Problems) -> dict[str, Run]:
    """By target. Where a name stands for several runs, each target takes the run of its own name."""
    with problems.caught():
        runs = [] if reference is None else find_or_import_runs(store, reference)
        found = dict.fromkeys(targets, runs[0]) if len(runs) == 1 else {run.target: run for run in runs}
        if runs and (lacking := [target for target in targets if target not in found]):
            hint = f"Name one: {', '.join(run.label for run in runs)}."
            raise InputError(f"none of those {len(runs)} runs is of the target {lacking[0]!r}", hint=hint)
        return {target: run for target, run in found.items() if target in targets}
    return {}
