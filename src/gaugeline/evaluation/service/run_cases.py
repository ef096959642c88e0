"""The verbs that look at the cases of one run, or of a baseline and a candidate. None of them scores anything."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.errors import NotFound
from gaugeline.core.jsonio import Json
from gaugeline.core.run import CaseRecord, Run, UtcTime
from gaugeline.datasets.images import BLOB
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store
from gaugeline.evaluation.case_lists import CaseFilter, Selected
from gaugeline.evaluation.lookups import Lookups
from gaugeline.reports.exhibits import Side, side_of
from gaugeline.reports.pictures import picture
from gaugeline.reports.sampling import causes_of_case
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.verdicts.figures import Shape
from gaugeline.verdicts.first_change import around_difference, call_text
from gaugeline.verdicts.listing import Show

PREVIEW = 140  # characters


class Outcome(Shape):
    """What one run made of a case. The counts are of its repeats."""

    passes: int
    fails: int
    errors: int  # calls that failed, and answers that lack a score
    reasons: list[str]
    answer: str
    latency_ms: float | None  # these two are means
    cost: float | None


class ListedCase(Shape):
    id: str
    dataset: int  # which of the run's
    task: str | None
    input: str
    images: int
    outcomes: list[Outcome | None]  # one for each run; None where the baseline lacks the case


class CasePage(Shape):
    show: Show
    total: int
    counts: dict[Show, int]  # what each kind of list has under the same filters
    choices: dict[str, list[str]]
    cases: list[ListedCase]


class PastOutcome(Outcome):
    run: str
    label: str
    target: str
    created_at: UtcTime
    dataset: int
    input_differs: bool  # it had another question or reference then


class CaseHistory(Shape):
    total: int
    runs: list[PastOutcome]  # newest first


@dataclass
class Answered:
    run: Run
    record: CaseRecord | None  # None where the baseline lacks the case
    side: Side | None  # the repeat that is shown; None if there is no answer
    request: Json | None
    repeats: dict[int, bool | None]  # whether each passed


@dataclass
class ShownCase:
    case: Case
    dataset: int
    runs: list[Answered]
    show: Show
    total: int  # in the filtered list
    place: int | None  # there, from 0
    neighbours: list[CaseRecord | None]  # the previous case and the next


def browse_cases(
    runs: Sequence[Run], wanted: CaseFilter, *, offset: int = 0, limit: int = 50, workspace: Workspace | None = None
) -> CasePage:
    """With short previews."""
    with authorize(workspace, Permission.READ, "run.read", *(run.id for run in runs)) as workspace:
        found = Selected(workspace.store, runs, wanted)
        page = found.records(found.places[offset : offset + limit])
        return CasePage(
            show=found.show,
            total=len(found.places),
            counts=found.counts,
            choices=found.listing.choices,
            cases=[_previewed(_listed(runs, records)) for records in page],
        )


def every_case(runs: Sequence[Run], wanted: CaseFilter, *, workspace: Workspace | None = None) -> Iterator[ListedCase]:
    """With their whole texts."""
    with authorize(workspace, Permission.READ, "run.export", *(run.id for run in runs)) as workspace:
        found = Selected(workspace.store, runs, wanted)
        yield from (_listed(runs, records) for records in found.records(found.places))


def show_case(
    runs: Sequence[Run],
    case_id: str,
    wanted: CaseFilter,
    *,
    dataset: int | None = None,
    repeat: int | None = None,
    workspace: Workspace | None = None,
) -> ShownCase:
    """Without `repeat`, each run shows the answer that makes the point: a failed one, or the passed one before it."""
    with authorize(workspace, Permission.READ, "case.read", *(run.id for run in runs), case_id) as workspace:
        store = workspace.store
        slot = _slot(store, runs[-1], case_id, dataset)
        found = Selected(store, runs, wanted)
        own = found.place_of(slot)
        [records] = found.records([own])
        newest, at = records[-1], found.listed_before(own)
        assert newest
        listed = at < len(found.places) and found.places[at] == own
        around = (found.places[max(at - 1, 0) : at], found.places[at + listed : at + listed + 1])
        return ShownCase(
            case=newest.case,
            dataset=newest.dataset,
            runs=[
                _answered(store, run, record, side, repeat)
                for run, record, side in zip(runs, records, _telling(runs, records), strict=True)
            ],
            show=found.show,
            total=len(found.places),
            place=at if listed else None,
            neighbours=[next(found.cases(places), None) for places in around],
        )


def case_history(
    run: Run,
    case_id: str,
    *,
    dataset: int | None = None,
    offset: int = 0,
    limit: int = 10,
    workspace: Workspace | None = None,
) -> CaseHistory:
    """Over all runs of the suite that had a case of this id, each by its own scorers."""
    with authorize(workspace, Permission.READ) as workspace:
        store, lookups = workspace.store, Lookups(workspace.store)
        [now] = ResultQueries.of(store).records(run, [_slot(store, run, case_id, dataset)], {}, repeat=0)
        total, page = lookups.asking(run.suite.name, case_id, offset, limit)
        past = []
        for each in page:
            slots = lookups.slots(each, case_id)
            [record] = ResultQueries.of(store).records(each, [slots.get(now.dataset, min(slots.values()))])
            [side] = _telling([each], [record])
            past.append(
                PastOutcome(
                    **dict(_outcome(each, record, side)),
                    run=each.id,
                    label=each.label,
                    target=each.target,
                    created_at=each.created_at,
                    dataset=record.dataset,
                    input_differs=(record.case.input, record.case.references) != (now.case.input, now.case.references),
                )
            )
        return CaseHistory(total=total, runs=past)


def case_in_full(run: Run, case_id: str, *, dataset: int | None = None, workspace: Workspace | None = None) -> Json:
    """The case, and each answer to it with its request and its scores' evidence."""
    with authorize(workspace, Permission.READ, "case.export", run.id, case_id) as workspace:
        results = ResultQueries.of(workspace.store)
        [record] = results.records(run, [_slot(workspace.store, run, case_id, dataset)])
        answers = [
            {"repeat": repeat, "request": results.request(run, record.slot, repeat), **answer.to_json()}
            | {"scores": {name: asdict(score) for name, score in record.scores.get(repeat, {}).items()}}
            for repeat, answer in record.answers.items()
        ]
        return {"run": run.id, "case": record.case.fields, "answers": answers}


def case_image(
    run: Run, case_id: str, number: int, *, dataset: int | None = None, workspace: Workspace | None = None
) -> tuple[str, bytes]:
    """The media type and bytes of a stored picture, counted from 0."""
    with authorize(workspace, Permission.READ) as workspace:
        [record] = ResultQueries.of(workspace.store).records(
            run, [_slot(workspace.store, run, case_id, dataset)], {}, repeat=0
        )
        stored = [each for each in record.case.images if each.startswith(BLOB)]
        return picture(stored[number] if 0 <= number < len(stored) else "", BlobQueries.of(workspace.store).get)


def _slot(store: Store, run: Run, case_id: str, dataset: int | None) -> int:
    slots = [slot for number, slot in Lookups(store).slots(run, case_id).items() if dataset in (None, number)]
    if not slots:
        raise NotFound(f"there is no case {case_id!r} in run {run.label}")
    return slots[0]


def _repeats(record: CaseRecord) -> dict[int, bool | None]:
    """An answer fails if any metric does. One that has not failed but lacks a score counts for neither side."""
    found: dict[int, bool | None] = {}
    for repeat in record.answers:
        scores = record.scores.get(repeat, {})
        passed = {scores[name].passed if name in scores else None for name in record.metrics}
        found[repeat] = False if False in passed else True if passed == {True} else None
    return found


def _failures(run: Run, record: CaseRecord | None) -> dict[str, str]:
    own = (scores for repeat, scores in record.scores.items() if repeat <= run.repeats) if record else ()
    return {name: score.reason for scores in own for name, score in scores.items() if score.passed is False}


def _telling(runs: Sequence[Run], records: Sequence[CaseRecord | None]) -> list[Side | None]:
    """The last run that failed shows a failure, and the other run the same metrics passing."""
    failures = [_failures(run, record) for run, record in zip(runs, records, strict=True)]
    metrics = failures[-1] or failures[0]
    return [
        side_of(run, record, metrics, passed=failed is not metrics if metrics else None)
        if record and min(record.answers, default=run.repeats + 1) <= run.repeats
        else None
        for run, record, failed in zip(runs, records, failures, strict=True)
    ]


def _answered(store: Store, run: Run, record: CaseRecord | None, side: Side | None, repeat: int | None) -> Answered:
    if not (record and side):
        return Answered(run, record, None, None, {})
    if repeat is not None and repeat in record.answers:
        side = side.at(run, record, repeat)
    return Answered(run, record, side, ResultQueries.of(store).request(run, record.slot, side.repeat), _repeats(record))


def _listed(runs: Sequence[Run], records: Sequence[CaseRecord | None]) -> ListedCase:
    assert records[-1]
    case, sides = records[-1].case, _telling(runs, records)
    outcomes = [record and _outcome(run, record, side) for run, record, side in zip(runs, records, sides, strict=True)]
    return ListedCase(
        id=case.id,
        dataset=records[-1].dataset,
        task=case.task,
        input=case.input,
        images=len(case.images),
        outcomes=outcomes,
    )


def _outcome(run: Run, record: CaseRecord, side: Side | None) -> Outcome:
    own = {repeat: passed for repeat, passed in _repeats(record).items() if repeat <= run.repeats}
    faults = [error.code for repeat in own if (error := record.answers[repeat].error)]
    faults += [s.reason for repeat in own for s in record.scores.get(repeat, {}).values() if s.value is None]
    passed = list(own.values())
    answers = [record.answers[repeat] for repeat in own]
    return Outcome(
        passes=passed.count(True),
        fails=passed.count(False),
        errors=passed.count(None) if record.metrics or faults else 0,
        reasons=list(dict.fromkeys([*causes_of_case(_failures(run, record)), *faults])),
        answer=_said(side.answer) if side else "",
        latency_ms=_mean(answer.latency_ms for answer in answers if answer.timeouts or not answer.error),
        cost=_mean(answer.cost for answer in answers),
    )


def _mean(amounts: Iterable[float | None]) -> float | None:
    known = [each for each in amounts if each is not None]
    return sum(known) / len(known) if known else None


def _said(answer: Answer) -> str:
    if answer.error:
        return answer.error.message
    return (
        answer.output if answer.output.strip() else " ".join(call_text(c.name, c.arguments) for c in answer.tool_calls)
    )


def _previewed(case: ListedCase) -> ListedCase:
    outcomes = [each for each in case.outcomes if each]
    case.input = around_difference(case.input, case.input, PREVIEW)[0]
    outcomes[0].answer, outcomes[-1].answer = around_difference(outcomes[0].answer, outcomes[-1].answer, PREVIEW)
    return case
