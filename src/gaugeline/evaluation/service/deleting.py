"""Delete runs, except those that something still needs."""

import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError, NotFound, Problems, suggest
from gaugeline.core.messages import Translatable, msg
from gaugeline.core.parameters import keyword_options
from gaugeline.core.permissions import Permission
from gaugeline.core.run import HELD_BY_JOB, Run
from gaugeline.db.store import Store
from gaugeline.evaluation.options import DeleteOptions
from gaugeline.evaluation.queries import Deletion, deletion_transaction
from gaugeline.evaluation.safeguards import baselines_since_signoff
from gaugeline.runs.lease import HEARTBEAT_SECONDS, MAX_MISSED_HEARTBEATS
from gaugeline.runs.lookup import RunRef, find_runs
from gaugeline.runs.queries.baselines import BaselineQueries
from gaugeline.runs.queries.releases import ReleaseQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.models import RunSummary
from gaugeline.verdicts.release_status import with_known_lapses

MAX_DAYS = 36_500

Ids = Collection[str]  # of runs


class Considered(BaseModel, defer_build=True):
    id: str
    name: str | None
    why: Translatable | None = None  # why it was kept, or would have been without `force`

    @property
    def title(self) -> str:
        return f"{self.id} ({self.name})" if self.name else self.id


class Deleted(BaseModel, defer_build=True):
    deleted: list[Considered]
    kept: list[Considered]
    baselines: dict[str, str | None]  # each name that lost its run, and the run that it points at now
    dry_run: bool


@keyword_options
def delete_runs(*runs: RunRef, options: DeleteOptions, workspace: Workspace | None = None) -> Deleted:
    """Delete runs with their answers and scores. Verdicts, sign-offs, datasets and the audit log stay.

    Args:
        runs: The runs to delete. If one of them must stay, none is deleted.
    """
    older_than, suite, force, dry_run = options.older_than, options.suite, options.force, options.dry_run
    if bool(runs) == (older_than is not None):
        raise InputError("either name runs, or set {option.older_than}", code="runs_or_age_needed")
    if (force and not runs) or (suite is not None and runs):
        message = "{option.force} goes only with named runs, and {option.suite} only with {option.older_than}"
        raise InputError(message, code="conflicting_delete_options")
    with authorize(workspace, Permission.ADMIN, "" if dry_run else "run.delete") as workspace:
        store = workspace.store
        named = (run for each in runs for run in find_runs(store, each))
        chosen = {run.id: run for run in (named if older_than is None else _runs_older_than(store, older_than, suite))}
        busy, before = _in_progress(store, chosen.keys()), BaselineQueries.of(store).current()
        if not dry_run:
            _record_lapses(store, chosen.keys())
        with deletion_transaction(store) as deletion:
            existing = {run.id: run for run in RunQueries.of(store).newest()}
            chosen = {run_id: run for run_id, run in chosen.items() if run_id in existing}
            reasons = _reasons_to_keep(store, deletion, existing, chosen.keys(), busy.keys(), force) | busy
            considered = [Considered(id=run.id, name=run.name, why=reasons.get(run.id)) for run in chosen.values()]
            kept = [each for each in considered if each.id in (busy if force else reasons)]
            if runs:
                _refuse_deletion(kept, busy.keys())
            gone = chosen.keys() - {each.id for each in kept}
            if not dry_run:
                _propagate_imported_flag(deletion, existing, gone)
                deletion.remove(gone)
                workspace.store.note_runs(run for run in chosen.values() if run.id in gone)
        after = BaselineQueries.of(store).current()
    lost = (name for name, baseline in before.items() if baseline.run in gone and not dry_run)
    return Deleted(
        deleted=[each for each in considered if each.id in gone],
        kept=kept,
        baselines={name: after[name].run if name in after else None for name in lost},
        dry_run=dry_run,
    )


def _record_lapses(store: Store, runs: Ids) -> None:
    """Store which verdicts have lapsed, or they and their sign-offs would be valid again once the run is gone."""
    for release in with_known_lapses(store, ReleaseQueries.of(store).involving(runs)):
        if release.known_lapse:
            ReleaseQueries.of(store).add(release)


def _runs_older_than(store: Store, days: int, suite: str | None) -> list[Run]:
    if not 0 <= days <= MAX_DAYS:
        raise InputError("{option.older_than} must be from 0 to {limit:,} days", code="invalid_run_age", limit=MAX_DAYS)
    existing, cut = RunQueries.of(store).newest(), datetime.now(UTC) - timedelta(days)
    if suite is not None and suite not in (suites := {run.suite.name for run in existing}):
        message = "there is no run of a suite {suite!r}"
        raise NotFound(message, code="suite_without_runs", suite=suite, hint=suggest(suite, suites))
    return [run for run in existing if run.created_at.timestamp() < cut.timestamp() and suite in (None, run.suite.name)]


def _in_progress(store: Store, chosen: Ids) -> dict[str, str]:
    """Return why each run is busy: it is in progress, or a run in progress uses it. A dead process does not count."""
    busy: dict[str, str] = {}
    queries = RunQueries.of(store)
    holders = [(run, queries.worker(run)) for run in queries.newest() if not queries.summary(run)]
    deadline = time.monotonic() + HEARTBEAT_SECONDS * MAX_MISSED_HEARTBEATS
    for run, (holder, beat) in holders:
        sources = [each for each in (run.against, run.reused_from, run.rescored_from, run.anchor) if each]
        sources += run.opponents.values()
        if not holder or not any(each in chosen for each in (run.id, *sources)):
            continue
        while not (alive := holder.startswith(HELD_BY_JOB) or queries.worker(run) != (holder, beat)):
            if time.monotonic() > deadline:
                break
            time.sleep(HEARTBEAT_SECONDS / 2)
        if alive:
            busy = dict.fromkeys(sources, msg("run {run}, which is in progress, needs it", run=run.label)) | busy
            busy[run.id] = msg("it is in progress")
    return busy


def _reasons_to_keep(
    store: Store, deletion: Deletion, existing: dict[str, Run], chosen: Ids, busy: Ids, force: bool
) -> dict[str, str]:
    """Return why each run should stay. If there are several reasons, the last one found here is shown."""
    reasons: dict[str, str] = dict.fromkeys(deletion.labelled(), msg("people have labelled its answers"))
    for signoff in ReleaseQueries.of(store).signoffs(chosen):
        reason = msg("{by} signed off a release with it", by=signoff.by)
        reasons |= {signoff.base: reason, signoff.candidate: reason}
    for name, against in deletion.scheduled_baselines().items():
        with suppress(InputError):  # it may name no run yet
            for run in find_runs(store, against):
                reasons[run.id] = msg("the schedule {name} is gated against it", name=name)
    settings, current = BaselineQueries.of(store).history(), BaselineQueries.of(store).current()
    for name, baseline in current.items():
        earlier = baselines_since_signoff(store, [each for each in settings if each.name == name], baseline.run, None)
        reasons |= dict.fromkeys(earlier, msg("it has been the baseline {name} since the last sign-off", name=name))
    reasons |= {baseline.run: msg("it is the baseline {name}", name=name) for name, baseline in current.items()}
    for run in existing.values():
        stays = run.id not in chosen or run.id in busy or (run.id in reasons and not force)
        for opponent in run.opponents.values() if stays else ():
            reasons.setdefault(opponent, msg("it is an opponent of run {run}", run=run.label))
        if run.anchor and stays:
            summary = RunQueries.of(store).summary(run)
            calibrated = RunSummary.model_validate_json(summary).calibrated if summary else None
            for anchor in (run.anchor, calibrated.reference if calibrated else run.anchor):
                reasons.setdefault(anchor, msg("it is an anchor of run {run}", run=run.label))
    return reasons


def _refuse_deletion(kept: list[Considered], busy: Ids) -> None:
    problems = Problems()
    for each in kept:
        hint = "Wait for the run, or stop it." if each.id in busy else "To delete it anyway, add {option.force}."
        message = "nothing was deleted, as run {run} must stay: {why}"
        problems.add(InputError(message, code="run_still_needed", run=each.name or each.id, why=each.why, hint=hint))
    problems.raise_any()


def _propagate_imported_flag(deletion: Deletion, existing: dict[str, Run], gone: Ids) -> None:
    """Mark runs rescored from a deleted imported run as imported, so that its target is never called."""
    imported = deletion.imported()
    for run in existing.values():
        if run.rescored_from in gone:
            source: Run | None = run
            while source and source.id not in imported:
                source = existing.get(source.rescored_from or "")
            if source:
                deletion.mark_imported(run.id)
