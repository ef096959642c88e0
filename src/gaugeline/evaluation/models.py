"""The result of running a suite, and the error raised when a run does not finish."""

from collections.abc import Iterable, Mapping

from gaugeline.core.errors import Stopped
from gaugeline.core.functions import was_object
from gaugeline.core.messages import msg
from gaugeline.core.run import Run
from gaugeline.core.suite import VERDICTS, MetricSpec, TargetSpec, Verdict
from gaugeline.verdicts.models import ResultModel, RunSummary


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


class Unfinished(Stopped):
    """At least one run stopped, or scored nothing. `result` has all the runs as far as they got."""

    def __init__(self, message: str, result: Runs, hint: str) -> None:
        super().__init__(message, code="run_unfinished", hint=hint)
        self.result = result


def resume_hint(runs: Iterable[Run]) -> str:
    """Return the commands that finish the runs. They name the baseline, since `resume` alone gives no verdict."""
    return msg("The answers so far are stored. To go on: {commands:list}.", commands=list(map(_resume_command, runs)))


def _resume_command(run: Run) -> str:
    suite = run.suite
    sections = (("target", suite.targets), ("metrics", suite.metrics), ("judges", suite.judges))
    to_pass = [f"{argument}=…" for argument, specs in sections if _has_object(specs)]
    if to_pass:
        against = [f'against="{run.against}"'] if run.against else []
        return f'`gaugeline.resume("{run.id}", {", ".join(to_pass + against)})`'
    return f"`gaugeline resume {run.id}{f' --against {run.against}' if run.against else ''}`"


def _has_object(specs: Mapping[str, TargetSpec | MetricSpec]) -> bool:
    return any(was_object(spec.options.get("function")) for spec in specs.values())
