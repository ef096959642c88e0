"""The `serve` function. It imports the web framework only when it is called."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gaugeline.server.server import Server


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
    from gaugeline.server.server import listening

    with listening(host, port, allow_hosts, logged=not sys.stdout.isatty()) as server:
        ready(server)
        server.run(worker=worker)
