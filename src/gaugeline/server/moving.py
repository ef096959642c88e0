"""The service function that moves a store to another database."""

from contextlib import closing

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError
from gaugeline.core.messages import option
from gaugeline.core.permissions import Permission
from gaugeline.db.database import Database
from gaugeline.db.moving import copy_store
from gaugeline.jobs.service import count_live_workers


class Moved(BaseModel, defer_build=True):
    source: str  # both without their passwords
    destination: str
    rows: dict[str, int]  # by table


def move_store(to: str, *, workspace: Workspace | None = None) -> Moved:
    """Copy every workspace into the empty database at the URL `to`, and verify each row. The source is kept."""
    with (
        closing(Database.at(to, source=option("to"))) as destination,
        authorize(workspace, Permission.SERVER, "server.move", str(destination)) as workspace,
    ):
        source = workspace.store.database
        if source.url == destination.url:
            message = "the store is at {source} already"
            raise InputError(message, code="already_moved", source=source, hint="Set GAUGELINE_DB only after the move.")
        if count_live_workers(workspace.store):
            hint = "Stop the server and every worker first: what they write from now on would be left behind."
            raise InputError("workers are running on this store", code="workers_block_move", hint=hint)
        return Moved(source=str(source), destination=str(destination), rows=copy_store(source, destination))
