"""The SQL of labelling queues. Labels themselves are read through `runs.queries.labels`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import delete, insert, select

from gaugeline.core.run import Run
from gaugeline.db.schema import review_holds, review_items, runs
from gaugeline.runs.queries.labels import LabelQueries, RunLabels


class Claim(NamedTuple):
    """A record that a reviewer has an item open, or has skipped it."""

    item: str  # its key
    reviewer: str  # the role and the name, as in "adjudicator ann"
    since: float
    skipped: bool


class QueueTransaction(RunLabels):
    """Reads and writes one run's labels, queue items and claims in one transaction."""

    def claims(self) -> list[Claim]:
        query = select(*(review_holds.c[name] for name in Claim._fields)).where(review_holds.c.run_key == self._key)
        return list(map(Claim._make, self._connection.execute(query)))

    def claim(self, claim: Claim) -> None:
        """Store a claim and release the reviewer's open item, since a reviewer has only one open at a time."""
        c = review_holds.c
        theirs = (c.run_key == self._key) & (c.reviewer == claim.reviewer)
        self._connection.execute(delete(review_holds).where(theirs, ~c.skipped | (c.item == claim.item)))
        self._connection.execute(insert(review_holds).values(run_key=self._key, **claim._asdict()))


class QueueQueries(LabelQueries):
    """Changes a run's queue, and finds the runs that have one."""

    @contextmanager
    def transaction(self, run: Run) -> Iterator[QueueTransaction]:
        """Open an exclusive transaction, so that what it reads stays true until it ends."""
        key = self._runs.key(run)
        with self._database.writing(exclusive=True) as connection:
            yield QueueTransaction(self._database, connection, key)

    def queued_runs(self, limit: int) -> list[str]:
        """Return the ids of the runs that have a queue, newest first."""
        has_queue = select(review_items.c.id).where(review_items.c.run_key == runs.c.key).exists()
        query = select(runs.c.id).where(runs.c.workspace == self._workspace, has_queue)
        return list(self._database.read(query.order_by(runs.c.created_at.desc()).limit(limit)).scalars())
