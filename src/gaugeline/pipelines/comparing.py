"""Compares two stored runs, after making sure that both were scored the same way."""

from gaugeline.analysis.compare import compare
from gaugeline.analysis.pairing import Pairing, pair
from gaugeline.analysis.shapes import Comparison
from gaugeline.core.errors import InputError
from gaugeline.core.functions import forget_functions
from gaugeline.core.rule import Rule
from gaugeline.core.run import Run, Signatures
from gaugeline.pipelines.anchoring import calibrated_differences
from gaugeline.pipelines.bench import Bench, on_bench, scoring_of
from gaugeline.pipelines.drift import baseline_signatures, report_drift
from gaugeline.pipelines.stored_answers import never_scored, score_stored
from gaugeline.runner.progress import Watcher
from gaugeline.store import Store


def compare_runs(
    store: Store, base: Run, candidate: Run, rules: list[Rule] | None, watcher: Watcher | None
) -> Comparison:
    pairing = pair(store, base, candidate)
    signatures = candidate.signatures
    if never_scored(store, base, candidate, pairing.slots, baseline_signatures(base, candidate, signatures)):
        forget_functions()
        try:
            scoring = scoring_of(candidate.suite)
        except InputError as error:
            cause = f"run {base.label} must be scored as run {candidate.label} was, but those scorers do not load"
            raise InputError(f"{cause}:\n{error}") from None
        signatures = scoring.signatures  # the scorers' files may have changed since the candidate ran

        async def score_both(bench: Bench) -> None:
            own_slots = {slot: slot for slot in range(candidate.cases)}
            await score_stored(bench, candidate, candidate, own_slots, scoring, signatures)
            of_base = baseline_signatures(base, candidate, signatures)
            await score_stored(bench, base, candidate, pairing.slots, scoring, of_base)

        on_bench(store, [base.suite, candidate.suite], watcher, score_both)
    return compare_scored(store, base, candidate, pairing, signatures, rules)


def compare_scored(
    store: Store, base: Run, candidate: Run, pairing: Pairing, signatures: Signatures, rules: list[Rule] | None = None
) -> Comparison:
    """Every comparison ends here. It makes no call."""
    of_base = baseline_signatures(base, candidate, signatures)
    comparison = compare(store, base, candidate, pairing, signatures, rules, of_base)
    report_drift(store, base, candidate, pairing, comparison)
    comparison.calibrated = calibrated_differences(store, base, candidate, comparison)
    return comparison
