"""The result of running a suite, a pair of runs to compare, and the errors that callers tell apart."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from gaugeline.core.errors import InputError, Stopped
from gaugeline.core.messages import msg
from gaugeline.core.run import Run, Signatures
from gaugeline.core.suite import VERDICTS, Verdict
from gaugeline.db.store import Store
from gaugeline.verdicts.evidence import Pairing, pair_cases
from gaugeline.verdicts.models import ResultModel, RunSummary
from gaugeline.verdicts.usage import rejudged_signatures


class Runs(ResultModel):
    """The summaries of runs, one for each target. Index it by the target's name."""

    runs: list[RunSummary]

    @property
    def run(self) -> RunSummary:
        """The only run, not counting an anchor."""
        runs = [run for run in self.runs if not run.anchor] or self.runs
        if len(runs) != 1:
            raise ValueError(f"there are {len(runs)} runs: pick one by its target, as in result['v1']")
        return runs[0]

    @property
    def id(self) -> str:
        """The only run's id. It lets this result be passed wherever a run is expected."""
        return self.run.id

    @property
    def verdict(self) -> Verdict | None:
        """The worst verdict of the runs, or None if nothing was compared."""
        return max((run.comparison.verdict for run in self.runs if run.comparison), key=VERDICTS.index, default=None)

    @property
    def may_ship(self) -> bool:
        """Whether runs were compared, and each passed or was signed off."""
        comparisons = [run.comparison for run in self.runs if run.comparison]
        return bool(comparisons) and all(each.may_ship for each in comparisons)

    def __getitem__(self, target: str) -> RunSummary:
        return {run.target: run for run in self.runs}[target]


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


class Unfinished(Stopped):
    """At least one run stopped, or scored nothing. `result` has all the runs as far as they got."""

    def __init__(self, message: str, result: Runs, hint: str) -> None:
        super().__init__(message, code="run_unfinished", hint=hint)
        self.result = result


def resume_hint(runs: Iterable[Run]) -> str:
    """Return the commands that finish the runs. They name the baseline, since `resume` alone gives no verdict."""
    commands = (f"`gaugeline resume {run.id}{f' --against {run.against}' if run.against else ''}`" for run in runs)
    return msg("The answers so far are stored. To go on: {commands:list}.", commands=list(commands))
