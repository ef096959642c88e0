"""The service functions `serve` and `move_store`. Only calling `serve` imports the web framework."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError
from gaugeline.core.messages import option
from gaugeline.core.permissions import Permission
from gaugeline.db.database import Database
from gaugeline.db.moving import copy_store
from gaugeline.jobs.service import count_live_workers

if TYPE_CHECKING:
    from gaugeline.server.app import Server


def serve(
    *,
    port: int = 8484,
    host: str = "127.0.0.1",
    allow_hosts: Sequence[str] = (),
    worker: bool = True,
    ready: Callable[["Server"], None] = lambda server: print(f"Gaugeline is at {server.link}", flush=True),
) -> None:
    """Serve the dashboard and the HTTP API until Ctrl-C.

    Args:
        port, host: Where to listen. Port 0 takes any free one, and by default only this machine can connect.
        allow_hosts: Further names by which the server is reached, such as a proxy's.
        worker: Whether this process also runs submitted jobs.
        ready: Called with the server once it listens.
    """
    from gaugeline.server.app import Server, listen

    with listen(host, port) as listener, closing(Workspace.local()) as owner:
        server = Server(listener, owner, [host, *allow_hosts], logged=not sys.stdout.isatty())
        ready(server)
        server.run(worker=worker)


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
