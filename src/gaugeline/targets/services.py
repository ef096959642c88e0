"""What the targets of one command share: connections, and the limits of each service."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AsyncExitStack, suppress
from time import monotonic
from typing import Protocol, Self, TypeVar, cast

from gaugeline.core.answer import Answer
from gaugeline.core.errors import Stopped
from gaugeline.targets.base import Estimate
from gaugeline.targets.budget import Account, Budget
from gaugeline.targets.faults import Fault, Remedy
from gaugeline.targets.limits import AUTO_CONCURRENCY, Bucket, Limits, Slots, tightest


class Pool(Protocol):
    async def close(self) -> None: ...


Shared = TypeVar("Shared", bound=Pool)
Send = Callable[[], Awaitable[Answer]]
NO_ESTIMATE = Estimate(calls=1)


class Service:
    """One address, model and key, or one function. Every call to it passes through `call`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.slots = Slots(AUTO_CONCURRENCY)
        self.answers = 0
        self.unanswered = 0  # cases begun since the last answer that used up their retries
        self.refused_params: set[str] = set()
        self.probed = False
        self.probing = asyncio.Lock()
        self._stopped: Stopped | None = None
        self._stopping = asyncio.Event()
        self._quiet_until = 0.0
        self._fixed_concurrency: int | None = None
        self._requests: Bucket | None = None
        self._tokens: Bucket | None = None
        self._calls = 0
        self._in_flight: dict[int, None] = {}  # by number, oldest first

    def limit(self, limits: Limits) -> None:
        if limits.concurrency != "auto":
            self._fixed_concurrency = min(limits.concurrency, self._fixed_concurrency or limits.concurrency)
            self.slots.resize(self._fixed_concurrency)
        self._requests = tightest(self._requests, limits.rpm)
        self._tokens = tightest(self._tokens, limits.tpm)

    @property
    def counts_tokens(self) -> bool:
        return self._tokens is not None

    async def call(self, send: Send, estimate: Estimate = NO_ESTIMATE, account: Account | None = None) -> Answer:
        """Waits for the limits, then sends. `send` times itself, so that waiting here is no latency."""
        likely_tokens = estimate.input_tokens + estimate.output_tokens
        outcome: Answer | Fault | None = None
        held = None
        await self.slots.take()
        try:
            self.raise_if_stopped()
            if account:
                try:
                    held = await account.hold(estimate)
                except Stopped as spent:
                    raise self._halt(spent) from None
            if self._tokens:
                await self._tokens.take(likely_tokens, self.pause)
            if self._requests:
                await self._requests.take(1, self.pause)
            self.raise_if_stopped()
            number = self._calls = self._calls + 1
            self._in_flight[number] = None
            concurrency = len(self._in_flight)
            try:
                outcome = answer = await send()
            except Fault as fault:
                outcome = fault
                if fault.remedy is Remedy.STOP:
                    raise self.stop(fault) from None
                raise
            finally:
                del self._in_flight[number]
        finally:
            if account and held:
                account.settle(held, estimate, outcome)
            self.slots.give_back()
        if self._tokens and answer.input_tokens is not None and answer.output_tokens is not None:
            self._tokens.refund(likely_tokens - answer.input_tokens - answer.output_tokens)
        self.answers += 1
        self.unanswered = 0
        answer.concurrency = concurrency
        return answer

    async def answers_others(self, answers_before: int) -> bool:
        """Whether it has answered since, or does answer one of the calls that are now in flight."""
        newest = self._calls
        while self.answers == answers_before and next(iter(self._in_flight), newest + 1) <= newest:
            await asyncio.sleep(0.02)
        return self.answers > answers_before

    async def pause(self, seconds: float) -> None:
        """Raises Stopped as soon as the service is, so that no wait delays the end of a run."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopping.wait()
        self.raise_if_stopped()

    def keep_quiet(self, seconds: float) -> None:
        """Notes a `Retry-After` that no case is waiting out."""
        self._quiet_until = max(self._quiet_until, monotonic() + seconds)

    async def wait_out_quiet(self) -> None:
        await self.pause(self._quiet_until - monotonic())

    def stop(self, cause: Fault) -> Stopped:
        """No call is sent from now on."""
        return self._halt(Stopped(f"{self.name}: {cause.message}", hint=cause.hint))

    def _halt(self, cause: Stopped) -> Stopped:
        self._stopped = self._stopped or cause
        self._stopping.set()
        return Stopped(self._stopped.message, hint=self._stopped.hint)

    def raise_if_stopped(self) -> None:
        if self._stopped:
            raise self._halt(self._stopped)


class Services:
    """`load_blob` gives the bytes behind a `blob:DIGEST` image, and may block."""

    def __init__(self, load_blob: Callable[[str], bytes], budget: Budget | None = None) -> None:
        self.budget = budget if budget and (budget.max_cost or budget.max_tokens) else None
        self.load_blob = load_blob
        self._services: dict[Hashable, Service] = {}
        self._pools: dict[type[Pool], Pool] = {}
        self._closing = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    def service(self, key: Hashable, name: str, limits: Limits) -> Service:
        """The service that `key` stands for, which from now on keeps to `limits` too."""
        if key not in self._services:
            self._services[key] = Service(name)
        self._services[key].limit(limits)
        return self._services[key]

    def shared(self, kind: type[Shared]) -> Shared:
        """The one pool of its kind, made when first wanted and closed at the end."""
        if kind not in self._pools:
            self._pools[kind] = kind()
            self._closing.push_async_callback(self._pools[kind].close)
        return cast(Shared, self._pools[kind])
