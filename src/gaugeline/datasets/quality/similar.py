"""Groups texts that are nearly the same, in time that grows with their number and not with their pairs.

Each text gets a MinHash signature. Sorting by a few of its bytes puts similar texts side by side, so only neighbours
are compared, in several such orders. Unlike LSH buckets, that stays linear when thousands of texts share a template.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process
from rensa import RMinHash

HASHES = 64
ORDERS = 48
BATCH_CHARACTERS = 200_000
TALLIES = 39  # by this modulus, digits and letters do not share one
FIRST_IDEOGRAPH = 0x2E80
_MIXER = np.uint64(0x9E3779B97F4A7C15)

Array = NDArray[Any]


def similar_groups(texts: Sequence[str], settings: Sequence[int], similarity: float) -> list[list[int]]:
    """Positions of texts that are linked by a RapidFuzz ratio of at least `similarity`, within one setting."""
    if len(texts) < 2:
        return []
    pool, setting = np.array(texts, dtype=object), np.array(settings, dtype=np.uint64)
    signatures = np.concatenate([_signatures(texts[batch], setting[batch]) for batch in _batches(texts)])
    # Well under the share of shingles that survives the edits which `similarity` allows.
    fewest_equal = HASHES * max(0.1, 1 - (100 - similarity) * 0.07)
    tallies = np.concatenate([_tallies(texts[batch]) for batch in _batches(texts)])
    edits = np.array([len(text) for text in texts]) * (100.001 - similarity) / 100  # each text's part of the allowance
    leaders = np.arange(len(texts))
    for left, right in _neighbours(signatures):
        unsettled = (leaders[left] != leaders[right]) & (setting[left] == setting[right])
        left, right = left[unsettled], right[unsettled]
        # An edit changes one tally by one. This spares most comparisons among the texts of a template.
        gaps = np.abs(tallies.take(left, axis=0) - tallies.take(right, axis=0))
        possible = np.einsum("ij->i", gaps, dtype=np.int16) <= edits[left] + edits[right]
        left, right = left[possible], right[possible]
        equal = signatures.take(left, axis=0) == signatures.take(right, axis=0)
        likely = equal.sum(axis=1, dtype=np.uint8) >= fewest_equal
        left, right = left[likely], right[likely]
        if len(left):
            # The cut-off is a hair lower, or rounding would lose a ratio of exactly `similarity`.
            alike = process.cpdist(pool[left], pool[right], scorer=fuzz.ratio, score_cutoff=similarity - 1e-4) > 0
            leaders = _joined(leaders, left[alike], right[alike])
    groups = defaultdict(list)
    for position in np.flatnonzero(np.bincount(leaders)[leaders] > 1).tolist():
        groups[leaders[position]].append(position)
    return list(groups.values())


def _batches(texts: Sequence[str]) -> Iterator[slice]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text) + 1
        if size >= BATCH_CHARACTERS or end == len(texts):
            yield slice(start, end)
            start, size = end, 0


def _tallies(texts: Sequence[str]) -> Array:
    """How often each class of characters occurs in each text, up to 127."""
    rows = np.repeat(np.arange(len(texts)) * TALLIES, [len(text) for text in texts])
    counts = np.bincount(rows + code_points("".join(texts)) % TALLIES, minlength=len(texts) * TALLIES)
    return np.asarray(counts.clip(max=127), dtype=np.int8).reshape(-1, TALLIES)


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "replace"), dtype="<u4")


def _signatures(texts: Sequence[str], settings: Array) -> Array:
    """A byte for each hash. A shingle is two Chinese characters or three letters, salted with the text's setting."""
    padded = "\0\0".join(texts) + "\0\0\0\0"
    codes = code_points(padded).astype(np.uint64)
    first, second, third = codes[:-2], codes[1:-1], codes[2:]
    third = np.where((first >= FIRST_IDEOGRAPH) | (second == 0), 0, third)
    sizes = np.array([len(text) + 2 for text in texts])
    shingles = ((first << 42 | second << 21 | third) * _MIXER) ^ np.repeat(settings, sizes)
    shingles = (shingles ^ shingles >> 32) * _MIXER
    own = first != 0
    offsets = np.concatenate([[0], np.cumsum(own)[np.cumsum(sizes) - 1]]).astype(np.uint64)
    rows = RMinHash.digest_matrix_from_flat_token_hashes(shingles[own], offsets, HASHES, 0).to_rows()
    return np.fromiter(chain.from_iterable(rows), np.uint32, len(rows) * HASHES).astype(np.uint8).reshape(-1, HASHES)


def _neighbours(signatures: Array) -> Iterator[tuple[Array, Array]]:
    """For each order, the adjacent texts whose keys begin with the same two bytes."""
    # A key ends with its text's position, because sorting numbers is several times as quick as finding their order.
    positions, low_bits = np.arange(len(signatures), dtype=np.uint64), np.uint64(2 ** len(signatures).bit_length() - 1)
    for turn in range(ORDERS):
        columns = (turn * 11 + np.arange(8) * (2 * turn + 1)) % HASHES
        keys = signatures.take(columns, axis=1).view("<u8").ravel()
        keys = np.sort(keys & ~low_bits | positions)
        order, heads = (keys & low_bits).astype(np.intp), keys >> 48
        places = np.flatnonzero(heads[1:] == heads[:-1])
        yield order[places], order[places + 1]


def _joined(leaders: Array, left: Array, right: Array) -> Array:
    """Union-find over arrays: each text points at the first text of its group."""
    while (apart := leaders[left] != leaders[right]).any():
        left, right = leaders[left[apart]], leaders[right[apart]]
        np.minimum.at(leaders, np.maximum(left, right), np.minimum(left, right))
        while ((above := leaders[leaders]) != leaders).any():
            leaders = above
    return leaders
