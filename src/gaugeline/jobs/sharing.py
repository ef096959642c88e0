"""Limits that hold across all workers. The database keeps their accounts."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from functools import partial

from gaugeline.core.answer import Answer
from gaugeline.core.errors import Stopped
from gaugeline.core.jsonio import digest
from gaugeline.jobs.patience import patiently
from gaugeline.store.workers import Workers
from gaugeline.targets.base import Estimate
from gaugeline.targets.budget import Account
from gaugeline.targets.limits import MAX_CONCURRENCY, Bucket, Limits, Slots
from gaugeline.targets.services import NO_ESTIMATE, Send, Service, Services

BURST_SECONDS = 0.25
CLAIM_SECONDS = 0.25


class SharedBucket(Bucket):
    """Each worker books one call ahead at most, so they take turns."""

    def __init__(self, per_minute: float, name: str, workers: Workers) -> None:
        super().__init__(per_minute)
        self._name, self._workers = name, workers
        self._refunded = 0.0  # settled with the next booking

    async def take(self, amount: float, pause: Callable[[float], Awaitable[None]]) -> None:
        each = 60 / self.per_minute
        burst = max(BURST_SECONDS, each)
        async with self._queue:
            await pause(0)  # books nothing once the service is stopped
            refunded, self._refunded = self._refunded, 0
            book = partial(self._workers.spend, self._name, (amount - refunded) * each, burst)
            debt = max(amount * each - burst, 0)  # the next caller waits it out
            if (wait := await asyncio.to_thread(patiently, book) - debt) > 0:
                await pause(wait)

    def refund(self, amount: float) -> None:
        self._refunded += amount


class Gate(Slots):
    """One worker's calls to one service, whichever jobs they are for."""

    def __init__(self, service: str, worker: str, workers: Workers, most: int) -> None:
        super().__init__(most)
        self._claim = partial(workers.claim, service, worker)
        self._most = most
        self._limit: int | None = None  # for all workers together
        self._wanted = False
        self._claiming: asyncio.Task[None] | None = None

    def share(self, limit: int | None) -> None:
        self._limit = limit
        if not self._claiming:
            self.resize(0 if limit else self._most)

    async def take(self) -> None:
        self._wanted = True
        if self._limit and not self._claiming:
            self._claiming = asyncio.create_task(self._keep_claiming())
        await super().take()

    async def _keep_claiming(self) -> None:
        while self._limit and (self._wanted or self.size or self.taken or self._waiting):
            wanted = min(self._most, self._limit) if self._wanted or self.taken or self._waiting else 0
            self._wanted = False
            if not wanted:
                self.resize(0)
            # Slots that we are to give up may fill while we ask, so they count as ours for one more round.
            claim = partial(self._claim, self._limit, wanted, max(self.size, self.taken))
            self.resize(await asyncio.to_thread(patiently, claim))
            if wanted:
                await asyncio.sleep(CLAIM_SECONDS)
        if not self._limit:
            await asyncio.to_thread(patiently, partial(self._claim, 0, 0, 0))
        self._claiming = None
        self.share(self._limit)


class SharedService(Service):
    def __init__(self, name: str, most_at_once: int, key: str, gate: Gate, workers: Workers) -> None:
        super().__init__(name, most_at_once)
        self._key, self._gate, self._workers = key, gate, workers

    def limit(self, limits: Limits) -> None:
        super().limit(limits)
        self._requests, self._tokens = self._shared(self._requests, "rpm"), self._shared(self._tokens, "tpm")
        self._gate.share(None if self._capacity else self._slots.size)

    @property
    def window(self) -> int:
        return min(super().window, 2 * max(self._gate.size, 1) + self.retrying)

    async def call(
        self,
        send: Send,
        estimate: Estimate = NO_ESTIMATE,
        account: Account | None = None,
        queue_timeout: float | None = None,
    ) -> Answer:
        await self._gate.take()
        try:
            return await super().call(send, estimate, account, queue_timeout)
        finally:
            self._gate.give_back()

    def _shared(self, bucket: Bucket | None, unit: str) -> Bucket | None:
        if bucket is None or isinstance(bucket, SharedBucket):
            return bucket
        return SharedBucket(bucket.per_minute, f"{self._key} {unit}", self._workers)


class Gates:
    """Those of one worker. `most` is its own cap on calls to a service."""

    def __init__(self, worker: str, workers: Workers, most: int | None) -> None:
        self.workers = workers
        self._new = partial(Gate, worker=worker, workers=workers, most=most or MAX_CONCURRENCY)
        self._gates: dict[str, Gate] = {}

    def __getitem__(self, service: str) -> Gate:
        if service not in self._gates:
            self._gates[service] = self._new(service)
        return self._gates[service]


class SharedServices(Services):
    """Those of one job on one worker."""

    def __init__(self, load_blob: Callable[[str], bytes], gates: Gates) -> None:
        super().__init__(lambda name: patiently(partial(load_blob, name)))
        self._gates = gates
        self.halted: Stopped | None = None

    def service(self, key: Hashable, name: str, limits: Limits, most_at_once: int) -> Service:
        if key not in self._services:
            shared = digest(repr(key))[:16]  # `key` holds the service's own key
            self._services[key] = SharedService(name, most_at_once, shared, self._gates[shared], self._gates.workers)
        return super().service(key, name, limits, most_at_once)

    def halt(self, cause: str) -> None:
        """Calls in flight end as usual, and no other is sent."""
        self.halted = self.halted or Stopped(cause)
        for service in self._services.values():
            service._halt(self.halted)
