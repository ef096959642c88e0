"""The DBOS workflows. A job's workflow queues its start, its shards and its finish, and waits for each.

DBOS replays a workflow after a takeover, so anything that may differ the second time happens in a step. It stores the
names of workflows and of step functions: do not rename them without raising `queueing.VERSION`.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib import import_module
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID, WorkflowHandleAsync
from dbos import error as dbos_error

from gaugeline.core.errors import Stopped
from gaugeline.db.database import Database
from gaugeline.db.outages import retry_in_thread
from gaugeline.db.schema import OPEN_JOB_STATES
from gaugeline.db.store import Store
from gaugeline.jobs import queueing
from gaugeline.jobs.models import Job
from gaugeline.jobs.queries import JobQueries
from gaugeline.jobs.runner import CONCURRENT_SHARDS, JobRunner, Shard, plan_shards
from gaugeline.jobs.scheduling import submit_due_job
from gaugeline.jobs.worker import AttemptKey, Heartbeat, Worker
from gaugeline.targets.shared_limits import WorkerQueries

POLL_SECONDS = 0.5
START, FINISH = "start", "finish"
HISTORY = timedelta(days=7)  # how long ended workflows are kept; what users see of a job is in our own table
PRUNE_SECONDS = 3600

Part = str | list[Any]  # START, FINISH, or a shard as a JSON list
Remainder = tuple[Part, float] | None  # what is still to do of a part, and from what Unix time

_worker: Worker  # global, because a process has one DBOS instance, which finds workflows by name


async def serve_queue(
    database: Database, concurrency: int | None, dead_after: float, ready: Callable[[str], None]
) -> None:
    """Launch DBOS and run jobs until this task is cancelled."""
    global _worker
    queueing.refuse_cloud()
    for module in ("gaugeline.targets.http.transport", "scipy.special"):
        import_module(module)  # now, and not while some job's calls are being timed
    workers = WorkerQueries.of(Store(database))
    heartbeat = Heartbeat(workers, dead_after, lambda dead: DBOS.recover_workflows([dead]))
    _worker = Worker(database, heartbeat, concurrency)
    DBOS(
        config={
            "name": queueing.APPLICATION,
            "system_database_url": database.url,
            "serializer": DBOSPortableJSONSerializer(),
            "application_version": queueing.VERSION,
            "executor_id": heartbeat.id,
            "log_level": "ERROR",
            "sys_db_pool_size": 4,
            "use_listen_notify": False,
            "scheduler_polling_interval_sec": 2,
        }
    )
    pruning = None
    try:
        DBOS.launch()
        _configure_dbos_logging()
        await DBOS.set_latest_application_version_async(
            queueing.VERSION
        )  # schedules come due in it, also after a rollback
        heartbeat.start()
        await DBOS.register_queue_async(queueing.JOB_QUEUE, polling_interval_sec=POLL_SECONDS)
        await DBOS.register_queue_async(
            queueing.SHARD_QUEUE, worker_concurrency=CONCURRENT_SHARDS, polling_interval_sec=POLL_SECONDS
        )
        await asyncio.to_thread(queueing.restore, database)
        ready(heartbeat.id)
        pruning = asyncio.create_task(_keep_pruning())
        await _worker.watch_jobs()
    finally:
        if pruning:
            pruning.cancel()
        try:
            await _worker.shut_down()
        finally:  # also after a second interrupt, so that others take over at once
            heartbeat.stop()
            logging.getLogger("dbos").disabled = True  # it would log the workflows that we leave to others as errors
            await asyncio.to_thread(DBOS.destroy)
            with suppress(Stopped):
                workers.leave(heartbeat.id)


async def _keep_pruning() -> None:
    while True:
        try:
            await asyncio.to_thread(_prune)
        except Exception as error:
            logging.getLogger(__name__).warning("the queue's history could not be pruned: %s", error)
        await asyncio.sleep(PRUNE_SECONDS)


def _prune() -> None:
    """Delete old workflows. A job's parts go with it. A tick goes alone, since its job may still be open."""
    ended, before = ["SUCCESS", "ERROR", "CANCELLED"], (datetime.now(UTC) - HISTORY).isoformat()
    for name in ("job", "tick"):
        while old := DBOS.list_workflows(
            name=name, status=ended, completed_before=before, limit=20, load_input=False, load_output=False
        ):
            DBOS.delete_workflows([each.workflow_id for each in old], delete_children=name == "job")


@DBOS.workflow(name="job", max_recovery_attempts=None)
async def _job(workspace: str, job_id: str, attempt: int) -> None:
    key = (workspace, job_id, attempt)
    priority, shards = await _plan(key)
    stages: list[list[Part]] = [[START], shards, [FINISH]]
    try:
        for parts in stages:
            await _run_stage(key, priority, parts)
    except Exception as error:  # such as a shard that has killed every worker that took it
        await _give_up(key, str(error))


async def _run_stage(key: AttemptKey, priority: int, parts: list[Part]) -> None:
    """Queue the parts and wait for them, queueing again whatever comes back unfinished."""

    async def queued(part: Part, not_before: float = 0) -> WorkflowHandleAsync[Remainder]:
        with SetEnqueueOptions(priority=priority, delay_seconds=max(not_before - time.time(), 0) or None):
            return await DBOS.enqueue_workflow_async(queueing.SHARD_QUEUE, _part, key, part)

    waiting = deque([await queued(part) for part in parts])
    _wake_queue()
    while waiting:
        if rest := await waiting.popleft().get_result(polling_interval_sec=POLL_SECONDS / 2):
            waiting.append(await queued(*rest))


@DBOS.workflow(name="part")
async def _part(key: AttemptKey, part: Part) -> Remainder:
    rest = await _do(key, part)
    asyncio.get_running_loop().call_later(0.05, _wake_queue)  # by then this one has made room
    return rest


@DBOS.workflow(name="tick")
async def _tick(due: Any, context: Any) -> None:
    workspace, name = context
    if job_id := await _submit_due(workspace, name, str(due)):
        with SetWorkflowID(f"{job_id}-1"):
            await DBOS.start_workflow_async(_job, workspace, job_id, 1)


@DBOS.step()
async def _plan(key: AttemptKey) -> tuple[int, list[Part]]:
    store = _worker.store(key[0])

    def plan() -> tuple[int, list[Part]]:
        if not (job := JobQueries.of(store).get(key[1])):
            return queueing.PRIORITIES["high"], []
        shards = plan_shards(store, job, len(WorkerQueries.of(store).silence()))
        return queueing.PRIORITIES[job.order.priority], [list(shard) for shard in shards]

    return await retry_in_thread(plan)


@DBOS.step()
async def _do(key: AttemptKey, part: Part) -> Remainder:
    left: Shard | None = None

    async def work(runner: JobRunner, job: Job) -> None:
        nonlocal left
        if part == START:
            await runner.start()
        elif part == FINISH:
            await runner.finish(job.stops)
        elif part[0] not in job.stops:
            left = await runner.work(Shard(*part))

    workspace, job_id, attempt = key
    if (later := await _worker.run((workspace, job_id, attempt), work)) is not None:
        return part, later
    return (list(left), 0) if left else None


@DBOS.step()
async def _give_up(key: AttemptKey, cause: str) -> None:
    store = _worker.store(key[0])
    job = await retry_in_thread(JobQueries.of(store).get, key[1])
    if job and job.attempt == key[2]:
        await retry_in_thread(queueing.end_job, store, job, "failed", cause)


@DBOS.step()
async def _submit_due(workspace: str, name: str, due: str) -> str | None:
    submit = partial(submit_due_job, _worker.store(workspace), name, datetime.fromisoformat(due))
    job = await retry_in_thread(submit)
    return job.id if job and job.state in OPEN_JOB_STATES else None


def _wake_queue() -> None:
    with suppress(Exception):  # only a hint, and DBOS may have shut down
        DBOS.wake_queue(queueing.SHARD_QUEUE)


def _configure_dbos_logging() -> None:
    """Send DBOS's log through our handlers, without the errors that it logs for a cancelled job."""
    logger = logging.getLogger("dbos")
    logger.handlers, logger.propagate, logger.disabled = [], True, False
    cancelled = dbos_error.DBOSAwaitedWorkflowCancelledError
    logger.addFilter(lambda record: not (record.exc_info and record.exc_info[0] is cancelled))
