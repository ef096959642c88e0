"""Which questions of a dataset also stand in a training corpus."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from gaugeline.core.errors import InputError, Location
from gaugeline.core.jsonio import storable
from gaugeline.datasets.quality.corpus import NoText, corpus_files, read_pieces
from gaugeline.datasets.quality.letters import letter_places, letters
from gaugeline.datasets.quality.probes import Copy, long_enough, probes
from gaugeline.datasets.quality.seeds import BLOCK_BYTES, MAX_DRIFT, Seeds
from gaugeline.datasets.quality.similar import Array

SURROUNDINGS = 40  # characters shown on each side of a copy
MAX_PASSAGE = 400
_WITHIN_SENTENCE = re.compile(r"[\w,，、'’-]")


class Match(BaseModel):
    case_id: str
    match: Literal["exact", "near"]
    similarity: float
    file: str
    line: int
    passage: str


class _Stretch:
    """A piece of a file, led by the end of the piece before it."""

    def __init__(self, path: Path, line: int, text: str) -> None:
        self.path, self.line, self.text = path, line, text
        self.letters = letters(text)

    @cached_property
    def _places(self) -> Array:
        return letter_places(self.text)

    def _span(self, copy: Copy) -> tuple[int, int]:
        return int(self._places[copy.start]), int(self._places[copy.end - 1]) + 1

    def is_sentence(self, copy: Copy) -> bool:
        start, end = self._span(copy)
        before, after = self.text[max(0, start - SURROUNDINGS) : start], self.text[end : end + SURROUNDINGS]
        return not _WITHIN_SENTENCE.search(before.rstrip(" ")[-1:] + after.lstrip(" ")[:1])

    def quote(self, copy: Copy) -> Match | None:
        """None if the copy ends or begins within a number: order 123 is not order 1234."""
        text, (start, end) = self.text, self._span(copy)
        if any(0 < edge < len(text) and text[edge - 1 : edge + 1].isdecimal() for edge in (start, end)):
            return None
        before = text[max(0, start - SURROUNDINGS) : start].rpartition("\n")[2]
        after = text[end : end + SURROUNDINGS].partition("\n")[0]
        passage = " ".join((before + text[start:end] + after).split())
        return Match(
            case_id="",
            match="exact" if copy.similarity == 100 else "near",
            similarity=round(copy.similarity, 1),
            file=storable(str(self.path)),
            line=self.line + text.count("\n", 0, start),
            passage=storable(passage if len(passage) <= MAX_PASSAGE else passage[:MAX_PASSAGE] + "…"),
        )


class Search:
    """`questions` gives each case's id, its text, and a mark of what that text is asked about."""

    def __init__(self, questions: Iterable[tuple[str, str, str]], similarity: float) -> None:
        self.unchecked: list[str] = []  # ids of cases whose question could stand in the corpus by chance
        self.files = 0
        self.skipped_files: list[str] = []
        self._similarity = similarity
        self._best: dict[int, Match] = {}
        self._doubtful: set[int] = set()  # short questions that stand within a sentence, perhaps by chance
        askers, subjects = defaultdict(list), defaultdict(set)
        for case_id, text, subject in questions:
            question = letters(text).decode()
            askers[question].append(case_id)
            subjects[question].add(subject)
        self._ids: dict[str, list[str]] = {}
        for question, ids in askers.items():
            # Asked about several documents or conversations, it is an instruction such as "Summarise the text".
            if len(question.encode()) >= BLOCK_BYTES and len(subjects[question] - {""}) < 2:
                self._ids[question] = ids
            else:
                self.unchecked += ids
        self._probes = probes(list(self._ids))

    def matches(self, corpus: Path) -> list[Match]:
        """The closest copy of each question, and the first of equally close ones."""
        seeds = Seeds([probe.letters for probe in self._probes]) if self._probes else None
        for path in corpus_files(corpus):
            try:
                self._read(path, seeds)
                self.files += 1
            except NoText:
                self.skipped_files.append(storable(str(path)))
        if not self.files:
            hint = "A corpus is text or JSONL, which may be packed as .gz, .bz2 or .xz."
            raise InputError("there is no text to search", where=Location(corpus), hint=hint)
        for number, ids in enumerate(self._ids.values()):
            if number in self._doubtful and number not in self._best:
                self.unchecked += ids
        return [
            self._best[number].model_copy(update={"case_id": case_id})
            for number, ids in enumerate(self._ids.values())
            if number in self._best
            for case_id in ids
        ]

    @cached_property
    def _reach(self) -> int:
        """How much text is read twice, so that a copy lies whole in one stretch even if it is widely spaced."""
        return 2_000 + 4 * max(len(probe.letters) for probe in self._probes)

    def _read(self, path: Path, seeds: Seeds | None) -> None:
        line, lead = 1, ""
        for piece in read_pieces(path):
            if seeds is None:
                return
            text = lead + piece
            self._search(_Stretch(path, line, text), seeds)
            lead = text[-self._reach :]
            line += text.count("\n", 0, len(text) - len(lead))

    def _search(self, stretch: _Stretch, seeds: Seeds) -> None:
        for number, first, last in seeds.candidates(stretch.letters):
            probe, best = self._probes[number], self._best.get(number)
            if best and best.match == "exact":
                continue
            slack = MAX_DRIFT // 2 + len(probe.letters) // 5
            start = max(0, first - slack)
            copy = probe.find(stretch.letters[start : last + len(probe.letters) + slack], self._similarity)
            if copy is None or (best and round(copy.similarity, 1) <= best.similarity):
                continue
            placed = Copy(copy.similarity, start + copy.start, start + copy.end)
            if not (long_enough(probe.letters.decode()) or stretch.is_sentence(placed)):
                self._doubtful.add(number)
            elif match := stretch.quote(placed):
                self._best[number] = match
                seeds.wanted[number] = match.match != "exact"
