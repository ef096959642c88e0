"""What rules name, whether that exists, and whether one set of rules is looser than another."""

from collections.abc import Sequence

from gaugeline.core.suite import OVERALL, Rule, Suite


def accepting(suite: Suite, rules: Sequence[Rule]) -> list[Rule]:
    """Those that say how much loss the user accepts, and so take the place of a safeguard.

    The default rules do not, written out or not. Nor does one that only asks for significance or for agreement.
    """
    defaults = suite.model_copy(update={"gate": None}).rules
    return [rule for rule in rules if rule not in defaults and not rule.no_significant_drop and rule.min_kappa is None]


def loosened(before: Sequence[Rule], now: Sequence[Rule]) -> list[Rule]:
    """Those of `before` that no rule of `now` upholds. Each rule has one condition."""
    return [old for old in before if not any(_upholds(new, old) for new in now)]


def _upholds(new: Rule, old: Rule) -> bool:
    if (new.condition, new.corrected) != (old.condition, old.corrected):
        return False
    if (new.on_fail, old.on_fail) == ("review", "block"):
        return False
    if new.limit < old.limit if old.is_floor else new.limit > old.limit:
        return False
    wanted, was_wanted = new.selection, old.selection
    if old.counts_cases:  # the same count over more cases or metrics is stricter; a mean over more is not
        wider = all(name in was_wanted and values >= was_wanted[name] for name, values in wanted.items())
        return wider and new.metric in (old.metric, OVERALL) and new.task in (old.task, None)
    return (new.metric, new.task, wanted) == (old.metric, old.task, was_wanted)
