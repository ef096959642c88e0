"""A stored request names a picture as `blob:DIGEST`. Only the call that sends it holds its bytes."""

import asyncio
from collections.abc import Sequence

from gaugeline.targets.services import Services

BLOB = "blob:"


def stored(images: Sequence[str]) -> list[str]:
    return [image for image in images if image.startswith(BLOB)]


async def loaded(images: Sequence[str], services: Services) -> list[str]:
    """A data URL for each stored picture. Web addresses stay as they are, and are never fetched."""

    def load(image: str) -> str:
        return services.load_blob(image.removeprefix(BLOB)).decode() if image.startswith(BLOB) else image

    return await asyncio.to_thread(list, map(load, images)) if stored(images) else list(images)
