"""A pair of runs to compare. It loads NumPy, so it stays out of `models`, which the quick list commands import."""

from dataclasses import dataclass
from typing import Self

from gaugeline.core.errors import InputError
from gaugeline.core.run import Run, Signatures
from gaugeline.db.store import Store
from gaugeline.verdicts.evidence import Pairing, pair_cases
from gaugeline.verdicts.usage import rejudged_signatures


@dataclass(frozen=True)
class RunPair:
    """A baseline and a candidate, with their cases paired."""

    store: Store
    base: Run
    candidate: Run
    pairing: Pairing

    @classmethod
    def of(cls, store: Store, base: Run, candidate: Run) -> Self:
        return cls(store, base, candidate, pair_cases(store, base, candidate))

    def base_signatures(self, signatures: Signatures) -> Signatures:
        return baseline_signatures(self.base, self.candidate, signatures)


def baseline_signatures(base: Run, candidate: Run, signatures: Signatures) -> Signatures:
    """Return the signatures under which the baseline's scores are read in this comparison."""
    return rejudged_signatures(candidate, signatures) if candidate.rejudged.get(base.id) else signatures


class MissingScores(InputError):
    """Raised when `run` must first be scored the way `reference` was, and the caller does not allow scoring."""

    def __init__(self, run: Run, reference: Run, answers: int) -> None:
        super().__init__(
            "run {run} has {count:,} answers that were not scored as those of run {reference} were",
            code="missing_scores",
            run=run.label,
            count=answers,
            reference=reference.label,
            hint="To score them, use `gaugeline compare`, or open the comparison in the dashboard.",
        )
        self.run, self.reference, self.answers = run, reference, answers
