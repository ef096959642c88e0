"""Ranks stored runs, after making sure that all were scored the same way."""

from collections import Counter
from collections.abc import Sequence

from gaugeline.core.case import Where
from gaugeline.core.errors import InputError
from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.evaluation.comparing import score_alike
from gaugeline.evaluation.drift import baseline_signatures, unchecked
from gaugeline.reports.facts import unscored_sentences
from gaugeline.runs.progress import Watcher
from gaugeline.verdicts.explanation_shapes import Ranking
from gaugeline.verdicts.pairing import pair
from gaugeline.verdicts.ranking import Entrant, rank, rankable, unscored_in
from gaugeline.verdicts.stored_summaries import summary_of


def rank_runs(
    store: Store, runs: Sequence[Run], where: Where, watcher: Watcher | None, *, score: bool = True
) -> Ranking:
    """All are scored as the last one was."""
    counts = Counter(run.id for run in runs)
    if twice := next((run for run in runs if counts[run.id] > 1), None):
        raise InputError(f"run {twice.label} is named twice")
    summarized = [(run, summary_of(store, run)) for run in runs]
    ranked = [run for run, summary in summarized if rankable(summary)]
    if not ranked:
        lacking = " ".join(map(str, unscored_sentences(unscored_in(summarized[-1][1]))))
        hint = f"{lacking} `gaugeline resume RUN` finishes one.".strip()
        raise InputError("none of these runs has a score for half its cases", hint=hint)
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
