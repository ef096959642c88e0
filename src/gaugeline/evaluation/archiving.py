"""Chooses what travels with a run."""

from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.evaluation.slow_slide import histories_of, since_signoff
from gaugeline.runs.archive.layout import Manifest
from gaugeline.runs.queries.baselines import BaselineQueries
from gaugeline.runs.queries.releases import ReleaseQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.release_status import with_known_lapses
from gaugeline.verdicts.stored_summaries import summary_of


def manifest_of(store: Store, run: Run) -> Manifest:
    """All that gating the run needs, as candidate or as baseline. It does not follow the chain of baselines further."""
    bases = {*run.rejudged, *(release.base for release in ReleaseQueries.of(store).for_candidates([run.id]))}
    histories = histories_of(store, {run.id, *bases})
    ids = [run.id, *sorted(bases)]
    for history in histories:
        ids += [history[-1].run]
        for base in (run.id, *bases):
            ids += _watched(store, since_signoff(store, history, base, None if base == run.id else run.id), run)
    ids += [each.anchor for each in _held(store, ids) if each.anchor]
    if run.anchor and (calibrated := summary_of(store, run).calibrated):
        ids.append(calibrated.reference)
    runs = _held(store, ids)
    settings = [each for history in histories for each in history]
    concerned = {*ids, *(each.run for each in settings)}
    return Manifest(
        runs=runs,
        files={each.id: RunQueries.of(store).files(each) for each in runs},
        baselines=settings + BaselineQueries.of(store).removals({each.name for each in settings}),
        releases=with_known_lapses(store, ReleaseQueries.of(store).for_candidates(concerned)),
        signoffs=ReleaseQueries.of(store).signoffs(concerned),
    )


def _watched(store: Store, earlier: list[str], run: Run) -> list[str]:
    """The oldest baseline; and the oldest that was scored as the run was, in case the first cannot be."""
    held = _held(store, earlier)
    alike = [each for each in held if each.signatures == run.signatures]
    return [each.id for each in held[:1] + alike[:1]]


def _held(store: Store, ids: list[str]) -> list[Run]:
    return list(filter(None, map(RunQueries.of(store).get, dict.fromkeys(ids))))
