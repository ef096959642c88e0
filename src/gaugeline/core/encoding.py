"""The encoding of a user's text file."""

from pathlib import Path

from charset_normalizer import from_bytes

from gaugeline.core.errors import InputError, Location

ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
RESAVE = "Save it as UTF-8 (in Excel: CSV UTF-8)."


def encoding_of(data: bytes, path: Path) -> str:
    # With no threshold, every encoding that can read the bytes is a match, the likeliest first.
    # UTF-8 wins wherever it is one: on short text the library's ranking prefers GB18030.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    if not matches:
        raise InputError("the file is not text in UTF-8, UTF-16 or GB18030", where=Location(path), hint=RESAVE)
    return min(matches, key=lambda match: match.encoding != "utf_8").encoding
