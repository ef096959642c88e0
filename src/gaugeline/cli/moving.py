"""The command that moves a store to another database."""

from gaugeline.cli.output import AsJson, say, show_json
from gaugeline.core.errors import counted


def move(*, to: str, json: AsJson = False) -> None:
    """Copy the whole store into an empty database, and check the copy. The original stays.

    Parameters
    ----------
    to
        Its URL, as for GAUGELINE_DB. Keep the password in PGPASSWORD or ~/.pgpass.
    """
    from gaugeline.api.moving import move_store

    result = move_store(to)
    if json:
        show_json(result)
        return
    rows, runs = counted(sum(result.rows.values()), "row"), counted(result.rows["runs"], "run")
    say(f"Copied and checked {rows}, with {runs}, from {result.source} to {result.destination}")
    say("Set GAUGELINE_DB to use the copy.")
