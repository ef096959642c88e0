"""The answers of a run that can be labelled, and the chance that a random sample holds each."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean

from gaugeline.core.label import QueueItem
from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries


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
