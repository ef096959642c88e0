"""A run as numbers: all that figures and verdicts are made from. Rows are slots. Nothing here needs a store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gaugeline.core.run import PlannedCase
from gaugeline.core.suite import Suite
from gaugeline.lib.stats.estimates import Floats, Ints, Mask
from gaugeline.lib.stats.sequential import schedule

CONFIRMED_AFTER = 3  # answers to a case, before its failure counts for `max_failed` and `max_regressed`
NO_REASON = "other"  # of a failing label that names none
USAGE_FIELDS = ("latency_ms", "input_tokens", "output_tokens", "cost")
USAGE_FLAGS = ("retried", "timed_out", "truncated", "reused")  # meters that read 1 or 0


class Layout:
    """The cases of a run: their tasks, units and metrics, and the weights of these."""

    def __init__(self, suite: Suite, plan: Sequence[PlannedCase], metrics: Sequence[str]) -> None:
        self.suite = suite
        self.metrics = list(metrics)
        self.ids = [case.case_id for case in plan]
        others = {case.task for case in plan}.difference(suite.task_tree)
        self.tasks: list[str | None] = [*suite.task_tree, *sorted(others, key=lambda name: name or "")]
        numbers = {name: number for number, name in enumerate(self.tasks)}
        self.task: Ints = np.array([numbers[case.task] for case in plan], dtype=np.intp)
        self.unit = _sampling_units(plan)
        self.groups: dict[str, dict[str, Ints]] = {}  # the cases of each value, for the fields that were read so far
        self.kinds: list[str] = []  # the fields in `groups` that the safeguards watch
        self.datasets: list[str] = []  # their names, once the safeguards need them
        self.dataset: Ints = np.array([case.dataset for case in plan], dtype=np.intp)
        self.listed: Ints = np.lexsort((np.array([case.position for case in plan]), self.dataset))

        sets: dict[tuple[str, ...], int] = {}
        set_of_case = [sets.setdefault(case.metrics, len(sets)) for case in plan]
        holds = np.array([[name in each for name in metrics] for each in sets], dtype=bool)
        self.applies: Mask = holds.reshape(len(sets), len(metrics))[set_of_case]

        weights = [[each.get(name, 0) for name in metrics] for each in map(suite.metric_weights, self.tasks)]
        self.metric_weights: Floats = np.array(weights, dtype=float).reshape(len(self.tasks), len(metrics))
        tree = [task.weight for task in suite.task_tree.values()]
        self.task_weights: Floats | None = np.array(tree + [0] * len(others), dtype=float) if tree else None

    @property
    def everything(self) -> Ints:
        return np.arange(len(self.ids))

    def applying(self, rows: Ints, metric: int) -> Ints:
        held: Ints = rows[self.applies[rows, metric]]
        return held

    @cached_property
    def task_rows(self) -> dict[str, Ints]:
        """The cases of each task that has a name."""
        ends = np.bincount(self.task, minlength=len(self.tasks)).cumsum()
        groups = np.split(np.argsort(self.task, kind="stable"), ends)
        return {name: rows for name, rows in zip(self.tasks, groups, strict=False) if name is not None}


def _sampling_units(plan: Sequence[PlannedCase]) -> Ints:
    """A number for each case, which it shares with its variants and theirs. The parent need not be in the run."""
    parents = {(case.dataset, case.case_id): (case.dataset, case.parent) for case in plan if case.parent}
    if not parents:
        return np.arange(len(plan))
    # Of a parent that two datasets hold, the run has only the first copy.
    held, first = {(case.dataset, case.case_id) for case in plan}, {case.case_id: case.dataset for case in plan}
    parents = {key: own if own in held else (first.get(own[1], own[0]), own[1]) for key, own in parents.items()}
    numbers: dict[tuple[int, str], int] = {}
    for case in plan:
        key, line = (case.dataset, case.case_id), set()
        while key not in numbers and key not in line:
            line.add(key)
            key = parents.get(key, key)
        numbers |= dict.fromkeys(line, numbers.get(key, case.slot))
    return np.array([numbers[case.dataset, case.case_id] for case in plan], dtype=np.intp)


@dataclass
class ScoreCounts:
    """The `counts` of one metric's scores, an entry for each count. Amounts are averaged over a case's repeats."""

    names: list[str]
    row: Ints
    repeat: Ints
    name: Ints
    amount: Floats


@dataclass
class LabelArrays:
    """People's verdicts, by case, metric and repeat."""

    passed: Floats  # 1 or 0 once settled; between, for a random one that is not; NaN without a label
    probability: Floats  # of being in the random sample; NaN for a label that is not in it
    reasons: dict[tuple[int, int, int], str] = field(default_factory=dict)  # of those that fail


@dataclass
class Observations:
    """What a run's answers and scores came to. Past `repeats`, answers only confirm a failure."""

    repeats: int
    values: Floats  # by case, metric and repeat; NaN without a score
    failed: Mask  # likewise
    reasons: NDArray[np.int32]  # likewise: where it failed, an index into `reason_codes`
    asked: Mask  # by case and repeat
    answered: Mask  # likewise: asked, and no error
    meters: dict[str, Floats]  # likewise, within `repeats`, for `METERS` and `FLAGS`; NaN where unknown
    reason_codes: list[str] = field(default_factory=list)
    tallies: dict[str, ScoreCounts] = field(default_factory=dict)
    currency: str | None = None
    models: list[str] = field(default_factory=list)  # the versions that the service reported
    supposed: Mask | None = None  # by case, metric and repeat: the scores that `at_worst` filled in
    due: Ints | None = None  # of a run that may stop early, by case and repeat: the look that first sees the answer
    labels: Callable[[], LabelArrays | None] = field(default=lambda: None)  # read when they are first needed

    @classmethod
    def blank(cls, layout: Layout, repeats: int) -> "Observations":
        cases, metrics = layout.applies.shape
        shape = (cases, metrics, max(repeats, CONFIRMED_AFTER))
        return cls(
            repeats,
            values=np.full(shape, np.nan),
            failed=np.zeros(shape, dtype=bool),
            reasons=np.zeros(shape, dtype=np.int32),
            asked=np.zeros(shape[::2], dtype=bool),
            answered=np.zeros(shape[::2], dtype=bool),
            meters={name: np.full((cases, repeats), np.nan) for name in (*USAGE_FIELDS, *USAGE_FLAGS)},
        )

    @cached_property
    def scored(self) -> Mask:
        """By case, metric and repeat, within `repeats`."""
        return ~np.isnan(self.values[:, :, : self.repeats])

    @cached_property
    def means(self) -> Floats:
        """By case and metric."""
        return mean_of_known(self.values[:, :, : self.repeats])

    @cached_property
    def unasked(self) -> Mask:
        """By case and repeat: the answers that stopping early spared. They are no errors."""
        return ~self.asked[:, : self.repeats] & (self.due is not None)

    @cached_property
    def reviewed(self) -> "Observations":
        """With people's verdicts in place of the scorers'. Only for counting cases: labels are picked, so no mean."""
        if (labels := self.labels()) is None:
            return self
        said = np.isin(labels.passed, (0, 1)) & self.answered[:, None]
        codes = {code: number for number, code in enumerate(self.reason_codes)}
        reasons = self.reasons.copy()
        for place, code in labels.reasons.items():
            if code != NO_REASON or not self.failed[place]:
                reasons[place] = codes.setdefault(code, len(codes))
        values, failed = np.where(said, labels.passed, self.values), np.where(said, labels.passed == 0, self.failed)
        return replace(self, values=values, failed=failed, reasons=reasons, reason_codes=list(codes))

    def as_sample(self, layout: Layout) -> "Observations":
        return replace(self, due=schedule(layout.unit, self.repeats))

    def last_look(self, rows: Ints) -> int:
        """The last for which these cases have all their answers. Some must be unasked."""
        assert self.due is not None
        return int(self.due[rows][self.unasked[rows]].min()) - 1

    def fair(self, rows: Ints) -> "Observations":
        """What figures over `rows` may use. Answers past their last whole look were picked, and would bias them."""
        if self.due is None or not self.unasked[rows].any():
            return self
        look = self.last_look(rows)
        if look not in self._at_look:
            kept = self.due <= look
            self._at_look[look] = self.only(kept) if (self.asked[:, : self.repeats] & ~kept).any() else self
        return self._at_look[look]

    @cached_property
    def _at_look(self) -> dict[int, "Observations"]:
        return {}

    def only(self, kept: Mask) -> "Observations":
        """As if no other answers had been asked. `kept` is by case and repeat."""
        wide = np.zeros_like(self.asked)
        wide[:, : self.repeats] = kept
        tallies = {}
        for metric, each in self.tallies.items():
            held = kept[each.row, each.repeat]
            row, counted = each.row[held], np.zeros_like(kept)
            counted[each.row, each.repeat] = True
            amount = each.amount[held] * counted.sum(axis=1)[row] / (counted & kept).sum(axis=1)[row]
            tallies[metric] = ScoreCounts(each.names, row, each.repeat[held], each.name[held], amount)
        return replace(
            self,
            values=np.where(wide[:, None], self.values, np.nan),
            failed=self.failed & wide[:, None],
            asked=self.asked & wide,
            answered=self.answered & wide,
            meters={name: np.where(kept, meter, np.nan) for name, meter in self.meters.items()},
            tallies=tallies,
            supposed=None if self.supposed is None else self.supposed & kept[:, None],
        )

    def gaps(self, layout: Layout) -> Mask:
        """By case, metric and repeat: the scores that should be there and are not."""
        return layout.applies[:, :, None] & ~self.scored & ~self.unasked[:, None]

    def at_worst(self, layout: Layout) -> "Observations":
        """Every missing score fails, and every missing answer is as slow and as dear as the worst that was seen."""
        gaps = self.gaps(layout)
        values, failed = self.values.copy(), self.failed.copy()
        values[:, :, : self.repeats][gaps] = 0
        failed[:, :, : self.repeats][gaps] = True
        answered = self.answered[:, : self.repeats] | self.unasked
        asked = self.asked[:, : self.repeats] | self.unasked  # a failed call has flags of its own
        meters = {
            name: np.where(asked if name in USAGE_FLAGS else answered, meter, np.fmax.reduce(meter, axis=None))
            for name, meter in self.meters.items()
        }
        return replace(self, values=values, failed=failed, meters=meters, supposed=gaps)

    def standing(self, applies: Mask, *, confirmed: bool = False) -> tuple[Mask, Mask]:
        """The cases that pass in every repeat, and those that fail in every repeat, by the metrics in `applies`."""
        passes, fails = self.outcomes(applies, confirmed=confirmed)
        return (passes > 0) & (fails == 0), (fails > 0) & (passes == 0)

    def outcomes(self, applies: Mask, *, confirmed: bool = False) -> tuple[Ints, Ints]:
        """By case: how many answers pass, and how many fail.

        An answer fails if any metric does. One that has not failed but lacks a score counts for neither side.
        """
        last = None if confirmed else self.repeats
        wanted = applies[:, :, None]
        fails = any_per_case(self.failed[:, :, :last] & wanted)
        whole = ~any_per_case(np.isnan(self.values[:, :, :last]) & wanted)
        return (whole & ~fails).sum(axis=1) * any_per_case(applies), fails.sum(axis=1)

    def reason(self, row: int, metric: int) -> str:
        """Of the first repeat that failed."""
        return self.reason_codes[int(self.reasons[row, metric, self.failed[row, metric].argmax()])]


def any_per_case(mask: Mask) -> Mask:
    """Over the second axis."""
    return np.asarray(mask.any(axis=1))


def any_repeat(mask: Mask) -> Mask:
    """By case and metric, from a mask by case, metric and answer."""
    return np.asarray(mask.any(axis=2))


def mean_of_known(values: Floats) -> Floats:
    """Over the last axis, leaving NaN out. NaN where nothing is known."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        means: Floats = np.where(known, values, 0).sum(axis=-1) / known.sum(axis=-1)
    return means
