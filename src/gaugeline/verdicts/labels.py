"""Apply human labels to a run's scores, and estimate the corrected score and the judge's kappa from a random sample.

The stored scores never change.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gaugeline.core.answer import EXAMPLE, Override, Score
from gaugeline.core.label import Consensus, ScoreRef, SplitVote
from gaugeline.core.run import CaseRecord, Run
from gaugeline.core.sentences import Sentence
from gaugeline.db.store import Store
from gaugeline.lib.stats import agreement
from gaugeline.lib.stats.estimates import ALPHA, Change, Estimate, Floats, Ints, Mask, critical_z
from gaugeline.lib.stats.means import Sampled, corrected, corrected_change
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.verdicts import wording
from gaugeline.verdicts.arrays import NO_REASON, LabelArrays, Layout, Observations
from gaugeline.verdicts.measures import to_points
from gaugeline.verdicts.models import REQUIREMENT_FAILED
from gaugeline.verdicts.wording import sentence

OUTCOME_WORDS = {True: "pass", False: "fail", None: "unscored"}
MIN_SAMPLED = 20  # cases; or all, where there are fewer
MAX_UNSAMPLED = 0.05  # the share of cases that may be in tasks with no random label


def load_labels(store: Store, run: Run, layout: Layout, shape: tuple[int, ...], row_of: Ints) -> LabelArrays | None:
    """Load a run's labels into arrays, or return None if it has none. `row_of` gives each slot's row, or -1."""
    agreed, split = LabelQueries.of(store).consensus_and_splits(run)
    verdicts: dict[ScoreRef, Consensus | SplitVote] = {**agreed, **split}
    if not verdicts:
        return None
    found = LabelArrays(np.full(shape, np.nan), np.full(shape, np.nan))
    columns = {name: column for column, name in enumerate(layout.metrics)}
    for (slot, repeat, metric), verdict in verdicts.items():
        if row_of[slot] >= 0 and metric in columns and repeat <= shape[2]:
            index = (int(row_of[slot]), columns[metric], repeat - 1)
            if layout.applies[index[:2]]:
                found.passed[index] = verdict.passed
                found.probability[index] = verdict.probability or np.nan
                if isinstance(verdict, Consensus) and not verdict.passed:
                    found.reasons[index] = verdict.reason or NO_REASON
    return found


def apply_labels(records: Iterable[CaseRecord], agreed: Mapping[ScoreRef, Consensus]) -> Iterator[CaseRecord]:
    """Override scores by their labels, for display. The scorer's own result moves to the score's `label`."""
    for record in records:
        for repeat in record.answers if agreed else ():
            for metric in record.metrics:
                if verdict := agreed.get(ScoreRef(record.slot, repeat, metric)):
                    scores = record.scores.setdefault(repeat, {})
                    scores[metric] = _labelled_score(scores.get(metric) or Score.unscored("not_scored"), verdict)
        yield record


def label_comment(verdict: Consensus) -> str:
    return next((label.comment for label in verdict.labels if label.comment), "")


def comment_with_label(score: Score) -> str:
    """Return a score's comment with its label in words, for formats that cannot show a label separately."""
    if not (label := score.label):
        return score.comment
    scorer = OUTCOME_WORDS[label.scorer_passed]
    parts = f"Labelled by {', '.join(label.by)}.", label.comment, f"Scorer: {scorer}.", score.comment
    return " ".join(filter(None, parts))


def _labelled_score(score: Score, verdict: Consensus) -> Score:
    label = Override(verdict.authors, label_comment(verdict), verdict.carried_from, score.passed, score.reason)
    overruled = "labelled_pass" if verdict.passed else NO_REASON
    default_reason = score.reason if score.passed is verdict.passed else overruled
    return replace(score, passed=verdict.passed, reason=verdict.reason or default_reason, label=label)


class ScoredAnswers(NamedTuple):
    """One metric's scored answers, as arrays with an entry per answer."""

    row: Ints
    repeat: Ints  # from 0
    sampled: Sampled
    example: Mask  # this answer is a few-shot example in the rubric
    own: Mask  # the result is the scorer's own, and not due to a failed required metric


def scored_answers(layout: Layout, observed: Observations, rows: Ints, metric: int) -> ScoredAnswers:
    """Collect a metric's scored answers. Each case has the same weight, which its repeats share."""
    scored = observed.scored[rows, metric]
    index, repeat = np.nonzero(scored if observed.imputed is None else scored & ~observed.imputed[rows, metric])
    row, labels, unknown = rows[index], observed.labels(), np.full(len(index), np.nan)
    cell = (row, metric, repeat)
    sampled = Sampled(
        unit=layout.unit[row],
        weight=1 / (scored.sum(axis=1)[index] * scored.any(axis=1).sum()),
        verdict=1.0 - observed.failed[cell],
        label=labels.passed[cell] if labels else unknown,
        probability=labels.probability[cell] if labels else unknown,
    )
    codes = observed.reason_codes
    requirement_code = codes.index(REQUIREMENT_FAILED) if REQUIREMENT_FAILED in codes else -1
    examples = np.zeros_like(observed.requested)
    if (score_counts := observed.score_counts.get(layout.metrics[metric])) and EXAMPLE in score_counts.names:
        marked = score_counts.name == score_counts.names.index(EXAMPLE)
        examples[score_counts.row[marked], score_counts.repeat[marked]] = True
    own = ~(observed.failed[cell] & (observed.reasons[cell] == requirement_code))
    return ScoredAnswers(row, repeat, sampled, examples[row, repeat], own)


@dataclass
class _LabelMeasure:
    layout: Layout
    rows: Ints
    metric: int

    lower_is_better = False
    scale_max = 100.0

    @property
    def relevant_rows(self) -> Ints:
        return self.layout.rows_with_metric(self.rows, self.metric)

    def label_shortage(self, observed: Observations) -> Sentence | None:
        """Say why the random labels are not enough, or return None if they are."""
        answers = self._answers(observed)
        count, cases = self.sampled_cases(observed), len(np.unique(answers.sampled.unit))
        if count < (needed := min(MIN_SAMPLED, cases) or MIN_SAMPLED):
            message = "Cases with a random label: {count}, of at least {needed} needed."
            return sentence(message, count=count, needed=needed)
        unsampled = self._unsampled(answers)
        if answers.sampled.weight[unsampled].sum() > MAX_UNSAMPLED:
            tasks = [self.layout.tasks[task] or "-" for task in np.unique(self.layout.task[answers.row[unsampled]])]
            return sentence("These tasks have no random label: {tasks}.", tasks=wording.first_few(tasks))
        return None

    def sampled_cases(self, observed: Observations) -> int:
        """Return how many cases have a random label. Variants count with their parent."""
        sampled = self._answers(observed).sampled
        return len(np.unique(sampled.unit[~np.isnan(sampled.probability)]))

    def _answers(self, observed: Observations) -> ScoredAnswers:
        return scored_answers(self.layout, observed.unbiased(self.relevant_rows), self.rows, self.metric)

    def _unsampled(self, answers: ScoredAnswers) -> Mask:
        task = self.layout.task[answers.row]
        return ~np.isin(task, task[~np.isnan(answers.sampled.probability)])


class CorrectedScore(_LabelMeasure):
    """The estimated share of a metric's answers that human reviewers would pass."""

    def estimate(self, observed: Observations) -> Estimate | None:
        if self.label_shortage(observed):
            return None
        sampled, slack = self._input(observed)
        found = corrected(sampled)
        return Estimate(*to_points(found.value, max(found.low - slack, 0), min(found.high + slack, 1)))

    def change(self, base: Observations, candidate: Observations) -> Change | None:
        shared = self.shared(base, candidate)
        if shared.label_shortage(base) or shared.label_shortage(candidate):
            return None
        (before, then), (after, now) = shared._input(base), shared._input(candidate)
        found, slack = corrected_change(before, after), then + now
        old, new, low, high = to_points(found.base, found.candidate, found.low - slack, found.high + slack)
        return Change(old, new, low, high, max(found.p, _p_at_zero(new - old, low, high)) if slack else found.p)

    def cases(self, *sides: Observations) -> int:
        return len(self.shared(*sides).rows)

    def shared(self, *sides: Observations) -> "CorrectedScore":
        """Return this measure over the cases that have a score in every run."""
        rows = self.rows
        for side in sides:
            rows = rows[side.scored[rows, self.metric].any(axis=1)]
        return replace(self, rows=rows)

    def _input(self, observed: Observations) -> tuple[Sampled, float]:
        """Return the sample, and the share of cases that are in tasks without random labels, which widens intervals."""
        answers = self._answers(observed)
        sampled = answers.sampled
        # The judge got each few-shot example wrong before it saw it, and may still get similar answers wrong.
        is_example = answers.example & ~np.isnan(sampled.label)
        verdict = np.where(is_example, 1 - sampled.label, sampled.verdict)
        return replace(sampled, verdict=verdict), float(sampled.weight[self._unsampled(answers)].sum())


class Kappa(_LabelMeasure):
    """Cohen's kappa between a metric's results and the human labels."""

    scale_max = 1.0

    def estimate(self, observed: Observations) -> Estimate | None:
        sample = random_sample(self._answers(observed))
        return None if self.label_shortage(observed) or not len(sample[0]) else agreement.weighted_kappa(*sample)

    def change(self, base: Observations, candidate: Observations) -> None:
        """Return None, since no rule compares kappa between runs."""

    def _answers(self, observed: Observations) -> ScoredAnswers:
        return _without_disputed(super()._answers(observed))


def random_sample(answers: ScoredAnswers) -> tuple[Floats, Floats, Floats, Ints]:
    """Return the result, label, weight and unit of each undisputed, randomly sampled answer that tests the judge."""
    sampled = _without_disputed(answers).sampled
    usable = ~np.isnan(sampled.probability) & answers.own & ~answers.example
    weight = sampled.weight / sampled.probability
    return sampled.verdict[usable], sampled.label[usable], weight[usable], sampled.unit[usable]


def _without_disputed(answers: ScoredAnswers) -> ScoredAnswers:
    """Remove the answers that await adjudication from the sample."""
    probability = np.where(np.isin(answers.sampled.label, (0, 1)), answers.sampled.probability, np.nan)
    return answers._replace(sampled=replace(answers.sampled, probability=probability))


def _p_at_zero(delta: float, low: float, high: float) -> float:
    """Return the p-value that a normal error with this 95% interval implies."""
    reach = delta - low if delta > 0 else high - delta
    return 2 * NormalDist().cdf(-critical_z(ALPHA) * abs(delta) / reach)
