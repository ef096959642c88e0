"""Reads the human labels that verdicts need, and stores those that archives bring.

`LabelQueries.consensus` returns what reviewers decided. Only an entry with a `probability` belongs to the random
sample. The labelling queue's own SQL is in `review.queries`.
"""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import replace
from statistics import fmean

from sqlalchemy import Connection, func, select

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
from gaugeline.db.schema import labels, plans, review_items, runs
from gaugeline.db.store import Queries, Store
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries

# In a partly labelled random sample, only a prefix counts, and only if it is this long and this complete. Otherwise
# labels on answers that someone chose, and that happen to be in the sample too, would be taken for random ones.
MIN_PREFIX_LENGTH = 10
MIN_LABELLED_SHARE = 0.8
IDS_PER_QUERY = 500


class RunLabels:
    """Reads and writes one run's labels and queue items on a given connection."""

    def __init__(self, database: Database, connection: Connection, run_key: int) -> None:
        self._database = database
        self._connection = connection
        self._key = run_key

    def labels(self) -> list[Label]:
        """Return all labels, oldest first, including superseded and withdrawn ones."""
        query = select(labels.c.body).where(labels.c.run_key == self._key).order_by(labels.c.id)
        return [Label.model_validate_json(body) for body in self._connection.scalars(query)]

    def items(self, *, include_withdrawn: bool = False) -> list[QueueItem]:
        """Return the queue in order. Withdrawn items are stored only so that an older archive cannot restore them."""
        query = select(review_items.c.body).where(review_items.c.run_key == self._key)
        found = map(QueueItem.model_validate_json, self._connection.scalars(query))
        wanted = (item for item in found if item.why or not item.withdrawn or include_withdrawn)
        return sorted(wanted, key=lambda item: (item.position, item.score_ref))

    def add(self, new: Iterable[Label]) -> None:
        """Insert labels, skipping those that are already stored."""
        rows = ((self._key, label.id, label.model_dump_json()) for label in new)
        self._database.insert_rows(self._connection, self._database.insert(labels).on_conflict_do_nothing(), rows)

    def put(self, items: Iterable[QueueItem]) -> None:
        """Insert or replace queue items."""
        statement = self._database.insert(review_items)
        statement = statement.on_conflict_do_update(
            index_elements=list(review_items.primary_key), set_={"body": statement.excluded.body}
        )
        rows = ((self._key, item.key, item.model_dump_json()) for item in items)
        self._database.insert_rows(self._connection, statement, rows)


class LabelQueries(Queries):
    """Reads the labels and queues of a workspace's runs."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._runs = RunQueries.of(store)
        self._results = ResultQueries.of(store)

    def all(self, run: Run) -> list[Label]:
        with self._database.reading() as connection:
            return RunLabels(self._database, connection, self._runs.key(run)).labels()

    def queue(self, run: Run) -> list[QueueItem]:
        with self._database.reading() as connection:
            return RunLabels(self._database, connection, self._runs.key(run)).items()

    def labelled_runs(self, suite: str) -> list[str]:
        """Return the ids of a suite's runs that have labels, oldest first."""
        has_labels = select(labels.c.id).where(labels.c.run_key == runs.c.key).exists()
        query = select(runs.c.id).where(runs.c.workspace == self._workspace, runs.c.suite == suite, has_labels)
        return list(self._database.read(query.order_by(runs.c.created_at)).scalars())

    def cache_key(self, suite: str) -> str:
        """Return a text that changes whenever a label or a queue of one of the suite's runs changes."""
        keys = select(runs.c.key).where(runs.c.workspace == self._workspace, runs.c.suite == suite)
        sizes = (
            select(func.count(), func.sum(func.length(table.c.body))).where(table.c.run_key.in_(keys))
            for table in (labels, review_items)
        )
        return " ".join(str(number) for query in sizes for number in self._database.read(query).one())

    def slots(self, run: Run, case_ids: Iterable[str]) -> list[int]:
        """Return the slots of the cases with these ids, without reading the whole plan."""
        query, ids = select(plans.c.slot).where(plans.c.run_key == self._runs.key(run)), list(case_ids)
        with self._database.reading() as connection:
            pages = (ids[start : start + IDS_PER_QUERY] for start in range(0, len(ids), IDS_PER_QUERY))
            return sorted(slot for page in pages for slot in connection.scalars(query.where(plans.c.case_id.in_(page))))

    def consensus(self, run: Run, *, carried: bool = True) -> dict[ScoreRef, Consensus]:
        """Return the reviewers' verdicts on a run's answers.

        With `carried`, an unlabelled answer inherits the verdict on an identical answer in the same suite.
        """
        return self.consensus_and_splits(run, carried=carried)[0]

    def consensus_and_splits(
        self, run: Run, *, carried: bool = True
    ) -> tuple[dict[ScoreRef, Consensus], dict[ScoreRef, SplitVote]]:
        """Return the verdicts, and the sample's split votes. Omitting those hard answers would bias the sample."""
        own = {each[0].score_ref: each for each in current_labels(self.all(run)).values() if not each[0].source}
        verdicts: dict[ScoreRef, Consensus | None] = {**self._carried_over(run)} if carried else {}
        verdicts |= {score_ref: consensus_of(each) for score_ref, each in own.items()}
        found, split = {score_ref: verdict for score_ref, verdict in verdicts.items() if verdict}, {}
        strata: defaultdict[tuple[str | None, str], list[QueueItem]] = defaultdict(list)
        for item in self.queue(run) if verdicts else ():
            if item.probability:
                strata[item.task, item.metric].append(item)
        for drawn in strata.values():
            counted = [item for item in _unbiased_items(drawn, own, verdicts) if item.score_ref in verdicts]
            for item in counted:
                probability = (item.probability or 0) * len(counted) / len(drawn)
                if item.score_ref in found:
                    found[item.score_ref] = replace(found[item.score_ref], probability=probability)
                else:
                    share = fmean(bool(label.passed) for label in own[item.score_ref])
                    split[item.score_ref] = SplitVote(share, probability)
        return found, split

    def _carried_over(self, run: Run) -> dict[ScoreRef, Consensus]:
        """Return the verdicts that the run's answers inherit from identical answers in the suite's runs."""
        known: dict[tuple[str, str], Consensus] = {}  # by metric and digest; the newest verdict wins
        for other in filter(None, map(self._runs.get, self.labelled_runs(run.suite.name))):
            for verdict in filter(None, map(consensus_of, current_labels(self.all(other)).values())):
                last = verdict.labels[-1]
                previous = known.get((last.metric, last.answer))
                if not last.source and (previous is None or previous.labels[-1].id < last.id):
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


def _unbiased_items(
    drawn: list[QueueItem], labelled: Container[ScoreRef], carried: Container[ScoreRef]
) -> list[QueueItem]:
    """Return the part of a stratum's random sample whose labels can be treated as random.

    A carried-over label existed before labelling began, so it says nothing about how far reviewers have got.
    """
    in_order = sorted((item for item in drawn if "random_file" not in item.why), key=lambda item: item.rank or 0)
    needed = done = end = 0
    for length, item in enumerate(in_order, 1):
        needed += item.score_ref in labelled or item.score_ref not in carried
        done += item.score_ref in labelled
        if length >= min(MIN_PREFIX_LENGTH, len(in_order)) and done >= MIN_LABELLED_SHARE * needed:
            end = length
    return in_order[:end] + [item for item in drawn if "random_file" in item.why]
