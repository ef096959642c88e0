"""A job's `--max-cost`, which holds across all workers. The job's own row keeps the account."""

import asyncio
from functools import partial
from time import monotonic

from gaugeline.db.outages import retry_on_outage
from gaugeline.db.store import Store
from gaugeline.jobs.models import Job
from gaugeline.jobs.queries import JobQueries
from gaugeline.targets.budget import Budget, Spending

LOOK_SECONDS = 0.1
UNSETTLED_SECONDS = 180  # calls that are in flight for so long were a dead worker's, and count as paid


class SharedBudget(Budget):
    def __init__(self, store: Store, job: Job) -> None:
        super().__init__(job.order.max_cost)
        self._store, self._job = store, job
        self._turn = asyncio.Lock()
        self._settling: set[asyncio.Future[Job]] = set()

    async def reserve(self, likely: Spending) -> None:
        async with self._turn:
            seen, since = None, monotonic()
            while refused := await asyncio.to_thread(retry_on_outage, partial(self._take, likely.cost)):
                if seen != (refused.spent, refused.held):
                    seen, since = (refused.spent, refused.held), monotonic()
                self.spent = Spending(refused.spent + refused.held * (monotonic() - since > UNSETTLED_SECONDS))
                self._raise_if_spent()
                await asyncio.sleep(LOOK_SECONDS)

    def charge(self, held: Spending, used: Spending) -> None:
        booking = asyncio.ensure_future(asyncio.to_thread(retry_on_outage, partial(self._pay, held.cost, used.cost)))
        self._settling.add(booking)
        booking.add_done_callback(self._settling.discard)

    def _take(self, cost: float) -> Job | None:
        """Gives the account if it has no room."""
        with JobQueries.of(self._store).changing(self._job.id) as job:
            if self._reached(Spending(job.spent + job.held)):
                return job
            job.held += cost * (job.attempt == self._job.attempt)
            return None

    def _pay(self, held: float, used: float) -> Job:
        with JobQueries.of(self._store).changing(self._job.id) as job:
            if job.attempt == self._job.attempt:
                job.held, job.spent = round(job.held - held, 12), job.spent + used
            return job
