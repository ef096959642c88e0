"""The answers whose automatic verdict is most in doubt."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gaugeline.core.label import QueueReason, ScoreRef
from gaugeline.core.run import CaseRecord, Run
from gaugeline.db.store import Store
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.evidence import pair_cases

RECENT_RUNS = 200  # among which the other targets of the same batch are looked for
SURE = 0.7  # a judge's own confidence
WEIGHTS: dict[QueueReason, float] = {
    "judges_disagree": 8,
    "regressed": 6,
    "unscored": 5,
    "low_confidence": 4,
    "repeats_differ": 3,
    "rule_disagrees": 2,
    "models_differ": 2,
    "low_score": 1,
}

Outcomes = dict[tuple[int, str], set[bool]]  # by slot and metric: the verdicts on its repeats


def disputes(store: Store, run: Run, metrics: list[str], against: Run | None) -> dict[ScoreRef, list[QueueReason]]:
    """Of each case and metric, the repeat that is most in doubt."""
    before = _outcomes(store, run, [against] if against else [])
    batch = RunQueries.of(store).newest(RECENT_RUNS)
    others = _outcomes(store, run, (r for r in batch if r.created_at == run.created_at and r.id != run.id))
    found = {}
    for record in ResultQueries.of(store).records(run, range(run.cases)):
        for metric in set(metrics).intersection(record.metrics):
            repeats = [n for n, answer in record.answers.items() if n <= run.repeats and not answer.error]
            key = record.slot, metric
            doubts = {n: list(_doubts(run, record, n, metric, before.get(key), others.get(key))) for n in repeats}
            if any(doubts.values()):
                repeat = max(doubts, key=lambda n: weight(doubts[n]))
                found[ScoreRef(record.slot, repeat, metric)] = doubts[repeat]
    return found


def weight(reasons: Iterable[QueueReason]) -> float:
    return sum(WEIGHTS[why] for why in reasons)


def _doubts(
    run: Run, record: CaseRecord, repeat: int, metric: str, before: set[bool] | None, others: set[bool] | None
) -> Iterator[QueueReason]:
    scores = record.scores.get(repeat, {})
    if not (score := scores.get(metric)) or score.passed is None:
        yield "unscored"
        return
    evidence, opposite = score.evidence or {}, not score.passed
    rules = {each.passed for name, each in scores.items() if name not in run.judged} - {None}
    repeats = {each[metric].passed for n, each in record.scores.items() if n <= run.repeats and metric in each}
    confidence = evidence.get("confidence")
    signs: dict[QueueReason, object] = {
        "judges_disagree": evidence.get("disputed"),
        "regressed": opposite and before == {True},
        "low_confidence": isinstance(confidence, int | float) and confidence < SURE,
        "repeats_differ": opposite in repeats,
        "rule_disagrees": metric in run.judged and rules and all(rules) == opposite,
        "models_differ": others and opposite in others,
        "low_score": opposite,
    }
    yield from (why for why, holds in signs.items() if holds)


def _outcomes(store: Store, run: Run, others: Iterable[Run]) -> Outcomes:
    """By this run's slots, and only of scores with its signatures."""
    found: Outcomes = defaultdict(set)
    for other in others:
        slots = pair_cases(store, other, run).slots
        for row in ResultQueries.of(store).score_rows(other, run.signatures):
            if row.slot in slots and row.passed is not None and row.repeat <= other.repeats:
                found[slots[row.slot], row.metric].add(row.passed)
    return found
