"""Small drops that each pass must not add up unseen, so a candidate is also held against an earlier baseline."""

from collections.abc import Callable, Iterator

from gaugeline.analysis import wording
from gaugeline.analysis.compare import differences
from gaugeline.analysis.pairing import pair
from gaugeline.analysis.shapes import Comparison, Difference, Why
from gaugeline.analysis.verdicts import outcome, worst
from gaugeline.core.rule import OVERALL, Verdict
from gaugeline.core.run import Baseline, Run, Signatures
from gaugeline.store import Store

MAX_SLIDE = 2  # points
SIGNIFICANCE = 0.05

Rescorer = Callable[[Store, Run, Run, dict[int, int], Signatures], str | None]  # as `carried.score_offline`


def histories_of(store: Store, run_ids: set[str]) -> list[list[Baseline]]:
    """That of each name which ever pointed at one of the runs."""
    settings = store.baselines.history()
    names = dict.fromkeys(each.name for each in settings if each.run in run_ids)
    return [[each for each in settings if each.name == name] for name in names]


def since_signoff(store: Store, history: list[Baseline], base: str, candidate: str | None) -> list[str]:
    """The ids of the baselines that came before `base`, from the last sign-off on, oldest first.

    A sign-off of the candidate itself overrides its verdict, and does not change it.
    """
    end = max((place for place, each in enumerate(history) if each.run == base), default=0)
    ids, start = [each.run for each in history[: end + 1]], 0
    for signoff in store.releases.signoffs(ids):
        if signoff.candidate in ids:
            start = max(start, ids.index(signoff.candidate))
        elif signoff.candidate != candidate:  # it shipped as another run, such as the one made after a merge
            start = max(start, next((n for n in range(end + 1) if history[n].set_at >= signoff.at), 0))
    return list(dict.fromkeys(each for each in ids[start:end] if each not in (base, candidate)))


def earlier_baselines(store: Store, base: Run, candidate: Run) -> list[list[str]]:
    """A line of run ids for each name that pointed at `base`."""
    return [since_signoff(store, history, base.id, candidate.id) for history in histories_of(store, {base.id})]


def report_slide(store: Store, base: Run, candidate: Run, comparison: Comparison, rescore: Rescorer) -> None:
    lines = earlier_baselines(store, base, candidate)
    findings = [finding for earlier in lines for finding in _findings(store, earlier, candidate, comparison, rescore)]
    if findings:
        verdict: Verdict = "review" if any(each.pattern == wording.SLID for each in findings) else "pass"
        comparison.rules.append(outcome("slow_slide", verdict, list({str(each): each for each in findings}.values())))
        comparison.verdict = worst(comparison.rules)


def _findings(
    store: Store, earlier: list[str], candidate: Run, comparison: Comparison, rescore: Rescorer
) -> Iterator[Why]:
    """From the oldest of the earlier baselines that can be compared."""
    for run_id in earlier:
        old = store.runs.get(run_id)
        change = _change(store, old, candidate, comparison, rescore) if old else None
        if change and change.delta is not None and change.high is not None and change.p is not None:
            delta, significant = change.delta, change.p < SIGNIFICANCE
            if (stepped := _sum_of_steps(store, earlier[earlier.index(run_id) :], comparison)) is not None:
                delta, significant = stepped, change.high + stepped - change.delta < 0
            if significant and -delta > MAX_SLIDE + 1e-9:
                yield wording.say(wording.SLID, amount=-delta, run=run_id, margin=MAX_SLIDE)
            return
        if run_id == earlier[0]:
            yield wording.say(wording.SLIDE_UNCHECKED, run=run_id)


def _change(store: Store, old: Run, candidate: Run, comparison: Comparison, rescore: Rescorer) -> Difference | None:
    slots = pair(store, old, candidate).slots
    if not slots or rescore(store, old, candidate, slots, comparison.signatures):
        return None
    return differences(store, old, candidate, slots, comparison.signatures)[OVERALL]


def _sum_of_steps(store: Store, line: list[str], comparison: Comparison) -> float | None:
    """The change since the first run of `line`, free of the judge's drift: each release's own difference is.

    None if no baseline on the way was judged again, or a step is not on record.
    """
    known = {*line, comparison.base}
    steps = {each.candidate: each for each in reversed(store.releases.of(known)) if each.base in known}
    at, deltas, rejudged = comparison.base, [comparison.overall.delta], comparison.rejudged
    while at != line[0]:
        if not (step := steps.pop(at, None)):
            return None
        at, rejudged = step.base, rejudged or step.rejudged
        deltas.append(step.delta)
    return sum(filter(None, deltas)) if rejudged and None not in deltas else None
