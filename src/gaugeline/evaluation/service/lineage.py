"""TODO: say what this module is for."""

from pathlib import Path

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.jsonio import storable
from gaugeline.datasets.lineage import LineageGraph, absolute, exists
from gaugeline.datasets.models import Lineage
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.sources import find_version
from gaugeline.runs.archive.reading import find_or_import_runs
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.queries.runs import RunQueries


def lineage(subject: RunRef | Path, *, workspace: Workspace | None = None) -> Lineage:
    """Text is tried as a dataset, as the path of a source, and as a run, in that order."""
    with authorize(workspace, Permission.READ) as workspace:
        store = workspace.store
        if isinstance(subject, Path):
            return LineageGraph(store).of_path(absolute(subject))
        if not isinstance(subject, str):
            return LineageGraph(store).of_runs(subject.id, find_or_import_runs(store, subject))
        text, graph = storable(subject), LineageGraph(store)
        name, pinned, _ = text.partition("@")
        if DatasetQueries.of(store).current(name) and (store.served or not (pinned and exists(text))):
            return graph.of_version(find_version(text, store))
        if not text:
            raise InputError("name a dataset, a run, or a file or folder")
        if store.served:
            return graph.of_runs(text, find_or_import_runs(store, text))
        of_path = graph.of_path(absolute(text))
        if of_path.datasets and exists(text):
            return of_path
        try:
            return graph.of_runs(text, find_or_import_runs(store, text))
        except InputError:
            if of_path.datasets or exists(of_path.subject):  # a source that is gone, or no source at all
                return of_path
            if RunQueries.of(store).with_id_prefix(text):
                raise
            hint = suggest(name, [*DatasetQueries.of(store).names(), *RunQueries.of(store).names()])
            raise NotFound(f"there is no dataset, run, file or folder {text!r}", hint=hint) from None
