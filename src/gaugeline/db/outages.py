"""Retry database calls while the database is unreachable."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from sqlalchemy.exc import InterfaceError, OperationalError

from gaugeline.core.errors import Stopped

RETRY_SECONDS = 0.5
Result = TypeVar("Result")


def is_outage(error: BaseException) -> bool:
    """Return whether the error means that the database could not be reached."""
    return isinstance(error, Stopped) and isinstance(error.__cause__, OperationalError | InterfaceError)


def retry_on_outage(query: Callable[[], Result]) -> Result:
    """Call `query` until the database answers. It must be safe to repeat."""
    while True:
        try:
            return query()
        except Stopped as error:
            if not is_outage(error):
                raise
        time.sleep(RETRY_SECONDS)


async def retry_in_thread(query: Callable[..., Result], *args: object) -> Result:
    """Call `query(*args)` with `retry_on_outage`, without blocking the event loop."""
    return await asyncio.to_thread(retry_on_outage, partial(query, *args))
