"""Detect judge drift. A judge can change under the same name, so a baseline is judged again with the candidate."""

import asyncio
from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from gaugeline.core.case import Case
from gaugeline.core.label import answer_digest
from gaugeline.core.run import CaseRecord, Run, Signatures
from gaugeline.core.sentences import Sentence
from gaugeline.evaluation.models import RunPair
from gaugeline.lib.stats.estimates import ALPHA
from gaugeline.runs.pending import ReusableScores
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.resources import Resources
from gaugeline.runs.stored_scoring import score_stored
from gaugeline.scorers.scoring import Scoring
from gaugeline.verdicts import wording
from gaugeline.verdicts.comparison import differences
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.models import Difference
from gaugeline.verdicts.usage import recheck_signatures, rejudged_signatures

Each = TypeVar("Each")

TOLERATED_DRIFT = 1  # points
SAMPLE_SIZES = (400, 1_600)  # cases; showing a drift of under 1 point takes at least 370
MAX_SHARED_CASES = 2_000


def drift_unchecked(base: Run, candidate: Run) -> bool:
    """Return whether the runs were judged at different times, and the baseline has not been judged again since."""
    return bool(candidate.judged) and base.id not in candidate.rejudged and base.created_at != candidate.created_at


def same_judges(base: Run, candidate: Run) -> bool:
    return all(base.signatures.get(name) == candidate.signatures[name] for name in candidate.judged)


async def score_baseline(resources: Resources, pair: RunPair, scoring: Scoring, *, judged_earlier: bool) -> None:
    """Add every score that the baseline needs, and record on the candidate whether it was judged again.

    `judged_earlier` means that the candidate has judge scores from before this command, perhaps from a changed judge.
    """
    base, candidate = pair.base, pair.candidate
    signatures = {name: scoring.signatures[name] for name in candidate.signatures}
    if candidate.judged and base.id != candidate.id:
        slots = sorted(pair.pairing.slots.items(), key=lambda slots: slots[1])  # the candidate's order is random
        rejudged = await _rejudge_baseline(resources, pair, slots, scoring, rejudged_signatures(candidate, signatures))
        if rejudged and judged_earlier:
            rejudged = not await _judge_changed_after_both(resources, pair, dict(slots[: SAMPLE_SIZES[0]]), scoring)
        candidate.rejudged[base.id] = rejudged
    await score_stored(resources, base, candidate, pair.pairing.slots, scoring, pair.base_signatures(signatures))


async def _rejudge_baseline(
    resources: Resources, pair: RunPair, slots: list[tuple[int, int]], scoring: Scoring, rejudged: Signatures
) -> bool:
    """Judge growing samples of the baseline again. Return False if a sample showed that the judge is stable."""
    reusable = ReusableScores(pair.store, pair.candidate, pair.candidate, scoring)
    for size in (
        *(size for size in SAMPLE_SIZES if size < len(slots) and same_judges(pair.base, pair.candidate)),
        None,
    ):
        sample = dict(slots[:size])
        await asyncio.to_thread(reusable.copy_to, pair.base, sample, rejudged)
        await score_stored(resources, pair.base, pair.candidate, sample, scoring, rejudged, retry=True)
        if size:
            drifts = await asyncio.to_thread(_baseline_drift, pair, sample)
            if len(drifts) == len(pair.candidate.judged) and all(map(_is_tolerable, drifts.values())):
                return False
    return True


async def _judge_changed_after_both(
    resources: Resources, pair: RunPair, sample: dict[int, int], scoring: Scoring
) -> bool:
    """Return whether the judge drifted equally on both runs' answers, and so changed after both ran."""
    shared = await asyncio.to_thread(_same_answers, pair, sample)
    differing = {old: new for old, new in sample.items() if old not in shared}
    drifts = await asyncio.to_thread(_baseline_drift, pair, differing)
    if not differing or (same_judges(pair.base, pair.candidate) and not any(map(_is_large, drifts.values()))):
        return False
    own, checked = {slot: slot for slot in differing.values()}, recheck_signatures(pair.base.id, pair.candidate)
    await score_stored(resources, pair.candidate, pair.candidate, own, scoring, checked, retry=True)
    since = await asyncio.to_thread(_candidate_drift, pair)
    moves = [(drifts[name].delta or 0, each.delta or 0) for name, each in since.items() if name in drifts]
    return same_judges(pair.base, pair.candidate) and sum(abs(old - new) - abs(new) for old, new in moves) < 0


def measure_drift(
    pair: RunPair, signatures: Signatures, evidence: Evidence
) -> tuple[dict[str, Difference], list[Sentence]]:
    """Return how far each metric's judge drifted, and any reasons why the runs' scores cannot be compared."""
    store, base, candidate = pair.store, pair.base, pair.candidate
    suite = " --suite SUITE" * RunQueries.of(store).imported(candidate)
    drift: dict[str, Difference] = {}
    doubts: list[Sentence] = []
    if base.id in candidate.rejudged:
        drift = _baseline_drift(pair, pair.pairing.slots)
        command = f"gaugeline rescore {candidate.id} --rejudge{suite}"
        if doubts := list(_significant_drifts(wording.JUDGE_MOVED_SINCE, _candidate_drift(pair))):
            doubts.append(wording.sentence(wording.RESCORE, command=command))
    elif drift_unchecked(base, candidate):
        # Nothing was judged again, but answers that both runs share were judged at both times.
        slots = dict(islice(pair.pairing.slots.items(), MAX_SHARED_CASES))
        shared = _same_answers(pair, slots)
        moved = _judged_only(candidate, differences(store, base, candidate, shared, signatures))
        drift = {name: each for name, each in moved.items() if each.cases}
        command = f"gaugeline gate {base.id} {candidate.id}{suite}"
        doubts += _significant_drifts(wording.JUDGE_DRIFT, moved)
        compared = {name: evidence.scores(name).cases(evidence.base, evidence.candidate) for name in moved}
        too_few = any(each.cases < min(compared[name] / 2, SAMPLE_SIZES[0]) for name, each in moved.items())
        # With --reuse, a shared answer may also share its score, which then proves nothing.
        if not doubts and len(shared) < len(slots) and (too_few or candidate.reused_from):
            doubts.append(wording.sentence(wording.JUDGE_UNCHECKED))
        if doubts:
            doubts.append(wording.sentence(wording.JUDGE_AGAIN, command=command))
    return drift, doubts


def _significant_drifts(pattern: str, drifts: dict[str, Difference]) -> Iterator[Sentence]:
    for name, drift in drifts.items():
        if _is_large(drift) and drift.p is not None and drift.p < ALPHA:
            yield wording.sentence(pattern, metric=name, delta=f"{drift.delta:+.2f}")


def _judged_only(candidate: Run, by_metric: dict[str, Each]) -> dict[str, Each]:
    return {name: by_metric[name] for name in candidate.judged if name in by_metric}


def _is_large(drift: Difference) -> bool:
    return abs(drift.delta or 0) > TOLERATED_DRIFT


def _is_tolerable(drift: Difference) -> bool:
    return drift.low is not None and drift.high is not None and max(-drift.low, drift.high) <= TOLERATED_DRIFT


def _baseline_drift(pair: RunPair, slots: dict[int, int]) -> dict[str, Difference]:
    """Return the change in the baseline's scores when its answers were judged again for the candidate."""
    base, candidate = pair.base, pair.candidate
    if not (judged := _judged_only(candidate, rejudged_signatures(candidate, base.signatures))):
        return {}
    moved = differences(pair.store, base, base, {slot: slot for slot in slots}, judged, base.signatures)
    return {name: each for name, each in _judged_only(candidate, moved).items() if each.cases}


def _candidate_drift(pair: RunPair) -> dict[str, Difference]:
    """Return the change in the candidate's scores, for those of its answers that were judged again."""
    store, run = pair.store, pair.candidate
    checked = recheck_signatures(pair.base.id, run)
    own = {row.slot: row.slot for row in ResultQueries.of(store).score_rows(run, _judged_only(run, checked))}
    return _judged_only(run, differences(store, run, run, own, checked, run.signatures)) if own else {}


def _same_answers(pair: RunPair, slots: dict[int, int]) -> dict[int, int]:
    """Return the slots in which both runs gave the same answer, either in each repeat or throughout."""
    results, candidate = ResultQueries.of(pair.store), pair.candidate

    def said(record: CaseRecord, case: Case) -> list[str]:
        marks = [answer_digest(candidate, case, each, candidate.judged[0]) for each in record.answers.values()]
        return marks[:1] if len(set(marks)) == 1 else marks

    records = zip(results.records(pair.base, slots, {}), results.records(candidate, slots.values(), {}), strict=True)
    return {old.slot: new.slot for old, new in records if said(old, new.case) == said(new, new.case)}
