"""The commands between traces and datasets."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal

from cyclopts import Parameter

from gaugeline.core.errors import counted
from gaugeline.ui.output import AsJson, say, show_json, warn

_GUARDS = {
    "reference": "with a reference, for the suite's metrics that read one",
    "checks": "must meet your checks",
    "refusal": "must not be declined again (remove any that were rightly declined)",
    "answer": "must not get the same answer again (a reference or a judge catches more)",
    "empty": "must not get an empty answer again",
    "error": "must not end in an error again",
}
_SHOWN = 10


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Taking:
    """Which traces become cases, and how.

    Parameters
    ----------
    dataset
        The dataset to append to. It is made if there is none.
    rating
        Take the traces with this rating.
    failed_metric
        Take those that failed this metric, or `any`.
    failed
        Take those with an error.
    novel
        Take examples of each kind of question that the dataset does not cover.
    known
        With --novel: another stored dataset whose cases count as covered.
    since
        Such as 24h, 7d or 2027-01-02.
    until
        Before this time.
    service
        Only this application's traces.
    limit
        The most cases to add. By default 200.
    task
        The task of new cases whose traces name none.
    check
        A check for each new case, such as 'must contain "refund"'.
    keep
        A value not to mask, such as your own address.
    no_mask
        Keep personal data and keys in the cases.
    """

    dataset: str
    rating: Literal["bad", "good"] | None = None
    failed_metric: str | None = None
    failed: bool = False
    novel: bool = False
    known: list[str] | None = None
    since: str | None = None
    until: str | None = None
    service: str | None = None
    limit: int = 200
    task: str | None = None
    check: list[str] | None = None
    keep: list[str] | None = None
    no_mask: bool = False

    def options(self) -> dict[str, Any]:
        given = asdict(self)
        given |= {"checks": given.pop("check"), "mask": not given.pop("no_mask")}
        return {name: value for name, value in given.items() if value is not None}


def to_cases(*traces: str, taking: Taking, reference: str | None = None, json: AsJson = False) -> None:
    """Append traces to a dataset as masked cases: by default those rated bad, failed by a metric, or with an error.

    Parameters
    ----------
    traces
        Take just these traces.
    reference
        The right answer, for one trace.
    """
    from gaugeline.traces.service.backflow import traces_to_cases

    result = traces_to_cases(traces=traces, reference=reference, **taking.options())
    warn(result.warnings)
    if json:
        show_json(result)
        return
    if result.added:
        say(f"Added {counted(len(result.added), 'case')} to {result.dataset}")
    else:
        say("No new cases." if result.duplicates or result.unusable else "No trace is selected.")
    for guard, count in Counter(guard for case in result.added for guard in case.guards).most_common():
        say(f"  {count:,} {_GUARDS[guard]}")
    if result.unchecked:
        ids = ", ".join(result.unchecked[:_SHOWN]) + (", …" if len(result.unchecked) > _SHOWN else "")
        say(f"  {len(result.unchecked):,} unchecked, with nothing to fail an answer by; add a reference to {ids}")
    if result.duplicates:
        say(f"Skipped {counted(result.duplicates, 'duplicate')}.")
    if result.unusable:
        say(f"Skipped {counted(result.unusable, 'trace')} with no question: does the application record content?")
    if result.left:
        say("More are waiting. Run it again, or raise --limit.")


def coverage(
    *,
    dataset: list[str],
    since: str | None = None,
    until: str | None = None,
    service: str | None = None,
    json: AsJson = False,
) -> None:
    """Show the kinds of real questions that a dataset does not cover.

    Parameters
    ----------
    dataset
        A stored dataset, or a file of cases. Give several to look at them together.
    since
        Such as 24h, 7d or 2027-01-02. At most the newest 5,000 traces are looked at.
    until
        Before this time.
    service
        Only this application's traces.
    """
    from gaugeline.traces.service.backflow import trace_coverage

    result = trace_coverage(dataset, since=since, until=until, service=service)
    if json:
        show_json(result)
        return
    if not result.traces:
        say("There is no trace with a question.")
        return
    say(f"{result.uncovered:.1f}% of {counted(result.traces, 'trace')} are not covered by {', '.join(dataset)}.")
    for gap in result.gaps[:_SHOWN]:
        rated = f", {gap.bad:,} rated bad" if gap.bad else ""
        say(f"\n{gap.share:.1f}%  {', '.join(gap.words) or 'others'}  ({counted(gap.traces, 'trace')}{rated})")
        for example in gap.examples:
            say(f"  {' '.join(example.question.split())}")
    if len(result.gaps) > _SHOWN:
        say(f"\n--json has {counted(len(result.gaps) - _SHOWN, 'more group')}.")
