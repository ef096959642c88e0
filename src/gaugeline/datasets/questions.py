"""Short marks of questions, by which one dataset's are found in another."""

from array import array
from hashlib import blake2b

from gaugeline.core.case import Document
from gaugeline.core.jsonio import Json
from gaugeline.lib.text.normalize import fold_width

SIZE = 8
NO_QUESTION = bytes(SIZE)


def fingerprint(fields: Json) -> bytes:
    """Letter case, width, spaces and the closing punctuation do not count; documents, turns and images do."""
    text = _plain(fields.get("input", ""))
    if "context" in fields or "history" in fields or "images" in fields:
        documents = [document.text for document in Document.many(fields.get("context", []))]
        turns = [str(turn.get("content", "")) for turn in fields.get("history", [])]
        text = "\n".join([text, *map(_plain, documents + turns), *fields.get("images", [])])
    return blake2b(text.encode(), digest_size=SIZE).digest() if text else NO_QUESTION


def unpacked(fingerprints: bytes) -> "array[int]":
    """One number for each case; 0 if it asks nothing."""
    return array("Q", fingerprints)


def _plain(text: str) -> str:
    return "".join(fold_width(text).casefold().split()).rstrip("?!.。~…")
