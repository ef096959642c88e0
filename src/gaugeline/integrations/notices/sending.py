"""Posts one message to one channel. No failure quotes the address or the reply: either may hold the key."""

import asyncio
import os
import time
from contextlib import suppress

import aiohttp

from gaugeline.core.jsonio import dumps, loads
from gaugeline.integrations.models import Channel
from gaugeline.integrations.notices.formats import FORMATS, Format, Message
from gaugeline.targets.faults import Fault
from gaugeline.targets.http.transport import route_to

SECONDS = 5  # for all tries together
WAITS = (0.5, 1.5)
MAX_REPLY = 10_000  # bytes


class _Refused(Exception):
    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait  # the least before another try; None if none would help


async def send(channel: Channel, message: Message) -> str | None:
    """Gives the cause if it failed."""
    url, secret = (os.environ.get(name or "", "").strip() for name in (channel.url_env, channel.secret_env))
    if not url or (channel.secret_env and not secret):
        return f"the environment variable {channel.secret_env if url else channel.url_env} is not set"
    ends, waits = time.monotonic() + SECONDS, iter(WAITS)
    try:
        async with asyncio.timeout(SECONDS), aiohttp.ClientSession() as session:
            while True:
                try:
                    await _post(session, FORMATS[channel.kind], url, secret, message)
                    return None
                except _Refused as refused:
                    wait = max(next(waits, SECONDS), SECONDS if refused.wait is None else refused.wait)
                    if time.monotonic() + wait >= ends:
                        return str(refused)
                    await asyncio.sleep(wait)
    except TimeoutError:
        return f"no reply came within {SECONDS} s"
    except (Fault, aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
        return f"{channel.url_env} does not hold a web address"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return f"it could not be delivered ({type(error).__name__})"


async def _post(session: aiohttp.ClientSession, form: Format, url: str, secret: str, message: Message) -> None:
    post = form.post(message, secret, int(time.time()))
    if post.query:
        url += ("&" if "?" in url else "?") + post.query
    headers = post.headers | {"Content-Type": "application/json; charset=utf-8"}
    async with session.request(**route_to(url, headers), data=dumps(post.body).encode()) as response:
        reply = b""
        while (form.code or form.accepted) and (more := await response.content.read(MAX_REPLY - len(reply))):
            reply += more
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
