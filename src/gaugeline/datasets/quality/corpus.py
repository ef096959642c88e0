"""A training corpus as a stream of text, in pieces of one size however long its files and lines are."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from mimetypes import guess_type
from pathlib import Path
from typing import Any

from gaugeline.core.errors import InputError, Location
from gaugeline.datasets.provenance import exists, files_in
from gaugeline.lib.tables.decoding import as_text

BLOCK = 2**18  # characters
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}

_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# An escaped line break still ends a sentence, but must not count as a line of the file.
_ESCAPES = {**dict.fromkeys((r"\n", r"\r", r"\t", r"\b", r"\f", r"\u000a", r"\u000A"), "\v"), r"\"": '"', r"\/": "/"}
_UNFINISHED_ESCAPE = re.compile(r"(\\u[dD][89abAB]..)?(\\(u.{0,3})?)?\Z")


class NoText(Exception):
    pass


def corpus_files(corpus: Path) -> list[Path]:
    """The same files that its digest in the lineage covers."""
    if not exists(corpus):
        raise InputError("there is no such file or folder", where=Location(corpus))
    try:
        return list(files_in(corpus)) if corpus.is_dir() else [corpus]
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", where=Location(error.filename or corpus)) from None


def read_pieces(path: Path) -> Iterator[str]:
    """Unpacked and decoded, also from JSON's escapes. Raises NoText for a file that is empty or a picture."""
    if (guess_type(path.name)[0] or "").startswith(("image/", "audio/", "video/")):
        raise NoText
    try:
        with _UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as file, as_text(file, path, newline=None) as text:
            pieces = iter(partial(text.read, BLOCK), "")
            if not (first := next(pieces, "").removeprefix("\ufeff")):
                raise NoText
            if first.count("\0") > len(first) / 1000:
                raise InputError("the file is not text", where=Location(path))
            is_json = JSON_SUFFIXES.intersection(map(str.lower, path.suffixes)) or first.startswith('{"')
            yield from _unescaped(chain([first], pieces)) if is_json else chain([first], pieces)
    except InputError as error:  # passing it over could call a case clean that stands in it
        error.hint = "Save it as text or JSONL in UTF-8, or move it out of the corpus."
        raise
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"cannot read the file: {cause}", where=Location(path)) from None


def _unescaped(pieces: Iterable[str]) -> Iterator[str]:
    """No parser is used, since one would hold a whole line. Keys and numbers stay in the text, and do no harm."""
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
