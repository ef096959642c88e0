"""Files in and out. Each lies in a temporary folder of the server's choosing, which goes when the request ends."""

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

from gaugeline.datasets.service.uploads import by_its_name
from gaugeline.lib.tables.table import Cell
from gaugeline.lib.tables.writing import write_table


class _Download(FileResponse):
    def __init__(self, path: Path, folder: TemporaryDirectory[str]) -> None:
        super().__init__(path, filename=path.name)
        self._folder = folder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._folder:
            await super().__call__(scope, receive, send)


def download(name: str, write: Callable[[Path], object]) -> FileResponse:
    """`write` is given the path to fill. The browser saves it as `name`."""
    folder = TemporaryDirectory(prefix="gaugeline-")
    path = Path(folder.name, _plain(name))
    try:
        with by_its_name(path):
            write(path)
    except BaseException:
        folder.cleanup()
        raise
    return _Download(path, folder)


def table_file(name: str, kind: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> FileResponse:
    return download(f"{name}.{kind}", lambda path: write_table(path, header, rows))


@contextmanager
def uploaded(file: UploadFile) -> Iterator[Path]:
    """The file, alone in a folder. Its route needs `@takes_upload`."""
    with TemporaryDirectory(prefix="gaugeline-") as folder:
        path = Path(folder, _plain(re.split(r"[/\\]", file.filename or "")[-1]))
        with path.open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        with by_its_name(path):
            yield path


def _plain(name: str) -> str:
    """Keeps the ending, which says the format."""
    return re.sub(r"[^\w.@-]+", "-", name)[-60:].strip(".-") or "file"


MAX_UPLOAD = 2**30
Endpoint = TypeVar("Endpoint", bound=Callable[..., object])
BODY_LIMITS: dict[object, int] = {}


def takes_up_to(limit: int) -> Callable[[Endpoint], Endpoint]:
    """Raises a route's limit on the body."""

    def raising(endpoint: Endpoint) -> Endpoint:
        BODY_LIMITS[endpoint] = limit
        return endpoint

    return raising


takes_upload = takes_up_to(MAX_UPLOAD)
