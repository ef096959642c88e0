"""Long texts cut to what a page can hold, keeping the place where two of them differ."""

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


class Piece(NamedTuple):
    text: str = ""
    differs: bool = False
    left_out: int = 0  # characters that are not shown at this place


def clipped(text: str, most: int, beside: str = "") -> list[Piece]:
    """From the start; or, if that much is the same in the text `beside` it, from just before they part."""
    shared = Prefix.similarity(text, beside) if text != beside else 0
    start = shared - CONTEXT if shared > max(most - CONTEXT, CONTEXT) else 0
    end = start + most
    pieces = [Piece(left_out=start), Piece(text[start:end]), Piece(left_out=max(0, len(text) - end))]
    return [piece for piece in pieces if piece.text or piece.left_out]


def contrasted(text: str, most: int, beside: str, *, is_old: bool) -> list[Piece]:
    """As `clipped`, with the words marked that the same stretch of the text `beside` it lacks."""
    pieces = clipped(text, most, beside)
    own, other = ("".join(piece.text for piece in each) for each in (pieces, clipped(beside, most, text)))
    marks = _marks(own, other)[0] if is_old else _marks(other, own)[1]
    if 2 * sum(len(piece.text) for piece in marks if not piece.differs) < MIN_ALIKE * len(own + other):
        return pieces
    return [part for piece in pieces for part in (marks if piece.text else [piece])]


def marked(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    """Both texts, with the words that the other lacks marked and long stretches that they share left out."""
    before, after = (
        [part for piece in side for part in _shortened(piece.text, piece.differs)] for side in _marks(old, new)
    )
    return _capped(before), _capped(after)


def paired_documents(
    own: Sequence[Document], others: Sequence[Document] | None, most: int
) -> list[tuple[Document, str | None]]:
    """Each with the other run's text for its id, or None if it has none. Of too many, those that differ are kept."""
    texts = {document.id: document.text for document in (own if others is None else others)}
    kept = sorted(range(len(own)), key=lambda place: texts.get(own[place].id) == own[place].text)[:most]
    return [(own[place], texts.get(own[place].id)) for place in sorted(kept)]


def _marks(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    old_tokens, new_tokens = _TOKEN.findall(old), _TOKEN.findall(new)
    old_pieces: list[Piece] = []
    new_pieces: list[Piece] = []
    for step in Indel.opcodes(old_tokens, new_tokens):
        before = "".join(old_tokens[step.src_start : step.src_end])
        after = "".join(new_tokens[step.dest_start : step.dest_end])
        between = step.src_start + step.dest_start > 0 and (step.src_end, step.dest_end) != (
            len(old_tokens),
            len(new_tokens),
        )
        differs = step.tag != "equal" or (before == " " and between)  # a changed phrase is one mark, spaces and all
        old_pieces += [Piece(before, differs)] * bool(before)
        new_pieces += [Piece(after, differs)] * bool(after)
    return old_pieces, new_pieces


def _shortened(text: str, differs: bool) -> list[Piece]:
    if differs or len(text) <= 3 * CONTEXT:
        return [Piece(text, differs)] if text else []
    return [Piece(text[:CONTEXT]), Piece(left_out=len(text) - 2 * CONTEXT), Piece(text[-CONTEXT:])]


def _capped(pieces: list[Piece]) -> list[Piece]:
    room = MAX_MARKED
    for place, piece in enumerate(pieces):
        if len(piece.text) > room:
            rest = sum(len(each.text) + each.left_out for each in pieces[place:]) - room
            return [*pieces[:place], Piece(piece.text[:room], piece.differs), Piece(left_out=rest)]
        room -= len(piece.text)
    return pieces


Item = TypeVar("Item")
MAX_UNSORTED = 10


def pick_evenly(
    items: Iterable[Item], most: int, task: Callable[[Item], Hashable], reason: Callable[[Item], Hashable]
) -> list[Item]:
    """Tasks take turns, and so do the reasons within a task, the largest group first."""
    by_task = (_round_robin(_groups(of_task, reason)) for of_task in _groups(items, task))
    return list(islice(_round_robin(by_task), most))


def pick_changes(changes: Iterable[CaseChange], most: int) -> list[CaseChange]:
    return pick_evenly(changes, most, lambda change: change.task, lambda change: case_causes(change.reasons))


def root_causes(counts: Mapping[str, int]) -> dict[str, int]:
    """For reasons over several metrics: one that failed only because a metric that it requires did is no cause."""
    return {code: count for code, count in counts.items() if code != REQUIREMENT_FAILED} or dict(counts)


def case_causes(reasons: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(root_causes(Counter(reasons.values())))


def worst_rows(figures: Mapping[str, Item], by: str, most: int) -> list[tuple[str, Item]]:
    """Those that lack the attribute `by` or are lowest in it, worst first. A few keep the suite's order."""

    def value(name: str) -> float:
        found = getattr(figures[name], by)
        return -inf if found is None else float(found)

    names = sorted(figures, key=value)[:most] if len(figures) > min(most, MAX_UNSORTED) else figures
    return [(name, figures[name]) for name in names]


def tasks_within(tasks: Mapping[str, TaskFigure | TaskDifference], rows: int) -> int:
    """How many of them surely fit in that many rows, with a row for each of their metrics."""
    return max(1, rows // (1 + max((len(task.metrics) for task in tasks.values()), default=0)))


def _groups(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return sorted(groups.values(), key=len, reverse=True)


def _round_robin(groups: Iterable[Iterable[Item]]) -> Iterator[Item]:
    return (item for turn in zip_longest(*groups) for item in turn if item is not None)
