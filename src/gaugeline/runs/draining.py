"""Ends work that pays for calls without throwing away the calls in flight."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

from gaugeline.core.errors import counted
from gaugeline.targets.services import Services

DRAIN_SECONDS = 25  # under the 30 s that Kubernetes allows between SIGTERM and SIGKILL
WRAP_UP_SECONDS = 2  # for the work to store and score the last answers, and end by itself
LONG_STALL_SECONDS = 2

Result = TypeVar("Result")


async def drained_on_cancel(work: Awaitable[Result], services: Services, warn: Callable[[str], None]) -> Result:
    """The first cancellation stops new calls and waits for those in flight. A second one abandons them."""
    task = asyncio.ensure_future(work)
    reporting = asyncio.create_task(_report_stalls(services, warn))
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        services.halt("interrupted")
        try:
            if await drain(lambda: services.in_flight, warn):
                await asyncio.wait([task], timeout=WRAP_UP_SECONDS)
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        raise
    finally:
        reporting.cancel()
    return task.result()


async def drain(in_flight: Callable[[], int], warn: Callable[[str], None]) -> bool:
    """Waits a bounded time for the calls in flight, and reports those that remain. True if all of them ended."""
    deadline = monotonic() + DRAIN_SECONDS
    if calls := in_flight():
        warn(
            f"Stopping: no new calls are made. Waiting up to {DRAIN_SECONDS:g} s for {counted(calls, 'call')} "
            "in flight, to store what is paid for. Press Ctrl-C again to leave at once."
        )
    try:
        while in_flight() and monotonic() < deadline:
            await asyncio.sleep(0.02)
    finally:
        if calls := in_flight():
            warn(f"Abandoned {counted(calls, 'call')} in flight. That work may be billed, and is in no cost figure.")
    return not calls


async def _report_stalls(services: Services, warn: Callable[[str], None]) -> None:
    reported = False
    while True:
        await asyncio.sleep(LONG_STALL_SECONDS / 2)
        stalled = services.writes.stalled(LONG_STALL_SECONDS)
        if stalled and not reported:
            warn("Waiting for the store, which another writer may have locked. No new calls are made meanwhile.")
        reported = stalled
