"""Scores a run's stored answers the way another run is scored."""

from gaugeline.core.errors import counted
from gaugeline.core.run import Run, Signatures
from gaugeline.db.store import Store
from gaugeline.runs.execution import Execution
from gaugeline.runs.pending import PendingSource, steps_of
from gaugeline.runs.progress import Progress
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.resources import Resources
from gaugeline.scorers.scoring import Scoring


async def score_stored(
    resources: Resources,
    run: Run,
    model: Run,
    slots: dict[int, int],
    scoring: Scoring,
    signatures: Signatures,
    retry: bool = False,
) -> None:
    """Scores `run` with the metrics that `model` applies. `slots` gives the model's slot for each of the run's.

    With `retry`, a judge is asked again where its call failed.
    """
    answers = set(never_scored(resources.store, run, model, slots, signatures))
    for score in ResultQueries.of(resources.store).score_rows(run, signatures) if retry else ():
        if score.value is None and score.reason == "judge_error" and score.slot in slots:
            answers.add((score.slot, score.repeat))
    if answers:
        resources.watcher.noted(f"scoring {counted(len(answers), 'stored answer')} of {run.label} again")
        source = PendingSource(resources.store, run, signatures, seen_as=(model, slots))
        execution = Execution(source, scoring, resources.services, resources.hide, Progress(run, len(answers)))
        await execution.work(steps_of(answers))


def never_scored(
    store: Store, run: Run, model: Run, slots: dict[int, int], signatures: Signatures
) -> list[tuple[int, int]]:
    """The slot and repeat of each answer that lacks a score which it needs."""
    needs = [case.metrics for case in RunQueries.of(store).plan(model)]
    scored = ResultQueries.of(store).scored_metrics(run, signatures)
    return [
        (slot, repeat) for slot, repeat, held in scored if slot in slots and not held.issuperset(needs[slots[slot]])
    ]
