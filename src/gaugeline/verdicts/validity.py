"""Whether a comparison tested anything. Each function gives the sentences of one safeguard, or none."""

from collections.abc import Iterator, Mapping

from gaugeline.core.options import as_list
from gaugeline.core.run import JudgeCheck, Run
from gaugeline.core.sentences import Why
from gaugeline.core.suite import MetricSpec
from gaugeline.db.store import Store
from gaugeline.lib.stats.estimates import ALPHA
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.scorers.leaking import KINDS
from gaugeline.verdicts import wording
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.figures import Difference
from gaugeline.verdicts.implicit_rules import LARGE
from gaugeline.verdicts.pairing import Pairing
from gaugeline.verdicts.safety import BLOCKLIST
from gaugeline.verdicts.wording import rounded, say

FEWEST_PASSING, MOST_PASSING = 25, 90  # points


def same_run(store: Store, base: Run, candidate: Run) -> Iterator[Why]:
    if base.id == candidate.id:
        yield say(wording.SAME_RUN)
    elif _sources(store, base)[0] & _sources(store, candidate)[0]:
        yield say(wording.SAME_ANSWERS)


def reused_answers(store: Store, evidence: Evidence, base: Run, candidate: Run) -> Iterator[Why]:
    """Answers that are no newer than the baseline's say nothing about a change behind the same address or function."""
    count = int((evidence.candidate.meters["reused"] == 1).sum())
    if not count or _is_model(candidate):
        return
    (own, oldest), (of_base, _) = _sources(store, candidate, reused=True), _sources(store, base, reused=True)
    asked_at = _sources(store, base)[1]
    if own & of_base or oldest is None or (asked_at and oldest.created_at < asked_at.created_at):
        yield say(wording.REUSED, count=count, answers=int((~evidence.candidate.unasked).sum()))
        yield say(wording.RUN_WITHOUT_REUSE)


def _is_model(run: Run) -> bool:
    return run.target_identity.get("provider") == "recorded" or {"model", "base_url"} <= run.target_identity.keys()


def _sources(store: Store, run: Run, *, reused: bool = False) -> tuple[set[str], Run | None]:
    """The ids of the run and of those that its answers were copied from, and the oldest of them if it is stored."""
    ids, at = {run.id}, run
    while (source := at.rescored_from or (at.reused_from if reused else None)) and source not in ids:
        ids.add(source)
        if (earlier := RunQueries.of(store).get(source)) is None:
            return ids, None
        at = earlier
    return ids, at


def metrics_removed(base: Run, candidate: Run, pairing: Pairing) -> Iterator[Why]:
    """The baseline is scored the candidate's way, so what the candidate stopped checking is seen in neither run."""
    for name, count in pairing.lost_metrics.items():
        if name in candidate.signatures:
            yield say(wording.METRIC_NARROWED, metric=name, count=count)
        else:
            yield say(wording.METRIC_REMOVED, metric=name)
    for name, spec in base.suite.metrics.items():
        if spec.scorer == BLOCKLIST and name in candidate.signatures and _weaker(spec, candidate.suite.metrics[name]):
            yield say(wording.LEAK_CHECK_WEAKENED, metric=name)


def _weaker(before: MetricSpec, now: MetricSpec) -> bool:
    def more(first: MetricSpec, second: MetricSpec, option: str, default: object) -> bool:
        own, other = (set(map(str, as_list(spec.options.get(option, default)))) for spec in (first, second))
        return bool(own - other)

    blocked_more = more(before, now, "words", []) or more(before, now, "leaks", list(KINDS))
    blocked_more |= bool(before.options.get("file") and not now.options.get("file"))
    blocked_more |= now.turn not in (before.turn, "last", "all")  # those two look at every turn
    echoes = [spec.options.get("allow_from_user", True) for spec in (before, now)]
    return now.scorer != BLOCKLIST or blocked_more or more(now, before, "allow", []) or echoes == [False, True]


def judge_check(evidence: Evidence, base: Run, candidate: Run, drift: Mapping[str, Difference]) -> Iterator[Why]:
    """A judge that failed on known answers, or that the runs' own scores show to have stopped judging."""
    for name in candidate.judged:
        check, earlier = candidate.judge_checks.get(name), base.judge_checks.get(name)
        proved = bool(check and check.passed and check.right and check.wrong)
        replaced = base.signatures.get(name) != candidate.signatures[name] or bool(earlier and not earlier.passed)
        if check and not check.passed and not _excused(evidence, name, check):
            yield wording.failed_check(name, check)
        elif not (proved and replaced) and (moved := _collapsed(drift.get(name))):
            yield say(wording.JUDGE_CHANGED_ITS_MIND, metric=name, before=rounded(moved[0]), now=rounded(moved[1]))
        elif not proved and candidate.suite.metrics[name].scorer == "judge" and _both_zero(evidence, name):
            yield say(wording.JUDGE_FAILS_ALL, metric=name)


def _excused(evidence: Evidence, metric: str, check: JudgeCheck) -> bool:
    """Whether the judge erred one way only, and the real answers show that it does not always say the same.

    A rubric may ask for more than a bare reference holds, and another case's reference may happen to be right too.
    """
    base, candidate = (evidence.scores(metric).level(side) for side in (evidence.base, evidence.candidate))
    if not (base and candidate and check.right and check.wrong):
        return False
    too_strict = not check.wrong_passed and base.value >= FEWEST_PASSING
    return too_strict or (check.right_passed == check.right and max(base.value, candidate.value) <= MOST_PASSING)


def _collapsed(drift: Difference | None) -> tuple[float, float] | None:
    """The same answers' score then and now, if the judge has since given up half of their failures or passes."""
    if not drift or drift.base is None or drift.candidate is None or (drift.p or 0) >= ALPHA:
        return None
    moved = drift.candidate - drift.base
    forgiven = moved >= max((100 - drift.base) / 2, LARGE) or drift.candidate == 100
    return (drift.base, drift.candidate) if forgiven or drift.candidate <= drift.base / 2 else None


def nothing_compared(evidence: Evidence) -> Iterator[Why]:
    if not evidence.scores().cases(evidence.base, evidence.candidate):
        yield say(wording.NOTHING_COMPARED)


def nothing_passed(evidence: Evidence) -> Iterator[Why]:
    if _both_zero(evidence, None):
        yield say(wording.NOTHING_PASSED)


def _both_zero(evidence: Evidence, metric: str | None) -> bool:
    found = evidence.scores(metric).change(evidence.base, evidence.candidate)
    return found is not None and found.base == found.candidate == 0
