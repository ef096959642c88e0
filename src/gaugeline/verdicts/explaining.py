"""Why a score moved: what it is made of, what differs between the runs, and among which cases."""

from collections.abc import Sequence

import numpy as np

from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.attribution import split
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.explanation_shapes import Explanation, RunStatistics
from gaugeline.verdicts.first_change import group_by_layer
from gaugeline.verdicts.run_statistics import statistics_of
from gaugeline.verdicts.scores import Scores
from gaugeline.verdicts.settings import settings
from gaugeline.verdicts.shapes import CaseChange, RunSummary
from gaugeline.verdicts.slices import contamination_difference, frozen_and_rolling, grouped, sliced
from gaugeline.verdicts.summary import summarize

USUAL_SLICES = ("kind", "source", "tags")


def explain(
    store: Store,
    base: Run,
    candidate: Run,
    evidence: Evidence,
    regressions: Sequence[CaseChange],
    by: Sequence[str] = (),
    *,
    every_task: bool = True,
) -> Explanation:
    """Also sets the layer of each regression. Without `by`, cases are sliced by each usual field that parts them."""
    groups = grouped(store, candidate, evidence.layout, [*(by or USUAL_SLICES), "failure_modes"])
    slices = {field: sliced(evidence, groups[field]) for field in by or USUAL_SLICES if by or len(groups[field]) > 1}
    overall = Scores(evidence.layout, np.flatnonzero(evidence.paired), every_task=every_task)
    of_runs = settings([(base, evidence.base.models), (candidate, evidence.candidate.models)])
    return Explanation(
        statistics={"base": _statistics(store, base), "candidate": _statistics(store, candidate)},
        parts=split(evidence, overall, groups["failure_modes"]),
        settings=[setting for setting in of_runs if setting.differs],
        layers=group_by_layer(store, base, candidate, evidence, regressions),
        slices={field: each for field, each in slices.items() if by or len(each.values) > 1},
        datasets=frozen_and_rolling(store, candidate, evidence),
        contamination=contamination_difference(store, candidate, evidence),
    )


def _statistics(store: Store, run: Run) -> RunStatistics:
    stored = RunQueries.of(store).summary(run)
    return statistics_of(RunSummary.model_validate_json(stored) if stored else summarize(store, run))
