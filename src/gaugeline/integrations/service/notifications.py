"""The channels that hear of a workspace's verdicts, failed jobs and alerts."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.integrations.models import Channel, ChannelKind, Notice, topics
from gaugeline.integrations.notices.formats import FORMATS
from gaugeline.integrations.notifying import PREFIX, channels_of, deliver
from gaugeline.integrations.queries import NotificationQueries

MAX_CHANNELS = 20
_NAME = re.compile(rf"(?!{PREFIX})\w[\w.-]{{0,99}}")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]{0,99}")  # in capitals, which tells it from a pasted secret


class Channels(BaseModel, defer_build=True):
    channels: list[Channel]


class Deliveries(BaseModel, defer_build=True):
    sent: list[str]
    failed: dict[str, str]  # each with its cause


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
    """Replaces any of that name. It names variables of the server, so it is for the server's admins alone."""
    with authorize(workspace, Permission.SERVER, "channel.add", name if _NAME.fullmatch(name) else None) as workspace:
        if not _NAME.fullmatch(name):
            raise InputError("a channel's name has up to 100 letters, digits, dots and dashes")
        if kind not in FORMATS or language not in ("en", "zh"):
            raise InputError(f"a channel's kind is one of {', '.join(FORMATS)}, and its language en or zh")
        for option, variable in (("--url-env", url_env), ("--secret-env", secret_env)):
            if variable is not None and not _VARIABLE.fullmatch(variable):
                raise InputError(f"{option} takes the name of an environment variable, in capitals, never its value")
        if secret_env and not FORMATS[kind].signed:
            raise InputError(f"{kind} takes no secret: its address is the only one")
        if len({name, *(each.name for each in NotificationQueries.of(workspace.store).channels())}) > MAX_CHANNELS:
            raise InputError(f"a workspace has at most {MAX_CHANNELS} channels")
        wanted = topics(on if isinstance(on, str) else " ".join(on))
        channel = Channel(name=name, kind=kind, url_env=url_env, secret_env=secret_env, on=wanted, language=language)
        NotificationQueries.of(workspace.store).put(channel)
        return channel


def list_channels(*, workspace: Workspace | None = None) -> Channels:
    """With those that the environment sets."""
    with authorize(workspace, Permission.ADMIN) as workspace:
        return Channels(channels=channels_of(workspace.store))


def try_channels(name: str | None = None, *, workspace: Workspace | None = None) -> Deliveries:
    """Sends a test notice to one channel, or to all."""
    with authorize(workspace, Permission.ADMIN, "channel.test", name) as workspace:
        if not (channels := channels_of(workspace.store)):
            raise InputError("there is no channel", hint=f"Add one, or set a variable such as {PREFIX}FEISHU.")
        notice = Notice(event="test", title="This channel works.", zh_title="测试消息：通知渠道已连通。", page="/")
        causes = deliver(workspace.store, [_named(channels, name)] if name else channels, notice)
        failed = {each: cause for each, cause in causes.items() if cause}
        return Deliveries(sent=[each for each in causes if each not in failed], failed=failed)


def remove_channel(name: str, *, workspace: Workspace | None = None) -> Channel:
    with authorize(workspace, Permission.ADMIN, "channel.remove", name) as workspace:
        channel = _named(channels_of(workspace.store), name)
        if name.startswith(PREFIX):
            raise InputError(f"{name} is an environment variable", hint="Unset it.")
        NotificationQueries.of(workspace.store).remove(name)
        return channel


def _named(channels: list[Channel], name: str) -> Channel:
    if name not in (known := {each.name: each for each in channels}):
        raise NotFound("there is no channel of that name", hint=suggest(name, known))
    return known[name]
