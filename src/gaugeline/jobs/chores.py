"""Jobs on traces: scoring production, and making cases. They have no runs, so one worker does each at its finish."""

import asyncio

from gaugeline.core.job import Job
from gaugeline.core.keys import KeyHider
from gaugeline.jobs.accepting import production_metrics
from gaugeline.jobs.desk import Desk
from gaugeline.jobs.parcel import reopened
from gaugeline.jobs.queueing import end
from gaugeline.pipelines.bench import Bench
from gaugeline.pipelines.production import ProductionScoring
from gaugeline.pipelines.sharing import SharedServices
from gaugeline.runner.progress import Watcher
from gaugeline.store import Store
from gaugeline.traces.backflow import flow_back


class ScoringDesk(Desk):
    def __init__(self, store: Store, job: Job, services: SharedServices) -> None:
        super().__init__(store, job, services)
        assert job.order.score
        with reopened(store, store.jobs.submitted(job.id)) as parcel:
            self._metrics = production_metrics(store, parcel, job.order.score)
        self._metrics.ready(services.budget)

    async def finish(self, stops: dict[str, str]) -> None:
        hide = KeyHider(self._metrics.suite.key_variables)
        bench = Bench(self.store, self.services, hide, Watcher(), passes=self.passes)
        scored = await ProductionScoring(self._metrics, bench, self.stop).score()
        await asyncio.to_thread(self.store.jobs.keep_result, self.job.id, scored.model_dump_json())
        await asyncio.to_thread(end, self.store, self.job, "failed" if scored.failure else "done", scored.failure)


class BackflowDesk(Desk):
    async def finish(self, stops: dict[str, str]) -> None:
        assert self.job.order.to_cases
        flowed = await asyncio.to_thread(flow_back, self.store, self.job.order.to_cases, author=self.job.by)
        await asyncio.to_thread(self.store.jobs.keep_result, self.job.id, flowed.model_dump_json())
        await asyncio.to_thread(end, self.store, self.job, "done")


def desk_for(store: Store, job: Job, services: SharedServices) -> Desk:
    return (ScoringDesk if job.order.score else BackflowDesk if job.order.to_cases else Desk)(store, job, services)
