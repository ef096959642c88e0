"""Long texts cut to what a page can hold, keeping the place where two of them differ."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel, Prefix

from gaugeline.core.case import Document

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
        [part for piece in side for part in _stretch(piece.text, piece.differs)] for side in _marks(old, new)
    )
    return _capped(before), _capped(after)


def documents_beside(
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


def _stretch(text: str, differs: bool) -> list[Piece]:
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
