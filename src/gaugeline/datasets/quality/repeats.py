"""Questions that a dataset asks twice: nearly the same, or the same with answers that contradict each other."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from gaugeline.core.case import Case
from gaugeline.core.jsonio import digest
from gaugeline.datasets.quality.similar import similar_groups
from gaugeline.lib.text.normalize import normalize, without_full_stop

SETTING_FIELDS = ("context", "history", "followups", "images", "tools")
MAX_COMPARED = 20_000  # characters; comparing two texts takes time in the square of their length
_PAUSES = re.compile(r"[,、。?](?:(?<!\d.)|(?!\d))|(?<!\d)[.!]+$|\.$")


class _Asker(NamedTuple):
    id: str
    task: str | None
    declines: bool
    accepts: tuple[int, ...]  # a hash of each acceptable answer


class Repeats:
    """Cases repeat each other only if they also share their setting: `SETTING_FIELDS` and `columns`."""

    def __init__(self, columns: Sequence[str] = ()) -> None:
        self._columns = (*SETTING_FIELDS, *columns)
        self._numbers: dict[tuple[int, int], int] = {}  # of each distinct question, by setting and wording
        self._texts: list[str] = []
        self._settings: list[int] = []
        # Flat and plain, since the garbage collector would walk a list for each question again and again.
        self._questions: list[int] = []
        self._askers: list[tuple[str, str | None, bool, tuple[int, ...]]] = []

    def add(self, case: Case) -> None:
        text, fields = _plain(case.input), case.fields
        given = {name: fields[name] for name in self._columns if name in fields}
        setting = int(digest(given)[:16], 16) if given else 0
        wording = hash(_PAUSES.sub("", text).rstrip() or text)
        number = self._numbers.setdefault((setting, wording), len(self._texts))
        if number == len(self._texts):
            half = MAX_COMPARED // 2
            self._texts.append(text if len(text) <= MAX_COMPARED else text[:half] + text[-half:])
            self._settings.append(setting)
        answers = [without_full_stop(_plain(reference)) for reference in case.references]
        if not answers and "expected_calls" in fields:
            answers = [digest(sorted(map(digest, case.expected_calls)))]
        self._questions.append(number)
        self._askers.append((case.id, case.task, case.kind == "negative", tuple(map(hash, answers))))

    def near_duplicates(self, similarity: float, founders: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
        """A question and the ids of its group. One case stands for each family, if possible the founder."""
        groups = similar_groups(self._texts, self._settings, similarity)
        grouped = {number for group in groups for number in group}
        askers = self._repeated(grouped)
        groups += [[number] for number in askers if number not in grouped]
        for group in sorted(groups):
            ids: dict[str, str] = {}
            for asker in (asker for number in group for asker in askers[number]):
                if founders[asker.id] not in ids or founders[asker.id] == asker.id:
                    ids[founders[asker.id]] = asker.id
            if len(ids) > 1:
                yield self._texts[group[0]], list(ids.values())

    def conflicts(self) -> Iterator[tuple[str, list[str]]]:
        """A question and the ids of cases, all of one task, that no one answer would satisfy."""
        for number, askers in self._repeated().items():
            text, by_task = self._texts[number], defaultdict(list)
            for asker in askers:
                by_task[asker.task].append(asker)
            for rivals in by_task.values():
                expecting = [rival for rival in rivals if rival.accepts]
                if len({rival.declines for rival in rivals}) > 1:
                    yield text, [rival.id for rival in rivals]
                elif expecting and not set.intersection(*(set(rival.accepts) for rival in expecting)):
                    yield text, [rival.id for rival in expecting]

    def _repeated(self, also: Container[int] = ()) -> dict[int, list[_Asker]]:
        """Who asks each question that is asked more than once."""
        times, askers = Counter(self._questions), defaultdict(list)
        for number, asker in zip(self._questions, self._askers, strict=True):
            if times[number] > 1 or number in also:
                askers[number].append(_Asker(*asker))
        return askers


def _plain(text: str) -> str:
    return " ".join(normalize(text, fold_case=True).split())
