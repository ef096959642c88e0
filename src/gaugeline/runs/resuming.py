"""Makes a stored run ready to go on."""

from contextlib import suppress

from gaugeline.core.errors import InputError, Problems
from gaugeline.core.run import SUBMITTED, Run
from gaugeline.core.suite import Suite
from gaugeline.core.suite_file import load_suite
from gaugeline.db.store import Store
from gaugeline.evaluation.running import Assignment
from gaugeline.runs.offline_scoring import refuse_imported
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.resources import scoring_of, with_its_files
from gaugeline.runs.target import Prompts, Target


def take_up(store: Store, run: Run, against: Run | None) -> Assignment:
    refuse_imported(store, run)
    if against and against.id == run.id:
        raise InputError(f"run {run.label} cannot be its own baseline", hint="Give --against the earlier run.")
    with with_its_files(store, run, _with_todays_limits(run)) as suite:
        return _assigned(store, run, suite, against)


def _assigned(store: Store, run: Run, suite: Suite, against: Run | None) -> Assignment:
    answered, errors = ResultQueries.of(store).answered(run)
    if answered == run.cases * run.repeats and not errors and not against:
        return Assignment(run, scoring_of(suite), target=None)
    target = Target(suite, run.target, Prompts(suite, Problems()))
    target.provider.check_keys()
    target.provider.match_columns(run.columns)
    target.provider.keep_defaults(run.target_identity if answered > errors else {})
    changed = [key for key, value in target.provider.identity().items() if run.target_identity.get(key) != value]
    if changed and answered > errors:
        raise InputError(
            f"target {run.target!r} has changed since run {run.label} began (its {', '.join(changed)})",
            hint="One run cannot mix two versions. Undo the change, or start a new run.",
        )
    run.target_identity |= target.provider.identity()
    reuse = RunQueries.of(store).with_id_prefix(run.reused_from) if run.reused_from else []
    return Assignment(run, scoring_of(suite), target, against, next(iter(reuse), None))


def _with_todays_limits(run: Run) -> Suite:
    """Limits change no answer, and are what a user mends after a run has stopped."""
    suite = run.suite.model_copy(deep=True)
    if run.suite_path == SUBMITTED:  # no file stands behind it
        return suite
    with suppress(InputError):
        today = load_suite(suite.path)
        for stored, current in ((suite.targets, today.targets), (suite.judges, today.judges)):
            for name in stored.keys() & current.keys():
                stored[name].options.pop("limits", None)
                if "limits" in current[name].options:
                    stored[name].options["limits"] = current[name].options["limits"]
    return suite
