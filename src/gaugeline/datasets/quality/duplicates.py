"""Finds questions that a dataset asks twice: near duplicates, and repeats whose references conflict."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process
from rensa import RMinHash

from gaugeline.core.case import Case
from gaugeline.core.jsonio import digest
from gaugeline.lib.text.normalize import normalize, strip_full_stop

HASHES = 64
ORDERS = 48
BATCH_CHARACTERS = 200_000
CHARACTER_CLASSES = 39  # by this modulus, digits and letters do not share one
FIRST_IDEOGRAPH = 0x2E80
_MIXER = np.uint64(0x9E3779B97F4A7C15)

Array = NDArray[Any]
CONTEXT_FIELDS = ("context", "history", "followups", "images", "tools")
MAX_COMPARED = 20_000  # characters; comparing two texts takes time in the square of their length
_PAUSES = re.compile(r"[,、。?](?:(?<!\d.)|(?!\d))|(?<!\d)[.!]+$|\.$")


def similar_groups(texts: Sequence[str], settings: Sequence[int], similarity: float) -> list[list[int]]:
    """Group the positions of texts that share a setting and are linked by a RapidFuzz ratio of `similarity`.

    Each text gets a MinHash signature. Sorting by a few of its bytes puts similar texts side by side, so only
    neighbours are compared, in several orders. Unlike LSH buckets, that stays linear when many texts share a template.
    """
    if len(texts) < 2:
        return []
    pool, setting = np.array(texts, dtype=object), np.array(settings, dtype=np.uint64)
    signatures = np.concatenate([_signatures(texts[batch], setting[batch]) for batch in _batches(texts)])
    # Well under the share of shingles that survives the edits which `similarity` allows.
    fewest_equal = HASHES * max(0.1, 1 - (100 - similarity) * 0.07)
    counts = np.concatenate([_character_counts(texts[batch]) for batch in _batches(texts)])
    edits = np.array([len(text) for text in texts]) * (100.001 - similarity) / 100  # each text's part of the allowance
    leaders = np.arange(len(texts))
    for left, right in _neighbours(signatures):
        ungrouped = (leaders[left] != leaders[right]) & (setting[left] == setting[right])
        left, right = left[ungrouped], right[ungrouped]
        # An edit changes one count by one. This spares most comparisons among the texts of a template.
        gaps = np.abs(counts.take(left, axis=0) - counts.take(right, axis=0))
        possible = np.einsum("ij->i", gaps, dtype=np.int16) <= edits[left] + edits[right]
        left, right = left[possible], right[possible]
        equal = signatures.take(left, axis=0) == signatures.take(right, axis=0)
        likely = equal.sum(axis=1, dtype=np.uint8) >= fewest_equal
        left, right = left[likely], right[likely]
        if len(left):
            # The cut-off is a hair lower, or rounding would lose a ratio of exactly `similarity`.
            alike = process.cpdist(pool[left], pool[right], scorer=fuzz.ratio, score_cutoff=similarity - 1e-4) > 0
            leaders = _union(leaders, left[alike], right[alike])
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


def _character_counts(texts: Sequence[str]) -> Array:
    """Count each class of characters in each text, up to 127."""
    rows = np.repeat(np.arange(len(texts)) * CHARACTER_CLASSES, [len(text) for text in texts])
    classes = code_points("".join(texts)) % CHARACTER_CLASSES
    counts = np.bincount(rows + classes, minlength=len(texts) * CHARACTER_CLASSES)
    return np.asarray(counts.clip(max=127), dtype=np.int8).reshape(-1, CHARACTER_CLASSES)


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "replace"), dtype="<u4")


def _signatures(texts: Sequence[str], settings: Array) -> Array:
    """Return a byte for each hash. A shingle is two Chinese characters or three letters, salted with the setting."""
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
    """Yield, for each sort order, the adjacent texts whose keys begin with the same two bytes."""
    # A key ends with its text's position, because sorting numbers is several times as quick as finding their order.
    positions, low_bits = np.arange(len(signatures), dtype=np.uint64), np.uint64(2 ** len(signatures).bit_length() - 1)
    for turn in range(ORDERS):
        columns = (turn * 11 + np.arange(8) * (2 * turn + 1)) % HASHES
        keys = signatures.take(columns, axis=1).view("<u8").ravel()
        keys = np.sort(keys & ~low_bits | positions)
        order, heads = (keys & low_bits).astype(np.intp), keys >> 48
        places = np.flatnonzero(heads[1:] == heads[:-1])
        yield order[places], order[places + 1]


def _union(leaders: Array, left: Array, right: Array) -> Array:
    """Join groups by union-find over arrays: each text points at the first text of its group."""
    while (apart := leaders[left] != leaders[right]).any():
        left, right = leaders[left[apart]], leaders[right[apart]]
        np.minimum.at(leaders, np.maximum(left, right), np.minimum(left, right))
        while ((above := leaders[leaders]) != leaders).any():
            leaders = above
    return leaders


class _CaseSummary(NamedTuple):
    id: str
    task: str | None
    declines: bool
    accepts: tuple[int, ...]  # a hash of each acceptable answer


class DuplicateFinder:
    """Collects cases and finds repeats among those with the same setting: equal `CONTEXT_FIELDS` and `columns`."""

    def __init__(self, columns: Sequence[str] = ()) -> None:
        self._columns = (*CONTEXT_FIELDS, *columns)
        self._numbers: dict[tuple[int, int], int] = {}  # of each distinct question, by setting and wording
        self._texts: list[str] = []
        self._settings: list[int] = []
        # Flat and plain, since the garbage collector would walk a list for each question again and again.
        self._questions: list[int] = []
        self._cases: list[tuple[str, str | None, bool, tuple[int, ...]]] = []

    def add(self, case: Case) -> None:
        text, fields = _normalize(case.input), case.fields
        given = {name: fields[name] for name in self._columns if name in fields}
        setting = int(digest(given)[:16], 16) if given else 0
        wording = hash(_PAUSES.sub("", text).rstrip() or text)
        number = self._numbers.setdefault((setting, wording), len(self._texts))
        if number == len(self._texts):
            half = MAX_COMPARED // 2
            self._texts.append(text if len(text) <= MAX_COMPARED else text[:half] + text[-half:])
            self._settings.append(setting)
        answers = [strip_full_stop(_normalize(reference)) for reference in case.references]
        if not answers and "expected_calls" in fields:
            answers = [digest(sorted(map(digest, case.expected_calls)))]
        self._questions.append(number)
        self._cases.append((case.id, case.task, case.kind == "negative", tuple(map(hash, answers))))

    def near_duplicates(self, similarity: float, roots: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
        """Yield a question and its group's ids, with one case, preferably the root, for each family."""
        groups = similar_groups(self._texts, self._settings, similarity)
        grouped = {number for group in groups for number in group}
        cases = self._repeated(grouped)
        groups += [[number] for number in cases if number not in grouped]
        for group in sorted(groups):
            ids: dict[str, str] = {}
            for summary in (summary for number in group for summary in cases[number]):
                if roots[summary.id] not in ids or roots[summary.id] == summary.id:
                    ids[roots[summary.id]] = summary.id
            if len(ids) > 1:
                yield self._texts[group[0]], list(ids.values())

    def conflicts(self) -> Iterator[tuple[str, list[str]]]:
        """Yield a question and the ids of cases of one task that no single answer would satisfy."""
        for number, cases in self._repeated().items():
            text, by_task = self._texts[number], defaultdict(list)
            for summary in cases:
                by_task[summary.task].append(summary)
            for same_task in by_task.values():
                expecting = [each for each in same_task if each.accepts]
                if len({each.declines for each in same_task}) > 1:
                    yield text, [each.id for each in same_task]
                elif expecting and not set.intersection(*(set(each.accepts) for each in expecting)):
                    yield text, [each.id for each in expecting]

    def _repeated(self, also: Container[int] = ()) -> dict[int, list[_CaseSummary]]:
        """Return the cases of each question that is repeated, or whose number is in `also`."""
        times, cases = Counter(self._questions), defaultdict(list)
        for number, summary in zip(self._questions, self._cases, strict=True):
            if times[number] > 1 or number in also:
                cases[number].append(_CaseSummary(*summary))
        return cases


def _normalize(text: str) -> str:
    return " ".join(normalize(text, fold_case=True).split())


def root_ids(parents: Mapping[str, str | None]) -> dict[str, str]:
    """Map each case id to its earliest ancestor, the root of its family of variants. In a cycle, the lowest id wins."""
    found = {case_id: case_id for case_id, parent in parents.items() if parent not in parents}
    for case_id in [case_id for case_id in parents if case_id not in found]:
        visited: dict[str, None] = {}
        while case_id not in found and case_id not in visited:
            visited[case_id] = None
            case_id = parents[case_id] or case_id
        walked = list(visited)
        root = found[case_id] if case_id in found else min(walked[walked.index(case_id) :])
        found.update(dict.fromkeys(walked, root))
    return {case_id: found[case_id] for case_id in parents}
