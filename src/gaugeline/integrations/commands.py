"""Commands for connectors and notification channels."""

from typing import Literal

from gaugeline.core.errors import Stopped, counted
from gaugeline.ui.commands import CommandGroup
from gaugeline.ui.output import AsJson, With, echo, parse_with, show_json, show_table


def connectors(*, json: AsJson = False) -> None:
    """List the connectors to other systems, and their options."""
    from gaugeline.integrations.service import list_connectors

    result = list_connectors()
    if json:
        show_json(result)
    else:
        rows = ((each.name, ", ".join(each.abilities), ", ".join(each.options)) for each in result.connectors)
        show_table(("Connector", "Can", "Options"), rows, empty="")


def write_back(address: str, /, *runs: str, to: str = "sql", options: With = None, json: AsJson = False) -> None:
    """Write runs' metrics, scores and verdicts to another database.

    Writing a run again replaces its rows.

    Args:
        address: The destination, such as 'mysql://me:${DB_PASSWORD}@host/reports'.
        runs: The runs to write. By default, all.
        to: The connector. By default sql.
    """
    from gaugeline.integrations import service

    result = service.write_back(address, runs or None, connector=to, options=parse_with(options))
    if json:
        show_json(result)
    else:
        echo(f"Wrote {counted(len(result.runs), 'run')} to {result.address}")
        show_table(("Table", "Rows"), ((name, f"{rows:,}") for name, rows in result.rows.items()), empty="")


def add(
    name: str,
    kind: Literal["webhook", "feishu", "dingtalk", "wecom", "slack"],
    /,
    *,
    url_env: str,
    secret_env: str | None = None,
    on: list[str] | None = None,
    language: Literal["en", "zh"] = "en",
    json: AsJson = False,
) -> None:
    """Add a notification channel to the workspace, or replace the one with that name.

    Args:
        url_env: The name of the environment variable that holds the channel's URL.
        secret_env: The name of the environment variable that holds its signing secret.
        on: Any of pass, review, block, verdict (those three), job_failed and alert, separated by commas. By default
            all.
        language: The language of its notices. By default English.
    """
    from gaugeline.integrations import service

    added = service.add_channel(name, kind, url_env=url_env, secret_env=secret_env, on=on or (), language=language)
    if json:
        return show_json(added)
    return echo(f"Added {name}. Set {url_env} for `serve`, workers and gates, and try `gaugeline channel test`.")


def list_channels(*, json: AsJson = False) -> None:
    """List the notification channels, including those set by environment variables."""
    from gaugeline.integrations import service

    result = service.list_channels()
    if json:
        return show_json(result)
    rows = (
        (each.name, each.kind, each.url_env, each.secret_env or "", ",".join(each.on), each.language)
        for each in result.channels
    )
    return show_table(("channel", "kind", "address in", "secret in", "on", "language"), rows, empty="No channels.")


def test(name: str | None = None, /, *, json: AsJson = False) -> int:
    """Send a test notice to one channel, or to all. The exit code is 1 if any failed."""
    from gaugeline.integrations import service

    result = service.try_channels(name)
    if json:
        show_json(result)
    else:
        for each, outcome in (dict.fromkeys(result.sent, "sent") | result.failed).items():
            echo(f"{each}: {outcome}")
    return Stopped.exit_code if result.failed else 0


def remove(name: str, /, *, json: AsJson = False) -> None:
    """Remove a notification channel."""
    from gaugeline.integrations import service

    removed = service.remove_channel(name)
    return show_json(removed) if json else echo(f"Removed {name}.")


CHANNEL = CommandGroup(
    "Notify chat groups and webhooks of verdicts, failed jobs and alerts.",
    add=add,
    list=list_channels,
    test=test,
    remove=remove,
)
