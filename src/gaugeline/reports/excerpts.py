"""Choose what to show when there is too much: the part of a long text that differs, and a varied sample of cases."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from math import inf
from typing import NamedTuple, TypeVar

from rapidfuzz.distance import Indel, Prefix

from gaugeline.core.case import Document
from gaugeline.verdicts.models import REQUIREMENT_FAILED, CaseChange, TaskDifference, TaskFigure

CONTEXT = 150  # characters kept on each side of a difference
MAX_MARKED = 4_000  # characters of a text with its differences marked
MIN_ALIKE = 0.3  # of their characters; texts that share less would be marked nearly throughout, which shows nothing
_TOKEN = re.compile(r"[0-9A-Za-z_\u00c0-\u024f\u0370-\u052f]+|\s+|.", re.DOTALL)  # a word, or one Chinese character
Item = TypeVar("Item")
MAX_UNSORTED = 10


class Piece(NamedTuple):
    text: str = ""
    differs: bool = False
    left_out: int = 0  # characters that are not shown at this place


def clipped(text: str, limit: int, beside: str = "") -> list[Piece]:
    """Cut a text to `limit` characters: its start, or if that is the same in `beside`, where the two first differ."""
    shared = Prefix.similarity(text, beside) if text != beside else 0
    start = shared - CONTEXT if shared > max(limit - CONTEXT, CONTEXT) else 0
    end = start + limit
    pieces = [Piece(left_out=start), Piece(text[start:end]), Piece(left_out=max(0, len(text) - end))]
    return [piece for piece in pieces if piece.text or piece.left_out]


def contrasted(text: str, limit: int, beside: str, *, is_old: bool) -> list[Piece]:
    """Cut a text like `clipped`, and mark the words that the same part of `beside` lacks."""
    pieces = clipped(text, limit, beside)
    own, other = ("".join(piece.text for piece in each) for each in (pieces, clipped(beside, limit, text)))
    marks = _marks(own, other)[0] if is_old else _marks(other, own)[1]
    if 2 * sum(len(piece.text) for piece in marks if not piece.differs) < MIN_ALIKE * len(own + other):
        return pieces
    return [part for piece in pieces for part in (marks if piece.text else [piece])]


def marked(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    """Return both texts with the words marked that the other lacks, and long shared passages left out."""
    before, after = (
        [part for piece in side for part in _shortened(piece.text, piece.differs)] for side in _marks(old, new)
    )
    return _capped(before), _capped(after)


def paired_documents(
    own: Sequence[Document], others: Sequence[Document] | None, limit: int
) -> list[tuple[Document, str | None]]:
    """Pair each document with the other run's text for its id, or None. If too many, prefer those that differ."""
    texts = {document.id: document.text for document in (own if others is None else others)}
    kept = sorted(range(len(own)), key=lambda index: texts.get(own[index].id) == own[index].text)[:limit]
    return [(own[index], texts.get(own[index].id)) for index in sorted(kept)]


def _marks(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    old_tokens, new_tokens = _TOKEN.findall(old), _TOKEN.findall(new)
    old_pieces: list[Piece] = []
    new_pieces: list[Piece] = []
    for step in Indel.opcodes(old_tokens, new_tokens):
        before = "".join(old_tokens[step.src_start : step.src_end])
        after = "".join(new_tokens[step.dest_start : step.dest_end])
        is_last = (step.src_end, step.dest_end) == (len(old_tokens), len(new_tokens))
        between = step.src_start + step.dest_start > 0 and not is_last
        differs = step.tag != "equal" or (before == " " and between)  # a changed phrase is one mark, spaces and all
        old_pieces += [Piece(before, differs)] * bool(before)
        new_pieces += [Piece(after, differs)] * bool(after)
    return old_pieces, new_pieces


def _shortened(text: str, differs: bool) -> list[Piece]:
    if differs or len(text) <= 3 * CONTEXT:
        return [Piece(text, differs)] if text else []
    return [Piece(text[:CONTEXT]), Piece(left_out=len(text) - 2 * CONTEXT), Piece(text[-CONTEXT:])]


def _capped(pieces: list[Piece]) -> list[Piece]:
    remaining = MAX_MARKED
    for index, piece in enumerate(pieces):
        if len(piece.text) > remaining:
            rest = sum(len(each.text) + each.left_out for each in pieces[index:]) - remaining
            return [*pieces[:index], Piece(piece.text[:remaining], piece.differs), Piece(left_out=rest)]
        remaining -= len(piece.text)
    return pieces


def pick_evenly(
    items: Iterable[Item], limit: int, task: Callable[[Item], Hashable], reason: Callable[[Item], Hashable]
) -> list[Item]:
    """Pick items in turn from each task and each reason, so that a common failure cannot hide a rare one."""
    by_task = (_round_robin(_groups(of_task, reason)) for of_task in _groups(items, task))
    return list(islice(_round_robin(by_task), limit))


def pick_changes(changes: Iterable[CaseChange], limit: int) -> list[CaseChange]:
    return pick_evenly(changes, limit, lambda change: change.task, lambda change: case_causes(change.reasons))


def root_causes(counts: Mapping[str, int]) -> dict[str, int]:
    """Drop the reason that only says that a required metric failed, unless it is the only one."""
    return {code: count for code, count in counts.items() if code != REQUIREMENT_FAILED} or dict(counts)


def case_causes(reasons: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(root_causes(Counter(reasons.values())))


def worst_rows(figures: Mapping[str, Item], by: str, limit: int) -> list[tuple[str, Item]]:
    """Return the figures that lack the attribute `by` or are lowest in it. A short list keeps the suite's order."""

    def value(name: str) -> float:
        if getattr(figures[name], "scale", None):  # a raw number cannot be ranked among scores, and is never left out
            return -inf
        found = getattr(figures[name], by)
        return -inf if found is None else float(found)

    names = sorted(figures, key=value)[:limit] if len(figures) > min(limit, MAX_UNSORTED) else figures
    return [(name, figures[name]) for name in names]


def tasks_within(tasks: Mapping[str, TaskFigure | TaskDifference], rows: int) -> int:
    """Return how many tasks are sure to fit in that many rows, with a row for each of their metrics."""
    return max(1, rows // (1 + max((len(task.metrics) for task in tasks.values()), default=0)))


def _groups(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return sorted(groups.values(), key=len, reverse=True)


def _round_robin(groups: Iterable[Iterable[Item]]) -> Iterator[Item]:
    return (item for turn in zip_longest(*groups) for item in turn if item is not None)
