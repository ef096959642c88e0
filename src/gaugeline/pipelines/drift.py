"""A judge can change behind the same name, so a baseline is judged again by the judge that the candidate met."""

import asyncio
from datetime import timedelta
from itertools import islice

from gaugeline.analysis import wording
from gaugeline.analysis.compare import differences
from gaugeline.analysis.pairing import Pairing
from gaugeline.analysis.rejudging import as_of
from gaugeline.analysis.shapes import Comparison, Difference, Why
from gaugeline.analysis.verdicts import outcome, worst
from gaugeline.core.run import CaseRecord, Run, Signatures
from gaugeline.pipelines.bench import Bench
from gaugeline.pipelines.stored_answers import score_stored
from gaugeline.scorers.scoring import Scoring
from gaugeline.store import Store

TOLERATED_DRIFT = 1  # points
SAMPLES = (400, 1_600)  # cases; under 370 not even a judge that never changes its mind is shown to be within 1 point
MOST_SHARED_CASES = 2_000
TRUSTED_UNCHECKED = timedelta(days=1)


def judged_metrics(scoring: Scoring) -> list[str]:
    """Those that a service scores, and those that require one of them."""
    judged: list[str] = []
    for name, metric in scoring.metrics.items():
        if metric.scorer.callers() or set(metric.spec.requires).intersection(judged):
            judged.append(name)
    return judged


def baseline_signatures(base: Run, candidate: Run, signatures: Signatures) -> Signatures:
    """Those under which the baseline's scores count in this comparison."""
    return as_of(candidate, signatures) if candidate.rejudged.get(base.id) else signatures


async def score_baseline(bench: Bench, base: Run, candidate: Run, pairing: Pairing, scoring: Scoring) -> None:
    """Gives the baseline every score that it needs, and records on the candidate whether it was judged again."""
    if candidate.judged and base.id != candidate.id:
        candidate.rejudged[base.id] = not await _judge_is_steady(bench, base, candidate, pairing, scoring)
    signatures = baseline_signatures(base, candidate, scoring.signatures)
    await score_stored(bench, base, candidate, pairing.slots, scoring, signatures)


def report_drift(store: Store, base: Run, candidate: Run, pairing: Pairing, comparison: Comparison) -> None:
    if base.id in candidate.rejudged:
        comparison.rejudged = candidate.rejudged[base.id]
        comparison.judge_drift = _drift(store, base, candidate, pairing.slots)
    elif candidate.judged and base.created_at != candidate.created_at:
        # Nothing was judged again, but answers that both runs share were judged at both times.
        moved = differences(
            store, base, candidate, _same_answers(store, base, candidate, pairing), comparison.signatures
        )
        comparison.judge_drift = {name: moved[name] for name in candidate.judged if moved[name].cases}
        command = f"gaugeline resume {candidate.id} --against {base.id}"
        sentences = [
            Why(
                pattern=wording.JUDGE_DRIFT, values={"metric": name, "delta": f"{drift.delta:+.2f}", "command": command}
            )
            for name, drift in comparison.judge_drift.items()
            if abs(drift.delta or 0) > TOLERATED_DRIFT and drift.p is not None and drift.p < 0.05
        ]
        if sentences:
            comparison.rules.append(outcome("judge_drift", "review", sentences))
        elif any(_too_few(moved[name], comparison.metrics[name]) for name in candidate.judged):
            unchecked = Why(pattern=wording.JUDGE_UNCHECKED, values={"command": command})
            recent = abs(candidate.created_at - base.created_at) <= TRUSTED_UNCHECKED
            comparison.rules.append(outcome("judge_drift", "pass" if recent else "review", [unchecked]))
        comparison.verdict = worst(comparison.rules)


def _too_few(shared: Difference, compared: Difference) -> bool:
    return shared.cases < min(compared.cases / 2, SAMPLES[0])


async def _judge_is_steady(bench: Bench, base: Run, candidate: Run, pairing: Pairing, scoring: Scoring) -> bool:
    if any(base.signatures.get(name) != scoring.signatures[name] for name in candidate.judged):
        return False
    afresh = as_of(candidate, scoring.signatures)
    in_random_order = sorted(pairing.slots.items(), key=lambda slots: slots[1])
    for size in (size for size in SAMPLES if size < len(in_random_order)):
        sample = dict(in_random_order[:size])
        await score_stored(bench, base, candidate, sample, scoring, afresh)
        drifts = await asyncio.to_thread(_drift, bench.store, base, candidate, sample)
        if len(drifts) == len(candidate.judged) and all(map(_tolerable, drifts.values())):
            return True
    return False


def _tolerable(drift: Difference) -> bool:
    return drift.low is not None and drift.high is not None and max(-drift.low, drift.high) <= TOLERATED_DRIFT


def _drift(store: Store, base: Run, candidate: Run, slots: dict[int, int]) -> dict[str, Difference]:
    """The baseline's own answers, as judged for the candidate minus as judged at first."""
    moved = differences(
        store, base, base, {slot: slot for slot in slots}, as_of(candidate, base.signatures), base.signatures
    )
    return {name: moved[name] for name in candidate.judged if name in moved and moved[name].cases}


def _same_answers(store: Store, base: Run, candidate: Run, pairing: Pairing) -> dict[int, int]:
    def said(record: CaseRecord) -> set[str]:
        answers = record.answers.values()
        return {
            repr((each.output, each.documents, each.tool_calls, [t.output for t in each.turns])) for each in answers
        }

    slots = dict(islice(pairing.slots.items(), MOST_SHARED_CASES))
    records = zip(
        store.results.records(base, slots, {}), store.results.records(candidate, slots.values(), {}), strict=True
    )
    return {old.slot: new.slot for old, new in records if len(said(old)) == 1 and said(old) == said(new)}
