"""Digests of the files and folders that cases came from."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from gaugeline.core.dataset import SourceFile
from gaugeline.core.errors import InputError, Location
from gaugeline.core.jsonio import storable
from gaugeline.core.paths import expanded

_NO_CONTENT = (".", "~$", "Thumbs.db", "desktop.ini", "__pycache__")  # beginnings of names that tools leave behind


def source_file(path: Path, role: Literal["file", "corpus"]) -> SourceFile:
    path = absolute(path)
    inside = path.is_relative_to(Path.cwd())
    relative_path = storable(path.relative_to(Path.cwd()).as_posix()) if inside else None
    return SourceFile(role=role, path=storable(str(path)), relative_path=relative_path, digest=content_digest(path))


def absolute(path: str | Path) -> Path:
    """Links are kept, so that one which is pointed elsewhere counts as a change."""
    return Path(os.path.abspath(expanded(path)))  # noqa: PTH100


def exists(path: str | Path) -> bool:
    """Unlike `Path.exists`, it never raises for a long name or a closed folder."""
    return os.access(path, os.F_OK)


def located(source: SourceFile) -> Path:
    """Where it was; or, if that is gone, the same place under the working folder."""
    if source.relative_path and not exists(source.path) and exists(source.relative_path):
        return absolute(source.relative_path)
    return Path(source.path)


def content_digest(path: Path) -> str:
    """Of a file's bytes, or of the names and bytes of a folder's files. Times and permissions do not count."""
    try:
        if path.is_file():
            return _file_digest(path)
        if not path.is_dir():
            raise InputError("there is no such file or folder", where=Location(path))
        whole = hashlib.sha256(b"folder")
        for file in files_in(path):
            whole.update(os.fsencode(f"{file.relative_to(path).as_posix()}\0{_file_digest(file)}"))
        return whole.hexdigest()[:32]
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", where=Location(error.filename or path)) from None


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def files_in(folder: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """In a fixed order, without hidden files. Links are followed, to each folder once."""
    seen = set() if seen is None else seen
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(_NO_CONTENT):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in seen:
            yield from files_in(path, seen)
