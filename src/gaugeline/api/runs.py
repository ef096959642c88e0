"""The verbs that look at stored runs, and name them."""

from gaugeline.api.outcome import Runs
from gaugeline.api.workspace import Workspace, opened
from gaugeline.core.errors import InputError
from gaugeline.core.run import Baseline
from gaugeline.pipelines.recording import summary_of
from gaugeline.store.finding import RunRef, check_name, find_run, find_runs


def list_runs(*, limit: int | None = 20, workspace: Workspace | None = None) -> Runs:
    """Newest first."""
    if limit is not None and limit < 1:
        raise InputError("--limit must be at least 1")
    with opened(workspace) as place:
        return Runs(runs=[summary_of(place.store, run) for run in place.store.runs.newest(limit)])


def show_run(run: RunRef, *, workspace: Workspace | None = None) -> Runs:
    with opened(workspace) as place:
        return Runs(runs=[summary_of(place.store, each) for each in find_runs(place.store, run)])


def set_baseline(name: str, run: RunRef, *, workspace: Workspace | None = None) -> Baseline:
    check_name(name)
    with opened(workspace) as place:
        return place.store.baselines.set(name, find_run(place.store, run), place.actor)


def list_baselines(*, workspace: Workspace | None = None) -> list[Baseline]:
    with opened(workspace) as place:
        return sorted(place.store.baselines.current().values(), key=lambda baseline: baseline.name)
