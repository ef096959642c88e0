"""The answers of a run that can be labelled, and the chance that a random sample holds each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import get_args

from pydantic import Field

from gaugeline.core.jsonio import digest
from gaugeline.core.label import QueueItem, QueueReason, ScoreRef
from gaugeline.core.options import Options
from gaugeline.core.run import CaseRecord, PlannedCase, Run
from gaugeline.db.store import Store
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.evidence import pair_cases

RECENT_RUNS = 200  # among which the other targets of the same batch are looked for
SURE = 0.7  # a judge's own confidence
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


def disputes(store: Store, run: Run, metrics: list[str], against: Run | None) -> dict[ScoreRef, list[QueueReason]]:
    """Of each case and metric, the repeat that is most in doubt."""
    before = _outcomes(store, run, [against] if against else [])
    batch = RunQueries.of(store).newest(RECENT_RUNS)
    others = _outcomes(store, run, (r for r in batch if r.created_at == run.created_at and r.id != run.id))
    found = {}
    for record in ResultQueries.of(store).records(run, range(run.cases)):
        for metric in set(metrics).intersection(record.metrics):
            repeats = [n for n, answer in record.answers.items() if n <= run.repeats and not answer.error]
            key = record.slot, metric
            doubts = {n: list(_doubts(run, record, n, metric, before.get(key), others.get(key))) for n in repeats}
            if any(doubts.values()):
                repeat = max(doubts, key=lambda n: weight(doubts[n]))
                found[ScoreRef(record.slot, repeat, metric)] = doubts[repeat]
    return found


def weight(reasons: Iterable[QueueReason]) -> float:
    return sum(WEIGHTS[why] for why in reasons)


def _doubts(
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
    signs: dict[QueueReason, object] = {
        "judges_disagree": evidence.get("disputed"),
        "regressed": opposite and before == {True},
        "low_confidence": isinstance(confidence, int | float) and confidence < SURE,
        "repeats_differ": opposite in repeats,
        "rule_disagrees": metric in run.judged and rules and all(rules) == opposite,
        "models_differ": others and opposite in others,
        "low_score": opposite,
    }
    yield from (why for why, holds in signs.items() if holds)


def _outcomes(store: Store, run: Run, others: Iterable[Run]) -> Outcomes:
    """By this run's slots, and only of scores with its signatures."""
    found: Outcomes = defaultdict(set)
    for other in others:
        slots = pair_cases(store, other, run).slots
        for row in ResultQueries.of(store).score_rows(other, run.signatures):
            if row.slot in slots and row.passed is not None and row.repeat <= other.repeats:
                found[slots[row.slot], row.metric].add(row.passed)
    return found


class Population:
    def __init__(self, store: Store, run: Run) -> None:
        self.plan = RunQueries.of(store).plan(run)
        self.repeats: defaultdict[int, list[int]] = defaultdict(list)  # by slot: those with an answer that is scored
        for row in ResultQueries.of(store).answer_rows(run):
            if not row.error and row.repeat <= run.repeats:
                self.repeats[row.slot].append(row.repeat)
        self.cases = [case for case in self.plan if self.repeats[case.slot]]

    def item(self, slot: int, repeat: int, metric: str) -> QueueItem:
        case = self.plan[slot]
        return QueueItem(slot=slot, repeat=repeat, metric=metric, case_id=case.case_id, task=case.task, why=[])

    def chance_of(self, slots: set[int], within: set[int]) -> float:
        """At most how likely as many of these cases would be `within`, had they been drawn at random in each task."""
        from scipy.special import bdtrc

        sizes, held = Counter(case.task for case in self.cases), Counter(self.plan[slot].task for slot in within)
        tasks = [self.plan[slot].task for slot in slots]
        share = fmean(min(held[task] / max(sizes[task], 1), 1) for task in tasks)
        return float(bdtrc(len(slots & within) - 1, len(slots), share))

    def weigh(self, items: Iterable[QueueItem]) -> None:
        """Each task and metric has a simple random sample of its cases, with one repeat of each."""
        drawn = [item for item in items if item.is_random]
        sizes = Counter((case.task, metric) for case in self.cases for metric in case.metrics)
        taken = Counter((item.task, item.metric) for item in drawn)
        for item in drawn:
            stratum = item.task, item.metric
            item.probability = min(taken[stratum] / (sizes[stratum] * len(self.repeats[item.slot])), 1)


class Sizes(Options):
    per_task: int = Field(default=100, ge=1, le=10_000)
    random: float = Field(default=0.5, ge=0, le=1)
    double: float = Field(default=0.1, ge=0, le=1)
    reviewers: int = Field(default=2, ge=2, le=20)
    recheck: float = Field(default=0.1, ge=0, le=1)


def draw(store: Store, run: Run, metrics: list[str], sizes: Sizes, against: Run | None) -> int:
    """Fills the queue up to these sizes, and tells how many items it gained."""
    population, doubts = Population(store, run), disputes(store, run, metrics, against)
    decided, old = LabelQueries.of(store).settled(run), _old_answers(store, run, metrics)
    tasks: defaultdict[str | None, list[PlannedCase]] = defaultdict(list)
    for case in population.cases:
        if not set(metrics).isdisjoint(case.metrics):
            tasks[case.task].append(case)
    with LabelQueries.of(store).changing(run) as ledger:
        queue = _Queue(run, population, ledger.items())
        had = len(queue.items)
        for task, cases in tasks.items():
            disputed = {place: why for place, why in doubts.items() if population.plan[place.slot].task == task}
            open_disputes = {place: why for place, why in disputed.items() if place not in decided}
            # The sample's size must not depend on which cases it happens to hold.
            size = max(_share(sizes.random, sizes.per_task), sizes.per_task - len({p[:2] for p in disputed}))
            queue.sample(cases, metrics, len(cases) if len(cases) <= sizes.per_task else size)
            queue.add_disputed(task, metrics, open_disputes, sizes.per_task)
        population.weigh(queue.items.values())
        queue.add_old(old, sizes.recheck)
        queue.share_out(metrics, sizes.double, sizes.reviewers)
        ledger.put(queue.items.values())
    return len(queue.items) - had


class _Queue:
    def __init__(self, run: Run, population: Population, items: Iterable[QueueItem]) -> None:
        self._run = run
        self._population = population
        self.items = {item.key: item for item in items}

    def sample(self, cases: list[PlannedCase], metrics: list[str], size: int) -> None:
        """Of one task."""
        in_order = sorted(cases, key=lambda case: self._lot("case", case.slot))
        for metric in metrics:
            stratum = cases[0].task, metric
            earlier = [i for i in self.items.values() if (i.task, i.metric) == stratum and "random" in i.why]
            count = max(len(earlier), sum(metric in case.metrics for case in in_order[:size]))
            for item in earlier:  # if the run has gained answers since, some of these lose their place
                item.why.remove("random")
                item.rank = item.probability = None
            for rank, case in enumerate([case for case in in_order if metric in case.metrics][:count]):
                repeat = min(self._population.repeats[case.slot], key=lambda n: self._lot("repeat", case.slot, n))
                item = self._add(ScoreRef(case.slot, repeat, metric), ["random"])
                # Reviewers meet the sample in the order of its draw, so that any stretch from its start is random too.
                item.rank, item.position = rank, (rank + self._lot("place", case.slot)) / count

    def add_disputed(
        self, task: str | None, metrics: list[str], doubts: dict[ScoreRef, list[QueueReason]], room: int
    ) -> None:
        own = [i for i in self.items.values() if i.task == task and i.metric in metrics and not i.source]
        answers = {item.place[:2] for item in own}
        for place in sorted(doubts, key=lambda place: (-weight(doubts[place]), self._lot("doubt", *place))):
            if place[:2] in answers or len(answers) < room:
                answers.add(place[:2])
                self._add(place, doubts[place])

    def add_old(self, old: list[QueueItem], share: float) -> None:
        sizes = Counter(item.metric for item in self.items.values() if not item.source)
        for metric, size in sizes.items():
            held = sum(item.metric == metric for item in self.items.values()) - size
            pool = [item for item in old if item.metric == metric and item.key not in self.items]
            for item in sorted(pool, key=lambda item: self._lot("old", item.key))[: max(_share(share, size) - held, 0)]:
                item.position = self._lot("place", item.key)
                self.items[item.key] = item

    def share_out(self, metrics: list[str], share: float, reviewers: int) -> None:
        for metric in metrics:
            items = [item for item in self.items.values() if item.metric == metric]
            items.sort(key=lambda item: (item.reviewers == 1, self._lot("shared", item.key)))
            for item in items[: _share(share, len(items))]:
                item.reviewers = max(item.reviewers, reviewers)

    def _add(self, workspace: ScoreRef, reasons: list[QueueReason]) -> QueueItem:
        new = self._population.item(*workspace)
        new.position = self._lot("place", workspace.slot)
        item = self.items.setdefault(new.key, new)
        item.why = [why for why in get_args(QueueReason) if why in (*item.why, *reasons)]
        return item

    def _lot(self, *what: object) -> float:
        """From 0 to 1. Each run has its own, so that nobody can tune a prompt to the sample."""
        return int(digest([self._run.id, *what])[:12], 16) / 16**12


def _share(share: float, size: int) -> int:
    return math.ceil(round(share * size, 6))


def _old_answers(store: Store, run: Run, metrics: list[str]) -> list[QueueItem]:
    found = {}
    for earlier in filter(None, map(RunQueries.of(store).get, LabelQueries.of(store).labelled_runs(run.suite.name))):
        if earlier.created_at < run.created_at:
            for place, verdict in LabelQueries.of(store).settled(earlier, carried=False).items():
                if place.metric in metrics:
                    label = verdict.labels[0]
                    about = {**place._asdict(), "case_id": label.case_id, "source": earlier.id}
                    found[label.answer, place.metric] = QueueItem(**about, why=["recheck"], was=verdict.passed)
    return list(found.values())
