"""The state that the targets of one command share: connection pools, and the limits of each service."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import AsyncExitStack, suppress
from math import inf
from time import monotonic
from typing import Protocol, Self, TypeVar, cast

from gaugeline.core.answer import Answer
from gaugeline.core.errors import Stopped
from gaugeline.core.messages import msg, verbatim
from gaugeline.targets.budget import Account, Budget, Spending
from gaugeline.targets.capacity import CapacityEstimator, TrackedCall
from gaugeline.targets.limits import Limits, PendingWrites, Slots, TokenBucket
from gaugeline.targets.models import CallError, Estimate, OnError
from gaugeline.targets.overload import RefusalCounts


class Pool(Protocol):
    """A resource that targets share, such as HTTP connections."""

    async def close(self) -> None: ...


Shared = TypeVar("Shared", bound=Pool)
Send = Callable[[], Awaitable[Answer]]
PROBE = Estimate(calls=0)
QUEUE_TIMEOUT = "queue_timeout"


class Service:
    """One address, model and key, or one Python function. Every call to it passes through `call`."""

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
        self._capacity: CapacityEstimator | None = CapacityEstimator(most_at_once)  # None with a fixed concurrency
        self._slots = Slots(self._capacity.limit)
        self._peak_limit = 0
        self._stopped: Stopped | None = None
        self._stopping = asyncio.Event()
        self._retry_after_until = 0.0
        self._closed_until = 0.0
        self._requests: TokenBucket | None = None
        self._tokens: TokenBucket | None = None
        self._throttled = 0  # calls that have a slot, and wait for another limit
        self._calls = 0
        self._in_flight: dict[int, bool] = {}  # by number, oldest first: whether it is a probe

    def limit(self, limits: Limits) -> None:
        """Apply one more target's limits. The lowest of each limit wins."""
        if limits.concurrency != "auto":
            self._slots.resize(limits.concurrency if self._capacity else min(limits.concurrency, self._slots.size))
            self._capacity = None
        elif self._capacity:
            self._capacity.timeout = min(self._capacity.timeout, limits.timeout)
        if limits.rpm and (not self._requests or limits.rpm < self._requests.per_minute):
            self._requests = self._new_bucket(limits.rpm, "rpm")
        if limits.tpm and (not self._tokens or limits.tpm < self._tokens.per_minute):
            self._tokens = self._new_bucket(limits.tpm, "tpm")

    def _new_bucket(self, per_minute: float, unit: str) -> TokenBucket:
        return TokenBucket(per_minute)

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
        """The number of cases to keep in progress. It exceeds the slots, so that retry waits leave none idle."""
        return 2 * self._slots.size + min(self.retrying, self._peak_limit)

    async def call(self, send: Send, estimate: Estimate, account: Account | None, max_wait: float | None) -> Answer:
        """Wait up to `max_wait` seconds for the limits, then call `send`. It times itself, leaving out the wait."""
        expected_tokens = estimate.input_tokens + estimate.output_tokens
        if max_wait is None:
            reserved = await self._admit(estimate, account)
        else:
            try:
                async with asyncio.timeout(max_wait):
                    reserved = await self._admit(estimate, account)
            except TimeoutError:
                message = msg("not sent: it waited {seconds:g} s for the configured limits", seconds=max_wait)
                raise CallError(QUEUE_TIMEOUT, message, OnError.FAIL) from None
        outcome: Answer | CallError | None = None
        try:
            outcome = answer = await self._send(send, probe=estimate is PROBE)
        except CallError as error:
            outcome = error
            if error.action is OnError.STOP:
                raise self.stop(error) from None
            if self._tokens and error.code in ("rate_limited", "unreachable"):
                self._tokens.refund(expected_tokens)
            raise
        finally:
            if account and reserved:
                account.charge(reserved, estimate, outcome)
            self._slots.release()
        if self._tokens and answer.input_tokens is not None and answer.output_tokens is not None:
            self._tokens.refund(expected_tokens - answer.input_tokens - answer.output_tokens)
        self.answers += 1
        self.unanswered = 0
        return answer

    async def _admit(self, estimate: Estimate, account: Account | None) -> Spending | None:
        """Acquire a slot, the budget and the rate limits. If it raises, it holds no slot and no budget."""
        await self._slots.acquire()
        self._throttled += 1
        reserved = None
        try:
            self.raise_if_stopped()
            if account:
                reserved = await account.reserve(estimate)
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
            if account and reserved:
                account.charge(reserved, estimate, None)
            self._slots.release()
            if isinstance(error, Stopped):
                self.halt(error)  # a spent budget also ends the waits of other cases
            raise
        finally:
            self._throttled -= 1
        return reserved

    async def _send(self, send: Send, probe: bool) -> Answer:
        """Make the call, and report its outcome to the capacity estimator."""
        number = self._calls = self._calls + 1
        self._in_flight[number] = probe
        concurrency = len(self._in_flight)
        capacity = None if probe else self._capacity  # a probe is far shorter than a case
        tracked = capacity and capacity.start(number, concurrency, monotonic())
        try:
            answer = await send()
        except BaseException as error:
            if capacity and tracked:
                self._learn_from_failure(capacity, tracked, error)
            raise
        finally:
            del self._in_flight[number]
        answer.concurrency = concurrency
        if capacity and tracked:
            now = monotonic()
            latency = min(now - tracked.started, (answer.latency_ms or inf) / 1000)
            first_token = min(latency, (answer.first_token_ms or inf) / 1000)
            answer.above_capacity = capacity.answered(tracked, first_token, latency, now)
            if capacity.limit != self._slots.size:
                self._peak_limit = max(self._peak_limit, capacity.limit)
                self._slots.resize(capacity.limit)
        return answer

    def _learn_from_failure(self, capacity: CapacityEstimator, tracked: TrackedCall, error: BaseException) -> None:
        capacity.dropped(tracked)
        if isinstance(error, CallError) and error.action is OnError.RETRY:
            # Count slots, not calls: a slot that was just handed over is a call that is about to start.
            others = self._slots.taken - self._throttled - 1
            limited = error.code == "rate_limited"
            if capacity.refused(tracked, others, limited) and not others and limited and error.wait:
                self._closed_until = monotonic() + error.wait
            self._slots.resize(capacity.limit)

    async def answers_others(self, answers_before: int) -> bool:
        """Return whether it has answered since `answers_before`, waiting for the calls now in flight if necessary."""
        newest = self._calls
        while self.answers == answers_before and next(iter(self._in_flight), newest + 1) <= newest:
            await asyncio.sleep(0.02)
        return self.answers > answers_before

    async def pause(self, seconds: float) -> None:
        """Sleep, but raise Stopped as soon as the service is stopped, so that no wait delays the end of a run."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopping.wait()
        self.raise_if_stopped()

    def note_retry_after(self, seconds: float) -> None:
        """Remember a `Retry-After` that no case is waiting for, so that later retries and probes respect it."""
        self._retry_after_until = max(self._retry_after_until, monotonic() + seconds)

    async def wait_for_retry_after(self) -> None:
        await self.pause(self._retry_after_until - monotonic())

    def stop(self, cause: CallError) -> Stopped:
        """Prevent all further calls because of a failed one, and return the error to raise."""
        hint = cause.hint and verbatim(cause.hint)
        error = Stopped("{service}: {cause}", code="service_stopped", service=self.name, cause=cause.message, hint=hint)
        return self.halt(error)

    def halt(self, cause: Stopped) -> Stopped:
        self._stopped = self._stopped or cause
        self._stopping.set()
        return Stopped(verbatim(self._stopped.message), code=self._stopped.code, hint=self._stopped.hint)

    def raise_if_stopped(self) -> None:
        if self._stopped:
            raise self.halt(self._stopped)


class Services:
    """The services and connection pools of one command. `load_blob` loads a `blob:DIGEST` image, and may block."""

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
        await self.close()

    async def close(self) -> None:
        await self._closing.aclose()

    def service(self, key: Hashable, name: str, limits: Limits, most_at_once: int) -> Service:
        """Return the service for `key`, and apply `limits` to it. `most_at_once` caps `concurrency: auto`."""
        if key not in self._services:
            self._services[key] = self._new_service(key, name, most_at_once)
            if self.halted:
                self._services[key].halt(self.halted)
        self._services[key].limit(limits)
        return self._services[key]

    def _new_service(self, key: Hashable, name: str, most_at_once: int) -> Service:
        return Service(name, most_at_once, self.writes)

    @property
    def in_flight(self) -> int:
        """The number of calls awaiting an answer. Probes are left out, since nobody needs their answers."""
        return sum(service.in_flight - service.probes_in_flight for service in self._services.values())

    def halt(self, cause: str) -> None:
        """Prevent all further calls. Those in flight finish as usual."""
        self.halted = self.halted or Stopped(verbatim(cause), code="calls_halted")
        for service in self._services.values():
            service.halt(self.halted)

    def shared(self, kind: type[Shared]) -> Shared:
        """Return the one pool of this kind, which is created on first use and closed on exit."""
        if kind not in self._pools:
            self._pools[kind] = kind()
            self._closing.push_async_callback(self._pools[kind].close)
        return cast(Shared, self._pools[kind])


BLOB = "blob:"


def stored_images(images: Sequence[str]) -> list[str]:
    """Return the images that are `blob:DIGEST` references. A stored request never holds an image's bytes."""
    return [image for image in images if image.startswith(BLOB)]


async def load_images(images: Sequence[str], services: Services) -> list[str]:
    """Replace each `blob:DIGEST` with a data URL. Web addresses stay as they are, and are never fetched."""

    def load(image: str) -> str:
        return services.load_blob(image.removeprefix(BLOB)).decode() if image.startswith(BLOB) else image

    return await asyncio.to_thread(list, map(load, images)) if stored_images(images) else list(images)
