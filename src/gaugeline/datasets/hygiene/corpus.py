"""A training corpus as a stream of text, in pieces of one size however long its files and lines are."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import IncrementalNewlineDecoder
from itertools import chain
from pathlib import Path
from typing import Any

from gaugeline.core.encoding import encoding_of
from gaugeline.core.errors import InputError, Location
from gaugeline.datasets.provenance import exists, files_in

BLOCK_BYTES = 2**18
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}

_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# An escaped line break still ends a sentence, but must not count as a line of the file.
_ESCAPES = {**dict.fromkeys((r"\n", r"\r", r"\t", r"\b", r"\f", r"\u000a", r"\u000A"), "\v"), r"\"": '"', r"\/": "/"}
_UNFINISHED_ESCAPE = re.compile(r"(\\u[dD][89abAB]..)?(\\(u.{0,3})?)?\Z")


class NotText(Exception):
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
    """Unpacked and decoded, also from JSON's escapes. Raises NotText for a file that is empty or of another kind."""
    try:
        with _UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as file:
            pieces = _decoded(iter(partial(file.read, BLOCK_BYTES), b""), path)
            if (first := next(pieces, None)) is None:
                raise NotText
            is_json = JSON_SUFFIXES.intersection(map(str.lower, path.suffixes)) or first.startswith('{"')
            yield from _unescaped(chain([first], pieces)) if is_json else chain([first], pieces)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"cannot read the file: {cause}", where=Location(path)) from None


def _decoded(blocks: Iterable[bytes], path: Path) -> Iterator[str]:
    decoder, line_ends = None, IncrementalNewlineDecoder(None, translate=True)
    for block in blocks:
        if decoder is None and (b"\0" in block or not block.isascii()):
            decoder = codecs.getincrementaldecoder(_encoding(block, path))("replace")
        yield line_ends.decode(decoder.decode(block) if decoder else block.decode())


def _encoding(block: bytes, path: Path) -> str:
    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf_16"
    if block.count(0) > len(block) / 1000:
        raise NotText
    # Scraped text has a stray byte here and there, and a block may end within a character: that is still UTF-8.
    text = codecs.getincrementaldecoder("utf_8")("replace").decode(block)
    if text.count("\ufffd") <= 0.2 * (len(text) - len(text.encode("ascii", "ignore"))):
        return "utf_8_sig"
    readings = []
    for cut in range(min(4, len(block))):
        with suppress(InputError):
            readings.append(encoding_of(block[: len(block) - cut], path))
    if not readings:
        raise NotText
    return "gb18030" if "gb18030" in readings else readings[0]  # which reads only a block of whole characters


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
