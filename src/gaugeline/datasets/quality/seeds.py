"""Finds where in a text any of many questions might stand, without a Python step for each position.

A seed is 12 bytes of a question. The text is probed at every fourth byte, so seeds are indexed in blocks of four
that start one byte apart: wherever 15 bytes of a block are copied, one of them is hit.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from gaugeline.datasets.quality.similar import Array

STRIDE = 4
BLOCK_BYTES = 15
MAX_BLOCKS = 24  # of one question, spread evenly over it
CROWDED = 16  # a seed that more questions share is a stock phrase
SPOT_CHECKS = 8
MAX_DRIFT = 16  # bytes by which an edit may shift the rest of a copy
MAX_HITS_AT_ONCE = 500_000


class Seeds:
    """Each question has at least `BLOCK_BYTES`. Set `wanted[number]` to False to hear no more of one."""

    def __init__(self, questions: Sequence[bytes]) -> None:
        self.wanted = np.ones(len(questions), dtype=bool)
        sizes = np.array([len(question) for question in questions])
        owners, offsets = _blocks(sizes)
        joined = b"".join(questions)
        words = _words(joined)
        starts = (np.cumsum(sizes) - sizes)[owners] + offsets
        hashes = np.stack([_hash(*(words[starts + step + word] for word in (0, 4, 8))) for step in range(STRIDE)], 1)
        kept, self._stock = _telling(hashes, owners)
        self._spots = (sizes - 4) * np.arange(SPOT_CHECKS)[::-1, None] // (SPOT_CHECKS - 1)
        self._spot_words = words[np.cumsum(sizes) - sizes + self._spots]
        owners, offsets, hashes = owners[kept], offsets[kept], hashes[kept].ravel()
        self._votes_needed = 1 + np.bincount(owners) // 8

        order = np.argsort(hashes).astype(np.int32)
        self._owners, self._offsets = owners[order // STRIDE], offsets[order // STRIDE] + order % STRIDE
        self._hashes, self._firsts, self._counts = np.unique(hashes[order], return_index=True, return_counts=True)
        bits = min(26, len(self._hashes).bit_length() + 7)
        self._shift = np.uint32(32 - bits)
        self._sieve = np.zeros(2**bits, dtype=bool)
        self._sieve[self._hashes >> self._shift] = True

    def candidates(self, text: bytes) -> Iterator[tuple[int, int, int]]:
        """A question's number, and the first and last position at which its seeds say that it starts."""
        words = np.frombuffer(text, dtype="<u4", count=len(text) // STRIDE)
        hashes = _hash(words[:-2], words[1:-1], words[2:])
        probes = np.flatnonzero(self._sieve.take(hashes >> self._shift))
        entries = np.searchsorted(self._hashes, hashes[probes]).clip(max=len(self._hashes) - 1)
        hit = self._hashes[entries] == hashes[probes]
        probes, entries = probes[hit], entries[hit]
        batches = np.cumsum(self._counts[entries]) // MAX_HITS_AT_ONCE
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(batches)) + 1), len(probes)]):
            yield from self._elected(text, probes[start:end], entries[start:end])

    def _elected(self, text: bytes, probes: Array, entries: Array) -> Iterator[tuple[int, int, int]]:
        counts = self._counts[entries]
        seeds = np.repeat(self._firsts[entries], counts) + _ranks(counts)
        owners, starts = self._owners[seeds], np.repeat(probes * STRIDE, counts) - self._offsets[seeds]
        # A question made only of stock phrases is hit wherever its template stands. It must match exactly, so a
        # few spot checks dismiss nearly all those hits.
        words = _words(text + bytes(4))
        for spots, expected in zip(self._spots, self._spot_words, strict=True):
            if not (stock := self._stock[owners]).any():
                break
            possible = ~stock | (words[(starts + spots[owners]).clip(0, len(words) - 1)] == expected[owners])
            owners, starts = owners[possible], starts[possible]
        votes = np.sort((owners.astype(np.int64) << 32 | starts.clip(min=0))[self.wanted[owners]])
        firsts = np.flatnonzero(np.diff(votes, prepend=-(2**32)) > MAX_DRIFT)
        totals = np.diff(firsts, append=len(votes))
        enough = totals >= self._votes_needed[votes[firsts] >> 32]
        first, last = votes[firsts[enough]], votes[(firsts + totals - 1)[enough]]
        return zip((first >> 32).tolist(), (first % 2**32).tolist(), (last % 2**32).tolist(), strict=True)


def _blocks(sizes: Array) -> tuple[Array, Array]:
    """Each block's question, and its offset there. The first and the last touch the question's ends."""
    room = sizes - BLOCK_BYTES
    counts = np.minimum(MAX_BLOCKS, -(-room // STRIDE) + 1)
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), counts)
    return owners, (_ranks(counts) * room[owners] // np.maximum(counts - 1, 1)[owners]).astype(np.int32)


def _telling(hashes: Array, owners: Array) -> tuple[Array, Array]:
    """The blocks that few questions share, and the questions that have none. Those keep their rarest block."""
    distinct, counts = np.unique(hashes, return_counts=True)
    crowd = np.maximum.reduce([counts[np.searchsorted(distinct, column)] for column in hashes.T])
    rarest = np.lexsort((crowd, owners))[np.flatnonzero(np.diff(owners, prepend=-1))]
    kept = crowd <= CROWDED
    kept[rarest] = True
    return kept, crowd[rarest] > CROWDED


def _words(data: bytes) -> Array:
    """The four bytes at every offset, without a copy."""
    return np.ndarray(len(data) - 3, dtype="<u4", buffer=data, strides=1)


def _hash(first: Array, second: Array, third: Array) -> Array:
    mixed = first * np.uint32(0x9E3779B1)
    for word in (second, third):
        mixed = (mixed ^ mixed >> 15 ^ word) * np.uint32(0x85EBCA6B)
    return mixed


def _ranks(counts: Array) -> Array:
    """0, 1, 2, 0, 1 for the counts 3, 2."""
    return np.asarray(np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts))
