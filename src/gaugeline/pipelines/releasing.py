"""Keeps verdicts on record, tells of them, and binds a sign-off to what was signed."""

from datetime import UTC, datetime

from gaugeline.analysis.shapes import Comparison
from gaugeline.core.jsonio import digest, storable
from gaugeline.core.keys import KeyHider
from gaugeline.core.release import Finding, Release, Signoff
from gaugeline.core.run import Run
from gaugeline.pipelines.notifying import notify
from gaugeline.reports.verdict_notice import verdict_notice
from gaugeline.store import Store

ID_LENGTH = 12


def find_signoff(store: Store, base: Run, candidate: Run, comparison: Comparison) -> Signoff | None:
    signed = [each for each in store.releases.signoffs([candidate.id]) if each.base == base.id]
    binding = _binding(store, base, candidate, comparison) if signed else None
    return next((each for each in signed if each.binding == binding), None)


def record_release(store: Store, base: Run, candidate: Run, comparison: Comparison) -> None:
    """The same gate with the same findings has the same id in every store, and so is kept once."""
    binding = _binding(store, base, candidate, comparison)
    findings = [Finding(rule=each.rule, verdict=each.verdict, why=each.why) for each in comparison.rules]
    outcome = [binding, comparison.signatures, sorted((each.rule, each.verdict) for each in findings)]
    release = Release(
        id=digest(outcome)[:ID_LENGTH],
        base=base.id,
        candidate=candidate.id,
        binding=binding,
        verdict=comparison.verdict,
        at=datetime.now(UTC),
        suite=candidate.suite.name,
        base_name=base.name,
        candidate_name=candidate.name,
        commit=candidate.commit,
        **comparison.overall.model_dump(include={"delta", "low", "high"}),
        rejudged=comparison.rejudged,
        rules=findings,
    )
    store.releases.add(release)


def announce(store: Store, base: Run, candidate: Run, comparison: Comparison) -> None:
    """Each verdict once, and once more when it is signed off."""
    findings = sorted((each.rule, each.verdict) for each in comparison.rules if each.source)
    once = digest([base.id, candidate.id, findings, comparison.verdict, comparison.may_ship])
    notify(store, verdict_notice(base, candidate, comparison), once=once)


def sign(store: Store, base: Run, candidate: Run, comparison: Comparison, actor: str, **words: str) -> Signoff:
    """`words` are `by`, `reason` and `rollback`."""
    hide = KeyHider(candidate.suite.key_variables)
    words = {name: storable(hide(text.strip())) for name, text in words.items()}
    binding = _binding(store, base, candidate, comparison)
    signoff = Signoff(
        id=digest([binding, words])[:ID_LENGTH],
        base=base.id,
        candidate=candidate.id,
        binding=binding,
        verdict=comparison.verdict,
        at=datetime.now(UTC),
        actor=actor,
        **words,
    )
    store.releases.add(signoff)
    return next(each for each in store.releases.signoffs([candidate.id]) if each.id == signoff.id)


def _binding(store: Store, base: Run, candidate: Run, comparison: Comparison) -> str:
    """Scores are left out, so that it survives rescoring. An answer is never replaced, so counting them is enough."""
    rules = sorted({each.rule for each in comparison.rules if each.source})
    return digest([[(run.id, store.results.real_answers(run)) for run in (base, candidate)], rules])
