"""The commands that reach other systems."""

from gaugeline.core.errors import counted
from gaugeline.ui.output import AsJson, With, parse_with, say, show_json, show_table


def connectors(*, json: AsJson = False) -> None:
    """List the connectors to other systems, and their options."""
    from gaugeline.integrations.service.connectors import list_connectors

    result = list_connectors()
    if json:
        show_json(result)
    else:
        rows = ((each.name, ", ".join(each.abilities), ", ".join(each.options)) for each in result.connectors)
        show_table(("Connector", "Can", "Options"), rows, empty="")


def write_back(address: str, /, *runs: str, to: str = "sql", options: With = None, json: AsJson = False) -> None:
    """Write runs' figures, scores and verdicts to another database.

    Writing a run again replaces its rows.

    Parameters
    ----------
    address
        Such as 'mysql://me:${DB_PASSWORD}@host/reports'.
    runs
        By default, all.
    to
        The connector. By default sql.
    """
    from gaugeline.integrations.service import connectors

    result = connectors.write_back(address, runs or None, connector=to, options=parse_with(options))
    if json:
        show_json(result)
    else:
        say(f"Wrote {counted(len(result.runs), 'run')} to {result.address}")
        show_table(("Table", "Rows"), ((name, f"{rows:,}") for name, rows in result.rows.items()), empty="")
