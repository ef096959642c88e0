"""Holds a comparison to the verdict that is on record for its two runs, so that the two never disagree in silence."""

from collections.abc import Iterator
from dataclasses import dataclass

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from gaugeline.core.errors import Problems
from gaugeline.core.jsonio import storable
from gaugeline.core.release import Release, ReleaseStatus
from gaugeline.core.run import Run, Signatures
from gaugeline.core.sentences import Why
from gaugeline.core.suite import Rule, Suite
from gaugeline.db.store import Store
from gaugeline.runs.queries.releases import ReleaseQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.validation import check_gate
from gaugeline.verdicts import wording
from gaugeline.verdicts.release_status import find_signoff, lapse_notes, with_status, written_rules
from gaugeline.verdicts.shapes import Comparison
from gaugeline.verdicts.wording import say, verdict_word


@dataclass(frozen=True)
class Terms:
    """The rules that a comparison is made under. Of a verdict in force, also what need not be worked out again."""

    rules: list[Rule]
    rules_from: str | None = None  # the name of their file, if they are not the candidate's
    signatures: Signatures | None = None
    slide: tuple[list[Why], list[Why]] | None = None  # as `measure_slide` gives it


def terms_of_suite(store: Store, candidate: Run, suite: Suite) -> Terms:
    """Raises InputError if the suite's rules name something that the candidate did not measure."""
    _problems(store, candidate, suite, suite.rules if suite.gate is None else suite.gate).raise_any()
    return Terms(suite.rules, storable(suite.path.name) if _differ(suite.rules, candidate.suite.rules) else None)


def terms_of_release(store: Store, candidate: Run, release: ReleaseStatus | None) -> Terms:
    """The candidate's own rules if there is no record, or if an archive brought one that does not fit the run."""
    own = Terms(candidate.suite.rules)
    if release is None or (rules := _rules_of(release, candidate)) is None:
        return own
    if _differ(rules, own.rules) and _problems(store, candidate, candidate.suite, rules):
        return own
    if release.lapsed:
        return Terms(rules, release.rules_from)
    signatures = release.basis.signatures[1] if release.basis else {}
    fitting = signatures if signatures.keys() == candidate.signatures.keys() else None
    return Terms(rules, release.rules_from, fitting, _slide_of(release))


def add_record(
    store: Store, comparison: Comparison, candidate: Run, fresh: Release, stored: ReleaseStatus | None
) -> None:
    """Gives the comparison its sign-off, and says what the stored verdict adds. `fresh` is its own verdict."""
    comparison.signoff = None if stored and stored.lapsed else find_signoff(store, fresh)
    comparison.record_sentences = list(_notes(store, comparison, candidate, fresh, stored))
    comparison.record_note = " ".join(map(str, comparison.record_sentences))


def update_from_record(store: Store, comparison: Comparison) -> None:
    """Tells a comparison that was saved whole, as a job's is, what has become of its verdict since."""
    failed = {each.rule: each.verdict for each in comparison.rules if each.verdict != "pass"}
    said = (comparison.base, comparison.overall.delta, failed)
    same = [
        each
        for each in ReleaseQueries.of(store).for_candidates([comparison.candidate])
        if (each.base, each.delta, each.failed) == said
    ]
    for stored in with_status(store, [each for each in same if not each.rules_from][:1]):
        comparison.signoff = stored.valid_signoff
        notes = [*lapse_notes(stored), *_replacement(store, stored, comparison)]
        comparison.record_note = " ".join(map(str, notes))


def _notes(
    store: Store, comparison: Comparison, candidate: Run, fresh: Release, stored: ReleaseStatus | None
) -> Iterator[Why]:
    if fresh.basis and _differ(fresh.basis.rules, candidate.suite.rules):
        yield say(wording.OTHER_RULES, suite=fresh.rules_from or say(wording.UNNAMED_SUITE))
    if stored is None:
        return
    yield from lapse_notes(stored)
    if not stored.lapsed and stored.verdict != comparison.verdict:
        yield say(wording.DECIDED_OTHERWISE, verdict=verdict_word(stored.verdict))
    yield from _replacement(store, stored, comparison)


def _replacement(store: Store, stored: ReleaseStatus, comparison: Comparison) -> Iterator[Why]:
    for later in ReleaseQueries.of(store).with_id_prefix(stored.replaced_by) if stored.replaced_by else ():
        if later.verdict != comparison.verdict:
            yield say(wording.REPLACED, verdict=verdict_word(later.verdict))


def _differ(rules: list[Rule], others: list[Rule]) -> bool:
    return set(map(str, rules)) != set(map(str, others))


def _problems(store: Store, candidate: Run, suite: Suite, rules: list[Rule]) -> Problems:
    problems = Problems()
    measured = suite.model_copy(update={"metrics": candidate.suite.metrics, "task_tree": candidate.suite.task_tree})
    check_gate(
        measured, rules, candidate.columns, {case.task for case in RunQueries.of(store).plan(candidate)}, problems
    )
    return problems


def _rules_of(release: Release, candidate: Run) -> list[Rule] | None:
    """A record of release 0.1.0 has its rules only as text."""
    if release.basis:
        return [single for rule in release.basis.rules for single in rule.split()]
    if set(written := written_rules(release)) == set(map(str, candidate.suite.rules)):
        return candidate.suite.rules
    try:
        return [single for text in written for single in _parsed(text).split()]
    except (ValueError, YAMLError):
        return None


def _parsed(text: str) -> Rule:
    """Every value is read as text, since `007` in `where` is no number."""
    keys = YAML(typ="base").load(text)
    return Rule.model_validate(keys | {"no_significant_drop": True} if "no_significant_drop" in keys else keys)


def _slide_of(release: Release) -> tuple[list[Why], list[Why]]:
    for place, finding in enumerate(release.rules):
        if finding.rule == "slow_slide":
            stored = release.sentences.reasons[place] if release.sentences else [say("{text}", text=finding.why)]
            sentences: list[Why] = list(stored)
            return ([], sentences) if finding.verdict == "pass" else (sentences, [])
    return [], []
