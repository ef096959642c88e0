"""The files of a SQLite store: keeping them private, and reading them where they cannot be written."""

import os
import sqlite3
import stat
from contextlib import closing, suppress
from pathlib import Path

from gaugeline.core.errors import InputError

_SUFFIXES = ("", "-wal", "-shm", "-journal")
_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def prepare(path: Path) -> None:
    """Create the database file and its folder if they are missing, and close the files to other accounts.

    A folder that already exists keeps its mode, since it may be a project's. SQLite gives the -wal and -shm files
    that it creates the mode of the database file.
    """
    try:
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            (path.parent / ".gitignore").write_bytes(b"*\n")
        # An existing file must not be opened here: closing it would drop the locks that SQLite holds in this process.
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        message = "cannot open the store at {path}: {cause}"
        hint = "Set GAUGELINE_HOME."
        raise InputError(message, code="cannot_open_store", path=path, cause=error.strerror, hint=hint) from None
    if not os.access(path, os.R_OK):
        hint = "A store is private to its owner. To share one, run `gaugeline serve` and give people accounts."
        message = "this account may not read the store at {path}"
        raise InputError(message, code="store_not_readable", path=path, hint=hint)
    for suffix in _SUFFIXES:
        file = _beside(path, suffix)
        with suppress(OSError):  # it does not exist, is on a read-only mount, or belongs to another account
            if stat.S_ISREG(mode := file.stat().st_mode) and mode & _GROUP_AND_OTHERS:
                file.chmod(stat.S_IMODE(mode) & ~_GROUP_AND_OTHERS)


def is_read_only(path: Path) -> bool:
    """Return whether the store cannot be written. That needs its file and the write-ahead log beside it."""
    log = _beside(path, "-wal")
    return not (os.access(path, os.W_OK) and (os.access(path.parent, os.W_OK) or os.access(log, os.W_OK)))


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Open the store without creating or changing any file, and include what is still in its write-ahead log."""
    if not _beside(path, "-wal").exists():  # nobody has it open, so the file is complete
        return _connect(path, "immutable=1")
    if _beside(path, "-shm").exists():
        return _connect(path, "mode=ro")
    # The log was copied without its index. In exclusive mode, SQLite builds the index in memory.
    connection = _connect(path, "mode=ro&vfs=" + ("win32-none" if os.name == "nt" else "unix-none"))
    connection.execute("PRAGMA locking_mode=EXCLUSIVE")
    return connection


def copy_read_only(path: Path, to: Path) -> None:
    prepare(to)
    with closing(connect_read_only(path)) as source, closing(sqlite3.connect(to)) as copy:
        source.backup(copy)


def _connect(path: Path, options: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?{options}", uri=True, isolation_level=None, check_same_thread=False)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)
