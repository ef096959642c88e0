"""A worker: DBOS gives it work, and its active jobs do it."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from gaugeline.core.errors import GaugelineError, Stopped
from gaugeline.core.keys import KeyHider
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.database import Database
from gaugeline.db.outages import RETRY_SECONDS, is_outage, retry_on_outage
from gaugeline.db.schema import OPEN_JOB_STATES
from gaugeline.db.store import Store
from gaugeline.jobs.active_job import ActiveJob
from gaugeline.jobs.heartbeat import Heartbeat
from gaugeline.jobs.models import Job
from gaugeline.jobs.outages import PatientResults
from gaugeline.jobs.queries import JobQueries
from gaugeline.jobs.queueing import end
from gaugeline.jobs.shared_budget import SharedBudget
from gaugeline.jobs.trace_jobs import activated
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.resources import DRAIN_SECONDS, WRAP_UP_SECONDS, drain
from gaugeline.targets.shared_limits import Gates, SharedServices, WorkerQueries

WATCH_SECONDS = 0.5
IDLE_SECONDS = 30  # an idle job is kept this long, with its connections and what `auto` has learned
LEAVING = "the worker is leaving"

Ticket = tuple[str, str, int]  # workspace, job and attempt
Later = float | None  # None if the work is done; else the Unix time from which to try again

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, database: Database, heartbeat: Heartbeat, concurrency: int | None) -> None:
        self.database, self._heartbeat = database, heartbeat
        self._gates = Gates(heartbeat.id, WorkerQueries.of(Store(database)), concurrency)
        self._active: dict[Ticket, tuple[ActiveJob, int]] = {}  # with the life that it was set up in
        self._setting_up = asyncio.Lock()
        self._users: Counter[ActiveJob] = Counter()
        self._idle: dict[ActiveJob, float] = {}
        self._leaving = False

    def store(self, workspace: str) -> Store:
        return Store(self.database, workspace, served=True)

    async def do(self, ticket: Ticket, work: Callable[[ActiveJob, Job], Awaitable[None]]) -> Later:
        """Never raises: an outage is waited out, and any other fault ends the job."""
        store, life = self.store(ticket[0]), self._heartbeat.life
        while True:
            if self._leaving:
                await asyncio.Event().wait()  # left as it is, for another worker to take over
            job = await asyncio.to_thread(retry_on_outage, partial(JobQueries.of(store).get, ticket[1]))
            if not job or job.attempt != ticket[2] or job.state not in OPEN_JOB_STATES:
                return None
            if opens := job.order.closed_until(datetime.now(UTC)):
                return opens.timestamp()
            active = None
            try:
                async with self._activated(ticket, job) as active:
                    await work(active, job)
                return None if life == self._heartbeat.life else 0
            except Exception as error:
                if is_outage(error) or (self._leaving and isinstance(error, Stopped)):
                    await asyncio.sleep(RETRY_SECONDS)
                elif active and isinstance(error, Stopped) and active.passes(error):
                    return 0
                else:
                    await asyncio.to_thread(retry_on_outage, partial(end, store, job, "failed", _cause(job, error)))
                    return None

    async def keep_watching(self) -> None:
        """Halts the calls of a job that was cancelled, whose window has closed, or that others have taken over."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            for ticket, (active, life) in list(self._active.items()):
                if life != self._heartbeat.life or active.job.order.closed_until(datetime.now(UTC)):
                    self._clear(ticket, active, "paused")
                elif self._users[active]:
                    with suppress(Stopped):
                        job = await asyncio.to_thread(JobQueries.of(active.store).get, ticket[1])
                        if not job or job.attempt != ticket[2] or job.state not in OPEN_JOB_STATES:
                            self._clear(ticket, active, "cancelled")
            now = asyncio.get_running_loop().time()
            for active in [active for active, since in self._idle.items() if now - since > IDLE_SECONDS]:
                if self._idle.pop(active, None) is not None:
                    self._clear((active.store.workspace, active.job.id, active.job.attempt), active, "idle")
                    await active.services.__aexit__()

    async def leave(self) -> None:
        """Stores what is in flight, and starts nothing."""
        self._leaving = True
        deadline = asyncio.get_running_loop().time() + DRAIN_SECONDS + WRAP_UP_SECONDS
        for active in self._users:
            active.services.halt(LEAVING)
        await drain(lambda: sum(active.services.in_flight for active in self._users), log.warning)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while self._users or self._setting_up.locked():
                    await asyncio.sleep(0.05)
        async with AsyncExitStack() as closing:
            for active in self._idle:
                closing.push_async_exit(active.services)

    def _clear(self, ticket: Ticket, active: ActiveJob, cause: str) -> None:
        active.services.halt(cause)
        if self._active.get(ticket, (None,))[0] is active:
            del self._active[ticket]

    @asynccontextmanager
    async def _activated(self, ticket: Ticket, job: Job) -> AsyncIterator[ActiveJob]:
        async with self._setting_up:
            if ticket not in self._active or self._active[ticket][1] != self._heartbeat.life:
                store, life = self.store(ticket[0]), self._heartbeat.life
                store.queries[ResultQueries] = PatientResults(store, partial(self._heartbeat.lives, life))
                services = SharedServices(BlobQueries.of(store).get, self._gates, SharedBudget(store, job))
                made = await asyncio.to_thread(activated, store, job, services)
                made.meet_services()
                self._active[ticket] = made, life
        active = self._active[ticket][0]
        if self._leaving:
            active.services.halt(LEAVING)
        self._users[active] += 1
        self._idle.pop(active, None)
        try:
            yield active
        finally:
            self._users -= Counter([active])
            if not self._users[active]:
                self._idle[active] = asyncio.get_running_loop().time()


def _cause(job: Job, error: Exception) -> str:
    if isinstance(error, GaugelineError):
        return KeyHider()(str(error))
    log.error("a job met a fault in Gaugeline", exc_info=error, extra={"fields": {"job": job.id}})
    return f"a fault in Gaugeline ({type(error).__name__}): the worker's log has more"
