"""Limits that hold across all workers and servers. The database keeps their accounts."""

import asyncio
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from functools import partial

from gaugeline.core.answer import Answer
from gaugeline.core.jsonio import digest
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store
from gaugeline.jobs.outages import patiently
from gaugeline.jobs.worker_queries import WorkerQueries
from gaugeline.targets.backpressure import PendingWrites
from gaugeline.targets.base import Estimate
from gaugeline.targets.budget import Account, Budget
from gaugeline.targets.limits import MAX_CONCURRENCY, Bucket, Limits, Slots
from gaugeline.targets.services import NO_ESTIMATE, Send, Service, Services

BURST_SECONDS = 0.25
BOOKING_SECONDS = 0.05  # the least that is booked at once, so that a high limit costs no query for each call
CLAIM_SECONDS = 0.25
BEAT_SECONDS = 0.5


class SharedBucket(Bucket):
    """Each worker has one booking ahead at most, so they take turns."""

    def __init__(self, per_minute: float, name: str, workers: WorkerQueries) -> None:
        super().__init__(per_minute)
        self._name, self._workers = name, workers
        self._credit = 0.0  # booked or refunded, and not used

    async def take(self, amount: float, pause: Callable[[float], Awaitable[None]]) -> None:
        each = 60 / self.per_minute
        burst, least = max(BURST_SECONDS, each), BOOKING_SECONDS / each
        async with self._queue:
            if amount <= self._credit <= 2 * least:
                self._credit -= amount
                return
            await pause(0)  # books nothing once the service is stopped
            booked = max(amount, least)
            book = partial(self._workers.spend, self._name, (booked - self._credit) * each, burst)
            self._credit = booked - amount
            debt = max(amount * each - burst, 0)  # the next caller waits it out
            if (wait := await asyncio.to_thread(patiently, book) - debt) > 0:
                await pause(wait)

    def refund(self, amount: float) -> None:
        self._credit += amount


class Gate:
    """One worker's calls to one service, whichever jobs they are for. The lowest limit of those calls holds."""

    def __init__(self, service: str, worker: str, workers: WorkerQueries, most: int) -> None:
        self.slots = Slots(most)
        self._claim = partial(workers.claim, service, worker)
        self._most = most
        self._limits: Counter[int] = Counter()  # of the calls that wait or are in flight
        self._latest: int | None = None  # of a call since the last claim
        self._claiming: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def passing(self, limit: int | None) -> AsyncIterator[None]:
        """`limit` is for all workers together."""
        counted = Counter([limit] if limit else [])
        self._limits += counted
        self._latest = limit or self._latest
        if limit and not self._claiming:
            self.slots.resize(0)
            self._claiming = asyncio.create_task(self._keep_claiming())
        try:
            await self.slots.take()
            try:
                yield
            finally:
                self.slots.give_back()
        finally:
            self._limits -= counted

    async def let_go(self) -> None:
        """Waits until it holds no slot, once its calls have ended."""
        if self._claiming:
            await self._claiming

    async def _keep_claiming(self) -> None:
        slots = self.slots
        while self._latest:
            while limit := min(self._limits, default=self._latest):
                self._latest = None
                # Slots that we are to give up may fill while we ask, so they count as ours for one more round.
                claim = partial(self._claim, limit, min(self._most, limit), max(slots.size, slots.taken))
                slots.resize(await asyncio.to_thread(patiently, claim))
                await asyncio.sleep(CLAIM_SECONDS)
            slots.resize(0)
            await asyncio.to_thread(patiently, partial(self._claim, 0, 0, 0))
        self._claiming = None
        slots.resize(self._most)


class SharedService(Service):
    def __init__(
        self, name: str, most_at_once: int, writes: PendingWrites, key: str, gate: Gate, workers: WorkerQueries
    ) -> None:
        super().__init__(name, most_at_once, writes)
        self._key, self._gate, self._workers = key, gate, workers

    def limit(self, limits: Limits) -> None:
        super().limit(limits)
        self._requests, self._tokens = self._shared(self._requests, "rpm"), self._shared(self._tokens, "tpm")

    @property
    def window(self) -> int:
        return min(super().window, 2 * max(self._gate.slots.size, 1) + self.retrying)

    async def call(
        self,
        send: Send,
        estimate: Estimate = NO_ESTIMATE,
        account: Account | None = None,
        queue_timeout: float | None = None,
    ) -> Answer:
        async with self._gate.passing(None if self._capacity else self._slots.size):
            return await super().call(send, estimate, account, queue_timeout)

    def _shared(self, bucket: Bucket | None, unit: str) -> Bucket | None:
        if bucket is None or isinstance(bucket, SharedBucket):
            return bucket
        return SharedBucket(bucket.per_minute, f"{self._key} {unit}", self._workers)


class Gates:
    """Those of one worker. `most` is its own cap on calls to a service."""

    def __init__(self, worker: str, workers: WorkerQueries, most: int | None) -> None:
        self.workers = workers
        self._new = partial(Gate, worker=worker, workers=workers, most=most or MAX_CONCURRENCY)
        self._gates: dict[str, Gate] = {}

    def __getitem__(self, service: str) -> Gate:
        if service not in self._gates:
            self._gates[service] = self._new(service)
        return self._gates[service]

    async def let_go(self) -> None:
        await asyncio.gather(*(gate.let_go() for gate in self._gates.values()))


class SharedServices(Services):
    """Those of one job on one worker."""

    def __init__(self, load_blob: Callable[[str], bytes], gates: Gates, budget: Budget | None) -> None:
        super().__init__(lambda name: patiently(partial(load_blob, name)), budget)
        self._gates = gates

    def _new_service(self, key: Hashable, name: str, most_at_once: int) -> Service:
        shared = digest(repr(key))[:16]  # `key` holds the service's own key
        return SharedService(name, most_at_once, self.writes, shared, self._gates[shared], self._gates.workers)


@asynccontextmanager
async def among_workers(store: Store, budget: Budget | None) -> AsyncIterator[Services]:
    """For the calls of one request to a server. It beats as a worker does, so that its slots are freed if it dies."""
    workers, name = WorkerQueries.of(store), f"request-{secrets.token_hex(4)}"
    gates, done = Gates(name, workers, None), asyncio.Event()

    async def keep_beating() -> None:
        while not done.is_set():
            await asyncio.to_thread(patiently, lambda: workers.beat(name) or workers.join(name))
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), BEAT_SECONDS)
        await asyncio.to_thread(patiently, partial(workers.leave, name))
        await asyncio.to_thread(patiently, partial(workers.forget, name))

    beating = asyncio.create_task(keep_beating())
    try:
        async with SharedServices(BlobQueries.of(store).get, gates, budget) as services:
            yield services
    finally:
        await gates.let_go()
        done.set()
        await beating
