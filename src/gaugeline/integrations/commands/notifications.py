"""The commands for the channels that notices go to."""

from typing import Literal

from gaugeline.core.errors import Stopped
from gaugeline.ui.output import AsJson, say, show_json, show_table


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
    """Add a channel to the workspace, or replace the one of that name.

    Parameters
    ----------
    url_env
        The name of the environment variable that holds its address.
    secret_env
        The name of the one that holds its signing secret.
    on
        Any of pass, review, block, verdict (those three), job_failed and alert, with commas. By default all.
    language
        The language of its notices. By default English.
    """
    from gaugeline.integrations.service import notifications

    added = notifications.add_channel(
        name, kind, url_env=url_env, secret_env=secret_env, on=on or (), language=language
    )
    if json:
        return show_json(added)
    return say(f"Added {name}. Set {url_env} for `serve`, workers and gates, and try `gaugeline channel test`.")


def list_channels(*, json: AsJson = False) -> None:
    """List the channels, with those that the environment sets."""
    from gaugeline.integrations.service import notifications

    result = notifications.list_channels()
    if json:
        return show_json(result)
    rows = (
        (each.name, each.kind, each.url_env, each.secret_env or "", ",".join(each.on), each.language)
        for each in result.channels
    )
    return show_table(("channel", "kind", "address in", "secret in", "on", "language"), rows, empty="No channels.")


def test(name: str | None = None, /, *, json: AsJson = False) -> int:
    """Send a test notice to one channel, or to all. The exit code is 1 if any failed."""
    from gaugeline.integrations.service import notifications

    result = notifications.try_channels(name)
    if json:
        show_json(result)
    else:
        for each, outcome in (dict.fromkeys(result.sent, "sent") | result.failed).items():
            say(f"{each}: {outcome}")
    return Stopped.exit_code if result.failed else 0


def remove(name: str, /, *, json: AsJson = False) -> None:
    """Remove a channel."""
    from gaugeline.integrations.service import notifications

    removed = notifications.remove_channel(name)
    return show_json(removed) if json else say(f"Removed {name}.")
