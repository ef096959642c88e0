"""Two safeguards that look beyond the usual comparison.

Slow slide: small drops that each pass must not add up unnoticed, so a candidate is also compared with an earlier
baseline. Changed metrics: a change must not loosen the metric that judges it, so the candidate is also scored with the
baseline's settings.
"""

from collections.abc import Callable, Iterator

from gaugeline.core.run import Baseline, Run, Signatures
from gaugeline.core.sentences import Sentence
from gaugeline.core.suite import OVERALL
from gaugeline.db.store import Store
from gaugeline.evaluation.drift import baseline_signatures
from gaugeline.lib.stats.estimates import ALPHA
from gaugeline.runs.queries.baselines import BaselineQueries
from gaugeline.runs.queries.releases import ReleaseQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.runs.stored_scoring import missing_scores, score_offline
from gaugeline.verdicts import wording
from gaugeline.verdicts.comparison import differences
from gaugeline.verdicts.early_stopping import change_between, may_exceed
from gaugeline.verdicts.evidence import Evidence, Pairing, pair_cases
from gaugeline.verdicts.implicit_rules import NOTICEABLE_DROP
from gaugeline.verdicts.release_status import signoff_covers_scores
from gaugeline.verdicts.safety import is_safety_metric
from gaugeline.verdicts.wording import format_score, sentence

MAX_SLIDE = 2  # points

Rescorer = Callable[[Store, Run, Run, dict[int, int], Signatures], str | None]  # like `score_offline`


def baseline_histories(store: Store, run_ids: set[str]) -> list[list[Baseline]]:
    """Return the history of each baseline that ever pointed at one of the runs."""
    settings = BaselineQueries.of(store).history()
    names = dict.fromkeys(each.name for each in settings if each.run in run_ids)
    return [[each for each in settings if each.name == name] for name in names]


def baselines_since_signoff(store: Store, history: list[Baseline], base: str, candidate: str | None) -> list[str]:
    """Return the ids of the baseline runs from the last sign-off up to `base`, oldest first.

    A sign-off of the candidate itself does not count: it overrides the verdict but must not change it. Nor does one
    whose runs gained answers or scores afterwards, because nobody accepted the drop that they show now.
    """
    end = max((index for index, each in enumerate(history) if each.run == base), default=0)
    ids, start = [each.run for each in history[: end + 1]], 0
    for signoff in ReleaseQueries.of(store).signoffs(ids):
        if signoff.candidate in ids:
            index = ids.index(signoff.candidate)
        elif signoff.candidate != candidate:  # it shipped as another run, such as the one made after a merge
            index = next((n for n in range(end + 1) if history[n].set_at >= signoff.at), 0)
        else:
            continue
        if index > start and signoff_covers_scores(store, signoff):
            start = index
    return list(dict.fromkeys(each for each in ids[start:end] if each not in (base, candidate)))


def earlier_baselines(store: Store, base: Run, candidate: Run) -> list[list[str]]:
    """Return the earlier run ids of each baseline that pointed at `base`."""
    return [
        baselines_since_signoff(store, history, base.id, candidate.id)
        for history in baseline_histories(store, {base.id})
    ]


def remaining_slide_margin(
    store: Store, base: Run, candidate: Run, signatures: Signatures, rescore: Rescorer = score_offline
) -> float | None:
    """Return how far the candidate may drop before it is a slow slide; None without earlier baselines."""
    margins = []
    for earlier in earlier_baselines(store, base, candidate):
        now = (base, baseline_signatures(base, candidate, signatures), pair_cases(store, base, candidate).slots)
        for index, old, slots in _comparable_baselines(store, earlier, candidate, signatures, rescore):
            if (so_far := change_between(store, candidate, (old, signatures, slots), now)) is not None:
                stepped = _sum_of_steps(store, earlier[index:], base, candidate)
                margins.append(MAX_SLIDE + (so_far if stepped is None else stepped))
                break
    return min(margins, default=None)


def measure_slide(
    store: Store, base: Run, candidate: Run, signatures: Signatures, evidence: Evidence, rescore: Rescorer
) -> tuple[list[Sentence], list[Sentence]]:
    """Return the findings of a slow slide, and the notes on earlier baselines that could not be compared."""
    lines = [line for line in earlier_baselines(store, base, candidate) if line]
    step = evidence.difference(evidence.scores()).delta if lines else None
    found = {
        str(each): each
        for line in lines
        for each in _slide_findings(store, line, base, candidate, signatures, step, rescore)
    }
    slid = [each for each in found.values() if each.pattern == wording.SLID]
    if not slid and candidate.status == "stopped_early":
        room = remaining_slide_margin(store, base, candidate, signatures, rescore)
        if room is not None and may_exceed(evidence, room):
            slid.append(wording.sentence(wording.SLIDE_NOT_SETTLED))
    return slid, [each for each in found.values() if each.pattern != wording.SLID]


def _slide_findings(
    store: Store,
    earlier: list[str],
    base: Run,
    candidate: Run,
    signatures: Signatures,
    last_step: float | None,
    rescore: Rescorer,
) -> Iterator[Sentence]:
    """Compare the candidate with the oldest earlier baseline that is comparable."""
    for index, old, slots in _comparable_baselines(store, earlier, candidate, signatures, rescore):
        change = differences(store, old, candidate, slots, signatures)[OVERALL]
        if change.delta is None or change.high is None or change.p is None:
            continue
        if index:
            yield wording.sentence(wording.SLIDE_UNCHECKED, run=earlier[0])
        delta, significant = change.delta, change.p < ALPHA
        stepped = _sum_of_steps(store, earlier[index:], base, candidate)
        if stepped is not None and last_step is not None:
            delta = stepped + last_step
            significant = change.high + delta - change.delta < 0
        if significant and -delta > MAX_SLIDE + 1e-9:
            yield wording.sentence(wording.SLID, amount=-delta, run=old.id, margin=MAX_SLIDE)
        return
    if earlier:
        yield wording.sentence(wording.SLIDE_UNCHECKED, run=earlier[0])


def _comparable_baselines(
    store: Store, earlier: list[str], candidate: Run, signatures: Signatures, rescore: Rescorer
) -> Iterator[tuple[int, Run, dict[int, int]]]:
    """Yield the index, run and paired slots of each earlier baseline that can be scored like the candidate."""
    for index, old in enumerate(map(RunQueries.of(store).get, earlier)):
        slots = pair_cases(store, old, candidate).slots if old else {}
        if old and slots and not rescore(store, old, candidate, slots, signatures):
            yield index, old, slots


def _sum_of_steps(store: Store, line: list[str], base: Run, candidate: Run) -> float | None:
    """Add up the recorded changes from the first run of `line` to `base`. Each of them is free of judge drift.

    Return None if no baseline on the way was judged again, `base` included, or a step is not recorded.
    """
    known = {*line, base.id}
    steps = {
        each.candidate: each for each in reversed(ReleaseQueries.of(store).for_candidates(known)) if each.base in known
    }
    at, total, rejudged = base.id, 0.0, candidate.rejudged.get(base.id, False)
    while at != line[0]:
        if not (step := steps.pop(at, None)) or step.delta is None:
            return None
        at, total, rejudged = step.base, total + step.delta, rejudged or step.rejudged
    return total if rejudged else None


def hidden_drops(store: Store, base: Run, candidate: Run, pairing: Pairing, *, score: bool) -> Iterator[Sentence]:
    """Yield the clear drops that show under the baseline's settings of a metric, where the candidate's differ.

    No service is called, so judged metrics are left out. If `score` is false, only stored scores are read.
    """
    changed = {
        name: signature
        for name, signature in base.signatures.items()
        if name not in base.judged
        and name in candidate.signatures
        and _user_settings(base, name) != _user_settings(candidate, name)
    }
    if not (changed and pairing.slots):
        return
    if (score_offline if score else missing_scores)(store, candidate, base, pairing.base_slots, base.signatures):
        return
    then = differences(store, base, candidate, pairing.slots, changed)
    for name in changed:
        found = then[name]
        if found.base is None or found.candidate is None:
            continue
        drop = found.base - found.candidate
        if (drop >= NOTICEABLE_DROP and (found.p or 0) < ALPHA) or (
            drop > 0 and is_safety_metric(base.suite.metrics[name])
        ):
            scores = {"base": format_score(found.base), "candidate": format_score(found.candidate)}
            yield sentence(wording.FELL_BY_EARLIER_SETTINGS, metric=name, **scores)


def _user_settings(run: Run, metric: str) -> object:
    spec = run.suite.metrics[metric]
    # The contact details that `blocklist` takes from the prompts are no setting: they change with the prompt.
    options = {name: value for name, value in spec.options.items() if (spec.scorer, name) != ("blocklist", "published")}
    return spec.scorer, options, spec.turn
