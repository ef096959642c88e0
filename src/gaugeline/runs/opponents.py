"""Resolving a pairwise metric's `against`: to a stored run, or to an opponent, which is a target of the same suite."""

from collections.abc import Collection, Mapping

from gaugeline.core.errors import InputError, NotFound, Problems, nearest, suggest
from gaugeline.core.messages import N_, msg
from gaugeline.core.run import Run
from gaugeline.core.suite import Suite
from gaugeline.db.store import Store
from gaugeline.runs.archive.importing import find_or_import_run
from gaugeline.runs.lookup import names_one_run
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunListQueries, RunQueries
from gaugeline.scorers.defaults import REFERENCE

TARGET = "target:"  # in `against`, before the name of an opponent whose run is not known yet
_CLASH = N_(
    "metric {metric!r} compares with the stored run {name!r}, and not with the target of that name; for the target,"
    " write `against: target:{name}`"
)


def against_by_metric(suite: Suite) -> dict[str, str]:
    """Return what each pairwise metric compares with, unless that is the reference."""
    pairwise = ((name, spec) for name, spec in suite.metrics.items() if spec.scorer == "pairwise")
    named = {name: str(spec.options.get("against", REFERENCE)) for name, spec in pairwise}
    return {name: against for name, against in named.items() if against != REFERENCE}


def _with_against(suite: Suite, against: Mapping[str, str]) -> Suite:
    changed = {name: suite.metrics[name].model_copy(update={"against": each}) for name, each in against.items()}
    return suite.model_copy(update={"metrics": suite.metrics | changed}) if changed else suite


def resolve_against(suite: Suite, store: Store, problems: Problems, more_targets: Collection[str] = ()) -> Suite:
    """Turn each `against` into a run's id, or into `target:NAME`. A run's name wins over a target's, with a warning."""
    resolved, targets = {}, [*suite.targets, *more_targets]
    for metric, against in against_by_metric(suite).items():
        name = against.removeprefix(TARGET)
        found = suite.targets_named(name) or [name] * (name in targets)
        with problems.caught(suite.locate("metrics", metric, "against")):
            if not (found or against != name) or names_one_run(store, against):
                resolved[metric] = _stored_run(store, against, targets).id
                if found and against == name:
                    suite._warnings.append(msg(_CLASH, metric=metric, name=name))
            elif len(found) == 1:
                resolved[metric] = TARGET + found[0]
            elif found:
                message = "{name!r} is a matrix, and `against` takes one of its combinations"
                hint = msg("Name one: {names:list}.", names=found)
                raise InputError(message, code="opponent_is_matrix", name=name, hint=hint)
            else:
                message = "there is no target {name!r}"
                raise InputError(message, code="unknown_target", name=name, hint=suggest(name, targets))
    return _with_against(suite, resolved)


def _stored_run(store: Store, reference: str, targets: Collection[str]) -> Run:
    try:
        return find_or_import_run(store, reference)
    except NotFound as error:
        error.hint = suggest(reference, targets) if nearest(reference, targets) else error.hint
        raise


def opponents_of(suite: Suite) -> list[str]:
    """Return the targets that the suite's metrics compare with, once `resolve_against` has found them."""
    named = (each.removeprefix(TARGET) for each in against_by_metric(suite).values() if each.startswith(TARGET))
    return [name for name in dict.fromkeys(named) if name in suite.targets]


def pin_opponents(suite: Suite, run_ids: Mapping[str, str]) -> Suite:
    """Return the suite with the id of each opponent's run in place of its name, so that the signature has the id."""
    ids = {TARGET + name: run_id for name, run_id in run_ids.items()}
    return _with_against(suite, {metric: ids[each] for metric, each in against_by_metric(suite).items() if each in ids})


def runs_beside(store: Store, run: Run) -> dict[str, str]:
    """Return the id of each target's run in the batch that gave this run's answers."""
    queries, first = RunQueries.of(store), run
    while earlier := queries.get(first.rescored_from):
        first = earlier
    batch = filter(None, map(queries.get, RunListQueries.of(store).batch_of(first)))
    return {each.target: each.id for each in batch} | run.opponents


def pin_for_rescoring(suite: Suite, store: Store, source: Run, problems: Problems) -> tuple[Suite, dict[str, str]]:
    """Pin the opponents to the runs that were made with `source`. Also return the ids of those in use, by target."""
    beside = runs_beside(store, source) if against_by_metric(suite) else {}
    suite = pin_opponents(suite, beside)
    for metric, against in against_by_metric(suite).items():
        if against.startswith(TARGET):
            message = "run {run} was not made together with a run of target {name!r}"
            hint = "Set `against` to a stored run."
            name = against.removeprefix(TARGET)
            error = InputError(message, code="opponent_not_run", run=source.label, name=name, hint=hint)
            problems.add(error, suite.locate("metrics", metric, "against"))
    return suite, {name: run_id for name, run_id in beside.items() if run_id in against_by_metric(suite).values()}


def unfinished_opponents(store: Store, runs: Collection[Run]) -> list[Run]:
    """Return the runs of opponents that lack answers, besides `runs` themselves."""
    ids = {run_id for run in runs for run_id in run.opponents.values()} - {run.id for run in runs}
    found = filter(None, map(RunQueries.of(store).get, sorted(ids)))
    return [run for run in found if not _has_every_answer(store, run)]


def _has_every_answer(store: Store, run: Run) -> bool:
    answered, errors = ResultQueries.of(store).answered(run)
    return answered == run.cases * run.repeats and not errors
