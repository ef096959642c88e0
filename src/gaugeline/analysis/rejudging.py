"""The scores that a baseline gets when it is judged again for a candidate."""

import orjson

from gaugeline.analysis.usage import JudgeCalls
from gaugeline.core.run import Run, Signatures
from gaugeline.store import Store


def as_of(candidate: Run, signatures: Signatures) -> Signatures:
    """Scores are only ever added, so a second verdict of the same judge needs a signature of its own."""
    return {name: f"{each}@{candidate.id}" if name in candidate.judged else each for name, each in signatures.items()}


def with_rejudging(store: Store, candidate: Run, calls: JudgeCalls) -> JudgeCalls:
    """The candidate paid for these, a mere sample included, although they are stored with the baseline."""
    afresh = as_of(candidate, {name: candidate.signatures[name] for name in candidate.judged})
    for base in filter(None, map(store.runs.get, candidate.rejudged)):
        for score in store.results.score_rows(base, afresh):
            if score.usage:
                calls.add(orjson.loads(score.usage))
    return calls
