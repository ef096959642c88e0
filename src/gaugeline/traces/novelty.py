"""Finds the kinds of question that traffic has and cases lack, by their words alone.

Were the cases a sample of the traffic, few other questions would be nearer to a question than its nearest case is.
Where many are, and it is so for its neighbours too, the cases have a gap. This needs no scale of similarity, which
differs between languages and subjects.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from Stemmer import Stemmer

from gaugeline.lib.text.normalize import CJK, fold_width

NEIGHBOURS = 10
CROWDED = 0.9  # the logarithm of one more than the number of nearer questions, were there as many as cases
UNLIKE, ALIKE = 0.12, 0.8  # similarities to the nearest case that settle it by themselves
JOINS = 0.3  # the similarity to a group's centre at which a question belongs to it
MAX_GROUPS, KEY_WORDS = 30, 4
MAX_CHARACTERS = 1000
_CELLS = 2_000_000  # similarities that are held at once

_FILLERS = re.compile("你好|您好|请问|谢谢|什么|怎么|如何|可以|一下|[的了吗呢吧啊呀哦我你您他她它这那是请]")
_PIECES = re.compile(rf"([{CJK}]+)|[^\W\d_{CJK}]{{2,}}")
_STOP_WORD = re.compile(
    "about|am|an|and|any|are|as|at|be|been|but|by|can|could|did|do|does|for|from|get|had|has|have|hello|hi|how|if|in"
    "|is|it|just|like|me|my|need|of|on|or|please|should|so|some|thanks|that|the|there|this|to|ve|want|was|we|what"
    "|when|where|which|why|will|with|would|you|your"
)

Array = NDArray[Any]


class Group(NamedTuple):
    words: list[str]  # none for what is left over
    members: list[int]  # positions among the questions, the most typical first


def uncovered(questions: Sequence[str], times: Sequence[int], cases: Iterable[str]) -> list[Group]:
    """`questions` are distinct, and each was asked so many `times`. Time grows in line with the number of cases."""
    if not questions:
        return []
    vectors, words = _vectors([*questions, *cases])
    asked, known = vectors[: len(questions)], vectors[len(questions) :]
    nearest = np.zeros(len(questions))
    for _, block in _similarities(known, asked):
        nearest = np.maximum(nearest, block.max(axis=0))
    crowding, neighbours = np.zeros(len(questions)), []
    for start, block in _similarities(asked, asked):
        rows = np.arange(len(block))
        block[rows, start + rows] = 0
        nearer = (block > nearest[start + rows, None] + 1e-6).sum(axis=1)
        crowding[start + rows] = np.log1p(nearer * min(known.shape[0] / len(questions), 1))
        closest = np.argpartition(-block, min(NEIGHBOURS, len(questions)) - 1)[:, :NEIGHBOURS]
        neighbours.append(np.where(block[rows[:, None], closest] > UNLIKE, closest, (start + rows)[:, None]))
    around = (crowding + crowding[np.concatenate(neighbours)].sum(axis=1)) / (1 + neighbours[0].shape[1])
    worded = np.diff(asked.indptr) > 0
    novel = worded & (nearest < ALIKE) & ((around > CROWDED) | (nearest < UNLIKE))
    return list(_groups(asked, novel, np.array(times), (vectors > 0).sum(axis=0), words))


def _groups(asked: Any, left: Array, times: Array, texts_with: Array, words: list[str]) -> Iterator[Group]:
    """Each forms around the term that most of the remaining questions have, and few other texts."""
    holds = (asked > 0).astype(float)

    def telling(members: Array) -> Array:
        return np.asarray((members * times) @ holds * (members @ holds / texts_with))

    for _ in range(MAX_GROUPS):
        if not left.any():
            return
        members = left & (holds[:, [int(telling(left).argmax())]].toarray().ravel() > 0)
        centre = members @ asked
        fit = asked @ centre / np.linalg.norm(centre)
        members |= left & (fit > JOINS)
        scores = telling(members)
        best = [term for term in np.argsort(-scores, kind="stable")[:20] if scores[term] >= scores.max() / 5]
        yield Group(_whole([words[term] for term in best])[:KEY_WORDS], _ranked(members, fit * np.sqrt(times)))
        left = left & ~members
    if left.any():
        yield Group([], _ranked(left, times))


def _whole(words: list[str]) -> list[str]:
    """Without the pairs of characters that straddle a better word, as 型酒 does 酒店."""
    kept: list[str] = []
    for word in words:
        if len(word) > 2 or word.isascii() or set(word).isdisjoint("".join(kept)):
            kept.append(word)
    return kept


def _ranked(members: Array, by: Array) -> list[int]:
    return sorted(np.flatnonzero(members).tolist(), key=lambda position: -by[position])


def _similarities(rows: Any, columns: Any) -> Iterator[tuple[int, Array]]:
    step, across = max(1, _CELLS // columns.shape[0]), columns.T.tocsr()
    for start in range(0, rows.shape[0], step):
        yield start, (rows[start : start + step] @ across).toarray()


def _vectors(texts: list[str]) -> tuple[Any, list[str]]:
    """TF-IDF of unit length, and a word for each column."""
    stem, columns, words = Stemmer("english").stemWord, dict[str, int](), list[str]()
    indices, ends = list[int](), [0]
    for text in texts:
        for term, word in {stem(word): word for word in _words(text)}.items():
            indices.append(columns.setdefault(term, len(words)))
            if indices[-1] == len(words):
                words.append(word)
        ends.append(len(indices))
    held, rows = np.array(indices, dtype=np.intp), np.repeat(np.arange(len(texts)), np.diff(ends))
    weights = np.log(1 + len(texts) / np.bincount(held)[held])
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return csr_array((weights, held, ends), shape=(len(texts), max(len(words), 1))), words


def _words(text: str) -> Iterator[str]:
    """Of Chinese, each pair of neighbouring characters."""
    for piece in _PIECES.finditer(_FILLERS.sub(" ", fold_width(text[:MAX_CHARACTERS]).lower())):
        if piece[1]:
            yield from (piece[1][at : at + 2] for at in range(max(len(piece[1]) - 1, 1)))
        elif not _STOP_WORD.fullmatch(piece[0]):
            yield piece[0]
