"""People's settled labels, laid over a run's scores. The scores themselves never change."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from gaugeline.core.answer import Override, Score
from gaugeline.core.label import Consensus, ScoreRef, SplitVote
from gaugeline.core.run import CaseRecord
from gaugeline.lib.stats.estimates import Ints
from gaugeline.verdicts.arrays import NO_REASON, Labelled, Layout


def as_arrays(
    settled: Mapping[ScoreRef, Consensus],
    split: Mapping[ScoreRef, SplitVote],
    layout: Layout,
    shape: tuple[int, ...],
    row_of: Ints,
) -> Labelled | None:
    """`row_of` gives the row of each slot, or -1."""
    verdicts: dict[ScoreRef, Consensus | SplitVote] = {**settled, **split}
    if not verdicts:
        return None
    found = Labelled(np.full(shape, np.nan), np.full(shape, np.nan))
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


def overridden(records: Iterable[CaseRecord], settled: Mapping[ScoreRef, Consensus]) -> Iterator[CaseRecord]:
    """For showing cases: a labelled score has people's `passed`, and what the scorer said in its `label`."""
    for record in records:
        for repeat in record.answers if settled else ():
            for metric in record.metrics:
                if verdict := settled.get(ScoreRef(record.slot, repeat, metric)):
                    scores = record.scores.setdefault(repeat, {})
                    scores[metric] = _overridden(scores.get(metric) or Score.unscored("not_scored"), verdict)
        yield record


def comment_of(verdict: Consensus) -> str:
    return next((label.comment for label in verdict.labels if label.comment), "")


def remark(score: Score) -> str:
    """The comment, for a report that has no other place to show a label."""
    if not (label := score.label):
        return score.comment
    scorer = {True: "pass", False: "fail", None: "unscored"}[label.scorer_passed]
    parts = f"Labelled by {', '.join(label.by)}.", label.comment, f"Scorer: {scorer}.", score.comment
    return " ".join(filter(None, parts))


def _overridden(score: Score, verdict: Consensus) -> Score:
    label = Override(verdict.authors, comment_of(verdict), verdict.carried_from, score.passed, score.reason)
    unsaid = score.reason if score.passed is verdict.passed else "labelled_pass" if verdict.passed else NO_REASON
    return replace(score, passed=verdict.passed, reason=verdict.reason or unsaid, label=label)
