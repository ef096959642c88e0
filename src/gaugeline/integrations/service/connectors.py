"""The verbs that list connectors and write results to another system. Importing is `import_dataset`'s."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError
from gaugeline.integrations.base import connector
from gaugeline.integrations.link import Link
from gaugeline.runs.archive.importing import find_or_import_runs
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.queries.sql_views import VIEWS, ViewRows
from gaugeline.verdicts.stored_summaries import ensure_summary


class ConnectorInfo(BaseModel, defer_build=True):
    name: str
    abilities: list[str]  # of read, write and export
    options: list[str]


class Connectors(BaseModel, defer_build=True):
    connectors: list[ConnectorInfo]


class Written(BaseModel, defer_build=True):
    address: str  # without its login
    runs: list[str]  # their ids
    rows: dict[str, int]  # by table


def list_connectors() -> Connectors:
    listed = [
        ConnectorInfo(name=name, abilities=kind.abilities(), options=[*kind.model_fields][1:])
        for name, kind in connector.all().items()
    ]
    return Connectors(connectors=listed)


def write_back(
    address: str,
    runs: RunRef | Sequence[RunRef] | None = None,
    *,
    connector: str = "sql",
    options: Mapping[str, Any] | None = None,
    workspace: Workspace | None = None,
) -> Written:
    """Writes the figures, scores and verdicts of runs, by default of all. Writing a run again replaces its rows."""
    with authorize(workspace, Permission.READ, "results.export", connector) as workspace:
        store = workspace.store
        link = Link(store, "write", connector, address, options)
        named = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
        found = (
            RunQueries.of(store).newest()
            if runs is None
            else [run for each in named if each for run in find_or_import_runs(store, each)]
        )
        chosen = {run.id: run for run in found}
        if not chosen:
            raise InputError("there are no runs to write")
        for run in chosen.values():  # the views show only figures that are kept, and an archive brings none
            ensure_summary(store, run)
        results = [{view: ViewRows(store, view, run_id) for view in VIEWS} for run_id in chosen]
        link.write(iter(results))
        counts = {view: sum(each[view].count for each in results) for view in VIEWS}
        return Written(address=link.shown, runs=list(chosen), rows=counts)
