"""Streams a training corpus, normalizes its text, and finds the positions where questions may occur in it."""

import bz2
import gzip
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, pairwise
from mimetypes import guess_type
from pathlib import Path
from typing import Any

import numpy as np

from gaugeline.core.errors import InputError, Location
from gaugeline.core.files import open_text
from gaugeline.core.messages import msg
from gaugeline.datasets.quality.duplicates import Array, code_points

CHUNK_CHARACTERS = 2**18  # characters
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
                raise InputError("the file is not text", code="corpus_file_not_text", where=Location(path))
            is_json = JSON_SUFFIXES.intersection(map(str.lower, path.suffixes)) or first.startswith('{"')
            yield from _unescaped(chain([first], pieces)) if is_json else chain([first], pieces)
    except InputError as error:  # skipping the file could hide a contaminated case
        error.hint = msg("Save it as text or JSONL in UTF-8, or move it out of the corpus.")
        raise
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or msg("it is damaged or cut short ({error})", error=error)
        message = "cannot read the file: {cause}"
        raise InputError(message, code="unreadable_corpus_file", cause=cause, where=Location(path)) from None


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
