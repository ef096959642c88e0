"""Posts one message to one channel. No failure quotes the address or the reply: either may hold the key."""

import os
import time
from concurrent.futures import wait
from contextlib import suppress

from gaugeline.core.jsonio import dumps, loads
from gaugeline.integrations.models import Channel
from gaugeline.integrations.notices.formats import FORMATS, Format, Message
from gaugeline.lib import http
from gaugeline.lib.event_loop import DaemonExecutor

SECONDS = 5  # for all tries together
WAITS = (0.5, 1.5)
MAX_REPLY = 10_000  # bytes


class _Refused(Exception):
    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait  # the least before another try; None if none would help


def send_all(messages: list[tuple[Channel, Message]]) -> list[str | None]:
    """Send each message to its channel, in parallel. Return the cause of each one's failure, or None."""
    executor, deadline = DaemonExecutor(), time.monotonic() + SECONDS
    sending = [executor.submit(_send, channel, message, deadline) for channel, message in messages]
    done, _ = wait(sending, timeout=SECONDS)
    executor.shutdown(wait=False)
    return [each.result() if each in done else _too_slow() for each in sending]


def _too_slow() -> str:
    return f"no reply came within {SECONDS} s"


def _send(channel: Channel, message: Message, deadline: float) -> str | None:
    url, secret = (os.environ.get(name or "", "").strip() for name in (channel.url_env, channel.secret_env))
    if not url or (channel.secret_env and not secret):
        return f"the environment variable {channel.secret_env if url else channel.url_env} is not set"
    waits = iter(WAITS)
    while (remaining := deadline - time.monotonic()) > 0:
        try:
            _post(FORMATS[channel.kind], url, secret, message, remaining)
            return None
        except _Refused as refused:
            pause = max(next(waits, SECONDS), SECONDS if refused.wait is None else refused.wait)
            if time.monotonic() + pause >= deadline:
                return str(refused)
            time.sleep(pause)
        except http.InvalidUrl:
            return f"{channel.url_env} does not hold a web address"
        except (http.HttpError, ValueError) as error:
            if time.monotonic() < deadline:
                # The text of other errors may quote the host or the secret.
                cause = error.message if type(error) is http.HttpError else type(error).__name__
                return f"it could not be delivered ({cause})"
    return _too_slow()


def _post(form: Format, url: str, secret: str, message: Message, timeout: float) -> None:
    post = form.post(message, secret, int(time.time()))
    if post.query:
        url += ("&" if "?" in url else "?") + post.query
    headers = post.headers | {"Content-Type": "application/json; charset=utf-8"}
    with http.request("POST", url, timeout=timeout, headers=headers, body=dumps(post.body).encode()) as response:
        reply = response.read(MAX_REPLY) if form.code or form.accepted else b""
    code = _code(form, reply)
    if response.status in (429, 503):
        asked = response.headers.get("Retry-After", "")
        raise _Refused(f"HTTP {response.status}", float(asked) if asked.isdecimal() else 0)
    if code:
        meaning = f": {form.meanings[code]}" if code in form.meanings else ""
        raise _Refused(f"error {code}{meaning}", 0 if code in form.passing else None)
    if response.status >= 300:
        raise _Refused(f"HTTP {response.status}" + ", a redirect, which is not followed" * (response.status < 400))
    if (form.code and code is None) or (form.accepted and reply.strip() != form.accepted):
        raise _Refused("the reply is not that of this kind of channel")


def _code(form: Format, reply: bytes) -> int | None:
    with suppress(ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return int(loads(reply.decode())[form.code])
    return None
