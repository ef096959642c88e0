"""The `limits` options of a target, and the semaphore, token bucket and backpressure that enforce them."""

import asyncio
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from gaugeline.core.messages import msg
from gaugeline.core.options import Options

MAX_AUTO_CONCURRENCY = 512
MAX_AUTO_IN_PROCESS = 8  # a function's own errors are not retried, so overloading what it calls would lose cases
MAX_CONCURRENCY = 1000
MAX_RETRIES = 20
_REFUND_POLL_INTERVAL = 0.05  # seconds


def _concurrency(value: Any) -> Any:
    if value == "auto" or (type(value) is int and 1 <= value <= MAX_CONCURRENCY):
        return value
    raise ValueError(msg("should be `auto` or a whole number from 1 to {limit}", limit=MAX_CONCURRENCY))


Concurrency = Annotated[
    int | Literal["auto"], PlainValidator(_concurrency, json_schema_input_type=int | Literal["auto"])
]


class Limits(Options):
    """Limits on calls. Targets on one service share `concurrency`, `rpm` and `tpm`, and the lowest of each applies."""

    concurrency: Concurrency = "auto"
    """Calls in flight at once. `auto` starts at 5 and follows the service's capacity."""
    rpm: float | None = Field(default=None, gt=0)
    """Requests per minute."""
    tpm: float | None = Field(default=None, gt=0)
    """Tokens per minute, input and output together."""
    timeout: float = Field(default=300, gt=0)
    """Seconds for one whole call."""
    first_token_timeout: float | None = Field(default=None, gt=0)
    """Seconds until a stream's first token, reasoning included."""
    queue_timeout: float | None = Field(default=None, gt=0)
    """Seconds that a call may wait for these limits. It is then deferred until the end of the run."""
    retries: int = Field(default=4, ge=0, le=MAX_RETRIES)
    """Retries after network errors, rate limits and server errors. The last one waits until the end of the run."""


def max_connections() -> int:
    """Return the highest concurrency for `auto`, leaving half of the file descriptors for other uses."""
    if sys.platform == "win32":
        return MAX_AUTO_CONCURRENCY
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MAX_AUTO_CONCURRENCY if allowed < 0 else max(min(allowed // 2, MAX_AUTO_CONCURRENCY), 1)


class Slots:
    """A first-come, first-served semaphore whose size may change."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def acquire(self) -> None:
        if self.taken < self.size:
            self.taken += 1
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiting.append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self.taken -= 1
        self.resize(self.size)

    def resize(self, size: int) -> None:
        self.size = size
        while self._waiting and self.taken < size:
            waiter = self._waiting.popleft()
            if not waiter.cancelled():
                self.taken += 1
                waiter.set_result(None)


class TokenBucket:
    """A rate limiter that holds one second's worth. A larger amount leaves a debt, which the next caller waits for."""

    def __init__(self, per_minute: float) -> None:
        self.per_minute = per_minute
        self._capacity = self._level = max(per_minute / 60, 1)
        self._filled_at = monotonic()
        self._queue = asyncio.Lock()

    async def acquire(self, amount: float, pause: Callable[[float], Awaitable[None]]) -> None:
        async with self._queue:
            while (shortfall := min(amount, self._capacity) - self._fill()) > 0:
                await pause(min(max(shortfall * 60 / self.per_minute, 0.001), _REFUND_POLL_INTERVAL))
            self._level -= amount

    def refund(self, amount: float) -> None:
        """Return the unused part of what was acquired. The amount is negative if more was used."""
        self._level = self._fill() + amount

    def _fill(self) -> float:
        now = monotonic()
        self._level = min(self._level + (now - self._filled_at) * self.per_minute / 60, self._capacity)
        self._filled_at = now
        return self._level


STALL_SECONDS = 0.25  # a write that takes longer holds back new calls


class PendingWrites:
    """Tracks the database writes in progress, from any thread.

    Calls wait while a write is stalled, because an answer that is not stored may be paid for twice.
    """

    def __init__(self) -> None:
        self._started: list[float] = []

    @contextmanager
    def tracking(self) -> Iterator[None]:
        self._started.append(started := monotonic())
        try:
            yield
        finally:
            self._started.remove(started)

    def stalled(self, seconds: float = STALL_SECONDS) -> bool:
        """Return whether the oldest write in progress has taken longer than `seconds`."""
        oldest = self._started[:1]
        return bool(oldest) and monotonic() - oldest[0] > seconds
