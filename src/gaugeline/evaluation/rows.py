"""Read the answers of a result's runs, after the call that returned it has closed its store."""

from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext

from gaugeline.auth.workspace import Workspace, WorkspaceAddress, authorize
from gaugeline.core.jsonio import Json
from gaugeline.core.permissions import Permission
from gaugeline.reports.data import answer_rows, in_dataset_order
from gaugeline.runs.lookup import find_run
from gaugeline.verdicts.models import RunSummary


def read_rows(runs: Sequence[RunSummary], address: WorkspaceAddress, workspace: Workspace | None) -> Iterator[Json]:
    """Yield the JSONL report's lines. With several runs, each line also names its target and its run."""
    with (
        nullcontext(workspace) if workspace else closing(address.open()) as opened,
        authorize(opened, Permission.READ, "run.export") as allowed,
    ):
        for summary in runs:
            run = find_run(allowed.store, summary)
            names = {"target": run.target, "run": run.id} if len(runs) > 1 else {}
            yield from (names | row for row in answer_rows(run, in_dataset_order(allowed.store, run)))
