"""Finds the questions of a dataset in a training corpus, and tags their cases as contaminated."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel, LCSseq, Prefix

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Location
from gaugeline.core.jsonio import digest, storable
from gaugeline.datasets.lineage import corpus_files
from gaugeline.datasets.models import Match
from gaugeline.datasets.quality.corpus import (
    BLOCK_BYTES,
    MAX_DRIFT,
    NoText,
    SeedIndex,
    letter_offsets,
    normalize_letters,
    read_chunks,
)
from gaugeline.datasets.quality.duplicates import Array, root_ids

# 24 letters or 10 Chinese characters. Anything shorter occurs by chance within other sentences.
MIN_BYTES, MIN_CHARACTERS = 24, 10
MIN_NEAR_BYTES = 30
MAX_CHARACTERS = 2_000
MIN_TEMPLATE_BYTES = 12
MIN_INSTRUCTION_BYTES = 36
OWN_PART_SIMILARITY = 80
_NOT_DIGITS = re.compile(r"\D+")
CONTEXT_CHARACTERS = 40  # characters shown on each side of a copy
MAX_PASSAGE = 400
_WITHIN_SENTENCE = re.compile(r"[\w,，、'’-]")
CONTAMINATION_TAGS = ("contaminated", "high_risk")


class Span(NamedTuple):
    """A passage that resembles a question, by its start and end offsets."""

    similarity: float
    start: int
    end: int


class Probe(NamedTuple):
    """The part of a question that is searched for, as normalized letters."""

    letters: bytes
    own: str | None = None  # its distinctive part, if it is mostly a template; if empty, only exact copies count

    def find(self, window: bytes, similarity: float) -> Span | None:
        """Return the best match in the window, with byte offsets."""
        size = len(self.letters)
        if (start := window.find(self.letters)) >= 0:
            return Span(100, start, start + size)
        least = int(size * similarity / (200 - similarity)) - 3
        if size < MIN_NEAR_BYTES or self.own == "" or not LCSseq.similarity(self.letters, window, score_cutoff=least):
            return None
        question, text = self.letters.decode(), window.decode(errors="surrogateescape")
        score, start, end = _closest_span(question, text)
        passage = text[start:end]
        if score < similarity - 1e-4 or _NOT_DIGITS.sub("", question) != _NOT_DIGITS.sub("", passage):
            return None
        if self.own and fuzz.partial_ratio(self.own, passage) < OWN_PART_SIMILARITY:
            return None
        return Span(min(score, 99.9), *(len(text[:edge].encode(errors="surrogateescape")) for edge in (start, end)))


def _closest_span(question: str, text: str) -> Span:
    """Find the passage most like the question. Added or dropped words may make it longer or shorter."""
    runs = [run for run in Indel.opcodes(question, text).as_matching_blocks() if run.size > 1]
    if not runs:
        return Span(0, 0, 0)
    edges = {(first.b, last.b + last.size) for first in runs[:3] for last in runs[-3:]}
    if aligned := fuzz.partial_ratio_alignment(question, text, score_cutoff=70):
        edges.add((aligned.dest_start, aligned.dest_end))
    return max(Span(fuzz.ratio(question, text[start:end]), start, end) for start, end in edges)


def long_enough(question: str) -> bool:
    return len(question) >= MIN_CHARACTERS and len(question.encode()) >= MIN_BYTES


def build_probes(questions: Sequence[str]) -> list[Probe]:
    """Make a probe for each distinct, normalized question, without a prefix or suffix that many of them share."""
    heads = _shared_prefix_lengths(questions)
    tails = _shared_prefix_lengths([question[::-1] for question in questions])
    made = []
    for question, head, tail in zip(questions, heads, tails, strict=True):
        own = question[head : len(question) - tail]
        if long_enough(own) and len(question.encode()) - len(own.encode()) >= MIN_INSTRUCTION_BYTES:
            made.append(Probe(own[:MAX_CHARACTERS].encode()))
        else:
            start = max(0, min(head, len(question) - tail) - MAX_CHARACTERS // 2)
            templated = len(own) < len(question) / 2
            made.append(Probe(question[start:][:MAX_CHARACTERS].encode(), own if templated else None))
    return made


def _shared_prefix_lengths(texts: Sequence[str]) -> list[int]:
    """Return the length of the prefix that each text shares with 1% of the others (from 2 to 20 of them)."""
    others = min(20, max(2, len(texts) // 100))
    order = sorted(range(len(texts)), key=texts.__getitem__)
    runs = []
    for first, last in zip(order, order[others:], strict=False):
        shared = texts[first][: Prefix.similarity(texts[first], texts[last])]
        runs.append(len(shared) if len(shared.encode()) >= MIN_TEMPLATE_BYTES else 0)
    lengths = [0] * len(texts)
    for rank, number in enumerate(order):
        lengths[number] = max(runs[max(0, rank - others) : rank + 1], default=0)
    return lengths


class _Chunk:
    """A chunk of a file, preceded by the end of the chunk before it."""

    def __init__(self, path: Path, line: int, text: str) -> None:
        self.path, self.line, self.text = path, line, text
        self.letters = normalize_letters(text)

    @cached_property
    def _offsets(self) -> Array:
        return letter_offsets(self.text)

    def _span(self, found: Span) -> tuple[int, int]:
        return int(self._offsets[found.start]), int(self._offsets[found.end - 1]) + 1

    def is_sentence(self, found: Span) -> bool:
        start, end = self._span(found)
        before, after = self.text[max(0, start - CONTEXT_CHARACTERS) : start], self.text[end : end + CONTEXT_CHARACTERS]
        return not _WITHIN_SENTENCE.search(before.rstrip(" ")[-1:] + after.lstrip(" ")[:1])

    def quote(self, found: Span) -> Match | None:
        """Describe a match, or return None if it begins or ends inside a number: order 123 is not order 1234."""
        text, (start, end) = self.text, self._span(found)
        if any(0 < edge < len(text) and text[edge - 1 : edge + 1].isdecimal() for edge in (start, end)):
            return None
        before = text[max(0, start - CONTEXT_CHARACTERS) : start].rpartition("\n")[2]
        after = text[end : end + CONTEXT_CHARACTERS].partition("\n")[0]
        passage = " ".join((before + text[start:end] + after).split())
        return Match(
            case_id="",
            match="exact" if found.similarity == 100 else "near",
            similarity=round(found.similarity, 1),
            file=storable(str(self.path)),
            line=self.line + text.count("\n", 0, start),
            passage=storable(passage if len(passage) <= MAX_PASSAGE else passage[:MAX_PASSAGE] + "…"),
        )


class OverlapSearch:
    """Searches a corpus for the questions that `search_texts` yields."""

    def __init__(self, questions: Iterable[tuple[str, str, str]], similarity: float) -> None:
        self.unchecked: list[str] = []  # ids of cases whose question could occur in the corpus by chance
        self.files = 0
        self.skipped_files: list[str] = []
        self._similarity = similarity
        self._best: dict[int, Match] = {}
        self._uncertain: set[int] = set()  # short questions that occur within a sentence, perhaps by chance
        ids_by_question, subjects = defaultdict(list), defaultdict(set)
        for case_id, text, subject in questions:
            question = normalize_letters(text).decode()
            ids_by_question[question].append(case_id)
            subjects[question].add(subject)
        self._ids: dict[str, list[str]] = {}
        for question, ids in ids_by_question.items():
            # Asked about several documents or conversations, it is an instruction such as "Summarise the text".
            if len(question.encode()) >= BLOCK_BYTES and len(subjects[question] - {""}) < 2:
                self._ids[question] = ids
            else:
                self.unchecked += ids
        self._probes = build_probes(list(self._ids))

    def matches(self, corpus: Path) -> list[Match]:
        """Return the closest match of each question. Of equally close ones, the first wins."""
        seeds = SeedIndex([probe.letters for probe in self._probes]) if self._probes else None
        for path in corpus_files(corpus):
            try:
                self._read(path, seeds)
                self.files += 1
            except NoText:
                self.skipped_files.append(storable(str(path)))
        if not self.files:
            hint = "A corpus is text or JSONL, which may be packed as .gz, .bz2 or .xz."
            message = "there is no text to search"
            raise InputError(message, code="corpus_without_text", where=Location(corpus), hint=hint)
        for number, ids in enumerate(self._ids.values()):
            if number in self._uncertain and number not in self._best:
                self.unchecked += ids
        return [
            self._best[number].model_copy(update={"case_id": case_id})
            for number, ids in enumerate(self._ids.values())
            if number in self._best
            for case_id in ids
        ]

    @cached_property
    def _overlap(self) -> int:
        """Return how much the chunks overlap, so that even a widely spaced copy lies whole in one chunk."""
        return 2_000 + 4 * max(len(probe.letters) for probe in self._probes)

    def _read(self, path: Path, seeds: SeedIndex | None) -> None:
        line, lead = 1, ""
        for text_chunk in read_chunks(path):
            if seeds is None:
                return
            text = lead + text_chunk
            self._search(_Chunk(path, line, text), seeds)
            lead = text[-self._overlap :]
            line += text.count("\n", 0, len(text) - len(lead))

    def _search(self, chunk: _Chunk, seeds: SeedIndex) -> None:
        for number, first, last in seeds.candidates(chunk.letters):
            probe, best = self._probes[number], self._best.get(number)
            if best and best.match == "exact":
                continue
            slack = MAX_DRIFT // 2 + len(probe.letters) // 5
            start = max(0, first - slack)
            found = probe.find(chunk.letters[start : last + len(probe.letters) + slack], self._similarity)
            if found is None or (best and round(found.similarity, 1) <= best.similarity):
                continue
            span = Span(found.similarity, start + found.start, start + found.end)
            if not (long_enough(probe.letters.decode()) or chunk.is_sentence(span)):
                self._uncertain.add(number)
            elif match := chunk.quote(span):
                self._best[number] = match
                seeds.wanted[number] = match.match != "exact"


def search_texts(cases: Iterable[Case], column: str) -> Iterator[tuple[str, str, str]]:
    """Yield each case's id, the text to search for, and a digest of its documents, history and images, if any."""
    for case in cases:
        value = case.context if column == "context" else case.fields.get(column, "")
        text = max(map(str, value), key=len, default="") if isinstance(value, list) else str(value)
        subject = [case.fields.get(name) for name in ("context", "history", "images")]
        yield case.id, text, digest(subject) if column == "input" and any(subject) and not case.parent else ""


def contaminated_ids(cases: Iterable[Case], found: Set[str]) -> list[str]:
    """Extend the matched cases to their families: a model trained on one wording has seen all its variants."""
    root_of = root_ids({case.id: case.parent for case in cases})
    families = {root_of[case_id] for case_id in found}
    return [case_id for case_id, root in root_of.items() if root in families]


def tag_cases(cases: Iterable[Case], ids: Container[str]) -> Iterator[Case]:
    for case in cases:
        yield (
            Case(case.fields | {"tags": list(dict.fromkeys([*case.tags, *CONTAMINATION_TAGS]))})
            if case.id in ids
            else case
        )
