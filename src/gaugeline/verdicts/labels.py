"""People's settled labels, laid over a run's scores. The scores themselves never change."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gaugeline.core.answer import EXAMPLE, Override, Score
from gaugeline.core.label import Consensus, ScoreRef, SplitVote
from gaugeline.core.run import CaseRecord
from gaugeline.core.sentences import Sentence
from gaugeline.lib.stats import agreement
from gaugeline.lib.stats.estimates import ALPHA, Change, Estimate, Floats, Ints, Mask, sigmas
from gaugeline.lib.stats.means import Sampled, corrected, corrected_change
from gaugeline.verdicts import wording
from gaugeline.verdicts.arrays import NO_REASON, LabelArrays, Layout, Observations
from gaugeline.verdicts.measures import to_points
from gaugeline.verdicts.models import REQUIREMENT_FAILED
from gaugeline.verdicts.wording import sentence


def label_arrays(
    settled: Mapping[ScoreRef, Consensus],
    split: Mapping[ScoreRef, SplitVote],
    layout: Layout,
    shape: tuple[int, ...],
    row_of: Ints,
) -> LabelArrays | None:
    """`row_of` gives the row of each slot, or -1."""
    verdicts: dict[ScoreRef, Consensus | SplitVote] = {**settled, **split}
    if not verdicts:
        return None
    found = LabelArrays(np.full(shape, np.nan), np.full(shape, np.nan))
    columns = {name: column for column, name in enumerate(layout.metrics)}
    for (slot, repeat, metric), verdict in verdicts.items():
        if row_of[slot] >= 0 and metric in columns and repeat <= shape[2]:
            place = (int(row_of[slot]), columns[metric], repeat - 1)
            if layout.applies[place[:2]]:
                found.passed[place] = verdict.passed
                found.probability[place] = verdict.probability or np.nan
                if isinstance(verdict, Consensus) and not verdict.passed:
                    found.reasons[place] = verdict.reason or NO_REASON
    return found


def apply_labels(records: Iterable[CaseRecord], settled: Mapping[ScoreRef, Consensus]) -> Iterator[CaseRecord]:
    """For showing cases: a labelled score has people's `passed`, and what the scorer said in its `label`."""
    for record in records:
        for repeat in record.answers if settled else ():
            for metric in record.metrics:
                if verdict := settled.get(ScoreRef(record.slot, repeat, metric)):
                    scores = record.scores.setdefault(repeat, {})
                    scores[metric] = _labelled_score(scores.get(metric) or Score.unscored("not_scored"), verdict)
        yield record


def label_comment(verdict: Consensus) -> str:
    return next((label.comment for label in verdict.labels if label.comment), "")


def comment_with_label(score: Score) -> str:
    """The comment, for a report that has no other place to show a label."""
    if not (label := score.label):
        return score.comment
    scorer = {True: "pass", False: "fail", None: "unscored"}[label.scorer_passed]
    parts = f"Labelled by {', '.join(label.by)}.", label.comment, f"Scorer: {scorer}.", score.comment
    return " ".join(filter(None, parts))


def _labelled_score(score: Score, verdict: Consensus) -> Score:
    label = Override(verdict.authors, label_comment(verdict), verdict.carried_from, score.passed, score.reason)
    unsaid = score.reason if score.passed is verdict.passed else "labelled_pass" if verdict.passed else NO_REASON
    return replace(score, passed=verdict.passed, reason=verdict.reason or unsaid, label=label)


MIN_SAMPLED = 20  # cases; or all, where there are fewer
MAX_UNSAMPLED = 0.05  # the share of cases that may be in tasks with no random label


class ScoredAnswers(NamedTuple):
    """One metric's scored answers, an entry for each."""

    row: Ints
    repeat: Ints  # from 0
    sampled: Sampled
    example: Mask  # the rubric showed the judge this very answer
    own: Mask  # the verdict is the scorer's, not that of a failed requirement


def scored_answers(layout: Layout, observed: Observations, rows: Ints, metric: int) -> ScoredAnswers:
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
    echo = observed.reason_codes.index(REQUIREMENT_FAILED) if REQUIREMENT_FAILED in observed.reason_codes else -1
    examples = np.zeros_like(observed.asked)
    if (tallies := observed.tallies.get(layout.metrics[metric])) and EXAMPLE in tallies.names:
        marked = tallies.name == tallies.names.index(EXAMPLE)
        examples[tallies.row[marked], tallies.repeat[marked]] = True
    own = ~(observed.failed[place] & (observed.reasons[place] == echo))
    return ScoredAnswers(row, repeat, sampled, examples[row, repeat], own)


@dataclass
class _LabelMeasure:
    layout: Layout
    rows: Ints
    metric: int

    rises_when_worse = False
    most = 100.0

    @property
    def bearing(self) -> Ints:
        return self.layout.applying(self.rows, self.metric)

    def lack(self, observed: Observations) -> Sentence | None:
        """Why the random labels will not do, if they will not."""
        answers = self._answers(observed)
        drawn, cases = self.sampled(observed), len(np.unique(answers.sampled.unit))
        if drawn < (needed := min(MIN_SAMPLED, cases) or MIN_SAMPLED):
            return sentence(wording.FEW_LABELS, count=drawn, needed=needed)
        unsampled = self._unsampled(answers)
        if answers.sampled.weight[unsampled].sum() > MAX_UNSAMPLED:
            tasks = [self.layout.tasks[task] or "-" for task in np.unique(self.layout.task[answers.row[unsampled]])]
            return sentence(wording.TASKS_UNLABELLED, tasks=wording.first_few(tasks))
        return None

    def sampled(self, observed: Observations) -> int:
        """How many cases have a random label. Variants count with their parent."""
        sampled = self._answers(observed).sampled
        return len(np.unique(sampled.unit[~np.isnan(sampled.probability)]))

    def _answers(self, observed: Observations) -> ScoredAnswers:
        return scored_answers(self.layout, observed.fair(self.bearing), self.rows, self.metric)

    def _unsampled(self, answers: ScoredAnswers) -> Mask:
        task = self.layout.task[answers.row]
        return ~np.isin(task, task[~np.isnan(answers.sampled.probability)])


class CorrectedScore(_LabelMeasure):
    """The share of a metric's answers that people would pass."""

    def level(self, observed: Observations) -> Estimate | None:
        if self.lack(observed):
            return None
        sampled, doubt = self._input(observed)
        found = corrected(sampled)
        return Estimate(*to_points(found.value, max(found.low - doubt, 0), min(found.high + doubt, 1)))

    def change(self, base: Observations, candidate: Observations) -> Change | None:
        shared = self.shared(base, candidate)
        if shared.lack(base) or shared.lack(candidate):
            return None
        (before, then), (after, now) = shared._input(base), shared._input(candidate)
        found, doubt = corrected_change(before, after), then + now
        old, new, low, high = to_points(found.base, found.candidate, found.low - doubt, found.high + doubt)
        return Change(old, new, low, high, max(found.p, _p_at_zero(new - old, low, high)) if doubt else found.p)

    def cases(self, *sides: Observations) -> int:
        return len(self.shared(*sides).rows)

    def shared(self, *sides: Observations) -> "CorrectedScore":
        """Over the cases that have a score on every side."""
        rows = self.rows
        for side in sides:
            rows = rows[side.scored[rows, self.metric].any(axis=1)]
        return replace(self, rows=rows)

    def _input(self, observed: Observations) -> tuple[Sampled, float]:
        """With the share of cases that the sample says nothing about."""
        answers = self._answers(observed)
        sampled = answers.sampled
        # An example is an answer that the judge got wrong until it was shown it, as it may its unlabelled likes.
        taught = answers.example & ~np.isnan(sampled.label)
        verdict = np.where(taught, 1 - sampled.label, sampled.verdict)
        return replace(sampled, verdict=verdict), float(sampled.weight[self._unsampled(answers)].sum())


class Kappa(_LabelMeasure):
    """Between the metric's verdicts and people's."""

    most = 1.0

    def level(self, observed: Observations) -> Estimate | None:
        sample = random_sample(self._answers(observed))
        return None if self.lack(observed) or not len(sample[0]) else agreement.weighted_kappa(*sample)

    def change(self, base: Observations, candidate: Observations) -> None:
        """No rule asks for it."""

    def _answers(self, observed: Observations) -> ScoredAnswers:
        return _without_disputed(super()._answers(observed))


def random_sample(answers: ScoredAnswers) -> tuple[Floats, Floats, Floats, Ints]:
    """The verdict, label, weight and unit of each settled answer of the random sample that tests the judge."""
    sampled = _without_disputed(answers).sampled
    held = ~np.isnan(sampled.probability) & answers.own & ~answers.example
    return sampled.verdict[held], sampled.label[held], (sampled.weight / sampled.probability)[held], sampled.unit[held]


def _without_disputed(answers: ScoredAnswers) -> ScoredAnswers:
    """With the answers that wait for adjudication out of the sample."""
    probability = np.where(np.isin(answers.sampled.label, (0, 1)), answers.sampled.probability, np.nan)
    return answers._replace(sampled=replace(answers.sampled, probability=probability))


def _p_at_zero(delta: float, low: float, high: float) -> float:
    """What a normal error with this 95% interval would give."""
    reach = delta - low if delta > 0 else high - delta
    return 2 * NormalDist().cdf(-sigmas(ALPHA) * abs(delta) / reach)
