"""The figures that rest on the random sample of labels: the corrected score, and the judge's kappa."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gaugeline.core.answer import EXAMPLE
from gaugeline.core.sentences import Why
from gaugeline.lib.stats import agreement
from gaugeline.lib.stats.estimates import ALPHA, Change, Estimate, Floats, Ints, Mask, sigmas
from gaugeline.lib.stats.means import Sampled, corrected, corrected_change
from gaugeline.verdicts import wording
from gaugeline.verdicts.arrays import Layout, Observed
from gaugeline.verdicts.figures import ECHO
from gaugeline.verdicts.scores import points
from gaugeline.verdicts.wording import say

FEWEST_SAMPLED = 20  # cases; or all, where there are fewer
MOST_UNSAMPLED = 0.05  # the share of cases that may be in tasks with no random label


class Answers(NamedTuple):
    """One metric's scored answers, an entry for each."""

    row: Ints
    repeat: Ints  # from 0
    sampled: Sampled
    example: Mask  # the rubric showed the judge this very answer
    own: Mask  # the verdict is the scorer's, not that of a failed requirement


def answers_of(layout: Layout, observed: Observed, rows: Ints, metric: int) -> Answers:
    """Each case weighs the same, and shares its weight among its repeats."""
    scored = observed.scored[rows, metric]
    index, repeat = np.nonzero(scored if observed.supposed is None else scored & ~observed.supposed[rows, metric])
    row, labels, unknown = rows[index], observed.labels(), np.full(len(index), np.nan)
    place = (row, metric, repeat)
    sampled = Sampled(
        unit=layout.unit[row],
        weight=1 / (scored.sum(axis=1)[index] * scored.any(axis=1).sum()),
        verdict=1.0 - observed.failed[place],
        label=labels.passed[place] if labels else unknown,
        probability=labels.probability[place] if labels else unknown,
    )
    echo = observed.reason_codes.index(ECHO) if ECHO in observed.reason_codes else -1
    examples = np.zeros_like(observed.asked)
    if (tallies := observed.tallies.get(layout.metrics[metric])) and EXAMPLE in tallies.names:
        marked = tallies.name == tallies.names.index(EXAMPLE)
        examples[tallies.row[marked], tallies.repeat[marked]] = True
    own = ~(observed.failed[place] & (observed.reasons[place] == echo))
    return Answers(row, repeat, sampled, examples[row, repeat], own)


@dataclass
class _FromSample:
    layout: Layout
    rows: Ints
    metric: int

    rises_when_worse = False
    most = 100.0

    @property
    def bearing(self) -> Ints:
        return self.layout.applying(self.rows, self.metric)

    def lack(self, observed: Observed) -> Why | None:
        """Why the random labels will not do, if they will not."""
        answers = self._answers(observed)
        drawn, cases = self.sampled(observed), len(np.unique(answers.sampled.unit))
        if drawn < (needed := min(FEWEST_SAMPLED, cases) or FEWEST_SAMPLED):
            return say(wording.FEW_LABELS, count=drawn, needed=needed)
        unsampled = self._unsampled(answers)
        if answers.sampled.weight[unsampled].sum() > MOST_UNSAMPLED:
            tasks = [self.layout.tasks[task] or "-" for task in np.unique(self.layout.task[answers.row[unsampled]])]
            return say(wording.TASKS_UNLABELLED, tasks=wording.first_few(tasks))
        return None

    def sampled(self, observed: Observed) -> int:
        """How many cases have a random label. Variants count with their parent."""
        sampled = self._answers(observed).sampled
        return len(np.unique(sampled.unit[~np.isnan(sampled.probability)]))

    def _answers(self, observed: Observed) -> Answers:
        return answers_of(self.layout, observed.fair(self.bearing), self.rows, self.metric)

    def _unsampled(self, answers: Answers) -> Mask:
        task = self.layout.task[answers.row]
        return ~np.isin(task, task[~np.isnan(answers.sampled.probability)])


class Corrected(_FromSample):
    """The share of a metric's answers that people would pass."""

    def level(self, observed: Observed) -> Estimate | None:
        if self.lack(observed):
            return None
        sampled, doubt = self._input(observed)
        found = corrected(sampled)
        return Estimate(*points(found.value, max(found.low - doubt, 0), min(found.high + doubt, 1)))

    def change(self, base: Observed, candidate: Observed) -> Change | None:
        shared = self.shared(base, candidate)
        if shared.lack(base) or shared.lack(candidate):
            return None
        (before, then), (after, now) = shared._input(base), shared._input(candidate)
        found, doubt = corrected_change(before, after), then + now
        old, new, low, high = points(found.base, found.candidate, found.low - doubt, found.high + doubt)
        return Change(old, new, low, high, max(found.p, _p_at_zero(new - old, low, high)) if doubt else found.p)

    def cases(self, *sides: Observed) -> int:
        return len(self.shared(*sides).rows)

    def shared(self, *sides: Observed) -> "Corrected":
        """Over the cases that have a score on every side."""
        rows = self.rows
        for side in sides:
            rows = rows[side.scored[rows, self.metric].any(axis=1)]
        return replace(self, rows=rows)

    def _input(self, observed: Observed) -> tuple[Sampled, float]:
        """With the share of cases that the sample says nothing about."""
        answers = self._answers(observed)
        sampled = answers.sampled
        # An example is an answer that the judge got wrong until it was shown it, as it may its unlabelled likes.
        taught = answers.example & ~np.isnan(sampled.label)
        verdict = np.where(taught, 1 - sampled.label, sampled.verdict)
        return replace(sampled, verdict=verdict), float(sampled.weight[self._unsampled(answers)].sum())


class Kappa(_FromSample):
    """Between the metric's verdicts and people's."""

    most = 1.0

    def level(self, observed: Observed) -> Estimate | None:
        sample = random_part(self._answers(observed))
        return None if self.lack(observed) or not len(sample[0]) else agreement.weighted_kappa(*sample)

    def change(self, base: Observed, candidate: Observed) -> None:
        """No rule asks for it."""

    def _answers(self, observed: Observed) -> Answers:
        return _settled(super()._answers(observed))


def random_part(answers: Answers) -> tuple[Floats, Floats, Floats, Ints]:
    """The verdict, label, weight and unit of each settled answer of the random sample that tests the judge."""
    sampled = _settled(answers).sampled
    held = ~np.isnan(sampled.probability) & answers.own & ~answers.example
    return sampled.verdict[held], sampled.label[held], (sampled.weight / sampled.probability)[held], sampled.unit[held]


def _settled(answers: Answers) -> Answers:
    """With the answers that wait for adjudication out of the sample."""
    probability = np.where(np.isin(answers.sampled.label, (0, 1)), answers.sampled.probability, np.nan)
    return answers._replace(sampled=replace(answers.sampled, probability=probability))


def _p_at_zero(delta: float, low: float, high: float) -> float:
    """What a normal error with this 95% interval would give."""
    reach = delta - low if delta > 0 else high - delta
    return 2 * NormalDist().cdf(-sigmas(ALPHA) * abs(delta) / reach)
