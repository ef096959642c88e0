"""The verbs between traces and datasets."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import storable
from gaugeline.core.options import as_list
from gaugeline.datasets.sources import open_reference
from gaugeline.traces.backflow import Flowed, flow_back, window
from gaugeline.traces.coverage import Coverage, coverage
from gaugeline.traces.models import Backflow
from gaugeline.traces.production_models import Sampling
from gaugeline.traces.queries import TraceQueries


def traces_to_cases(dataset: str, *, workspace: Workspace | None = None, **options: object) -> Flowed:
    """Appends traces to a dataset as masked cases. The options are the fields of `core.backflow.Backflow`."""
    wanted = Backflow.of({"dataset": dataset} | options)
    with authorize(workspace, Permission.EDIT, "dataset.backflow", dataset) as workspace:
        check_unmasking(workspace, wanted)
        return flow_back(workspace.store, wanted, author=workspace.actor)


def check_unmasking(workspace: Workspace, options: Backflow | Sampling | None) -> None:
    """Turning masking off reveals traces, to a dataset's readers or to a judge. It is for admins, and is audited."""
    if options and not options.mask:
        where = f"in the dataset {options.dataset}" if isinstance(options, Backflow) else "to judges"
        with authorize(workspace, Permission.ADMIN, "trace.reveal", where):
            pass


def trace_coverage(
    dataset: str | Path | Sequence[str | Path],
    *,
    since: str | None = None,
    until: str | None = None,
    service: str | None = None,
    workspace: Workspace | None = None,
) -> Coverage:
    """The kinds of question in the newest traces that a dataset, or several together, do not cover."""
    names = [storable(str(each)) for each in as_list(dataset)]
    with authorize(workspace, Permission.READ, "dataset.read", *names) as workspace, ExitStack() as files:
        if not names:
            raise InputError("name a dataset")
        parts = [files.enter_context(open_reference(name, workspace.store)) for name in names]
        cases = (case for part in parts for case in part.cases())
        return coverage(workspace.store, cases, window(since, until, service)).model_copy(update={"datasets": names})


def trace_is_kept(trace_id: str, *, workspace: Workspace | None = None) -> bool:
    with authorize(workspace, Permission.READ) as workspace:
        return bool(TraceQueries.of(workspace.store).known([trace_id]))
