"""Finds the questions of a dataset in a training corpus, and tags their cases as contaminated.

The corpus is streamed in chunks and reduced to its letters. `SeedIndex` finds the places where a question may occur,
and the question's `Probe` then compares each of them.
"""

import bz2
import gzip
import lzma
import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence, Set
from functools import cache, cached_property, partial
from itertools import chain, pairwise
from mimetypes import guess_type
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Indel, LCSseq, Prefix

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.files import open_text
from gaugeline.core.jsonio import digest, storable
from gaugeline.core.messages import msg
from gaugeline.datasets.lineage import corpus_files
from gaugeline.datasets.models import Match
from gaugeline.datasets.quality.duplicates import Array, code_points, root_ids

# 24 letters or 10 Chinese characters. Anything shorter occurs by chance within other sentences.
MIN_BYTES, MIN_CHARACTERS = 24, 10
MIN_NEAR_BYTES = 30
MAX_CHARACTERS = 2_000
MIN_TEMPLATE_BYTES = 12
MIN_INSTRUCTION_BYTES = 36
OWN_PART_SIMILARITY = 80
_NOT_DIGITS = re.compile(r"\D+")
CONTEXT_CHARACTERS = 40  # shown on each side of a copy
MAX_PASSAGE = 400
_WITHIN_SENTENCE = re.compile(r"[\w,，、'’-]")
CONTAMINATION_TAGS = ("contaminated", "high_risk")

CHUNK_CHARACTERS = 2**18
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}

_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# An escaped line break still ends a sentence, but must not count as a line of the file.
_ESCAPES = {**dict.fromkeys((r"\n", r"\r", r"\t", r"\b", r"\f", r"\u000a", r"\u000A"), "\v"), r"\"": '"', r"\/": "/"}
_UNFINISHED_ESCAPE = re.compile(r"(\\u[dD][89abAB]..)?(\\(u.{0,3})?)?\Z")
_OPERATORS = "+×÷"
_IDEOGRAPHIC_PLANES = slice(0x20000, 0x40000)
_ASCII_NOISE = bytes(code for code in range(128) if not (chr(code).isalnum() or chr(code) in _OPERATORS))
STRIDE = 4
BLOCK_BYTES = 15
MAX_BLOCKS = 24  # of one question, spread evenly over it
MAX_SEED_SHARING = 16  # a seed that more questions share is a stock phrase
SPOT_CHECKS = 8
MAX_DRIFT = 16  # bytes by which an edit may shift the rest of a copy
MAX_HITS_AT_ONCE = 500_000


class NoText(Exception):
    """The file is empty or is not a text format, so it is skipped."""


def read_chunks(path: Path) -> Iterator[str]:
    """Yield a file's text in equal chunks, decompressed and with JSON escapes decoded. May raise NoText."""
    if (guess_type(path.name)[0] or "").startswith(("image/", "audio/", "video/")):
        raise NoText
    try:
        with _UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as file, open_text(file, path, newline=None) as text:
            pieces = iter(partial(text.read, CHUNK_CHARACTERS), "")
            if not (first := next(pieces, "").removeprefix("\ufeff")):
                raise NoText
            if first.count("\0") > len(first) / 1000:
                raise InputError("the file is not text", code="corpus_file_not_text", where=path)
            is_json = JSON_SUFFIXES.intersection(map(str.lower, path.suffixes)) or first.startswith('{"')
            yield from _unescaped(chain([first], pieces)) if is_json else chain([first], pieces)
    except InputError as error:  # skipping the file could hide a contaminated case
        error.hint = msg("Save it as text or JSONL in UTF-8, or move it out of the corpus.")
        raise
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or msg("it is damaged or cut short ({error})", error=error)
        message = "cannot read the file: {cause}"
        raise InputError(message, code="unreadable_corpus_file", cause=cause, where=path) from None


def _unescaped(pieces: Iterable[str]) -> Iterator[str]:
    """Decode JSON escapes without a parser, which would hold a whole line. Keys and numbers stay, and do no harm."""
    held = ""
    for piece in pieces:
        text, held = held + piece, ""
        if "\\" in text:
            text = text.replace("\\\\", r"\u005c") if "\\\\" in text else text
            if unfinished := _UNFINISHED_ESCAPE.search(text, max(0, len(text) - 12)):
                text, held = text[: unfinished.start()], unfinished[0]
            for escape, meaning in _ESCAPES.items():
                text = text.replace(escape, meaning)
            if r"\u" in text:
                text = text.encode("raw_unicode_escape").decode("raw_unicode_escape", "replace")
                text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        yield text


def normalize_letters(text: str) -> bytes:
    """Keep only letters and digits, so that case, width, spacing and punctuation cannot hide a copy.

    The result is UTF-8, in which a run of bytes carries about as much meaning in Chinese as in English.
    """
    if text.isascii():
        return text.encode().translate(None, _ASCII_NOISE).lower()
    codes = _folded(text)
    return codes.compress(codes != 0).tobytes().decode("utf-32-le").encode()


def letter_offsets(text: str) -> Array:
    """Return, for each byte of `normalize_letters(text)`, its position in `text`."""
    codes = _folded(text)
    widths = np.searchsorted([1, 0x80, 0x800, 0x10000], codes, side="right")
    return np.repeat(np.arange(len(codes)), widths)


def _folded(text: str) -> Array:
    return _folding_table().take(code_points(text), mode="clip")


@cache
def _folding_table() -> Array:
    """Map each character to its normal form, or to 0 if it is dropped. The last entry covers all higher ones."""
    table = np.zeros(_IDEOGRAPHIC_PLANES.stop + 1, dtype="<u4")
    table[_IDEOGRAPHIC_PLANES] = np.arange(_IDEOGRAPHIC_PLANES.start, _IDEOGRAPHIC_PLANES.stop)
    plain = (unicodedata.normalize("NFKC", chr(code)).casefold()[0] for code in range(0x10000))
    table[:0x10000] = [ord(form) if form.isalnum() or form in _OPERATORS else 0 for form in plain]
    return table


class SeedIndex:
    """Finds where any of many questions may occur in a text, without a Python step for each position.

    A seed is 12 bytes of a question. The text is probed at every fourth byte, so seeds are indexed in blocks of four
    that start one byte apart: wherever 15 bytes of a block are copied, one of them is hit.

    Each question needs at least `BLOCK_BYTES`. Set `wanted[number]` to False to stop searching for one.
    """

    def __init__(self, questions: Sequence[bytes]) -> None:
        self.wanted = np.ones(len(questions), dtype=bool)
        sizes = np.array([len(question) for question in questions])
        owners, offsets = _blocks(sizes)
        joined = b"".join(questions)
        words = _words(joined)
        starts = (np.cumsum(sizes) - sizes)[owners] + offsets
        hashes = np.stack([_hash(*(words[starts + step + word] for word in (0, 4, 8))) for step in range(STRIDE)], 1)
        kept, self._common_only = _distinctive_blocks(hashes, owners)
        self._spots = (sizes - 4) * np.arange(SPOT_CHECKS)[::-1, None] // (SPOT_CHECKS - 1)
        self._spot_words = words[np.cumsum(sizes) - sizes + self._spots]
        owners, offsets, hashes = owners[kept], offsets[kept], hashes[kept].ravel()
        self._votes_needed = 1 + np.bincount(owners) // 8

        order = np.argsort(hashes).astype(np.int32)
        self._owners, self._offsets = owners[order // STRIDE], offsets[order // STRIDE] + order % STRIDE
        self._hashes, self._firsts, self._counts = np.unique(hashes[order], return_index=True, return_counts=True)
        bits = min(26, len(self._hashes).bit_length() + 7)
        self._shift = np.uint32(32 - bits)
        self._filter = np.zeros(2**bits, dtype=bool)
        self._filter[self._hashes >> self._shift] = True

    def candidates(self, text: bytes) -> Iterator[tuple[int, int, int]]:
        """Yield a question's number, and the first and last start position that its seed hits imply."""
        words = np.frombuffer(text, dtype="<u4", count=len(text) // STRIDE)
        hashes = _hash(words[:-2], words[1:-1], words[2:])
        probes = np.flatnonzero(self._filter.take(hashes >> self._shift))
        entries = np.searchsorted(self._hashes, hashes[probes]).clip(max=len(self._hashes) - 1)
        hit = self._hashes[entries] == hashes[probes]
        probes, entries = probes[hit], entries[hit]
        batches = np.cumsum(self._counts[entries]) // MAX_HITS_AT_ONCE
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(batches)) + 1), len(probes)]):
            yield from self._vote(text, probes[start:end], entries[start:end])

    def _vote(self, text: bytes, probes: Array, entries: Array) -> Iterator[tuple[int, int, int]]:
        counts = self._counts[entries]
        seeds = np.repeat(self._firsts[entries], counts) + _ranks(counts)
        owners, starts = self._owners[seeds], np.repeat(probes * STRIDE, counts) - self._offsets[seeds]
        # A question made only of stock phrases is hit wherever its template occurs. It must match exactly, so a
        # few spot checks dismiss nearly all those hits.
        words = _words(text + bytes(4))
        for spots, expected in zip(self._spots, self._spot_words, strict=True):
            if not (common := self._common_only[owners]).any():
                break
            possible = ~common | (words[(starts + spots[owners]).clip(0, len(words) - 1)] == expected[owners])
            owners, starts = owners[possible], starts[possible]
        votes = np.sort((owners.astype(np.int64) << 32 | starts.clip(min=0))[self.wanted[owners]])
        firsts = np.flatnonzero(np.diff(votes, prepend=-(2**32)) > MAX_DRIFT)
        totals = np.diff(firsts, append=len(votes))
        enough = totals >= self._votes_needed[votes[firsts] >> 32]
        first, last = votes[firsts[enough]], votes[(firsts + totals - 1)[enough]]
        return zip((first >> 32).tolist(), (first % 2**32).tolist(), (last % 2**32).tolist(), strict=True)


def _blocks(sizes: Array) -> tuple[Array, Array]:
    """Return each block's question and offset. The first and last blocks touch the question's ends."""
    room = sizes - BLOCK_BYTES
    counts = np.minimum(MAX_BLOCKS, -(-room // STRIDE) + 1)
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), counts)
    return owners, (_ranks(counts) * room[owners] // np.maximum(counts - 1, 1)[owners]).astype(np.int32)


def _distinctive_blocks(hashes: Array, owners: Array) -> tuple[Array, Array]:
    """Return the blocks that few questions share, and the questions without any, which keep their rarest."""
    distinct, counts = np.unique(hashes, return_counts=True)
    crowd = np.maximum.reduce([counts[np.searchsorted(distinct, column)] for column in hashes.T])
    rarest = np.lexsort((crowd, owners))[np.flatnonzero(np.diff(owners, prepend=-1))]
    kept = crowd <= MAX_SEED_SHARING
    kept[rarest] = True
    return kept, crowd[rarest] > MAX_SEED_SHARING


def _words(data: bytes) -> Array:
    """Return the four bytes at every offset, without copying."""
    return np.ndarray(len(data) - 3, dtype="<u4", buffer=data, strides=1)


def _hash(first: Array, second: Array, third: Array) -> Array:
    mixed = first * np.uint32(0x9E3779B1)
    for word in (second, third):
        mixed = (mixed ^ mixed >> 15 ^ word) * np.uint32(0x85EBCA6B)
    return mixed


def _ranks(counts: Array) -> Array:
    """Number the items within each group: 0, 1, 2, 0, 1 for the counts 3, 2."""
    return np.asarray(np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts))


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
        # Chunks overlap by so much that even a widely spaced copy lies whole in one of them.
        self._overlap = 2_000 + 4 * max((len(probe.letters) for probe in self._probes), default=0)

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
            raise InputError(message, code="corpus_without_text", where=corpus, hint=hint)
        matches = []
        for number, ids in enumerate(self._ids.values()):
            if number in self._best:
                matches += [self._best[number].model_copy(update={"case_id": case_id}) for case_id in ids]
            elif number in self._uncertain:
                self.unchecked += ids
        return matches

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
        if case.id in ids:
            case = Case(case.fields | {"tags": list(dict.fromkeys([*case.tags, *CONTAMINATION_TAGS]))})
        yield case
