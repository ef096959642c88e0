"""Decides the verdict. No other module sets or changes one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gaugeline.core.run import Run
from gaugeline.core.sentences import Why
from gaugeline.core.suite import Rule, Verdict
from gaugeline.db.store import Store
from gaugeline.verdicts import safeguards, validity, wording
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.figures import Difference
from gaugeline.verdicts.headline import CHANGES, headline, is_clear
from gaugeline.verdicts.pairing import Pairing
from gaugeline.verdicts.safeguards import Findings
from gaugeline.verdicts.sensitivity import assess
from gaugeline.verdicts.shapes import RuleOutcome, Sensitivity
from gaugeline.verdicts.stopping_rule import judge_sample, unfinished
from gaugeline.verdicts.titles import SAFEGUARDS, title_of
from gaugeline.verdicts.verdicts import judge_all, outcome, worst
from gaugeline.verdicts.wording import say


@dataclass
class History:
    """What other stored runs and scores show about a pair of runs."""

    drift_doubts: list[Why] = field(default_factory=list)  # why the two runs' judged scores cannot be compared
    slide: list[Why] = field(default_factory=list)  # why the drop since an earlier baseline is too large
    slide_notes: list[Why] = field(default_factory=list)  # earlier baselines that could not be compared
    drift: dict[str, Difference] = field(default_factory=dict)  # how far the judge of each metric moved
    hidden_drops: list[Why] = field(default_factory=list)  # under the settings that a metric had in the baseline


@dataclass
class Decision:
    verdict: Verdict
    headline: Why
    outcomes: list[RuleOutcome]  # of every rule, then of the safeguards that have something to say
    sensitivity: Sensitivity


def decide(
    store: Store,
    base: Run,
    candidate: Run,
    pairing: Pairing,
    rules: Sequence[Rule],
    evidence: Evidence,
    history: History,
) -> Decision:
    """Applies the rules, each with one condition, and then the safeguards. The worst outcome is the verdict."""
    of_runs: dict[str, Findings] = {
        "same_run": validity.same_run(store, base, candidate),
        "reused_answers": validity.reused_answers(store, evidence, base, candidate),
        "metrics_changed": [*validity.metrics_removed(base, candidate, pairing), *history.hidden_drops],
        "judge_check": validity.judge_check(evidence, base, candidate, history.drift),
        **safeguards.on_runs(evidence, rules, base, candidate, pairing),
        "judge_drift": history.drift_doubts,
        "slow_slide": history.slide + history.slide_notes if history.slide else [],
    }
    outcomes = apply(evidence, rules, of_runs, candidate.id)
    if history.slide_notes and not history.slide:
        outcomes.append(outcome("slow_slide", "pass", history.slide_notes))
    outcomes[: len(rules)], sensitivity = assess(evidence, outcomes[: len(rules)])
    for each in outcomes:
        each.title_sentence = title_of(candidate.suite, each.source) if each.source else say(SAFEGUARDS[each.rule])
        each.title = str(each.title_sentence)
    verdict = worst(outcomes)
    failed = [each for each in outcomes if each.verdict == verdict != "pass"]
    leading = min(failed, key=_importance, default=None)
    return Decision(verdict, headline(evidence, rules, leading), outcomes, sensitivity)


def apply(
    evidence: Evidence, rules: Sequence[Rule], of_runs: Mapping[str, Findings], candidate_id: str
) -> list[RuleOutcome]:
    """The outcome of each rule, then of each safeguard that fires. It needs no store, so simulations can call it."""
    stopped = evidence.candidate.due is not None
    outcomes = (judge_sample if stopped else judge_all)(evidence, rules)
    findings = {
        **safeguards.on_answers(evidence, outcomes),
        "nothing_compared": validity.nothing_compared(evidence),
        "nothing_passed": validity.nothing_passed(evidence),
        **of_runs,
    }
    blocked = worst(outcomes) == "block"
    outcomes += [found for name, each in findings.items() if (found := _safeguard(evidence, name, each, blocked))]
    if stopped and worst(outcomes) == "pass" and (sentences := list(unfinished(evidence, rules))):
        outcomes.append(outcome("stopped_early", "review", [*sentences, say(wording.RESUME, run=candidate_id)]))
    return outcomes


def _safeguard(evidence: Evidence, name: str, findings: Findings, blocked: bool) -> RuleOutcome | None:
    """A rule that would accept the findings is suggested, unless the release is `blocked` in any case."""
    sentences, cases, accepting = [], [], []
    for each in findings:
        if isinstance(each, Why):
            sentences.append(each)
        elif isinstance(each, Rule):
            accepting += [] if blocked else [each]
        elif ids := evidence.ids(each):
            sentences.append(wording.examples(ids))
            cases += ids
    suite = evidence.layout.suite
    if accepting and evidence.candidate.unasked.any():  # a rule that fits a part of the run may block the whole
        sentences.append(say(wording.MAY_BE_MORE))
    elif accepting and suite.gate is None:
        sentences.append(say(wording.GATE_WOULD_ACCEPT, rules=f"[{', '.join(map(str, [*suite.rules, *accepting]))}]"))
    else:
        sentences += [say(wording.RULE_WOULD_ACCEPT, rule=str(rule)) for rule in accepting]
    return outcome(name, "review", sentences, list(dict.fromkeys(cases))) if sentences else None


def _importance(found: RuleOutcome) -> float:
    """Safeguards lead in the order of their titles. A rule ranks among them by whether it clearly failed."""
    names = list(SAFEGUARDS)
    if found.source is None:
        return names.index(found.rule)
    if is_clear(found):
        # A task says where it went wrong, and a set-level figure such as a rate mostly repeats the cause.
        return names.index("score_drop") - (0.2 if "." in found.source.metric else 0.8 if found.source.task else 0.5)
    return names.index("latency") + 0.5 if found.sentences[0].pattern in CHANGES else len(names)
