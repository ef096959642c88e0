"""Record verdicts and sign-offs, and send notifications of them."""

from datetime import UTC, datetime

from gaugeline.core.jsonio import digest, storable
from gaugeline.core.keys import KeyHider
from gaugeline.core.release import Basis, Finding, Release, Sentences, Signoff
from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.integrations.models import Notice
from gaugeline.integrations.notifications import notify
from gaugeline.reports.models import comparison_report
from gaugeline.reports.notice import verdict_notice
from gaugeline.runs.queries.releases import ReleaseQueries
from gaugeline.ui.translation import with_translations
from gaugeline.verdicts.models import Comparison
from gaugeline.verdicts.release_status import signoff_binding

ID_LENGTH = 12
MAX_REGRESSIONS_LISTED = 3  # regressed cases in a verdict's record


def build_release(base: Run, candidate: Run, comparison: Comparison, basis: Basis) -> Release:
    """Return a verdict's record. The same findings on the same basis get the same id in every store."""
    answers = [(run.id, state.real_answers) for run, state in zip((base, candidate), basis.states, strict=True)]
    binding = signoff_binding(answers, [str(rule) for rule in basis.rules])
    findings = [Finding(**each.model_dump(include=set(Finding.model_fields))) for each in comparison.rules]
    outcomes = sorted((each.rule, each.verdict) for each in findings)
    now = datetime.now(UTC)
    report = comparison_report(comparison, MAX_REGRESSIONS_LISTED)
    return Release(
        id=digest([binding, basis.model_dump(exclude={"rules"}), outcomes])[:ID_LENGTH],
        base=base.id,
        candidate=candidate.id,
        binding=binding,
        verdict=comparison.verdict,
        at=now,
        first_at=now,
        suite=candidate.suite.name,
        base_name=base.name,
        candidate_name=candidate.name,
        commit=candidate.commit,
        **comparison.overall.model_dump(include={"delta", "low", "high"}),
        **comparison.model_dump(include={"rejudged", "headline", "regressed", "improved"}),
        compared=comparison.compared,
        first_regressed=[each.change.candidate_slot for each in report.cases],
        rules=findings,
        sentences=Sentences(
            headline=with_translations(report.headline),
            titles=[with_translations(each.title) for each in report.rules],
            reasons=[list(map(with_translations, each.sentences)) for each in comparison.rules],
        ),
        basis=basis,
    )


def record_release(store: Store, release: Release) -> None:
    """Store the verdict as the candidate's current one."""
    for earlier in ReleaseQueries.of(store).with_id_prefix(release.id):
        release.first_at = earlier.first_at
    ReleaseQueries.of(store).add(release)


def record_signoff(store: Store, release: Release, candidate: Run, actor: str, **statement: str) -> Signoff:
    """Store a sign-off of the verdict. `statement` is `by`, `reason` and `rollback`. Signing again changes nothing."""
    hide = KeyHider(candidate.suite.key_variables)
    statement = {name: storable(hide(text.strip())) for name, text in statement.items()}
    signoff = Signoff(
        id=digest([release.binding, release.evidence, sorted(release.failed.items()), statement])[:ID_LENGTH],
        **release.model_dump(include={"base", "candidate", "binding", "verdict"}),
        at=datetime.now(UTC),
        actor=actor,
        evidence=release.evidence,
        accepted=release.failed,
        **statement,
    )
    for earlier in ReleaseQueries.of(store).signoffs([candidate.id]):
        if earlier.id == signoff.id:
            return earlier
    ReleaseQueries.of(store).add(signoff)
    return signoff


def notify_verdict(store: Store, base: Run, candidate: Run, comparison: Comparison) -> None:
    """Send a notification once per verdict, and again if the last one has become wrong."""
    verdict, queries = comparison.verdict, ReleaseQueries.of(store)
    findings = sorted((each.rule, each.verdict) for each in comparison.rules if each.source)
    other_verdicts = [str(each.at) for each in queries.for_candidates([candidate.id]) if each.verdict != verdict]
    signoffs = [each.id for each in queries.signoffs([candidate.id]) if each.candidate == candidate.id]
    identity = [base.id, candidate.id, findings, verdict, comparison.may_ship, *other_verdicts[:1], *signoffs[:1]]
    notify(store, Notice(event="verdict", **verdict_notice(base, candidate, comparison)), once=digest(identity))
