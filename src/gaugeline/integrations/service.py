"""Service functions for connectors and notification channels. `import_dataset` is what reads from a connector."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.messages import option
from gaugeline.core.permissions import Permission
from gaugeline.datasets.connectors import ConnectorSession, connector
from gaugeline.integrations.models import (
    Channel,
    ChannelKind,
    Channels,
    ConnectorInfo,
    Connectors,
    Deliveries,
    Notice,
    Written,
    topics,
)
from gaugeline.integrations.notifications import FORMATS, PREFIX, channels_of, deliver
from gaugeline.integrations.queries import NotificationQueries
from gaugeline.runs.archive.importing import find_or_import_runs
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.queries.sql_views import VIEWS, ViewRows
from gaugeline.verdicts.stored_summaries import ensure_summary


def list_connectors() -> Connectors:
    """List the built-in and installed connectors, with what each can do and its options."""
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
    """Write the metrics, scores and verdicts of runs to another system. Writing a run again replaces its rows.

    Args:
        address: The destination, such as "mysql://me:${DB_PASSWORD}@host/reports".
        runs: The runs to write. By default, all.
        connector, options: The name of the connector, and its options.
    """
    with authorize(workspace, Permission.READ, "results.export", connector) as workspace:
        store = workspace.store
        session = ConnectorSession(store, "write", connector, address, options)
        named = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
        found = (
            RunQueries.of(store).newest()
            if runs is None
            else [run for each in named if each for run in find_or_import_runs(store, each)]
        )
        chosen = {run.id: run for run in found}
        if not chosen:
            raise InputError("there are no runs to write", code="no_runs_to_write")
        for run in chosen.values():  # the views show only stored summaries, and an imported run has none
            ensure_summary(store, run)
        results = [{view: ViewRows(store, view, run_id) for view in VIEWS} for run_id in chosen]
        session.write(iter(results))
        counts = {view: sum(each[view].count for each in results) for view in VIEWS}
        return Written(address=session.shown, runs=list(chosen), rows=counts)


MAX_CHANNELS = 20
_NAME = re.compile(rf"(?!{PREFIX})\w[\w.-]{{0,99}}")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]{0,99}")  # capitals distinguish a variable's name from a pasted secret


def add_channel(
    name: str,
    kind: ChannelKind,
    *,
    url_env: str,
    secret_env: str | None = None,
    on: str | Sequence[str] = (),
    language: Literal["en", "zh"] = "en",
    workspace: Workspace | None = None,
) -> Channel:
    """Add a notification channel, or replace the one with that name.

    It reads the server's environment variables, so only a server admin may do this.

    Args:
        name, kind: A name for the channel, and the service behind it.
        url_env, secret_env: The names of the environment variables that hold its URL and its signing secret.
        on: Any of pass, review, block, verdict (those three), job_failed and alert. By default, all.
        language: The language of its notices.
    """
    with authorize(workspace, Permission.SERVER, "channel.add", name if _NAME.fullmatch(name) else None) as workspace:
        if not _NAME.fullmatch(name):
            message = "a channel's name must be up to 100 letters, digits, dots and dashes"
            raise InputError(message, code="invalid_channel_name")
        if kind not in FORMATS or language not in ("en", "zh"):
            message = "a channel's kind must be one of {kinds:list}, and its language en or zh"
            raise InputError(message, code="invalid_channel_kind", kinds=FORMATS)
        for keyword, variable in (("url_env", url_env), ("secret_env", secret_env)):
            if variable is not None and not _VARIABLE.fullmatch(variable):
                message = "{keyword} takes the name of an environment variable, in capitals, never its value"
                raise InputError(message, code="invalid_channel_variable", keyword=option(keyword))
        if secret_env and not FORMATS[kind].signed:
            message = "{kind} takes no signing secret: its URL is its only credential"
            raise InputError(message, code="channel_takes_no_secret", kind=kind)
        if len({name, *(each.name for each in NotificationQueries.of(workspace.store).channels())}) > MAX_CHANNELS:
            raise InputError("a workspace has at most {limit} channels", code="too_many_channels", limit=MAX_CHANNELS)
        wanted = topics(on if isinstance(on, str) else " ".join(on))
        channel = Channel(name=name, kind=kind, url_env=url_env, secret_env=secret_env, on=wanted, language=language)
        NotificationQueries.of(workspace.store).put(channel)
        return channel


def list_channels(*, workspace: Workspace | None = None) -> Channels:
    """List the workspace's notification channels, including those set by environment variables."""
    with authorize(workspace, Permission.ADMIN) as workspace:
        return Channels(channels=channels_of(workspace.store))


def try_channels(name: str | None = None, *, workspace: Workspace | None = None) -> Deliveries:
    """Send a test notice to the channel called `name`, or to all channels."""
    with authorize(workspace, Permission.ADMIN, "channel.test", name) as workspace:
        if not (channels := channels_of(workspace.store)):
            hint = "Add one, or set a variable such as {prefix}FEISHU."
            raise InputError("there are no notification channels", code="no_channels", prefix=PREFIX, hint=hint)
        notice = Notice(event="test", title="This channel works.", zh_title="测试消息：通知渠道已连通。", page="/")
        causes = deliver(workspace.store, [_find_channel(channels, name)] if name else channels, notice)
        failed = {each: cause for each, cause in causes.items() if cause}
        return Deliveries(sent=[each for each in causes if each not in failed], failed=failed)


def remove_channel(name: str, *, workspace: Workspace | None = None) -> Channel:
    """Remove the stored notification channel called `name`."""
    with authorize(workspace, Permission.ADMIN, "channel.remove", name) as workspace:
        channel = _find_channel(channels_of(workspace.store), name)
        if name.startswith(PREFIX):
            message = "the channel {name} is set by an environment variable"
            hint = "Unset the variable to remove it."
            raise InputError(message, code="channel_from_environment", name=name, hint=hint)
        NotificationQueries.of(workspace.store).remove(name)
        return channel


def _find_channel(channels: list[Channel], name: str) -> Channel:
    if name not in (known := {each.name: each for each in channels}):
        raise NotFound("there is no channel of that name", code="unknown_channel", hint=suggest(name, known))
    return known[name]
