"""The commands `serve` and `admin move`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from gaugeline.core.errors import counted
from gaugeline.ui.logs import json_logs, log_notice
from gaugeline.ui.output import AsJson, echo, show_lines

if TYPE_CHECKING:
    from gaugeline.server.app import Server


def serve(
    *,
    port: int = 8484,
    host: str = "127.0.0.1",
    allow_host: Annotated[tuple[str, ...], Parameter(consume_multiple=False)] = (),
    no_worker: bool = False,
) -> None:
    """Start the dashboard and the HTTP API.

    Both require a token: GAUGELINE_TOKEN, or else a random one.

    Args:
        port: The port to listen on: 8484 by default, or 0 for any free one.
        host: The address to listen on. By default only this machine can connect.
        allow_host: A further name by which the server is reached, such as a proxy's. May be repeated.
        no_worker: Leave submitted runs to `gaugeline worker` processes.
    """
    from gaugeline.server import service

    with json_logs():
        service.serve(port=port, host=host, allow_hosts=allow_host, worker=not no_worker, ready=_announce)


def _announce(server: "Server") -> None:
    echo(f"Gaugeline is at {server.link}")
    if server.exposed:
        log_notice("warning: other machines can connect, and nothing is encrypted. Put a TLS proxy in front.")
    how = "The link signs you in, so keep it to yourself."
    log_notice(f"{how if server.link_signs_in else 'Sign in with a password or the token.'} Ctrl-C stops the server.")


def move(*, to: str, json: AsJson = False) -> None:
    """Copy the whole store into an empty database, and check the copy. The original stays.

    Args:
        to: Its URL, as for GAUGELINE_DB. Keep the password in PGPASSWORD or ~/.pgpass.
    """
    from gaugeline.server.service import move_store

    result = move_store(to)
    rows, runs = counted(sum(result.rows.values()), "row"), counted(result.rows["runs"], "run")
    copied = f"Copied and checked {rows}, with {runs}, from {result.source} to {result.destination}"
    show_lines(result, json, copied, "Set GAUGELINE_DB to use the copy.")
