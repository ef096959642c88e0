"""A try beside the run that it started from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.run import CaseRecord
from gaugeline.lib.tables.table import Cell
from gaugeline.playground.trials import Try
from gaugeline.reports.examples import ShownAnswer


@dataclass(frozen=True)
class Row:
    case: Case
    sides: list[ShownAnswer | None]  # the run's, if it has an answer, and then each target's
    requests: list[str]


def outcome_of(side: ShownAnswer | None) -> bool | None:
    """None for an error or an answer that lacks a score: neither is a pass or a fail."""
    marks = {score.passed for score in side.scores.values()} if side else set()
    return False if False in marks else True if marks == {True} else None


def side_of(record: CaseRecord, repeats: int) -> ShownAnswer | None:
    """The first repeat that failed, or else the first."""
    asked = [repeat for repeat in sorted(record.answers) if repeat <= repeats]
    failed = [each for each in asked if any(score.passed is False for score in record.scores.get(each, {}).values())]
    for repeat in failed or asked:
        scores = record.scores.get(repeat, {})
        in_order = {name: scores[name] for name in (*record.metrics, *scores) if name in scores}
        return ShownAnswer(record.answers[repeat], in_order, repeat, len(asked), len(failed))
    return None


def rows_of(tried: Try | None, records: list[CaseRecord], repeats: int) -> list[Row]:
    rows = {record.case.id: Row(record.case, [side_of(record, repeats)], []) for record in records}
    for each in tried.outcomes if tried else ():
        first = rows[each.case].sides[0]
        names = (*(first.scores if first else ()), *each.scores)  # in one order on every side
        scores = {name: Score(**each.scores[name]) for name in names if name in each.scores}
        rows[each.case].sides.append(ShownAnswer(Answer.from_json(each.answer), scores, 1, 1, 0))
        rows[each.case].requests.append(json.dumps(each.request, ensure_ascii=False, indent=1))
    return list(rows.values())


def cells_of(rows: list[Row], titles: list[str]) -> Iterator[list[Cell]]:
    for row in rows:
        for title, side in zip(titles, row.sides, strict=True):
            if side:
                start: list[Cell] = [row.case.id, row.case.input, title, side.answer.output]
                for name, score in side.scores.items():
                    yield [*start, name, None if score.value is None else 100 * score.value, score.reason]
                if not side.scores:
                    yield [*start, None, None, side.answer.error.code if side.answer.error else None]
