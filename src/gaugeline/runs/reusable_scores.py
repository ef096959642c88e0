"""Find the judges' scores in one run that are still valid in another, so that they are not paid for twice."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import NotFound
from gaugeline.core.jsonio import digest
from gaugeline.core.keys import KeyHider
from gaugeline.core.label import answer_digest
from gaugeline.core.run import CaseRecord, Run, Signatures
from gaugeline.db.store import Store
from gaugeline.runs.opponents import against_by_metric
from gaugeline.runs.queries.results import PAGE, NewScore, ResultQueries
from gaugeline.runs.resources import OtherRunAnswers
from gaugeline.scorers.scoring import Metric, Scoring


class ReusableScores:
    """The judge scores of `source` that are valid for answers scored the way `reference` is.

    A score is valid for the same answer to the same case under the same signature, so it is not paid for twice. A
    pairwise metric may compare with another run than it did in `source`, wherever that gave the same answer.
    """

    def __init__(
        self, store: Store, source: Run, reference: Run, scoring: Scoring, other_runs: OtherRunAnswers | None = None
    ) -> None:
        self._store, self._source, self._reference = store, source, reference
        self._other_runs = other_runs or OtherRunAnswers()
        self._was_against, self._against = against_by_metric(source.suite), against_by_metric(reference.suite)
        expected = scoring.signatures.copy()
        for name in self._was_against.keys() & self._against.keys():
            expected[name] = scoring.signature_against(name, self._was_against[name])
        self.signatures = {
            name: expected[name]
            for name, metric in scoring.metrics.items()
            if metric.providers
            and expected[name] == source.signatures.get(name)
            and not metric.needs_parent  # it also depends on the parent's answer, which may have changed
        }
        own_code = {name for name, metric in scoring.metrics.items() if _is_own_code(metric)}
        self._reading_all = {name for name in self.signatures if scoring.with_requirements({name}) & own_code}

    def copy_to(self, run: Run, slots: Mapping[int, int], signatures: Signatures) -> int:
        """Copy the scores to the stored answers of `run`, and count them. `slots` maps its slots to the source's."""
        copied, remaining, hide = 0, iter(slots), KeyHider()
        while self.signatures and (page := list(islice(remaining, PAGE))):
            originals = self.records([slots[slot] for slot in page])
            records = ResultQueries.of(self._store).records(run, page, signatures)
            new = [
                NewScore(record.slot, repeat, name, signatures[name], score)
                for record, original in zip(records, originals, strict=True)
                for repeat, answer in record.answers.items()
                for name, score in self.matching(record.case, answer, repeat, original).items()
                if name not in record.scores.get(repeat, {}) and (run is not self._reference or name in record.metrics)
            ]
            if new:
                ResultQueries.of(self._store).write(run, [], new, hide)
            copied += len(new)
        return copied

    def records(self, slots: list[int]) -> Iterator[CaseRecord]:
        return ResultQueries.of(self._store).records(self._source, slots, self.signatures)

    def matching(self, case: Case, answer: Answer, repeat: int, original: CaseRecord) -> dict[str, Score]:
        """Return the valid scores for an answer, preferring the same repeat. Their usage is cleared."""
        found: dict[str, Score] = {}
        for number in sorted(original.scores, key=lambda number: number != repeat):
            for name, score in original.scores[number].items():
                if name not in found and score.value is not None and not answer.error:
                    judged = self._fingerprint(original.case, original.answers[number], name)
                    is_same = judged == self._fingerprint(case, answer, name)
                    if is_same and self._same_other_answer(name, case, number, repeat):
                        found[name] = replace(score, usage=None)
        return found

    def _same_other_answer(self, metric: str, case: Case, judged_repeat: int, repeat: int) -> bool:
        """Return whether the answer that a pairwise metric compares with is the one that was judged, if it has one."""
        if metric not in self._against:
            return True
        try:
            then = self._other_runs.answer(self._was_against[metric], case, self._store, judged_repeat, turn=None)
            now = self._other_runs.answer(self._against[metric], case, self._store, repeat, turn=None)
        except NotFound:  # the run has been deleted
            return False
        return bool(then and now and self._fingerprint(case, then, metric) == self._fingerprint(case, now, metric))

    def _fingerprint(self, case: Case, answer: Answer, metric: str) -> object:
        parts = (*answer.turns, answer) if metric in self._reading_all else ()
        extras = digest([[part.metadata, part.reasoning] for part in parts])
        return answer_digest(self._reference, case, answer, metric), case.task, answer.documents is None, extras


def _is_own_code(metric: Metric) -> bool:
    """Return whether it is a function or a plug-in, which may read what no built-in scorer does."""
    return metric.spec.scorer == "python" or not type(metric.unwrapped).__module__.startswith("gaugeline.")
