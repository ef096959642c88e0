"""Jobs on traces: scoring production, and making cases. They have no runs, so one worker does each at its finish."""

import asyncio

from gaugeline.core.keys import KeyHider
from gaugeline.db.store import Store
from gaugeline.jobs.accepting import production_metrics
from gaugeline.jobs.active_job import ActiveJob
from gaugeline.jobs.models import Job
from gaugeline.jobs.queries import JobQueries
from gaugeline.jobs.queueing import end
from gaugeline.jobs.suite_package import reopened
from gaugeline.runs.progress import Watcher
from gaugeline.runs.resources import Resources
from gaugeline.targets.shared_limits import SharedServices
from gaugeline.traces.backflow import flow_back
from gaugeline.traces.production import ProductionScoring


class ScoringJob(ActiveJob):
    def __init__(self, store: Store, job: Job, services: SharedServices) -> None:
        super().__init__(store, job, services)
        assert job.order.score
        with reopened(store, JobQueries.of(store).submitted(job.id)) as package:
            self._metrics = production_metrics(store, package, job.order.score)
        self._metrics.ready(services.budget)

    async def finish(self, stops: dict[str, str]) -> None:
        hide = KeyHider(self._metrics.suite.key_variables)
        resources = Resources(self.store, self.services, hide, Watcher(), passes=self.passes)
        scored = await ProductionScoring(self._metrics, resources, self.stop).score()
        await asyncio.to_thread(JobQueries.of(self.store).keep_result, self.job.id, scored.model_dump_json())
        await asyncio.to_thread(end, self.store, self.job, "failed" if scored.failure else "done", scored.failure)


class BackflowJob(ActiveJob):
    async def finish(self, stops: dict[str, str]) -> None:
        assert self.job.order.to_cases
        flowed = await asyncio.to_thread(flow_back, self.store, self.job.order.to_cases, author=self.job.by)
        await asyncio.to_thread(JobQueries.of(self.store).keep_result, self.job.id, flowed.model_dump_json())
        await asyncio.to_thread(end, self.store, self.job, "done")


def activated(store: Store, job: Job, services: SharedServices) -> ActiveJob:
    return (ScoringJob if job.order.score else BackflowJob if job.order.to_cases else ActiveJob)(store, job, services)
