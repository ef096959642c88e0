"""Fills a run's labelling queue with a random sample, disputed answers, and old answers that reveal label drift.

Each case has a fixed random number in its run, and the sample is the cases with the lowest. So a larger queue contains
the smaller one, and its sample is still a simple random sample.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from statistics import fmean
from typing import get_args

from gaugeline.core.jsonio import digest
from gaugeline.core.label import QueueItem, QueueReason, ScoreRef
from gaugeline.core.run import CaseRecord, PlannedCase, Run
from gaugeline.db.store import Store
from gaugeline.review.options import QueueOptions
from gaugeline.review.queries import QueueQueries
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.evidence import pair_cases

RECENT_RUNS = 200  # among which the other targets of the same batch are looked for
MIN_CONFIDENCE = 0.7  # A verdict with less stated confidence is disputed.
WEIGHTS: dict[QueueReason, float] = {
    "judges_disagree": 8,
    "regressed": 6,
    "unscored": 5,
    "low_confidence": 4,
    "repeats_differ": 3,
    "rule_disagrees": 2,
    "models_differ": 2,
    "low_score": 1,
}

Outcomes = dict[tuple[int, str], set[bool]]  # by slot and metric: the verdicts on its repeats
Disputes = dict[ScoreRef, list[QueueReason]]


def find_disputes(store: Store, run: Run, metrics: list[str], against: Run | None) -> Disputes:
    """Find the answers whose automatic verdict is in doubt: the most doubtful repeat of each case and metric."""
    before = _outcomes(store, run, [against] if against else [])
    batch = RunQueries.of(store).newest(RECENT_RUNS)
    others = _outcomes(store, run, (r for r in batch if r.created_at == run.created_at and r.id != run.id))
    found = {}
    for record in ResultQueries.of(store).records(run, range(run.cases)):
        for metric in set(metrics).intersection(record.metrics):
            repeats = [n for n, answer in record.answers.items() if n <= run.repeats and not answer.error]
            earlier, elsewhere = before.get((record.slot, metric)), others.get((record.slot, metric))
            reasons = {n: list(_dispute_reasons(run, record, n, metric, earlier, elsewhere)) for n in repeats}
            if any(reasons.values()):
                repeat = max(reasons, key=lambda n: priority(reasons[n]))
                found[ScoreRef(record.slot, repeat, metric)] = reasons[repeat]
    return found


def priority(reasons: Iterable[QueueReason]) -> float:
    return sum(WEIGHTS[why] for why in reasons)


def _dispute_reasons(
    run: Run, record: CaseRecord, repeat: int, metric: str, before: set[bool] | None, others: set[bool] | None
) -> Iterator[QueueReason]:
    scores = record.scores.get(repeat, {})
    if not (score := scores.get(metric)) or score.passed is None:
        yield "unscored"
        return
    evidence, opposite = score.evidence or {}, not score.passed
    rules = {each.passed for name, each in scores.items() if name not in run.judged} - {None}
    repeats = {each[metric].passed for n, each in record.scores.items() if n <= run.repeats and metric in each}
    confidence = evidence.get("confidence")
    signals: dict[QueueReason, object] = {
        "judges_disagree": evidence.get("disputed"),
        "regressed": opposite and before == {True},
        "low_confidence": isinstance(confidence, int | float) and confidence < MIN_CONFIDENCE,
        "repeats_differ": opposite in repeats,
        "rule_disagrees": metric in run.judged and rules and all(rules) == opposite,
        "models_differ": others and opposite in others,
        "low_score": opposite,
    }
    yield from (why for why, applies in signals.items() if applies)


def _outcomes(store: Store, run: Run, others: Iterable[Run]) -> Outcomes:
    """Collect other runs' verdicts by this run's slots, from scores with the same signatures."""
    found: Outcomes = defaultdict(set)
    for other in others:
        slots = pair_cases(store, other, run).slots
        for row in ResultQueries.of(store).score_rows(other, run.signatures):
            if row.slot in slots and row.passed is not None and row.repeat <= other.repeats:
                found[slots[row.slot], row.metric].add(row.passed)
    return found


class Population:
    """The answers of a run that can be labelled."""

    def __init__(self, store: Store, run: Run) -> None:
        self.plan = RunQueries.of(store).plan(run)
        self.repeats: defaultdict[int, list[int]] = defaultdict(list)  # by slot: those that have a scored answer
        for row in ResultQueries.of(store).answer_rows(run):
            if not row.error and row.repeat <= run.repeats:
                self.repeats[row.slot].append(row.repeat)
        self.cases = [case for case in self.plan if self.repeats[case.slot]]

    def item(self, slot: int, repeat: int, metric: str) -> QueueItem:
        case = self.plan[slot]
        return QueueItem(slot=slot, repeat=repeat, metric=metric, case_id=case.case_id, task=case.task, why=[])

    def overlap_probability(self, slots: set[int], within: set[int]) -> float:
        """Bound the probability that this many of `slots` are in `within`, if drawn at random in each task."""
        from scipy.special import bdtrc

        sizes, present = Counter(case.task for case in self.cases), Counter(self.plan[slot].task for slot in within)
        tasks = [self.plan[slot].task for slot in slots]
        share = fmean(min(present[task] / max(sizes[task], 1), 1) for task in tasks)
        return float(bdtrc(len(slots & within) - 1, len(slots), share))

    def set_probabilities(self, items: Iterable[QueueItem]) -> None:
        """Set the sampling probability of each random item.

        Each task and metric has a simple random sample of its cases, with one repeat of each.
        """
        drawn = [item for item in items if item.is_random]
        sizes = Counter((case.task, metric) for case in self.cases for metric in case.metrics)
        taken = Counter((item.task, item.metric) for item in drawn)
        for item in drawn:
            stratum = item.task, item.metric
            item.probability = min(taken[stratum] / (sizes[stratum] * len(self.repeats[item.slot])), 1)


def fill_queue(store: Store, run: Run, metrics: list[str], options: QueueOptions, against: Run | None) -> int:
    """Fill the run's queue up to the sizes in `options`, and return how many items were added."""
    population, disputes = Population(store, run), find_disputes(store, run, metrics, against)
    decided, old = LabelQueries.of(store).consensus(run), _recheck_candidates(store, run, metrics)
    tasks: defaultdict[str | None, list[PlannedCase]] = defaultdict(list)
    for case in population.cases:
        if not set(metrics).isdisjoint(case.metrics):
            tasks[case.task].append(case)
    with QueueQueries.of(store).transaction(run) as transaction:
        queue = _QueueBuilder(run, population, transaction.items())
        size_before = len(queue.items)
        for task, cases in tasks.items():
            disputed = {ref: why for ref, why in disputes.items() if population.plan[ref.slot].task == task}
            open_disputes = {ref: why for ref, why in disputed.items() if ref not in decided}
            # The sample's size must not depend on which cases it happens to contain.
            size = max(_ceil_share(options.random, options.per_task), options.per_task - len({p[:2] for p in disputed}))
            queue.add_random(cases, metrics, len(cases) if len(cases) <= options.per_task else size)
            queue.add_disputed(task, metrics, open_disputes, options.per_task)
        population.set_probabilities(queue.items.values())
        queue.add_rechecks(old, options.recheck)
        queue.assign_extra_reviewers(metrics, options.double, options.reviewers)
        transaction.put(queue.items.values())
    return len(queue.items) - size_before


class _QueueBuilder:
    """Adds items to a queue in memory."""

    def __init__(self, run: Run, population: Population, items: Iterable[QueueItem]) -> None:
        self._run = run
        self._population = population
        self.items = {item.key: item for item in items}

    def add_random(self, cases: list[PlannedCase], metrics: list[str], size: int) -> None:
        """Add a random sample of one task's cases. An existing sample never shrinks."""
        in_order = sorted(cases, key=lambda case: self._random_number("case", case.slot))
        for metric in metrics:
            stratum = cases[0].task, metric
            earlier = [i for i in self.items.values() if (i.task, i.metric) == stratum and "random" in i.why]
            count = max(len(earlier), sum(metric in case.metrics for case in in_order[:size]))
            for item in earlier:  # If the run has gained answers since, some of these leave the sample.
                item.why.remove("random")
                item.rank = item.probability = None
            for rank, case in enumerate([case for case in in_order if metric in case.metrics][:count]):
                repeats = self._population.repeats[case.slot]
                repeat = min(repeats, key=partial(self._random_number, "repeat", case.slot))
                item = self._add(ScoreRef(case.slot, repeat, metric), ["random"])
                # Reviewers get the sample in the order in which it was drawn, so that any prefix is random too.
                item.rank, item.position = rank, (rank + self._random_number("place", case.slot)) / count

    def add_disputed(self, task: str | None, metrics: list[str], disputes: Disputes, capacity: int) -> None:
        """Add the most disputed answers until the task has `capacity` answers."""
        own = [i for i in self.items.values() if i.task == task and i.metric in metrics and not i.source]
        answers = {item.score_ref[:2] for item in own}
        for ref in sorted(disputes, key=lambda ref: (-priority(disputes[ref]), self._random_number("doubt", *ref))):
            if ref[:2] in answers or len(answers) < capacity:
                answers.add(ref[:2])
                self._add(ref, disputes[ref])

    def add_rechecks(self, old: list[QueueItem], share: float) -> None:
        """Add labelled answers of earlier runs, up to a share of each metric's items."""
        sizes = Counter(item.metric for item in self.items.values() if not item.source)
        for metric, size in sizes.items():
            present = sum(item.metric == metric for item in self.items.values()) - size
            pool = [item for item in old if item.metric == metric and item.key not in self.items]
            pool.sort(key=lambda item: self._random_number("old", item.key))
            for item in pool[: max(_ceil_share(share, size) - present, 0)]:
                item.position = self._random_number("place", item.key)
                self.items[item.key] = item

    def assign_extra_reviewers(self, metrics: list[str], share: float, reviewers: int) -> None:
        """Send a share of each metric's items to several reviewers."""
        for metric in metrics:
            items = [item for item in self.items.values() if item.metric == metric]
            items.sort(key=lambda item: (item.reviewers == 1, self._random_number("shared", item.key)))
            for item in items[: _ceil_share(share, len(items))]:
                item.reviewers = max(item.reviewers, reviewers)

    def _add(self, score_ref: ScoreRef, reasons: list[QueueReason]) -> QueueItem:
        new = self._population.item(*score_ref)
        new.position = self._random_number("place", score_ref.slot)
        item = self.items.setdefault(new.key, new)
        item.why = [why for why in get_args(QueueReason) if why in (*item.why, *reasons)]
        return item

    def _random_number(self, *parts: object) -> float:
        """Return a fixed number from 0 to 1. It differs by run, so nobody can tune a prompt to the sample."""
        return int(digest([self._run.id, *parts])[:12], 16) / 16**12


def _ceil_share(share: float, size: int) -> int:
    return math.ceil(round(share * size, 6))


def _recheck_candidates(store: Store, run: Run, metrics: list[str]) -> list[QueueItem]:
    """Return an item for each distinct answer that has a consensus in an earlier run of the suite."""
    found = {}
    for earlier in filter(None, map(RunQueries.of(store).get, LabelQueries.of(store).labelled_runs(run.suite.name))):
        if earlier.created_at < run.created_at:
            for score_ref, verdict in LabelQueries.of(store).consensus(earlier, carried=False).items():
                if score_ref.metric in metrics:
                    label = verdict.labels[0]
                    ref = {**score_ref._asdict(), "case_id": label.case_id, "source": earlier.id}
                    found[label.answer, score_ref.metric] = QueueItem(**ref, why=["recheck"], was=verdict.passed)
    return list(found.values())
