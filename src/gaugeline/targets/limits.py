"""How hard a service may be driven."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from gaugeline.core.options import Options

AUTO_CONCURRENCY = 8
MAX_CONCURRENCY = 1000
MAX_RETRIES = 20
_REFUND_NOTICED_WITHIN = 0.05  # seconds


def _concurrency(value: Any) -> Any:
    if value == "auto" or (type(value) is int and 1 <= value <= MAX_CONCURRENCY):
        return value
    raise ValueError(f"should be `auto` or a whole number from 1 to {MAX_CONCURRENCY}")


Concurrency = Annotated[
    int | Literal["auto"], PlainValidator(_concurrency, json_schema_input_type=int | Literal["auto"])
]


class Limits(Options):
    """Targets on one service share `concurrency`, `rpm` and `tpm`, and the lowest of each holds."""

    concurrency: Concurrency = "auto"
    """Calls in flight at once. `auto` is 8."""
    rpm: float | None = Field(default=None, gt=0)
    """Requests per minute."""
    tpm: float | None = Field(default=None, gt=0)
    """Tokens per minute, input and output together."""
    timeout: float = Field(default=300, gt=0)
    """Seconds for one whole call."""
    first_token_timeout: float | None = Field(default=None, gt=0)
    """Seconds until a stream's first token, reasoning included."""
    retries: int = Field(default=4, ge=0, le=MAX_RETRIES)
    """For transport faults, rate limits and server errors. The last one waits for the run's end."""


class Slots:
    """A first-come, first-served semaphore whose size may change."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def take(self) -> None:
        if self._taken < self.size:
            self._taken += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.give_back()
            raise

    def give_back(self) -> None:
        self._taken -= 1
        self.resize(self.size)

    def resize(self, size: int) -> None:
        self.size = size
        while self._waiting and self._taken < size:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self._taken += 1
                turn.set_result(None)


class Bucket:
    """Holds one second's worth. A larger amount leaves a debt, which the next caller waits out."""

    def __init__(self, per_minute: float) -> None:
        self.per_minute = per_minute
        self._capacity = self._level = max(per_minute / 60, 1)
        self._filled_at = monotonic()
        self._queue = asyncio.Lock()

    async def take(self, amount: float, pause: Callable[[float], Awaitable[None]]) -> None:
        async with self._queue:
            while (lacking := min(amount, self._capacity) - self._fill()) > 0:
                await pause(min(max(lacking * 60 / self.per_minute, 0.001), _REFUND_NOTICED_WITHIN))
            self._level -= amount

    def refund(self, amount: float) -> None:
        """Negative if more was used than taken."""
        self._level = self._fill() + amount

    def _fill(self) -> float:
        now = monotonic()
        self._level = min(self._level + (now - self._filled_at) * self.per_minute / 60, self._capacity)
        self._filled_at = now
        return self._level


def tightest(bucket: Bucket | None, per_minute: float | None) -> Bucket | None:
    return Bucket(per_minute) if per_minute and (bucket is None or per_minute < bucket.per_minute) else bucket
