"""A change must not loosen the metric that judges it, so the candidate is also scored the way the baseline was."""

from collections.abc import Iterator

from gaugeline.core.run import Run
from gaugeline.core.sentences import Why
from gaugeline.db.store import Store
from gaugeline.lib.stats.estimates import ALPHA
from gaugeline.runs.offline_scoring import score_offline
from gaugeline.runs.stored_answers import never_scored
from gaugeline.verdicts import wording
from gaugeline.verdicts.compare import differences
from gaugeline.verdicts.implicit_rules import NOTICEABLE
from gaugeline.verdicts.pairing import Pairing
from gaugeline.verdicts.safety import is_safety_metric
from gaugeline.verdicts.wording import rounded, say


def hidden_drops(store: Store, base: Run, candidate: Run, pairing: Pairing, *, score: bool) -> Iterator[Why]:
    """The clear drops that the baseline's settings of a metric show, where the candidate has other settings.

    No service is called, so a judge's metric is left out. Without `score`, only stored scores are read.
    """
    changed = {
        name: signature
        for name, signature in base.signatures.items()
        if name not in base.judged
        and name in candidate.signatures
        and _settings(base, name) != _settings(candidate, name)
    }
    if not (changed and pairing.slots):
        return
    if (score_offline if score else never_scored)(store, candidate, base, pairing.base_slots, base.signatures):
        return
    then = differences(store, base, candidate, pairing.slots, changed)
    for name in changed:
        found = then[name]
        if found.base is None or found.candidate is None:
            continue
        drop = found.base - found.candidate
        if (drop >= NOTICEABLE and (found.p or 0) < ALPHA) or (drop > 0 and is_safety_metric(base.suite.metrics[name])):
            scores = {"base": rounded(found.base), "candidate": rounded(found.candidate)}
            yield say(wording.FELL_BY_EARLIER_SETTINGS, metric=name, **scores)


def _settings(run: Run, metric: str) -> object:
    spec = run.suite.metrics[metric]
    # The contact details that `blocklist` takes from the prompts are no setting: they change with the prompt.
    options = {name: value for name, value in spec.options.items() if (spec.scorer, name) != ("blocklist", "published")}
    return spec.scorer, options, spec.turn
