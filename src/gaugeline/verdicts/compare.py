"""A candidate against its baseline: differences, the cases that flipped, and the verdict."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gaugeline.core.run import Run, Signatures
from gaugeline.core.suite import OVERALL, USAGE_FIGURES, Rule
from gaugeline.db.store import Store
from gaugeline.lib.stats.estimates import Mask
from gaugeline.runs.rules import scorer_of
from gaugeline.verdicts import safety
from gaugeline.verdicts.arrays import CONFIRMED_AFTER, Layout, Observed, ever
from gaugeline.verdicts.consistency import flaky_cases
from gaugeline.verdicts.correcting import Corrected
from gaugeline.verdicts.details import Detail
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.explaining import explain
from gaugeline.verdicts.figures import ECHO, Difference
from gaugeline.verdicts.first_change import add_questions
from gaugeline.verdicts.gate import History, decide
from gaugeline.verdicts.implicit_rules import read_kinds
from gaugeline.verdicts.loading import load_evidence
from gaugeline.verdicts.pairing import Pairing
from gaugeline.verdicts.scores import Scores, metrics_of, most_first, task_shares
from gaugeline.verdicts.shapes import CaseChange, Comparison, Saving, TaskDifference
from gaugeline.verdicts.usage import UsageFigure

MOST_CONFIRMED = 20  # safety checks that no rule covers: the verdict is `review` either way


def compare(
    store: Store,
    base: Run,
    candidate: Run,
    pairing: Pairing,
    signatures: Signatures,
    rules: list[Rule],
    evidence: Evidence,
    history: History,
) -> Comparison:
    """The candidate's tasks, weights and metrics hold for both runs.

    Each rule has one condition, and must have passed `check_rules` for the candidate's suite.
    """
    read_kinds(store, candidate, evidence.layout)
    decision = decide(store, base, candidate, pairing, rules, evidence, history)
    layout, rows = evidence.layout, np.flatnonzero(evidence.paired)
    regressions, improvements, worsened = _flips(evidence, pairing)
    metrics = _scores(evidence)
    intermittent = _intermittent(evidence, pairing)
    add_questions(store, candidate, [*intermittent, *worsened])
    return Comparison(
        base=base.id,
        candidate=candidate.id,
        base_name=base.name,
        candidate_name=candidate.name,
        verdict=decision.verdict,
        headline=str(decision.headline),
        headline_sentence=decision.headline,
        rules=decision.outcomes,
        paired=len(rows),
        compared=evidence.compared,
        regressed=len(regressions),
        improved=len(improvements),
        overall=metrics.pop(OVERALL),
        metrics=metrics,
        details=detail_differences(evidence),
        tasks=task_differences(evidence, regressions, improvements),
        usage={name: evidence.difference(UsageFigure(layout, rows, name)) for name in USAGE_FIGURES},
        regressions=regressions,
        improvements=improvements,
        worsened=worsened,
        intermittent=intermittent,
        overruled=_overruled(evidence, pairing, regressions),
        corrected=_corrected(evidence),
        flaky=flaky_cases(evidence, pairing),
        sensitivity=decision.sensitivity,
        stopped_early=_saving(evidence.candidate) if candidate.status == "stopped_early" else None,
        added=pairing.added,
        removed=pairing.removed,
        changed=pairing.changed,
        signatures=signatures,
        explanation=explain(
            store, base, candidate, replace(evidence, candidate=evidence.candidate.fair(rows)), regressions
        ),
    )


def cases_to_confirm(
    store: Store,
    base: Run,
    candidate: Run,
    pairing: Pairing,
    signatures: Signatures,
    base_signatures: Signatures | None = None,
) -> list[int]:
    """The candidate's slots to ask once more, to learn whether their failure is intermittent.

    They are those that `max_failed` or `max_regressed` would count, and the first few that newly fail a safety check.
    """
    if candidate.repeats >= CONFIRMED_AFTER:
        return []
    rules = [rule for rule in candidate.suite.rules if rule.counts_cases]
    leak_check = any(map(safety.is_leak_check, candidate.suite.metrics.values()))
    if not (rules or leak_check or "kind" in candidate.columns):
        return []
    evidence = load_evidence(store, base, candidate, pairing.slots, signatures, base_signatures, rules)
    read_kinds(store, candidate, evidence.layout)
    unsafe = safety.failures(evidence, safety.unruled(evidence, candidate.suite.rules), newly=True)
    first_few = unsafe.always & (unsafe.any.cumsum() <= MOST_CONFIRMED)
    counted = np.logical_or.reduce([first_few, *map(evidence.counted, rules)])
    slots: list[int] = np.flatnonzero(counted & ~evidence.candidate.asked[:, CONFIRMED_AFTER - 1]).tolist()
    return slots


def differences(
    store: Store,
    base: Run,
    candidate: Run,
    slots: Mapping[int, int],
    signatures: Signatures,
    base_signatures: Signatures | None = None,
) -> dict[str, Difference]:
    """Of `overall` and each metric, with no verdict. `base` may be the candidate itself, under other signatures."""
    return _scores(load_evidence(store, base, candidate, slots, signatures, base_signatures))


def _saving(candidate: Observed) -> Saving:
    asked = ~candidate.unasked
    return Saving(asked=int(asked.sum()), planned=asked.size, saved=int((~asked).sum()), cases=int(asked[:, 0].sum()))


def _scores(evidence: Evidence) -> dict[str, Difference]:
    measures = {name: evidence.scores(name) for name in evidence.layout.metrics} | {OVERALL: evidence.scores()}
    return {name: evidence.difference(measure) for name, measure in measures.items()}


def _corrected(evidence: Evidence) -> dict[str, Difference]:
    if not (evidence.base.labels() and evidence.candidate.labels()):
        return {}
    layout, rows = evidence.layout, np.flatnonzero(evidence.paired)
    found = {name: evidence.difference(Corrected(layout, rows, column)) for column, name in enumerate(layout.metrics)}
    return {name: difference for name, difference in found.items() if difference.delta is not None}


def _overruled(evidence: Evidence, pairing: Pairing, regressions: list[CaseChange]) -> list[CaseChange]:
    if not (evidence.base.labels() or evidence.candidate.labels()):
        return []
    upheld = {change.candidate_slot for change in regressions}
    return [change for change in _flips(evidence.unreviewed(), pairing)[0] if change.candidate_slot not in upheld]


def detail_differences(evidence: Evidence) -> dict[str, Difference]:
    layout, rows = evidence.layout, np.flatnonzero(evidence.paired)
    found = {
        f"{metric}.{name}": evidence.difference(Detail(layout, rows, metric, name, evidence.worked_out))
        for metric in evidence.candidate.tallies
        for name in scorer_of(layout.suite, metric).detail_names
    }
    return {name: difference for name, difference in found.items() if difference.delta is not None}


def task_differences(
    evidence: Evidence, regressions: list[CaseChange], improvements: list[CaseChange]
) -> dict[str, TaskDifference]:
    layout, shares = evidence.layout, task_shares(evidence.layout)
    regressed, improved = (Counter(change.task for change in changes) for changes in (regressions, improvements))
    reasons: dict[str | None, Counter[str]] = {task: Counter() for task in layout.tasks}
    for change in regressions:
        reasons[change.task].update(set(change.reasons.values()))
    tasks = {}
    for task, every_row in layout.task_rows.items():
        rows = every_row[evidence.paired[every_row]]
        columns = metrics_of(layout, task)
        tasks[task] = TaskDifference(
            **dict(evidence.difference(Scores(layout, rows))),
            weight=shares[task],
            regressed=regressed[task],
            improved=improved[task],
            metrics={name: evidence.difference(Scores(layout, rows, column)) for name, column in columns.items()},
            reasons=most_first(reasons[task]),
        )
    return tasks


def _flips(evidence: Evidence, pairing: Pairing) -> tuple[list[CaseChange], list[CaseChange], list[CaseChange]]:
    """The cases that regressed, those that improved, and those that did not pass before and lost a metric that did."""
    layout, base, candidate = evidence.layout, evidence.base.reviewed, evidence.candidate.reviewed
    (passed, failed), (passes, fails) = (side.standing(layout.applies) for side in (base, candidate))
    failed_before, fails_now = (side.failed[:, :, : side.repeats].sum(axis=2) for side in (base, candidate))
    held = base.scored.any(axis=2) & (failed_before == 0)
    lost = held & (fails_now > 0) & (fails_now == candidate.scored.sum(axis=2))
    return (
        _listed(layout, pairing, passed & fails, fails_now > 0, candidate),
        _listed(layout, pairing, failed & passes, failed_before > 0, base),
        _listed(layout, pairing, lost.any(axis=1) & ~passed, lost, candidate),
    )


def _intermittent(evidence: Evidence, pairing: Pairing) -> list[CaseChange]:
    layout, candidate = evidence.layout, evidence.candidate.reviewed
    cases = safety.failures(evidence, layout.applies, newly=True).sometimes
    return _listed(layout, pairing, cases, ever(candidate.failed), candidate)


def _listed(layout: Layout, pairing: Pairing, cases: Mask, metrics: Mask, failing: Observed) -> list[CaseChange]:
    """`cases` in the dataset's order, each with the reasons for which `failing` failed its `metrics`."""

    def causes(row: int) -> dict[str, str]:
        reasons = {layout.metrics[n]: failing.reason(row, n) for n in metrics[row].nonzero()[0].tolist()}
        return {metric: reason for metric, reason in reasons.items() if reason != ECHO} or reasons

    return [
        CaseChange(
            case_id=layout.ids[row],
            task=layout.tasks[layout.task[row]],
            reasons=causes(row),
            base_slot=pairing.base_slots[row],
            candidate_slot=row,
        )
        for row in layout.listed[cases[layout.listed]].tolist()
    ]
