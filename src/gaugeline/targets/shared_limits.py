"""Rate and concurrency limits that all workers and servers share, through counters in the database."""

import asyncio
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from functools import partial
from math import ceil

from sqlalchemy import ColumnElement, Connection, Double, case, delete, func, literal_column, select, update

from gaugeline.core.answer import Answer
from gaugeline.core.jsonio import digest
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.outages import retry_in_thread, retry_on_outage
from gaugeline.db.schema import claims, paces, workers
from gaugeline.db.store import Queries, Store
from gaugeline.targets.budget import Account, Budget
from gaugeline.targets.limits import MAX_CONCURRENCY, PendingWrites, Slots, TokenBucket
from gaugeline.targets.models import Estimate
from gaugeline.targets.services import Send, Service, Services

_NOW = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
    "postgresql": "CAST(extract(epoch FROM clock_timestamp()) AS float8)",
}
BURST_SECONDS = 0.25
BOOKING_SECONDS = 0.05  # the least that is booked at once, so that a high limit costs no query for each call
CLAIM_SECONDS = 0.25
BEAT_SECONDS = 0.5


def _now(connection: Connection) -> ColumnElement[float]:
    """Return the database's Unix time, so that the workers' clocks need not agree."""
    return literal_column(_NOW[connection.dialect.name], Double[float]())


class WorkerQueries(Queries):
    """Worker heartbeats and shared limits, across all workspaces."""

    def beat(self, worker: str) -> bool:
        """Record a heartbeat. Return False if the worker was declared dead, or has not joined."""
        statement = update(workers).where(workers.c.id == worker, workers.c.beat > 0)
        with self._database.writing() as connection:
            return connection.execute(statement.values(beat=_now(connection))).rowcount == 1

    def join(self, worker: str) -> bool:
        """Add a worker. Return False while its earlier work is still being taken over."""
        with self._database.writing() as connection:
            statement = self._database.insert(workers).values(id=worker, beat=_now(connection))
            return connection.scalar(statement.on_conflict_do_nothing().returning(workers.c.id)) is not None

    def leave(self, worker: str) -> None:
        self._database.write(update(workers).where(workers.c.id == worker).values(beat=0))

    def silence(self) -> dict[str, float | None]:
        """Return the seconds since each worker's last heartbeat, or None for one that has left."""
        with self._database.reading() as connection:
            rows = connection.execute(select(workers.c.id, workers.c.beat, _now(connection)))
            return {worker: now - beat if beat else None for worker, beat, now in rows}

    def forget(self, worker: str) -> None:
        """Delete a worker that has left, with its claims, once its work has been taken over."""
        with self._database.writing() as connection:
            if connection.execute(delete(workers).where(workers.c.id == worker, workers.c.beat == 0)).rowcount:
                connection.execute(delete(claims).where(claims.c.worker == worker))

    def spend(self, pace: str, seconds: float, burst: float) -> float:
        """Use `seconds` of a rate allowance that accumulates up to `burst`. Return how long to wait for them."""
        with self._database.writing() as connection:
            return self._spend(connection, pace, seconds, burst)

    def claim(self, service: str, worker: str, limit: int, wanted: int, in_use: int) -> int:
        """Return the worker's fair part of a concurrency `limit`, as far as others have released it.

        The slots that it has `in_use` stay its own.
        """
        with self._database.writing() as connection:
            self._spend(connection, service, 0, 0)  # that row's lock makes claims take turns
            of_others = select(func.count(), func.sum(claims.c.wanted), func.sum(claims.c.held))
            others, others_want, others_hold = connection.execute(
                of_others.where(claims.c.service == service, claims.c.worker != worker)
            ).one()
            fair = max(ceil(limit / (others + 1)), limit - (others_want or 0))
            granted: int = max(min(wanted, fair, limit - (others_hold or 0)), 0)
            if wanted or in_use:
                values = {"wanted": wanted, "held": max(granted, in_use)}
                statement = self._database.insert(claims).values(service=service, worker=worker, **values)
                connection.execute(statement.on_conflict_do_update(index_elements=["service", "worker"], set_=values))
            else:
                connection.execute(delete(claims).where(claims.c.service == service, claims.c.worker == worker))
            return granted

    def _spend(self, connection: Connection, pace: str, seconds: float, burst: float) -> float:
        now = _now(connection)
        start = case((paces.c.spent_until > now - burst, paces.c.spent_until), else_=now - burst)
        statement = self._database.insert(paces).values(name=pace, spent_until=now - burst + seconds)
        statement = statement.on_conflict_do_update(index_elements=["name"], set_={"spent_until": start + seconds})
        return float(connection.execute(statement.returning(paces.c.spent_until - now)).scalar_one())


class SharedBucket(TokenBucket):
    """A token bucket in the database. Each worker holds at most one booking ahead, so workers take turns."""

    def __init__(self, per_minute: float, name: str, workers: WorkerQueries) -> None:
        super().__init__(per_minute)
        self._name, self._workers = name, workers
        self._credit = 0.0  # booked or refunded, and not used

    async def acquire(self, amount: float, pause: Callable[[float], Awaitable[None]]) -> None:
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
            if (wait := await retry_in_thread(book) - debt) > 0:
                await pause(wait)

    def refund(self, amount: float) -> None:
        self._credit += amount


class ConcurrencyLimiter:
    """Limits one worker's concurrent calls to one service, across jobs. The lowest limit among the calls applies."""

    def __init__(self, service: str, worker: str, workers: WorkerQueries, max_calls: int) -> None:
        self.slots = Slots(max_calls)
        self.service, self.workers = service, workers
        self._claim = partial(workers.claim, service, worker)
        self._max_calls = max_calls
        self._limits: Counter[int] = Counter()  # of the calls that wait or are in flight
        self._latest: int | None = None  # of a call since the last claim
        self._claiming: asyncio.Task[None] | None = None  # ends once all slots are given back

    @asynccontextmanager
    async def slot(self, limit: int | None) -> AsyncIterator[None]:
        """Hold a slot during one call. `limit` applies to all workers together."""
        counted = Counter([limit] if limit else [])
        self._limits += counted
        self._latest = limit or self._latest
        if limit and not self._claiming:
            self.slots.resize(0)
            self._claiming = asyncio.create_task(self._keep_claiming())
        try:
            await self.slots.acquire()
            try:
                yield
            finally:
                self.slots.release()
        finally:
            self._limits -= counted

    async def wait_released(self) -> None:
        """Wait until the worker has given back all its slots, once its calls have ended."""
        if self._claiming:
            await self._claiming

    async def _keep_claiming(self) -> None:
        slots = self.slots
        while self._latest:
            while limit := min(self._limits, default=self._latest):
                self._latest = None
                # Slots that we are to give up may fill while we ask, so they count as ours for one more round.
                claim = partial(self._claim, limit, min(self._max_calls, limit), max(slots.size, slots.taken))
                slots.resize(await retry_in_thread(claim))
                await asyncio.sleep(CLAIM_SECONDS)
            slots.resize(0)
            await retry_in_thread(self._claim, 0, 0, 0)
        self._claiming = None
        slots.resize(self._max_calls)


class SharedService(Service):
    """A service whose limits are shared with other workers."""

    def __init__(self, name: str, most_at_once: int, writes: PendingWrites, limiter: ConcurrencyLimiter) -> None:
        super().__init__(name, most_at_once, writes)
        self._limiter = limiter

    def _new_bucket(self, per_minute: float, unit: str) -> TokenBucket:
        return SharedBucket(per_minute, f"{self._limiter.service} {unit}", self._limiter.workers)

    @property
    def window(self) -> int:
        return min(super().window, 2 * max(self._limiter.slots.size, 1) + self.retrying)

    async def call(self, send: Send, estimate: Estimate, account: Account | None, max_wait: float | None) -> Answer:
        async with self._limiter.slot(None if self._capacity else self._slots.size):
            return await super().call(send, estimate, account, max_wait)


class ConcurrencyLimiters:
    """One worker's limiters, by service, each created on first use. `max_calls` is the worker's own cap for each."""

    def __init__(self, worker: str, workers: WorkerQueries, max_calls: int | None) -> None:
        self._new = partial(ConcurrencyLimiter, worker=worker, workers=workers, max_calls=max_calls or MAX_CONCURRENCY)
        self._limiters: dict[str, ConcurrencyLimiter] = {}

    def __getitem__(self, service: str) -> ConcurrencyLimiter:
        if service not in self._limiters:
            self._limiters[service] = self._new(service)
        return self._limiters[service]

    async def wait_released(self) -> None:
        await asyncio.gather(*(limiter.wait_released() for limiter in self._limiters.values()))


class SharedServices(Services):
    """The services that one job calls on one worker."""

    def __init__(self, load_blob: Callable[[str], bytes], limiters: ConcurrencyLimiters, budget: Budget | None) -> None:
        super().__init__(lambda name: retry_on_outage(partial(load_blob, name)), budget)
        self._limiters = limiters

    def _new_service(self, key: Hashable, name: str, most_at_once: int) -> Service:
        shared = digest(repr(key))[:16]  # hashed, because `key` contains the API key
        return SharedService(name, most_at_once, self.writes, self._limiters[shared])


@asynccontextmanager
async def shared_services(store: Store, budget: Budget | None) -> AsyncIterator[Services]:
    """Open the services for one server request. It sends heartbeats, so that its slots are freed if it dies."""
    workers, name = WorkerQueries.of(store), f"request-{secrets.token_hex(4)}"
    limiters, done = ConcurrencyLimiters(name, workers, None), asyncio.Event()

    async def keep_beating() -> None:
        while not done.is_set():
            await retry_in_thread(lambda: workers.beat(name) or workers.join(name))
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), BEAT_SECONDS)
        await retry_in_thread(workers.leave, name)
        await retry_in_thread(workers.forget, name)

    beating = asyncio.create_task(keep_beating())
    try:
        async with SharedServices(BlobQueries.of(store).get, limiters, budget) as services:
            yield services
    finally:
        await limiters.wait_released()
        done.set()
        await beating
