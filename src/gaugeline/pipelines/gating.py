"""The gate's verdict by the candidate's own rules, which is also the one that its page shows."""

from gaugeline.analysis.pairing import Pairing
from gaugeline.analysis.shapes import Comparison
from gaugeline.core.run import Run, Signatures
from gaugeline.pipelines.comparing import compare_scored
from gaugeline.store import Store

KEPT_FROM = 10_000  # answers; the pages of a smaller run are worked out within a second, if anyone opens them


def gate_scored(store: Store, base: Run, candidate: Run, pairing: Pairing, signatures: Signatures) -> Comparison:
    if candidate.cases * candidate.repeats < KEPT_FROM:
        return compare_scored(store, base, candidate, pairing, signatures)
    from gaugeline.pipelines.viewing import gate_and_keep

    return gate_and_keep(store, base, candidate, pairing, signatures)
