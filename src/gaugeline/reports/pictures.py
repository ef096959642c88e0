"""The pictures of cases, embedded in a page until it is large enough."""

import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress

from gaugeline.core.errors import NotFound
from gaugeline.datasets.images import BLOB

MAX_PICTURE = 4_000_000  # characters of a data URL, which is 3 MB of picture
MAX_PAGE = 20_000_000
MAX_PER_CASE = 6

_RASTER = re.compile(rb"data:(image/(?:png|jpe?g|gif|webp|bmp));base64,", re.IGNORECASE)


def picture(image: str, load_blob: Callable[[str], bytes]) -> tuple[str, bytes]:
    """The media type and bytes of a stored image. Never of a kind that can hold a script."""
    url = load_blob(image.removeprefix(BLOB)) if image.startswith(BLOB) else b""
    if head := _RASTER.match(url):
        with suppress(ValueError):
            return head[1].decode().lower(), b64decode(url[head.end() :])
    raise NotFound("there is no such picture that can be shown")


class Pictures:
    def __init__(self, load_blob: Callable[[str], bytes]) -> None:
        self._load_blob = load_blob
        self._room = MAX_PAGE

    def embedded(self, images: list[str]) -> list[str]:
        """Data URLs of those that fit. A web address is never among them: opening a report asks nothing of anyone."""
        urls = []
        for image in [each for each in images if each.startswith(BLOB)][:MAX_PER_CASE]:
            url = self._load_blob(image.removeprefix(BLOB))
            if len(url) <= min(MAX_PICTURE, self._room) and _RASTER.match(url):
                self._room -= len(url)
                urls.append(url.decode())
        return urls
