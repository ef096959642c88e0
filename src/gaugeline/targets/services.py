"""What the targets of one command share: connections, and the limits of each service."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import AsyncExitStack, suppress
from math import inf
from time import monotonic
from typing import Protocol, Self, TypeVar, cast

from gaugeline.core.answer import Answer
from gaugeline.core.errors import Stopped
from gaugeline.targets.budget import Account, Budget, Spending
from gaugeline.targets.capacity import CapacityEstimator, TrackedCall
from gaugeline.targets.limits import Limits, PendingWrites, Slots, TokenBucket, stricter_bucket
from gaugeline.targets.models import CallError, Estimate, OnError
from gaugeline.targets.overload import RefusalCounts


class Pool(Protocol):
    async def close(self) -> None: ...


Shared = TypeVar("Shared", bound=Pool)
Send = Callable[[], Awaitable[Answer]]
NO_ESTIMATE = Estimate(calls=1)
PROBE = Estimate(calls=0)
QUEUE_TIMEOUT = "queue_timeout"


class Service:
    """One address, model and key, or one function. Every call to it passes through `call`."""

    def __init__(self, name: str, most_at_once: int, writes: PendingWrites) -> None:
        self.name = name
        self._writes = writes
        self.answers = 0
        self.unanswered = 0  # cases begun since the last answer that used up their retries
        self.outages = 0  # how often it refused even a probe, and came back
        self.retrying = 0  # cases that wait to be tried again
        self.refusals = RefusalCounts()
        self.refused_params: set[str] = set()
        self.probed = False
        self.probing = asyncio.Lock()
        self._capacity: CapacityEstimator | None = CapacityEstimator(most_at_once)
        self._slots = Slots(self._capacity.limit)
        self._widest = 0
        self._stopped: Stopped | None = None
        self._stopping = asyncio.Event()
        self._quiet_until = 0.0
        self._closed_until = 0.0
        self._requests: TokenBucket | None = None
        self._tokens: TokenBucket | None = None
        self._held_back = 0  # calls that have a slot, and wait for another limit
        self._calls = 0
        self._in_flight: dict[int, bool] = {}  # by number, oldest first: whether it is a probe

    def limit(self, limits: Limits) -> None:
        if limits.concurrency != "auto":
            self._slots.resize(limits.concurrency if self._capacity else min(limits.concurrency, self._slots.size))
            self._capacity = None
        elif self._capacity:
            self._capacity.timeout = min(self._capacity.timeout, limits.timeout)
        self._requests = stricter_bucket(self._requests, limits.rpm)
        self._tokens = stricter_bucket(self._tokens, limits.tpm)

    @property
    def counts_tokens(self) -> bool:
        return self._tokens is not None

    @property
    def seeks_capacity(self) -> bool:
        return self._capacity is not None

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    @property
    def probes_in_flight(self) -> int:
        return sum(self._in_flight.values())

    @property
    def window(self) -> int:
        """More than the slots, so that cases waiting to retry leave none idle, even just after `auto` fell."""
        return 2 * self._slots.size + min(self.retrying, self._widest)

    async def call(
        self,
        send: Send,
        estimate: Estimate = NO_ESTIMATE,
        account: Account | None = None,
        queue_timeout: float | None = None,
    ) -> Answer:
        """Waits for the limits, then sends. `send` times itself, so that waiting here is no latency."""
        likely_tokens = estimate.input_tokens + estimate.output_tokens
        if queue_timeout is None:
            held = await self._admit(estimate, account)
        else:
            try:
                async with asyncio.timeout(queue_timeout):
                    held = await self._admit(estimate, account)
            except TimeoutError:
                message = f"not sent: it waited {queue_timeout:g} s for our own limits"
                raise CallError(QUEUE_TIMEOUT, message, OnError.FAIL) from None
        outcome: Answer | CallError | None = None
        try:
            outcome = answer = await self._send(send, probe=estimate is PROBE)
        except CallError as error:
            outcome = error
            if error.action is OnError.STOP:
                raise self.stop(error) from None
            if self._tokens and error.code in ("rate_limited", "unreachable"):
                self._tokens.refund(likely_tokens)
            raise
        finally:
            if account and held:
                account.charge(held, estimate, outcome)
            self._slots.release()
        if self._tokens and answer.input_tokens is not None and answer.output_tokens is not None:
            self._tokens.refund(likely_tokens - answer.input_tokens - answer.output_tokens)
        self.answers += 1
        self.unanswered = 0
        return answer

    async def _admit(self, estimate: Estimate, account: Account | None) -> Spending | None:
        """Takes a slot and a share of every other limit; no slot and no budget, if it raises."""
        await self._slots.acquire()
        self._held_back += 1
        held = None
        try:
            self.raise_if_stopped()
            if account:
                held = await account.reserve(estimate)
            while True:
                while self._closed_until and (wait := self._closed_until - monotonic()) > 0:
                    await self.pause(wait)
                if self._tokens:
                    await self._tokens.acquire(estimate.input_tokens + estimate.output_tokens, self.pause)
                if self._requests:
                    await self._requests.acquire(1, self.pause)
                if not self._writes.stalled():
                    break
                while self._writes.stalled():  # then it queues for the rate limits again, so that no burst follows
                    await self.pause(0.05)
            self.raise_if_stopped()
        except BaseException as error:
            if account and held:
                account.charge(held, estimate, None)
            self._slots.release()
            if isinstance(error, Stopped):
                self._halt(error)  # a spent budget also ends the waits of other cases
            raise
        finally:
            self._held_back -= 1
        return held

    async def _send(self, send: Send, probe: bool) -> Answer:
        number = self._calls = self._calls + 1
        self._in_flight[number] = probe
        concurrency = len(self._in_flight)
        capacity = None if probe else self._capacity  # a probe is far shorter than a case
        flight = capacity and capacity.start(number, concurrency, monotonic())
        try:
            answer = await send()
        except BaseException as error:
            if capacity and flight:
                self._learn_from_failure(capacity, flight, error)
            raise
        finally:
            del self._in_flight[number]
        answer.concurrency = concurrency
        if capacity and flight:
            now = monotonic()
            latency = min(now - flight.started, (answer.latency_ms or inf) / 1000)
            first_token = min(latency, (answer.first_token_ms or inf) / 1000)
            answer.above_capacity = capacity.answered(flight, first_token, latency, now)
            if capacity.limit != self._slots.size:
                self._widest = max(self._widest, capacity.limit)
                self._slots.resize(capacity.limit)
        return answer

    def _learn_from_failure(self, capacity: CapacityEstimator, flight: TrackedCall, error: BaseException) -> None:
        capacity.dropped(flight)
        if isinstance(error, CallError) and error.action is OnError.RETRY:
            # By slots: one that was just handed on stands for a call that is about to start.
            others = self._slots.taken - self._held_back - 1
            limited = error.code == "rate_limited"
            if capacity.refused(flight, others, limited) and not others and limited and error.wait:
                self._closed_until = monotonic() + error.wait
            self._slots.resize(capacity.limit)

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

    def stop(self, cause: CallError) -> Stopped:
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
        self.writes = PendingWrites()
        self.halted: Stopped | None = None
        self._services: dict[Hashable, Service] = {}
        self._pools: dict[type[Pool], Pool] = {}
        self._closing = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    def service(self, key: Hashable, name: str, limits: Limits, most_at_once: int) -> Service:
        """The service that `key` stands for, which from now on keeps to `limits` too. `auto` ends at `most_at_once`."""
        if key not in self._services:
            self._services[key] = self._new_service(key, name, most_at_once)
            if self.halted:
                self._services[key]._halt(self.halted)
        self._services[key].limit(limits)
        return self._services[key]

    def _new_service(self, key: Hashable, name: str, most_at_once: int) -> Service:
        return Service(name, most_at_once, self.writes)

    @property
    def in_flight(self) -> int:
        """The calls that are sent and not answered, without probes, whose answers nobody needs."""
        return sum(service.in_flight - service.probes_in_flight for service in self._services.values())

    def halt(self, cause: str) -> None:
        """Calls in flight end as usual, and no other is sent."""
        self.halted = self.halted or Stopped(cause)
        for service in self._services.values():
            service._halt(self.halted)

    def shared(self, kind: type[Shared]) -> Shared:
        """The one pool of its kind, made when first wanted and closed at the end."""
        if kind not in self._pools:
            self._pools[kind] = kind()
            self._closing.push_async_callback(self._pools[kind].close)
        return cast(Shared, self._pools[kind])


BLOB = "blob:"


def stored_images(images: Sequence[str]) -> list[str]:
    return [image for image in images if image.startswith(BLOB)]


async def load_images(images: Sequence[str], services: Services) -> list[str]:
    """A data URL for each stored picture. Web addresses stay as they are, and are never fetched."""

    def load(image: str) -> str:
        return services.load_blob(image.removeprefix(BLOB)).decode() if image.startswith(BLOB) else image

    return await asyncio.to_thread(list, map(load, images)) if stored_images(images) else list(images)
