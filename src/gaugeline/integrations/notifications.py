"""Sends a notice to the channels that subscribe to it. A failure here never fails the work that it reports."""

import logging
import os
import secrets
import threading

from gaugeline.auth.models import DEFAULT_WORKSPACE, normalize_name
from gaugeline.core.errors import GaugelineError
from gaugeline.core.jsonio import digest, dumps, loads
from gaugeline.core.keys import KeyHider
from gaugeline.db.store import Store
from gaugeline.integrations.models import CHANNEL_KINDS, Channel, Notice, topics
from gaugeline.integrations.queries import NotificationQueries

PREFIX = "GAUGELINE_NOTICE_"
MAX_DELAY = 8  # seconds that a caller waits, even if the database or a name server hangs


def notify(store: Store, notice: Notice, *, once: str | None = None) -> None:
    """Send a notice, and log any failure as a warning. Notices with the same `once` reach each channel only once."""

    def work() -> None:
        try:
            subscribed = [each for each in channels_of(store) if notice.topic in each.on]
            for name, cause in deliver(store, subscribed, notice, once).items():
                if cause:
                    _warn(f"the notice to {name} was not sent: {cause}")
        except Exception as error:
            _warn(f"a notice was not sent: {error if isinstance(error, GaugelineError) else type(error).__name__}")

    sender = threading.Thread(target=work, name="gaugeline-notice", daemon=True)
    sender.start()
    sender.join(MAX_DELAY)
    if sender.is_alive():
        _warn(f"a notice was not sent within {MAX_DELAY} s")


def channels_of(store: Store) -> list[Channel]:
    """Return the workspace's stored channels, and those set by environment variables.

    The latter belong to one workspace only, so that they do not receive the notices of every workspace on a server.
    """
    found = NotificationQueries.of(store).channels()
    if store.workspace != normalize_name(_setting("GAUGELINE_WORKSPACE") or DEFAULT_WORKSPACE):
        return found
    used_variables = {each.url_env for each in found}
    for kind in CHANNEL_KINDS:
        if _setting(name := PREFIX + kind.upper()) and name not in used_variables:
            channel = Channel(
                name=name,
                kind=kind,
                url_env=name,
                secret_env=f"{name}_SECRET" if _setting(f"{name}_SECRET") else None,
                on=topics(_setting(f"{PREFIX}ON")),
                language="zh" if _setting(f"{PREFIX}LANGUAGE").lower().startswith("zh") else "en",
            )
            found.append(channel)
    return found


def deliver(store: Store, channels: list[Channel], notice: Notice, once: str | None = None) -> dict[str, str | None]:
    """Send a notice to these channels in parallel. Return the cause of each one's failure, or None."""
    notice_id = digest([store.workspace, notice.event, once or secrets.token_hex()])
    channels = [each for each in channels if not once or NotificationQueries.of(store).claim(each.name, notice_id)]
    if not channels:
        return {}
    from gaugeline.integrations.delivery import ChatMessage, send_all  # most commands have nothing to send

    hide = KeyHider(name for each in channels for name in (each.url_env, each.secret_env) if name)
    notice = Notice.model_validate(loads(hide(dumps(notice.model_dump()))))
    server = _setting("GAUGELINE_PUBLIC_URL").rstrip("/")
    link = server + notice.page if server and notice.page else None

    def message(channel: Channel) -> ChatMessage:
        title, lines = notice.title, notice.lines
        if channel.language == "zh":
            title, lines = notice.zh_title or title, notice.zh_lines or lines
        return ChatMessage(notice_id, notice.event, store.workspace, title, lines, link, notice.facts)

    outcomes = send_all([(each, message(each)) for each in channels])
    causes = {each.name: cause for each, cause in zip(channels, outcomes, strict=True)}
    if once:
        for name, cause in causes.items():
            NotificationQueries.of(store).record_delivery(name, notice_id, delivered=cause is None)
    return causes


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip()


def _warn(text: str) -> None:
    logging.getLogger(__name__).warning("warning: %s", text)
