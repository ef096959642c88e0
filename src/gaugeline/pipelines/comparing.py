"""Compares two stored runs, after making sure that both were scored the same way."""

from gaugeline.analysis.compare import compare
from gaugeline.analysis.pairing import Pairing, pair
from gaugeline.analysis.shapes import Comparison
from gaugeline.core.errors import InputError
from gaugeline.core.functions import forget_functions
from gaugeline.core.rule import Rule
from gaugeline.core.run import Run
from gaugeline.pipelines.bench import Bench, on_bench, scoring_of
from gaugeline.runner.execution import Execution
from gaugeline.runner.jobs import JobSource, steps_of
from gaugeline.runner.progress import Progress, Watcher
from gaugeline.scorers.scoring import Scoring
from gaugeline.store import Store


def compare_runs(
    store: Store, base: Run, candidate: Run, rules: list[Rule] | None, watcher: Watcher | None
) -> Comparison:
    pairing = pair(store, base, candidate)
    signatures = candidate.signatures
    if _never_scored(store, base, candidate, pairing.slots, signatures):
        forget_functions()
        try:
            scoring = scoring_of(candidate.suite)
        except InputError as error:
            cause = f"run {base.label} must be scored as run {candidate.label} was, but those scorers do not load"
            raise InputError(f"{cause}:\n{error}") from None

        async def score_both(bench: Bench) -> None:
            # The scorers' files may have changed since the candidate ran.
            own_slots = {slot: slot for slot in range(candidate.cases)}
            await _score(bench, candidate, candidate, own_slots, scoring)
            await score_baseline(bench, base, candidate, pairing, scoring)

        on_bench(store, [base.suite, candidate.suite], watcher, score_both)
        signatures = scoring.signatures
    return compare(store, base, candidate, pairing, signatures, rules)


async def score_baseline(bench: Bench, base: Run, candidate: Run, pairing: Pairing, scoring: Scoring) -> None:
    await _score(bench, base, candidate, pairing.slots, scoring)


async def _score(bench: Bench, run: Run, model: Run, slots: dict[int, int], scoring: Scoring) -> None:
    """Scores `run` with the metrics that `model` applies. `slots` gives the model's slot for each of the run's."""
    if answers := _never_scored(bench.store, run, model, slots, scoring.signatures):
        bench.watcher.noted(f"scoring {len(answers):,} stored answers of {run.label} with the candidate's metrics")
        source = JobSource(bench.store, run, scoring.signatures, seen_as=(model, slots))
        execution = Execution(source, scoring, bench.services, bench.hide, Progress(run, len(answers)))
        await execution.work(steps_of(answers))


def _never_scored(
    store: Store, run: Run, model: Run, slots: dict[int, int], signatures: dict[str, str]
) -> list[tuple[int, int]]:
    """The slot and repeat of each answer that lacks a score which it needs."""
    bits = {name: 1 << index for index, name in enumerate(signatures)}
    needs = [sum(bits[name] for name in case.metrics) for case in store.runs.plan(model)]
    lacks = {
        (row.slot, row.repeat): needs[slots[row.slot]]
        for row in store.results.answer_rows(run)
        if row.error is None and row.slot in slots
    }
    for score in store.results.score_rows(run, signatures):
        if (score.slot, score.repeat) in lacks:
            lacks[score.slot, score.repeat] &= ~bits[score.metric]
    return [answer for answer, lacking in lacks.items() if lacking]
