"""File uploads and downloads. Each file is kept in a temporary folder, which is deleted when the request ends."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from fastapi import UploadFile
from fastapi.responses import FileResponse
from starlette.types import Receive, Scope, Send

from gaugeline.core.files import hide_folder
from gaugeline.lib.tables.table import Cell
from gaugeline.lib.tables.writing import write_table

MAX_UPLOAD = 2**30
Endpoint = TypeVar("Endpoint", bound=Callable[..., object])
BODY_LIMITS: dict[object, int] = {}


class _Download(FileResponse):
    def __init__(self, path: Path, folder: TemporaryDirectory[str]) -> None:
        super().__init__(path, filename=path.name)
        self._folder = folder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._folder:
            await super().__call__(scope, receive, send)


def download(name: str, write: Callable[[Path], object]) -> FileResponse:
    """Return a response that the browser saves as `name`. `write` is called with the path to fill."""
    folder = TemporaryDirectory(prefix="gaugeline-")
    path = Path(folder.name, _safe_name(name))
    try:
        with hide_folder(path):
            write(path)
    except BaseException:
        folder.cleanup()
        raise
    return _Download(path, folder)


def table_file(name: str, kind: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> FileResponse:
    return download(f"{name}.{kind}", lambda path: write_table(path, header, rows))


@contextmanager
def saved_upload(file: UploadFile) -> Iterator[Path]:
    """Save an upload alone in a temporary folder, and yield its path. The route needs `@takes_upload`."""
    with TemporaryDirectory(prefix="gaugeline-") as folder:
        path = Path(folder, _safe_name(re.split(r"[/\\]", file.filename or "")[-1]))
        with path.open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        with hide_folder(path):
            yield path


def _safe_name(name: str) -> str:
    """Return a safe file name that keeps the suffix, which names the format."""
    return re.sub(r"[^\w.@-]+", "-", name)[-60:].strip(".-") or "file"


def body_limit(limit: int) -> Callable[[Endpoint], Endpoint]:
    """Return a decorator that raises a route's limit on the size of the request body."""

    def decorate(endpoint: Endpoint) -> Endpoint:
        BODY_LIMITS[endpoint] = limit
        return endpoint

    return decorate


takes_upload = body_limit(MAX_UPLOAD)
