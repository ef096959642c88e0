"""What of each question is looked for in a corpus, and what counts as a copy of it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel, LCSseq, Prefix

# 24 letters or 10 Chinese characters. Anything shorter occurs by chance within other sentences.
MIN_BYTES, MIN_CHARACTERS = 24, 10
MIN_NEAR_BYTES = 30
MAX_CHARACTERS = 2_000
MIN_TEMPLATE_BYTES = 12
MIN_INSTRUCTION_BYTES = 36
OWN_PART_SIMILARITY = 80
_NOT_DIGITS = re.compile(r"\D+")


class Copy(NamedTuple):
    similarity: float
    start: int
    end: int


class Probe(NamedTuple):
    letters: bytes
    own: str | None = None  # what sets it apart, if it is mostly a template; with nothing, only an exact copy counts

    def find(self, window: bytes, similarity: float) -> Copy | None:
        """The best copy in the window, by its bytes."""
        size = len(self.letters)
        if (start := window.find(self.letters)) >= 0:
            return Copy(100, start, start + size)
        least = int(size * similarity / (200 - similarity)) - 3
        if size < MIN_NEAR_BYTES or self.own == "" or not LCSseq.similarity(self.letters, window, score_cutoff=least):
            return None
        question, text = self.letters.decode(), window.decode(errors="surrogateescape")
        score, start, end = _closest(question, text)
        passage = text[start:end]
        if score < similarity - 1e-4 or _NOT_DIGITS.sub("", question) != _NOT_DIGITS.sub("", passage):
            return None
        if self.own and fuzz.partial_ratio(self.own, passage) < OWN_PART_SIMILARITY:
            return None
        return Copy(min(score, 99.9), *(len(text[:edge].encode(errors="surrogateescape")) for edge in (start, end)))


def _closest(question: str, text: str) -> Copy:
    """The stretch of the text most like the question. It may be longer or shorter, by words added or dropped."""
    runs = [run for run in Indel.opcodes(question, text).as_matching_blocks() if run.size > 1]
    if not runs:
        return Copy(0, 0, 0)
    edges = {(first.b, last.b + last.size) for first in runs[:3] for last in runs[-3:]}
    if aligned := fuzz.partial_ratio_alignment(question, text, score_cutoff=70):
        edges.add((aligned.dest_start, aligned.dest_end))
    return max(Copy(fuzz.ratio(question, text[start:end]), start, end) for start, end in edges)


def long_enough(question: str) -> bool:
    return len(question) >= MIN_CHARACTERS and len(question.encode()) >= MIN_BYTES


def probes(questions: Sequence[str]) -> list[Probe]:
    """For distinct questions, as letters. An instruction that many begin or end with is no part of the question."""
    heads = _shared_starts(questions)
    tails = _shared_starts([question[::-1] for question in questions])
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


def _shared_starts(texts: Sequence[str]) -> list[int]:
    """How many characters each text begins with that 1% of the others do too, though from 2 to 20 of them."""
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
