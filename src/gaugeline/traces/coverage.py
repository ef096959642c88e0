"""Which kinds of real traffic some cases do not cover."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from pydantic import BaseModel

from gaugeline.core.case import Case
from gaugeline.db.store import Store
from gaugeline.lib.text.leaks import blanked
from gaugeline.traces.exchange import exchange_of
from gaugeline.traces.masked_view import LIST_BUDGET, masker_of
from gaugeline.traces.masking import Masker
from gaugeline.traces.models import TraceFilter
from gaugeline.traces.reading import matching, trace_named

NEWEST = 5000  # traces; a share of these is within 1.4 points
EXAMPLES = 3
SHOWN = 200  # characters of an example


class Example(BaseModel, defer_build=True):
    trace: str
    question: str  # masked


class Gap(BaseModel, defer_build=True):
    words: list[str]  # none for the questions that are in no group
    traces: int
    share: float  # of all the traces, 0 to 100
    bad: int  # of its traces, those that are rated bad
    examples: list[Example]  # the most typical


class Coverage(BaseModel, defer_build=True):
    datasets: list[str] = []
    traces: int  # that were looked at, and say what was asked
    uncovered: float  # their share that is in a gap, 0 to 100
    gaps: list[Gap]  # the largest first


def coverage(store: Store, cases: Iterable[Case], within: TraceFilter) -> Coverage:
    from gaugeline.traces.novelty import MAX_CHARACTERS, uncovered

    examples: dict[str, Example] = {}
    times, bad = Counter[str](), Counter[str]()
    for trace in islice(matching(store, within), NEWEST):
        if asked := exchange_of(trace).question.strip():
            masked = Masker()(asked[: 10 * MAX_CHARACTERS])
            question = blanked(masked[:MAX_CHARACTERS])
            examples.setdefault(question, Example(trace=trace.id, question=masked[:SHOWN]))
            times[question] += 1
            bad[question] += trace.rating == "bad"
    questions, gaps = list(times), []
    for group in uncovered(questions, list(times.values()), (blanked(case.input[:MAX_CHARACTERS]) for case in cases)):
        members = [questions[position] for position in group.members]
        count = sum(times[each] for each in members)
        typical = [examples[each] for each in members[:EXAMPLES]]
        shown = [_masked_by_its_trace(store, each) for each in typical]
        before, after = (" ".join(each.question for each in some).lower() for some in (typical, shown))
        gaps.append(
            Gap(
                words=[word for word in group.words if word in after or word not in before],
                traces=count,
                share=100 * count / times.total(),
                bad=sum(bad[each] for each in members),
                examples=shown,
            )
        )
    gaps.sort(key=lambda gap: (not gap.words, -gap.traces))
    return Coverage(traces=times.total(), uncovered=sum(gap.share for gap in gaps), gaps=gaps)


def _masked_by_its_trace(store: Store, example: Example) -> Example:
    """The rest of a trace may show a word of the question to be a name. That is too slow to check for all of them."""
    if not (trace := trace_named(store, example.trace)):  # it has expired meanwhile
        return example
    masker = masker_of(trace, labels=False, budget=LIST_BUDGET)
    return Example(trace=trace.id, question=masker.mask(exchange_of(trace).question.strip()[: 10 * SHOWN])[:SHOWN])
