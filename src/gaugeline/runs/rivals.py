"""Another run's answers, for a judge to compare with."""

import threading
from collections import defaultdict

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.runs.lookup import find_run
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.scorers.turns import answer_of_turn

_ASKED = ("images", "tools", "context")


class OtherRunAnswers:
    """Its methods block."""

    def __init__(self) -> None:
        self._runs: dict[str, tuple[Run, dict[str, list[int]]]] = {}  # with the slots of each case id
        self._loading = threading.Lock()

    async def close(self) -> None:
        self._runs.clear()

    def answer(self, reference: str, case: Case, store: Store, repeat: int, turn: int | None) -> Answer | None:
        """To the same question: that of the same repeat, or else the first that is no error."""
        with self._loading:
            if reference not in self._runs:
                run, slots = find_run(store, reference), defaultdict(list)
                for planned in RunQueries.of(store).plan(run):
                    slots[planned.case_id].append(planned.slot)
                self._runs[reference] = run, dict(slots)
        run, by_id = self._runs[reference]
        for record in ResultQueries.of(store).records(run, by_id.get(case.id, ()), signatures={}):
            answers = {repeat: answer for repeat, answer in record.answers.items() if not answer.error}
            if answers and _asks_the_same(record.case, case, turn):
                answer = answers.get(repeat) or answers[min(answers)]
                return answer_of_turn(record.case, answer, turn) if turn else answer
        return None


def _asks_the_same(stored: Case, case: Case, turn: int | None) -> bool:
    def said(each: Case) -> list[object]:
        earlier = [message.get("content") for message in each.history if message.get("role") == "user"]
        return [*earlier, each.input, *each.followups]

    wanted = said(case)
    same_turns = (said(stored)[: len(wanted)] if turn else said(stored)) == wanted
    return same_turns and all(stored.fields.get(name) == case.fields.get(name) for name in _ASKED)
