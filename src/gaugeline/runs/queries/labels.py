"""People's labels, and the queues that ask for them.

`settled(run)` is what people decided. Only a verdict with a `probability` belongs to the random sample.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select

from gaugeline.core.label import (
    Consensus,
    Label,
    QueueItem,
    ScoreRef,
    SplitVote,
    answer_digest,
    consensus_of,
    current_labels,
)
from gaugeline.core.run import Run
from gaugeline.db.database import Database
from gaugeline.db.schema import labels, plans, review_holds, review_items, runs
from gaugeline.db.store import Queries, Store
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries

# Of a random sample that is partly labelled, only a stretch from its start counts: one this long and this complete.
# Otherwise labels on answers that someone chose, and that happen to be in the sample too, would pass for random.
SHORTEST_STRETCH = 10
LEAST_LABELLED = 0.8
IDS_PER_QUERY = 500


class Hold(NamedTuple):
    item: str
    reviewer: str
    since: float
    skipped: bool


class RunLabels:
    """One run's labels and queue, on one connection."""

    def __init__(self, database: Database, connection: Connection, run_key: int) -> None:
        self._database = database
        self._connection = connection
        self._key = run_key

    def labels(self) -> list[Label]:
        """Oldest first, with those that were corrected or taken back."""
        query = select(labels.c.body).where(labels.c.run_key == self._key).order_by(labels.c.id)
        return [Label.model_validate_json(body) for body in self._connection.scalars(query)]

    def items(self, *, withdrawn_too: bool = False) -> list[QueueItem]:
        """One that was withdrawn is kept only so that an older archive does not bring it back."""
        query = select(review_items.c.body).where(review_items.c.run_key == self._key)
        found = map(QueueItem.model_validate_json, self._connection.scalars(query))
        wanted = (item for item in found if item.why or not item.withdrawn or withdrawn_too)
        return sorted(wanted, key=lambda item: (item.position, item.place))

    def add(self, new: Iterable[Label]) -> None:
        rows = ((self._key, label.id, label.model_dump_json()) for label in new)
        self._database.insert_rows(self._connection, self._database.insert(labels).on_conflict_do_nothing(), rows)

    def put(self, items: Iterable[QueueItem]) -> None:
        statement = self._database.insert(review_items)
        statement = statement.on_conflict_do_update(
            index_elements=list(review_items.primary_key), set_={"body": statement.excluded.body}
        )
        rows = ((self._key, item.key, item.model_dump_json()) for item in items)
        self._database.insert_rows(self._connection, statement, rows)

    def holds(self) -> list[Hold]:
        query = select(*(review_holds.c[name] for name in Hold._fields)).where(review_holds.c.run_key == self._key)
        return list(map(Hold._make, self._connection.execute(query)))

    def hold(self, hold: Hold) -> None:
        """A reviewer has one item open at a time."""
        c = review_holds.c
        theirs = (c.run_key == self._key) & (c.reviewer == hold.reviewer)
        self._connection.execute(delete(review_holds).where(theirs, ~c.skipped | (c.item == hold.item)))
        self._connection.execute(insert(review_holds).values(run_key=self._key, **hold._asdict()))


class LabelQueries(Queries):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._runs = RunQueries.of(store)
        self._results = ResultQueries.of(store)

    @contextmanager
    def changing(self, run: Run) -> Iterator[RunLabels]:
        """One transaction. Reviewers take turns, so what it reads stays true until it ends."""
        key = self._runs.key(run)
        with self._database.writing(exclusive=True) as connection:
            yield RunLabels(self._database, connection, key)

    def all(self, run: Run) -> list[Label]:
        with self._database.reading() as connection:
            return RunLabels(self._database, connection, self._runs.key(run)).labels()

    def queue(self, run: Run) -> list[QueueItem]:
        with self._database.reading() as connection:
            return RunLabels(self._database, connection, self._runs.key(run)).items()

    def labelled_runs(self, suite: str) -> list[str]:
        """The ids of a suite's runs that have labels, oldest first."""
        has_labels = select(labels.c.id).where(labels.c.run_key == runs.c.key).exists()
        query = select(runs.c.id).where(runs.c.workspace == self._workspace, runs.c.suite == suite, has_labels)
        with self._database.reading() as connection:
            return list(connection.scalars(query.order_by(runs.c.created_at)))

    def stamp(self, suite: str) -> str:
        """Changes with any label or queue of the suite's runs."""
        keys = select(runs.c.key).where(runs.c.workspace == self._workspace, runs.c.suite == suite)
        sizes = (
            select(func.count(), func.sum(func.length(table.c.body))).where(table.c.run_key.in_(keys))
            for table in (labels, review_items)
        )
        with self._database.reading() as connection:
            return " ".join(str(number) for query in sizes for number in connection.execute(query).one())

    def queued_runs(self, limit: int) -> list[str]:
        """The ids of runs that have a queue, newest first."""
        has_queue = select(review_items.c.id).where(review_items.c.run_key == runs.c.key).exists()
        query = select(runs.c.id).where(runs.c.workspace == self._workspace, has_queue)
        with self._database.reading() as connection:
            return list(connection.scalars(query.order_by(runs.c.created_at.desc()).limit(limit)))

    def slots(self, run: Run, case_ids: Iterable[str]) -> list[int]:
        """Of the cases with these ids, without reading the whole plan."""
        query, ids = select(plans.c.slot).where(plans.c.run_key == self._runs.key(run)), list(case_ids)
        with self._database.reading() as connection:
            pages = (ids[start : start + IDS_PER_QUERY] for start in range(0, len(ids), IDS_PER_QUERY))
            return sorted(slot for page in pages for slot in connection.scalars(query.where(plans.c.case_id.in_(page))))

    def settled(self, run: Run, *, carried: bool = True) -> dict[ScoreRef, Consensus]:
        """With `carried`, an answer that nobody labelled takes the verdict on an identical one in the same suite."""
        return self.verdicts(run, carried=carried)[0]

    def verdicts(
        self, run: Run, *, carried: bool = True
    ) -> tuple[dict[ScoreRef, Consensus], dict[ScoreRef, SplitVote]]:
        """The settled ones, and the rest of the random sample: without its hard answers it would be no sample."""
        own = {each[0].place: each for each in current_labels(self.all(run)).values() if not each[0].source}
        verdicts = (self._carried(run) if carried else {}) | {place: consensus_of(each) for place, each in own.items()}
        found, split = {place: verdict for place, verdict in verdicts.items() if verdict}, {}
        strata: defaultdict[tuple[str | None, str], list[QueueItem]] = defaultdict(list)
        for item in self.queue(run) if verdicts else ():
            if item.probability:
                strata[item.task, item.metric].append(item)
        for drawn in strata.values():
            counted = [item for item in _fair_part(drawn, own, verdicts) if item.place in verdicts]
            for item in counted:
                probability = (item.probability or 0) * len(counted) / len(drawn)
                if item.place in found:
                    found[item.place] = replace(found[item.place], probability=probability)
                else:
                    split[item.place] = SplitVote(fmean(bool(label.passed) for label in own[item.place]), probability)
        return found, split

    def _carried(self, run: Run) -> dict[ScoreRef, Consensus]:
        known: dict[tuple[str, str], Consensus] = {}  # by metric and digest; the newest verdict wins
        for other in filter(None, map(self._runs.get, self.labelled_runs(run.suite.name))):
            for verdict in filter(None, map(consensus_of, current_labels(self.all(other)).values())):
                last = verdict.labels[-1]
                held = known.get((last.metric, last.answer))
                if not last.source and (held is None or held.labels[-1].id < last.id):
                    known[last.metric, last.answer] = replace(verdict, carried_from=other.id)
        if not known:
            return {}
        wanted = {(verdict.labels[-1].case_id, metric) for (metric, _), verdict in known.items()}
        found = {}
        for record in self._results.records(run, self.slots(run, {case_id for case_id, _ in wanted}), {}):
            for metric in (name for name in record.metrics if (record.case.id, name) in wanted):
                for repeat, answer in record.answers.items():
                    same = known.get((metric, answer_digest(run, record.case, answer, metric)))
                    if same and not answer.error:
                        found[ScoreRef(record.slot, repeat, metric)] = same
        return found


def _fair_part(drawn: list[QueueItem], labelled: Container[ScoreRef], carried: Container[ScoreRef]) -> list[QueueItem]:
    """A carried label was there before anyone began, so it says nothing of how far they have got."""
    in_order = sorted((item for item in drawn if "random_file" not in item.why), key=lambda item: item.rank or 0)
    asked = done = end = 0
    for length, item in enumerate(in_order, 1):
        asked += item.place in labelled or item.place not in carried
        done += item.place in labelled
        if length >= min(SHORTEST_STRETCH, len(in_order)) and done >= LEAST_LABELLED * asked:
            end = length
    return in_order[:end] + [item for item in drawn if "random_file" in item.why]
