"""The pictures of cases, embedded in a page until it is large enough."""

import re
from collections.abc import Callable

MAX_PICTURE = 4_000_000  # characters of a data URL, which is 3 MB of picture
MAX_PAGE = 20_000_000
MAX_PER_CASE = 6

RASTER = re.compile(rb"data:image/(?:png|jpe?g|gif|webp|bmp);base64,", re.IGNORECASE)


class Pictures:
    def __init__(self, load_blob: Callable[[str], bytes]) -> None:
        self._load_blob = load_blob
        self._room = MAX_PAGE

    def embedded(self, images: list[str]) -> list[str]:
        """Data URLs of those that fit. A web address is never among them: opening a report asks nothing of anyone."""
        urls = []
        for image in [each for each in images if each.startswith("blob:")][:MAX_PER_CASE]:
            url = self._load_blob(image.removeprefix("blob:"))
            if len(url) <= min(MAX_PICTURE, self._room) and RASTER.match(url):
                self._room -= len(url)
                urls.append(url.decode())
        return urls
