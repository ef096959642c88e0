"""Options that follow from all the cases, such as the set of labels."""

from collections.abc import Callable, Iterable

from gaugeline.core.case import Case
from gaugeline.core.errors import Problems
from gaugeline.core.suite import Suite
from gaugeline.scorers.scoring import Scoring


def settle(suite: Suite, scoring: Scoring, cases: Callable[[], Iterable[Case]], problems: Problems) -> Scoring:
    """Writes what each scorer's `options_from(cases)` gives into the suite.

    The run stores that suite, so its signatures and every later scoring rest on the same options.
    """
    changed = False
    for name, metric in scoring.metrics.items():
        if options_from := getattr(metric.scorer, "options_from", None):
            with problems.caught(suite.at("metrics", name)):
                if options := options_from(_scored_by(name, scoring, cases)):
                    suite.metrics[name] = metric.spec.model_copy(update=options)
                    changed = True
    return Scoring(suite, problems) if changed else scoring


def _scored_by(name: str, scoring: Scoring, cases: Callable[[], Iterable[Case]]) -> Iterable[Case]:
    yield from (case for case in cases() if name in dict(scoring.wanted(case)))
