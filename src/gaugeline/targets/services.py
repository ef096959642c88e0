"""What the targets of one command share: connections, and the limits of each service."""

from collections.abc import Callable
from typing import Self


class Services:
    """`load_blob` gives the bytes behind a `blob:DIGEST` image, and may block."""

    def __init__(self, load_blob: Callable[[str], bytes]) -> None:
        self.load_blob = load_blob

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass
