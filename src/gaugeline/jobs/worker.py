"""A worker: DBOS gives it work, and its desks do it."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from gaugeline.core.errors import GaugelineError, Stopped
from gaugeline.core.job import OPEN, Job
from gaugeline.core.keys import KeyHider
from gaugeline.jobs.chores import desk_for
from gaugeline.jobs.desk import Desk
from gaugeline.jobs.heart import Heart
from gaugeline.jobs.queueing import end
from gaugeline.jobs.spending import SharedBudget
from gaugeline.pipelines.patience import RETRY_SECONDS, PatientResults, is_outage, patiently
from gaugeline.pipelines.sharing import Gates, SharedServices
from gaugeline.store import Database, Store

WATCH_SECONDS = 0.5
IDLE_SECONDS = 30  # an unused desk is kept this long, with its connections and what `auto` has learned
LEAVING_SECONDS = 25  # for calls in flight

Ticket = tuple[str, str, int]  # workspace, job and attempt
Later = float | None  # None if the work is done; else the Unix time from which to try again

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, database: Database, heart: Heart, concurrency: int | None) -> None:
        self.database, self._heart = database, heart
        self._gates = Gates(heart.id, Store(database).workers, concurrency)
        self._desks: dict[Ticket, tuple[Desk, int]] = {}  # with the life that it was set up in
        self._setting_up = asyncio.Lock()
        self._users: Counter[Desk] = Counter()
        self._idle: dict[Desk, float] = {}
        self._leaving = False

    def store(self, workspace: str) -> Store:
        return Store(self.database, workspace, served=True)

    async def do(self, ticket: Ticket, work: Callable[[Desk, Job], Awaitable[None]]) -> Later:
        """Never raises: an outage is waited out, and any other fault ends the job."""
        store, life = self.store(ticket[0]), self._heart.life
        while True:
            if self._leaving:
                await asyncio.Event().wait()  # left as it is, for another worker to take over
            job = await asyncio.to_thread(patiently, partial(store.jobs.get, ticket[1]))
            if not job or job.attempt != ticket[2] or job.state not in OPEN:
                return None
            if opens := job.order.closed_until(datetime.now(UTC)):
                return opens.timestamp()
            desk = None
            try:
                async with self._desk(ticket, job) as desk:
                    await work(desk, job)
                return None if life == self._heart.life else 0
            except Exception as error:
                if is_outage(error) or (self._leaving and isinstance(error, Stopped)):
                    await asyncio.sleep(RETRY_SECONDS)
                elif desk and isinstance(error, Stopped) and desk.passes(error):
                    return 0
                else:
                    await asyncio.to_thread(patiently, partial(end, store, job, "failed", _cause(job, error)))
                    return None

    async def keep_watching(self) -> None:
        """Halts the calls of a job that was cancelled, whose window has closed, or that others have taken over."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            for ticket, (desk, life) in list(self._desks.items()):
                if life != self._heart.life or desk.job.order.closed_until(datetime.now(UTC)):
                    self._clear(ticket, desk, "paused")
                elif self._users[desk]:
                    with suppress(Stopped):
                        job = await asyncio.to_thread(desk.store.jobs.get, ticket[1])
                        if not job or job.attempt != ticket[2] or job.state not in OPEN:
                            self._clear(ticket, desk, "cancelled")
            now = asyncio.get_running_loop().time()
            for desk in [desk for desk, since in self._idle.items() if now - since > IDLE_SECONDS]:
                if self._idle.pop(desk, None) is not None:
                    self._clear((desk.store.workspace, desk.job.id, desk.job.attempt), desk, "idle")
                    await desk.services.__aexit__()

    async def leave(self) -> None:
        """Stores what is in flight, and starts nothing."""
        self._leaving = True
        with suppress(TimeoutError):
            async with asyncio.timeout(LEAVING_SECONDS):
                while self._users or self._setting_up.locked():
                    for desk in self._users:
                        desk.services.halt("the worker is leaving")
                    await asyncio.sleep(0.05)
        async with AsyncExitStack() as closing:
            for desk in self._idle:
                closing.push_async_exit(desk.services)

    def _clear(self, ticket: Ticket, desk: Desk, cause: str) -> None:
        desk.services.halt(cause)
        if self._desks.get(ticket, (None,))[0] is desk:
            del self._desks[ticket]

    @asynccontextmanager
    async def _desk(self, ticket: Ticket, job: Job) -> AsyncIterator[Desk]:
        async with self._setting_up:
            if ticket not in self._desks or self._desks[ticket][1] != self._heart.life:
                store, life = self.store(ticket[0]), self._heart.life
                store.results = PatientResults(store, partial(self._heart.lives, life))
                services = SharedServices(store.blobs.get, self._gates, SharedBudget(store, job))
                made = await asyncio.to_thread(desk_for, store, job, services)
                made.meet_services()
                self._desks[ticket] = made, life
        desk = self._desks[ticket][0]
        self._users[desk] += 1
        self._idle.pop(desk, None)
        try:
            yield desk
        finally:
            self._users -= Counter([desk])
            if not self._users[desk]:
                self._idle[desk] = asyncio.get_running_loop().time()


def _cause(job: Job, error: Exception) -> str:
    if isinstance(error, GaugelineError):
        return KeyHider()(str(error))
    log.error("a job met a fault in Gaugeline", exc_info=error, extra={"fields": {"job": job.id}})
    return f"a fault in Gaugeline ({type(error).__name__}): the worker's log has more"
