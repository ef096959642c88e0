"""A worker process: it runs the work that DBOS gives it, sends heartbeats, and takes over from dead workers."""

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
from gaugeline.db.outages import RETRY_SECONDS, is_outage, retry_in_thread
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
WATCH_SECONDS = 0.5
IDLE_SECONDS = 30  # an idle runner is kept this long, with its connections and its learned concurrency
SHUTTING_DOWN = "the worker is shutting down"
AttemptKey = tuple[str, str, int]  # workspace, job and attempt
RetryAt = float | None  # None if the work is done; else the Unix time from which to try again
log = logging.getLogger(__name__)


class Heartbeat:
    """Sends heartbeats and watches those of others. It has a thread, so that a busy event loop does not look dead."""

    def __init__(self, workers: WorkerQueries, dead_after: float, take_over: Callable[[str], object]) -> None:
        self.id = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self.generation = 0  # increases each time that other workers declare it dead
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

    def owns_work(self, generation: int) -> bool:
        """Return whether work from that generation is still ours. After a long silence, block until we know."""
        while generation == self.generation and time.monotonic() - self._last > self._dead_after:
            time.sleep(0.1)
        return generation == self.generation

    def _keep_beating(self) -> None:
        failing = False
        while not self._stopping.wait(min(BEAT_SECONDS, self._dead_after / 4)):
            try:
                self._beat()
                self._take_over_dead()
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
            self.generation, self._joined = self.generation + 1, False
        self._joined = self._joined or self._workers.join(self.id)
        if time.monotonic() - self._last > self._dead_after:
            self._steady_since = time.monotonic()
        self._last = started

    def _take_over_dead(self) -> None:
        """Take over from silent workers. Only the time since our own last outage counts, as it silenced them too."""
        steady = time.monotonic() - self._steady_since
        for worker, silence in self._workers.silence().items():
            if silence is None or min(silence, steady) > self._dead_after:
                log.info("taking over from worker %s", worker)
                self._workers.leave(worker)
                self._take_over(worker)
                self._workers.forget(worker)


class Worker:
    """Keeps a runner for each job that this process works on."""

    def __init__(self, database: Database, heartbeat: Heartbeat, concurrency: int | None) -> None:
        self.database, self._heartbeat = database, heartbeat
        self._gates = ConcurrencyLimiters(heartbeat.id, WorkerQueries.of(Store(database)), concurrency)
        self._runners: dict[AttemptKey, tuple[JobRunner, int]] = {}  # each with its heartbeat generation
        self._setting_up = asyncio.Lock()
        self._users: Counter[JobRunner] = Counter()
        self._idle: dict[JobRunner, float] = {}
        self._stopping = False

    def store(self, workspace: str) -> Store:
        return Store(self.database, workspace, served=True)

    async def run(self, key: AttemptKey, work: Callable[[JobRunner, Job], Awaitable[None]]) -> RetryAt:
        """Do one piece of a job's work. It never raises: an outage is waited out, and any other error fails the job."""
        store, generation = self.store(key[0]), self._heartbeat.generation
        while True:
            if self._stopping:
                await asyncio.Event().wait()  # left as it is, for another worker to take over
            job = await retry_in_thread(JobQueries.of(store).get, key[1])
            if not job or job.attempt != key[2] or job.state not in OPEN_JOB_STATES:
                return None
            if opens := job.order.paused_until(datetime.now(UTC)):
                return opens.timestamp()
            runner = None
            try:
                async with self._runner_for(key, job) as runner:
                    await work(runner, job)
                return None if generation == self._heartbeat.generation else 0
            except Exception as error:
                if is_outage(error) or (self._stopping and isinstance(error, Stopped)):
                    await asyncio.sleep(RETRY_SECONDS)
                elif runner and isinstance(error, Stopped) and runner.is_temporary(error):
                    return 0
                else:
                    await retry_in_thread(end_job, store, job, "failed", _failure_message(job, error))
                    return None

    async def watch_jobs(self) -> None:
        """Halt the calls of each job that was cancelled, whose window has closed, or that others have taken over."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            for key, (runner, generation) in list(self._runners.items()):
                if generation != self._heartbeat.generation or runner.job.order.paused_until(datetime.now(UTC)):
                    self._halt(key, runner, "paused")
                elif self._users[runner]:
                    with suppress(Stopped):
                        job = await asyncio.to_thread(JobQueries.of(runner.store).get, key[1])
                        if not job or job.attempt != key[2] or job.state not in OPEN_JOB_STATES:
                            self._halt(key, runner, "cancelled")
            now = asyncio.get_running_loop().time()
            for runner in [runner for runner, since in self._idle.items() if now - since > IDLE_SECONDS]:
                if self._idle.pop(runner, None) is not None:
                    self._halt((runner.store.workspace, runner.job.id, runner.job.attempt), runner, "idle")
                    await runner.services.__aexit__()

    async def shut_down(self) -> None:
        """Store the calls that are in flight, and start no new ones."""
        self._stopping = True
        deadline = asyncio.get_running_loop().time() + DRAIN_SECONDS + WRAP_UP_SECONDS
        for runner in self._users:
            runner.services.halt(SHUTTING_DOWN)
        await drain(lambda: sum(runner.services.in_flight for runner in self._users), log.warning)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while self._users or self._setting_up.locked():
                    await asyncio.sleep(0.05)
        async with AsyncExitStack() as closing:
            for runner in self._idle:
                closing.push_async_exit(runner.services)

    def _halt(self, key: AttemptKey, runner: JobRunner, cause: str) -> None:
        runner.services.halt(cause)
        if self._runners.get(key, (None,))[0] is runner:
            del self._runners[key]

    @asynccontextmanager
    async def _runner_for(self, key: AttemptKey, job: Job) -> AsyncIterator[JobRunner]:
        async with self._setting_up:
            if key not in self._runners or self._runners[key][1] != self._heartbeat.generation:
                store, generation = self.store(key[0]), self._heartbeat.generation
                still_ours = partial(self._heartbeat.owns_work, generation)
                store.queries[ResultQueries] = RetryingResultQueries(store, still_ours)
                services = SharedServices(BlobQueries.of(store).get, self._gates, SharedBudget(store, job))
                created = await asyncio.to_thread(create_runner, store, job, services)
                created.register_limits()
                self._runners[key] = created, generation
        runner = self._runners[key][0]
        if self._stopping:
            runner.services.halt(SHUTTING_DOWN)
        self._users[runner] += 1
        self._idle.pop(runner, None)
        try:
            yield runner
        finally:
            self._users -= Counter([runner])
            if not self._users[runner]:
                self._idle[runner] = asyncio.get_running_loop().time()


def _failure_message(job: Job, error: Exception) -> str:
    if isinstance(error, GaugelineError):
        return KeyHider()(str(error))
    log.error("a job failed because of a bug in Gaugeline", exc_info=error, extra={"fields": {"job": job.id}})
    return f"a bug in Gaugeline ({type(error).__name__}): see the worker's log"
