"""Two runs side by side, and the part of them that a rule looks at."""

from dataclasses import dataclass, field, replace

import numpy as np

from gaugeline.core.case import Where
from gaugeline.core.suite import Rule
from gaugeline.lib.stats.estimates import Ints, Mask
from gaugeline.runs.rules import metric_of, subject_of
from gaugeline.verdicts.arrays import Layout, Observed, ever, some
from gaugeline.verdicts.correcting import Corrected, Kappa
from gaugeline.verdicts.details import Detail, WorkedOut
from gaugeline.verdicts.figures import Difference
from gaugeline.verdicts.reported import Measure, reported_change
from gaugeline.verdicts.scores import Scores
from gaugeline.verdicts.usage import UsageFigure


@dataclass
class Evidence:
    """Both runs are in the rows of the candidate's layout. The baseline has nothing where `paired` is false."""

    layout: Layout
    base: Observed
    candidate: Observed
    paired: Mask
    matches: list[tuple[Where, Mask]] = field(default_factory=list)  # the cases of each rule's `where`
    worked_out: WorkedOut = field(default_factory=dict)

    def at_worst(self) -> "Evidence":
        return replace(self, candidate=self.candidate.at_worst(self.layout))

    def unreviewed(self) -> "Evidence":
        """As if nothing had been labelled."""
        base, candidate = (replace(side, labels=lambda: None) for side in (self.base, self.candidate))
        return replace(self, base=base, candidate=candidate)

    def scores(self, metric: str | None = None) -> Scores:
        """One metric, or else `overall`, on the paired cases."""
        column = None if metric is None else self.layout.metrics.index(metric)
        return Scores(self.layout, np.flatnonzero(self.paired), column, every_task=metric is None)

    def difference(self, measure: Scores | UsageFigure | Detail | Corrected) -> Difference:
        cases = measure.cases(self.base, self.candidate)
        change = reported_change(measure, self.base, self.candidate)
        if change is None:
            return Difference(cases=cases)
        figures = {name: getattr(change, name) for name in ("base", "candidate", "low", "high", "p")}
        return Difference(**figures, delta=round(change.delta, 11) + 0.0, cases=cases)

    @property
    def compared(self) -> int:
        """How many cases have a score in both runs."""
        return int(some(ever(self.base.scored) & ever(self.candidate.scored)).sum())

    def ids(self, cases: Mask) -> list[str]:
        """In the dataset's order."""
        listed = self.layout.listed
        return [self.layout.ids[row] for row in listed[cases[listed]].tolist()]

    def selected(self, rule: Rule) -> Mask:
        """By case, paired or not."""
        selected = np.ones_like(self.paired)
        if rule.task is not None:
            selected &= np.array([task == rule.task for task in self.layout.tasks])[self.layout.task]
        if rule.where:
            selected &= next(mask for where, mask in self.matches if where == rule.where)
        return selected

    def rows(self, rule: Rule) -> Ints:
        return np.flatnonzero(self.selected(rule) & self.paired if rule.compares else self.selected(rule))

    def cells(self, rule: Rule) -> Mask:
        """By case and metric: the scores that a rule rests on. There are none for usage."""
        layout, subject = self.layout, subject_of(self.layout.suite, rule.metric)
        cells = np.zeros_like(layout.applies)
        if subject != "usage":
            metric = metric_of(layout.suite, rule.metric)
            rows = self.rows(rule)
            cells[rows] = layout.applies[rows] & [subject == "overall" or name == metric for name in layout.metrics]
        return cells

    def bearing(self, rule: Rule, *, paired_only: bool = True) -> Ints:
        """The cases whose answers a rule needs."""
        layout, rows = self.layout, self.rows(rule) if paired_only else np.flatnonzero(self.selected(rule))
        if subject_of(layout.suite, rule.metric) in ("metric", "detail"):
            return layout.applying(rows, layout.metrics.index(metric_of(layout.suite, rule.metric)))
        return rows

    def measure(self, rule: Rule) -> Measure:
        layout, rows = self.layout, self.rows(rule)
        match subject_of(layout.suite, rule.metric):
            case "metric" if rule.needs_labels:
                return (Corrected if rule.corrected else Kappa)(layout, rows, layout.metrics.index(rule.metric))
            case "metric":
                return Scores(layout, rows, layout.metrics.index(rule.metric))
            case "detail":
                metric, _, name = rule.metric.rpartition(".")
                return Detail(layout, rows, metric, name, self.worked_out)
            case "usage":
                return UsageFigure(layout, rows, rule.metric)
            case _:
                return Scores(layout, rows, every_task=rule.task is None and not rule.where)

    def counted(self, rule: Rule, *, confirmed: bool = True) -> Mask:
        """The cases that `max_failed` or `max_regressed` counts. A settled label stands in for the scorer's verdict."""
        cells = self.cells(rule)
        _, failing = self.candidate.reviewed.standing(cells, confirmed=confirmed)
        return failing & self.base.reviewed.standing(cells)[0] if rule.compares else failing
