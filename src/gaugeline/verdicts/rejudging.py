"""The scores that a comparison adds to its two runs, to see whether the judge has changed."""

import orjson

from gaugeline.core.run import Run, Signatures
from gaugeline.db.store import Store
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.usage import JudgeCalls


def as_of(candidate: Run, signatures: Signatures) -> Signatures:
    """Scores are only ever added, so a second verdict of the same judge needs a signature of its own."""
    return {name: f"{each}@{candidate.id}" if name in candidate.judged else each for name, each in signatures.items()}


def as_checked(base_id: str, candidate: Run) -> Signatures:
    """Those of a second verdict on the candidate's own answers, given when that baseline was judged again."""
    return as_of(
        candidate, {n: f"{s}@{base_id}" if n in candidate.judged else s for n, s in candidate.signatures.items()}
    )


def with_rejudging(store: Store, candidate: Run, calls: JudgeCalls) -> JudgeCalls:
    """Adds the calls that the candidate paid for outside its own scores: checks of its judges, and judging again."""
    for check in candidate.judge_checks.values():
        if check.usage:
            calls.add(check.usage)
    for base in filter(None, map(RunQueries.of(store).get, candidate.rejudged)):
        for run, signed in (
            (base, as_of(candidate, candidate.signatures)),
            (candidate, as_checked(base.id, candidate)),
        ):
            for score in ResultQueries.of(store).score_rows(run, {name: signed[name] for name in candidate.judged}):
                if score.usage:
                    calls.add(orjson.loads(score.usage))
    return calls
