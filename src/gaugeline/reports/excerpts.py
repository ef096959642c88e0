"""Long texts cut to what a page can hold, keeping the place where two of them differ."""

import re
from typing import NamedTuple

from rapidfuzz.distance import Indel, Prefix

CONTEXT = 150  # characters kept on each side of a difference
MAX_MARKED = 4_000  # characters of a text with its differences marked
_TOKEN = re.compile(r"[A-Za-z0-9_]+|\s+|.", re.DOTALL)  # a word, or one Chinese character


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


def marked(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    """Both texts, with the words that the other lacks marked and long stretches that they share left out."""
    old_tokens, new_tokens = _TOKEN.findall(old), _TOKEN.findall(new)
    old_pieces: list[Piece] = []
    new_pieces: list[Piece] = []
    for step in Indel.opcodes(old_tokens, new_tokens):
        before = "".join(old_tokens[step.src_start : step.src_end])
        after = "".join(new_tokens[step.dest_start : step.dest_end])
        differs = step.tag != "equal" or (before == " " and old != new)  # a changed phrase is one mark, spaces and all
        old_pieces += _stretch(before, differs)
        new_pieces += _stretch(after, differs)
    return _capped(old_pieces), _capped(new_pieces)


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
