"""Ranks stored runs, after making sure that all were scored the same way."""

from collections.abc import Sequence

from gaugeline.analysis.explanation_shapes import MAX_RANKED, Ranking
from gaugeline.analysis.pairing import pair
from gaugeline.analysis.ranking import Entrant, rank, rankable
from gaugeline.core.case import Where
from gaugeline.core.errors import InputError
from gaugeline.core.run import Run
from gaugeline.pipelines.comparing import score_alike
from gaugeline.pipelines.drift import baseline_signatures, unchecked
from gaugeline.pipelines.recording import summary_of
from gaugeline.runner.progress import Watcher
from gaugeline.store import Store


def rank_runs(
    store: Store, runs: Sequence[Run], where: Where, watcher: Watcher | None, *, score: bool = True
) -> Ranking:
    """All are scored as the last one was."""
    if len(runs) > MAX_RANKED:
        raise InputError(f"at most {MAX_RANKED} runs can be ranked, and these are {len(runs)}", hint="Name fewer.")
    if twice := next((run for place, run in enumerate(runs) if run.id in [each.id for each in runs[:place]]), None):
        raise InputError(f"run {twice.label} is named twice")
    summarized = [(run, summary_of(store, run)) for run in runs]
    ranked = [run for run, summary in summarized if rankable(summary)]
    if not ranked:
        raise InputError(
            "none of these runs has a score for half its cases", hint="`gaugeline resume RUN` finishes one."
        )
    *others, model = ranked
    pairings = [pair(store, run, model) for run in others]
    for _ in range(2):  # where the scorers' files have changed since, those that seemed ready are scored anew too
        before = model.signatures
        for run, pairing in zip(others, pairings, strict=True):
            model = model.model_copy(
                update={"signatures": score_alike(store, run, model, pairing, watcher, score=score)}
            )
        if model.signatures == before:
            break
    entrants = [
        Entrant(run, pairing.slots, baseline_signatures(run, model, model.signatures))
        for run, pairing in zip(others, pairings, strict=True)
    ]
    ranking = rank(store, [*entrants, Entrant(model, None, model.signatures)], summarized, where)
    apart = {run.id for run in others if unchecked(run, model)}
    for each in ranking.runs:
        each.judged_apart_from = model.id if each.id in apart else None
    return ranking
