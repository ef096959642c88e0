"""Compare or rank stored runs, after making sure that they were all scored the same way."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from gaugeline.core.case import Where
from gaugeline.core.errors import InputError, Stopped
from gaugeline.core.keys import KeyHider
from gaugeline.core.messages import N_, msg
from gaugeline.core.plugins import forget_functions
from gaugeline.core.release import Basis, Release, ReleaseStatus
from gaugeline.core.run import Run, Signatures
from gaugeline.core.sentences import Sentence
from gaugeline.core.suite import Suite
from gaugeline.db.store import Store
from gaugeline.evaluation.drift import baseline_signatures, drift_unchecked, measure_drift, same_judges, score_baseline
from gaugeline.evaluation.releases import build_release
from gaugeline.evaluation.safeguards import hidden_drops, measure_slide
from gaugeline.reports.models import unscored_sentences
from gaugeline.runs.progress import Watcher
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.resources import (
    Resources,
    build_scoring,
    judge_providers,
    refuse_unregistered,
    run_with_resources,
    with_scorer_files,
)
from gaugeline.runs.stored_scoring import missing_scores, score_offline, score_stored
from gaugeline.scorers.scoring import Scoring
from gaugeline.targets.budget import Budget, BudgetExhausted, UnenforceableBudget
from gaugeline.verdicts import wording
from gaugeline.verdicts.anchoring import calibrated_differences
from gaugeline.verdicts.comparison import compare
from gaugeline.verdicts.evidence import Evidence, Pairing, pair_cases
from gaugeline.verdicts.gate import GateTerms, terms_of_release
from gaugeline.verdicts.loading import load_evidence
from gaugeline.verdicts.models import Comparison, Ranking
from gaugeline.verdicts.ranking import RankingInput, is_rankable, rank, unscored_in
from gaugeline.verdicts.release_status import add_stored_verdict, change_token, labelled_at, verdict_basis
from gaugeline.verdicts.safeguards import History
from gaugeline.verdicts.stored_summaries import save_summary, summary_of

DRIFT_UNCHECKED = N_("the judge was not checked for drift: {cause}")


class MissingScores(InputError):
    """Raised when `run` must first be scored the way `reference` was, and the caller does not allow scoring."""

    def __init__(self, run: Run, reference: Run, answers: int) -> None:
        super().__init__(
            "run {run} has {count:,} answers that were not scored as those of run {reference} were",
            code="missing_scores",
            run=run.label,
            count=answers,
            reference=reference.label,
            hint="To score them, use `gaugeline compare`, or open the comparison in the dashboard.",
        )
        self.run, self.reference, self.answers = run, reference, answers


def compare_runs(
    store: Store,
    base: Run,
    candidate: Run,
    stored: ReleaseStatus | None,
    watcher: Watcher | None,
    *,
    score: bool = True,
) -> tuple[Comparison, Pairing, Evidence]:
    """Compare two runs under the rules of the stored verdict, if there is one, and record nothing.

    While that verdict is current, no run is scored and no other run is read.
    """
    pairing, terms = pair_cases(store, base, candidate), terms_of_release(store, candidate, stored)
    signatures = terms.signatures
    if signatures is None:
        if score and not same_judges(base, candidate):  # the judge must be called anyway
            check_drift(store, base, candidate, pairing, watcher)
        signatures = align_scores(store, base, candidate, pairing, watcher, score=score)
    snapshot = load_snapshot(store, base, candidate, pairing, signatures, terms)
    comparison, fresh = _compare(store, snapshot, score=score)
    add_stored_verdict(store, comparison, candidate, fresh, stored)
    return comparison, pairing, snapshot.evidence


def check_drift(
    store: Store,
    base: Run,
    candidate: Run,
    pairing: Pairing,
    watcher: Watcher | None,
    own_suite: Suite | None = None,
    budget: Budget | None = None,
) -> None:
    """Judge the baseline again, as `run --against` does. If that is impossible, `measure_drift` reports it."""
    suite = own_suite if RunQueries.of(store).imported(candidate) else candidate.suite
    if not (suite and pairing.slots and drift_unchecked(base, candidate)) or RunQueries.of(store).worker(candidate)[0]:
        return
    try:
        scoring = _reload_scoring(store, candidate, suite)
        judges_differ = any(scoring.signatures.get(name) != candidate.signatures[name] for name in candidate.judged)
        if judges_differ or candidate.signatures.keys() - scoring.signatures.keys():
            message = "the metrics are no longer those of run {candidate}"
            raise InputError(message, code="metrics_changed", candidate=candidate.label)
        if budget:
            budget.check(judge_providers(scoring))
        work = partial(score_baseline, base=base, candidate=candidate, pairing=pairing, scoring=scoring)
        run_with_resources(store, [base.suite, suite], watcher, partial(work, judged_earlier=True), budget)
    except (BudgetExhausted, UnenforceableBudget):
        raise
    except (InputError, Stopped) as error:
        (watcher or Watcher()).noted(msg(DRIFT_UNCHECKED, cause=error.map_text(KeyHider(suite.key_variables))))
        return
    if stored := RunQueries.of(store).get(candidate.id):  # it may have changed meanwhile
        stored.rejudged[base.id] = candidate.rejudged[base.id]
        save_summary(store, stored)


def align_scores(
    store: Store,
    base: Run,
    candidate: Run,
    pairing: Pairing,
    watcher: Watcher | None,
    own_suite: Suite | None = None,
    budget: Budget | None = None,
    *,
    score: bool = True,
) -> Signatures:
    """Add the scores that the baseline lacks, and return the signatures under which both runs are read.

    `own_suite` is a suite that the user named, whose scorers may run where an imported candidate's may not. If `score`
    is false, no scorer runs and MissingScores is raised instead.
    """
    signatures = candidate.signatures
    of_base = baseline_signatures(base, candidate, signatures)
    if not score:
        _require_scores(store, base, candidate, pairing.slots, of_base)
    elif not RunQueries.of(store).imported(candidate):
        if missing_scores(store, base, candidate, pairing.slots, of_base):
            signatures = _score_both(store, base, candidate, pairing, candidate.suite, watcher, budget)
    elif metric := score_offline(store, base, candidate, pairing.slots, of_base):
        if not (own_suite and own_suite.metrics.keys() >= signatures.keys()):
            raise InputError(
                "run {base} lacks scores for {metric!r}, and run {candidate} came from an archive, so its code"
                " and judges are not run here",
                code="imported_scorers_not_runnable",
                base=base.label,
                metric=metric,
                candidate=candidate.label,
                base_id=base.id,
                candidate_id=candidate.id,
                hint="Score with a suite of your own that has its metrics: `gaugeline gate {base_id} {candidate_id}"
                " --suite SUITE`.",
            )
        signatures = _score_both(store, base, candidate, pairing, own_suite, watcher, budget)
    return signatures


@dataclass(frozen=True)
class Snapshot:
    """The results of two runs, loaded once for a verdict, and the state of the store when they were read."""

    base: Run
    candidate: Run
    pairing: Pairing
    signatures: Signatures
    terms: GateTerms
    writes: str | None
    basis: Basis
    evidence: Evidence


def load_snapshot(
    store: Store, base: Run, candidate: Run, pairing: Pairing, signatures: Signatures, terms: GateTerms
) -> Snapshot:
    of_base = baseline_signatures(base, candidate, signatures)
    # The basis is read first, so that whatever is written meanwhile makes the verdict lapse.
    writes = change_token(store, base, candidate)
    basis = verdict_basis(store, base, candidate, (of_base, signatures), terms.rules)
    evidence = load_evidence(store, base, candidate, pairing.slots, signatures, of_base, terms.rules)
    return Snapshot(base, candidate, pairing, signatures, terms, writes, basis, evidence)


def gate_scored(store: Store, snapshot: Snapshot) -> tuple[Comparison, Release]:
    """Return a new verdict on runs that are scored alike, and its record for the caller to store."""
    comparison, release = _compare(store, snapshot, score=True)
    add_stored_verdict(store, comparison, snapshot.candidate, release, None)
    return comparison, release


def _compare(store: Store, snapshot: Snapshot, *, score: bool) -> tuple[Comparison, Release]:
    """Apply the rules and safeguards. Every comparison goes through here, and it calls no service."""
    base, candidate, pairing = snapshot.base, snapshot.candidate, snapshot.pairing
    signatures, terms, evidence = snapshot.signatures, snapshot.terms, snapshot.evidence
    drift, doubts = measure_drift(store, base, candidate, pairing, signatures, evidence)
    slide = terms.slide or _measure_slide(store, base, candidate, signatures, evidence, score)
    history = History(doubts, *slide, drift, list(hidden_drops(store, base, candidate, pairing, score=score)))
    comparison = compare(store, base, candidate, pairing, signatures, terms.rules, evidence, history)
    comparison.judge_drift, comparison.rejudged = drift, candidate.rejudged.get(base.id, False)
    comparison.calibrated = calibrated_differences(store, base, candidate, comparison)
    release = build_release(base, candidate, comparison, snapshot.basis)
    release.rules_from, release.writes = terms.rules_from, snapshot.writes
    release.labelled_at = labelled_at(store, base, candidate)
    return comparison, release


def _measure_slide(
    store: Store, base: Run, candidate: Run, signatures: Signatures, evidence: Evidence, score: bool
) -> tuple[list[Sentence], list[Sentence]]:
    """Check for a slow slide. Without `score`, it stays undecided if an earlier baseline needs scoring first."""
    try:
        return measure_slide(
            store, base, candidate, signatures, evidence, score_offline if score else _check_scores_exist
        )
    except MissingScores as lack:
        return [wording.sentence(wording.SLIDE_PENDING, run=lack.run.label)], []


def _check_scores_exist(
    store: Store, run: Run, reference: Run, slots: dict[int, int], signatures: Signatures
) -> str | None:
    """Stand in for `score_offline`, but raise MissingScores where that would score."""
    try:
        _require_scores(store, run, reference, slots, signatures)
    except MissingScores:
        if same_judges(run, reference):
            raise
        return reference.judged[0]
    return None


def _require_scores(store: Store, run: Run, reference: Run, slots: dict[int, int], signatures: Signatures) -> None:
    if lacking := missing_scores(store, run, reference, slots, signatures):
        raise MissingScores(run, reference, len(lacking))


def _reload_scoring(store: Store, candidate: Run, suite: Suite) -> Scoring:
    forget_functions()
    with with_scorer_files(store, candidate, suite) as at_hand:
        return build_scoring(at_hand)


def _score_both(
    store: Store,
    base: Run,
    candidate: Run,
    pairing: Pairing,
    suite: Suite,
    watcher: Watcher | None,
    budget: Budget | None,
) -> Signatures:
    try:
        scoring = _reload_scoring(store, candidate, suite)
    except InputError as error:
        message = "run {base} must be scored as run {run} was, but those scorers do not load:\n{cause}"
        raise InputError(
            message, code="scorers_not_loadable", base=base.label, run=candidate.label, cause=error
        ) from None
    if budget:
        budget.check(judge_providers(scoring))
    # The scorers' files may have changed since the candidate ran.
    signatures = {name: scoring.signatures[name] for name in candidate.signatures}

    async def score_both(resources: Resources) -> None:
        own_slots = {slot: slot for slot in range(candidate.cases)}
        await score_stored(resources, candidate, candidate, own_slots, scoring, signatures)
        of_base = baseline_signatures(base, candidate, signatures)
        await score_stored(resources, base, candidate, pairing.slots, scoring, of_base)

    run_with_resources(store, [base.suite, suite], watcher, score_both, budget)
    return signatures


Result = TypeVar("Result")


def with_registered_judges_only(store: Store, work: Callable[[bool], Result]) -> Result:
    """Call `work(may_score)`. On a server, allow scoring only if the run's judges are still registered."""
    try:
        return work(not store.served)
    except MissingScores as lacking:
        refuse_unregistered(store, lacking.reference, "judge")
        return work(True)


def rank_runs(
    store: Store, runs: Sequence[Run], where: Where, watcher: Watcher | None, *, score: bool = True
) -> Ranking:
    """Rank the runs, after scoring all of them the way the last one was scored."""
    counts = Counter(run.id for run in runs)
    if twice := next((run for run in runs if counts[run.id] > 1), None):
        raise InputError("run {run} is named twice", code="run_named_twice", run=twice.label)
    summarized = [(run, summary_of(store, run)) for run in runs]
    ranked = [run for run, summary in summarized if is_rankable(summary)]
    if not ranked:
        advice = [
            *map(str, unscored_sentences(unscored_in(summarized[-1][1]))),
            msg("`gaugeline resume RUN` finishes one."),
        ]
        hint = msg("{advice:sentences}", advice=advice)
        raise InputError("none of these runs has a score for half its cases", code="nothing_to_rank", hint=hint)
    *others, reference = ranked
    pairings = [pair_cases(store, run, reference) for run in others]
    for _ in range(2):  # a second round if scorer files changed, which outdates scores that looked complete
        before = reference.signatures
        for run, pairing in zip(others, pairings, strict=True):
            reference = reference.model_copy(
                update={"signatures": align_scores(store, run, reference, pairing, watcher, score=score)}
            )
        if reference.signatures == before:
            break
    entrants = [
        RankingInput(run, pairing.slots, baseline_signatures(run, reference, reference.signatures))
        for run, pairing in zip(others, pairings, strict=True)
    ]
    ranking = rank(store, [*entrants, RankingInput(reference, None, reference.signatures)], summarized, where)
    apart = {run.id for run in others if drift_unchecked(run, reference)}
    for each in ranking.runs:
        each.judged_apart_from = reference.id if each.id in apart else None
    return ranking
