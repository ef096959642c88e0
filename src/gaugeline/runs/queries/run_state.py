"""Counts of what a run holds, which tell whether it has changed since a verdict."""

from collections.abc import Collection

from sqlalchemy import func, select

from gaugeline.core.run import Run, Signatures
from gaugeline.db.schema import answers, run_changes, runs, scores
from gaugeline.db.store import Store
from gaugeline.runs.queries.runs import RunQueries


def write_counts(store: Store, run_ids: Collection[str]) -> dict[str, str]:
    """A text for each run that the store has. Any write of its answers or scores changes it, as does a new import."""
    query = select(runs.c.id, runs.c.key, run_changes.c.changes).select_from(runs.outerjoin(run_changes))
    with store.database.reading() as connection:
        rows = connection.execute(query.where(runs.c.workspace == store.workspace, runs.c.id.in_(run_ids)))
        return {run_id: f"{key}:{changes}" for run_id, key, changes in rows}


def count_results(store: Store, run: Run, signatures: Signatures) -> tuple[int, int, int]:
    """How many answers the run has, how many of them are no errors, and how many scores under these signatures."""
    key = RunQueries.of(store).key(run)
    signed = (scores.c.signature + " " + scores.c.metric).in_([f"{each} {name}" for name, each in signatures.items()])
    with store.database.reading() as connection:
        asked = select(func.count(), func.count(answers.c.error)).where(answers.c.run_key == key)
        total, errors = connection.execute(asked).one()
        scored = connection.execute(select(func.count(scores.c.value)).where(scores.c.run_key == key, signed))
        return total, total - errors, scored.scalar_one()
