"""A worker: DBOS gives it work, and its active jobs do it."""

import asyncio
import logging
import secrets
import socket
import threading
import time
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
from gaugeline.jobs.models import Job
from gaugeline.jobs.queries import JobQueries
from gaugeline.jobs.queueing import end_job
from gaugeline.jobs.runner import JobRunner, RetryingResultQueries, SharedBudget, create_runner
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.resources import DRAIN_SECONDS, WRAP_UP_SECONDS, drain
from gaugeline.targets.shared_limits import ConcurrencyLimiters, SharedServices, WorkerQueries

BEAT_SECONDS = 1.0


class Heartbeat:
    """On a thread, so that a busy event loop does not look like a dead process."""

    def __init__(self, workers: WorkerQueries, dead_after: float, take_over: Callable[[str], object]) -> None:
        self.id = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self.life = 0  # counts up each time that it is taken for dead
        self._workers, self._dead_after, self._take_over = workers, dead_after, take_over
        self._last = self._steady_since = time.monotonic()
        self._joined = workers.join(self.id)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(2 * BEAT_SECONDS)

    def lives(self, life: int) -> bool:
        """Whether the work that it took in that life is still its own. After a long silence, blocks until it knows."""
        while life == self.life and time.monotonic() - self._last > self._dead_after:
            time.sleep(0.1)
        return life == self.life

    def _keep_beating(self) -> None:
        failing = False
        while not self._stopping.wait(min(BEAT_SECONDS, self._dead_after / 4)):
            try:
                self._beat()
                self._bury()
                failing = False
            except Exception as error:
                self._steady_since = time.monotonic()
                if not failing:
                    log.warning("waiting for the database: %s", error, exc_info=not isinstance(error, Stopped))
                failing = True

    def _beat(self) -> None:
        started = time.monotonic()
        if self._joined and not self._workers.beat(self.id):
            log.warning("this worker was silent for so long that others took over its work")
            self.life, self._joined = self.life + 1, False
        self._joined = self._joined or self._workers.join(self.id)
        if time.monotonic() - self._last > self._dead_after:
            self._steady_since = time.monotonic()
        self._last = started

    def _bury(self) -> None:
        """Silence counts only while we could be heard ourselves: after an outage, everyone has been silent."""
        steady = time.monotonic() - self._steady_since
        for worker, silence in self._workers.silence().items():
            if silence is None or min(silence, steady) > self._dead_after:
                log.info("taking over from worker %s", worker)
                self._workers.leave(worker)
                self._take_over(worker)
                self._workers.forget(worker)


WATCH_SECONDS = 0.5
IDLE_SECONDS = 30  # an idle job is kept this long, with its connections and what `auto` has learned
LEAVING = "the worker is leaving"

AttemptKey = tuple[str, str, int]  # workspace, job and attempt
RetryAt = float | None  # None if the work is done; else the Unix time from which to try again

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, database: Database, heartbeat: Heartbeat, concurrency: int | None) -> None:
        self.database, self._heartbeat = database, heartbeat
        self._gates = ConcurrencyLimiters(heartbeat.id, WorkerQueries.of(Store(database)), concurrency)
        self._active: dict[AttemptKey, tuple[JobRunner, int]] = {}  # with the life that it was set up in
        self._setting_up = asyncio.Lock()
        self._users: Counter[JobRunner] = Counter()
        self._idle: dict[JobRunner, float] = {}
        self._leaving = False

    def store(self, workspace: str) -> Store:
        return Store(self.database, workspace, served=True)

    async def do(self, ticket: AttemptKey, work: Callable[[JobRunner, Job], Awaitable[None]]) -> RetryAt:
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
                    await asyncio.to_thread(
                        retry_on_outage, partial(end_job, store, job, "failed", _failure_message(job, error))
                    )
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

    def _clear(self, ticket: AttemptKey, active: JobRunner, cause: str) -> None:
        active.services.halt(cause)
        if self._active.get(ticket, (None,))[0] is active:
            del self._active[ticket]

    @asynccontextmanager
    async def _activated(self, ticket: AttemptKey, job: Job) -> AsyncIterator[JobRunner]:
        async with self._setting_up:
            if ticket not in self._active or self._active[ticket][1] != self._heartbeat.life:
                store, life = self.store(ticket[0]), self._heartbeat.life
                store.queries[ResultQueries] = RetryingResultQueries(store, partial(self._heartbeat.lives, life))
                services = SharedServices(BlobQueries.of(store).get, self._gates, SharedBudget(store, job))
                made = await asyncio.to_thread(create_runner, store, job, services)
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


def _failure_message(job: Job, error: Exception) -> str:
    if isinstance(error, GaugelineError):
        return KeyHider()(str(error))
    log.error("a job met a fault in Gaugeline", exc_info=error, extra={"fields": {"job": job.id}})
    return f"a fault in Gaugeline ({type(error).__name__}): the worker's log has more"
