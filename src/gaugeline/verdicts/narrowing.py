"""A comparison looked at again: sliced by other fields, or on some of its cases only. The verdict stays as it is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gaugeline.core.case import Where
from gaugeline.core.errors import InputError
from gaugeline.core.run import Run, Signatures
from gaugeline.db.store import Store
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.verdicts.compare import detail_differences, task_differences
from gaugeline.verdicts.explaining import explain
from gaugeline.verdicts.loading import load_evidence
from gaugeline.verdicts.pairing import pair
from gaugeline.verdicts.scores import Scores
from gaugeline.verdicts.shapes import Comparison
from gaugeline.verdicts.usage import UsageFigure

_LISTS_OF_CASES = ("regressions", "improvements", "worsened", "intermittent", "flaky")


def matching(store: Store, run: Run, where: Where) -> set[int]:
    """The slots of the cases that `where` selects."""
    if not where:
        return set(range(run.cases))
    slots = {slot for slot, case in enumerate(ResultQueries.of(store).cases(run)) if case.matches(where)}
    if not slots:
        wanted = " and ".join(f"{field}={' or '.join(values)}" for field, values in where.items())
        raise InputError(
            f"no case of run {run.label} has {wanted}", hint=f"`--by {next(iter(where))}` lists the values."
        )
    return slots


def narrowed(
    store: Store, base: Run, candidate: Run, whole: Comparison, of_base: Signatures, by: Sequence[str], where: Where
) -> Comparison:
    kept = matching(store, candidate, where)
    slots = {old: new for old, new in pair(store, base, candidate).slots.items() if new in kept}
    evidence = load_evidence(store, base, candidate, slots, whole.signatures, of_base)
    layout, rows = evidence.layout, np.flatnonzero(evidence.paired)
    changes: dict[str, Any] = {
        name: [case for case in getattr(whole, name) if case.candidate_slot in kept] for name in _LISTS_OF_CASES
    }
    regressions, improvements = changes["regressions"], changes["improvements"]
    fair = replace(evidence, candidate=evidence.candidate.fair(rows))
    changes["explanation"] = explain(store, base, candidate, fair, regressions, by, every_task=not where)
    if where:
        changes["explanation"].where = {field: list(values) for field, values in where.items()}
        metrics = {name: evidence.difference(Scores(layout, rows, n)) for n, name in enumerate(layout.metrics)}
        tasks = task_differences(evidence, regressions, improvements)
        changes |= {
            "paired": len(rows),
            "compared": evidence.compared,
            "regressed": len(regressions),
            "improved": len(improvements),
            "overall": evidence.difference(Scores(layout, rows)),
            "metrics": {name: metric for name, metric in metrics.items() if metric.cases},
            "details": detail_differences(evidence),
            "tasks": {name: task for name, task in tasks.items() if task.cases},
            "usage": {name: evidence.difference(UsageFigure(layout, rows, name)) for name in whole.usage},
            "calibrated": {},
        }
    return whole.model_copy(update=changes)
