"""Stores the images of cases as blobs, and loads them again."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gaugeline.core.errors import InputError, Location, NotFound, Problems
from gaugeline.core.files import expand_user
from gaugeline.core.jsonio import digest_bytes
from gaugeline.core.messages import msg
from gaugeline.lib.tables.table import Row

BLOB = "blob:"
RASTER_URL = re.compile(rb"data:(image/(?:png|jpe?g|gif|webp|bmp));base64,", re.IGNORECASE)
MAX_IMAGE_BYTES = 20_000_000  # in one case, so that its export fits into a line

_FILE_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)|(?P<bmp>BM.{4}\0{4})",
    re.DOTALL,
)
_DATA_URL = re.compile(r"data:(image/)?[\w.+/;=-]{0,100};base64,", re.IGNORECASE)


def extract_images(
    cases: Iterable[Row], origin: Path | str, blobs: Path, problems: Problems, files: bool
) -> Iterator[Row]:
    """Write each image's data URL into the folder `blobs`, and replace it in the case by its digest.

    An image may be given as a file path only if `files` is true.
    """
    for line, fields in cases:
        if "images" in fields:
            with problems.caught(Location(origin, line)):
                fields["images"] = list(_store_images(fields["images"], Path(origin).parent if files else None, blobs))
        yield line, fields


def _store_images(images: list[str], folder: Path | None, blobs: Path) -> Iterator[str]:
    size = 0
    for image in map(str.strip, images):
        if image[:8].lower().startswith(("http://", "https://")):
            yield image
            continue
        url = _normalize_data_url(image) if image[:5].lower() == "data:" else _read_image_file(image, folder)
        if (size := size + len(url.partition(b",")[2]) * 3 // 4) > MAX_IMAGE_BYTES + 2:
            raise _too_large()
        digest = digest_bytes(url)
        (blobs / digest).write_bytes(url)
        yield BLOB + digest


def _normalize_data_url(url: str) -> bytes:
    start = _DATA_URL.match(url)
    try:
        data = b64decode("".join(url[start.end() :].split()), validate=True) if start else b""
    except ValueError:
        data = b""
    if not (start and data):
        hint = "It starts like this: data:image/png;base64,iVBOR"
        raise InputError("an image's data URL is not base64", code="invalid_image_data_url", hint=hint)
    return start[0].encode() + b64encode(data) if start[1] else data_url(data, msg("a data URL"))


def _read_image_file(name: str, folder: Path | None) -> bytes:
    if folder is None:
        hint = "Use a data URL, or import the cases with `gaugeline dataset import` beside their images."
        message = "an uploaded file cannot name the image file {name!r}"
        raise InputError(message, code="image_path_in_upload", name=name[:200], hint=hint)
    try:
        file = folder / expand_user(name.removeprefix("file://").replace("\\", "/"))
        if not file.is_file():
            hint = "An image is a web address, a data URL, or a path relative to the file of cases."
            raise InputError("there is no image file {name!r}", code="image_file_not_found", name=name[:200], hint=hint)
        if file.stat().st_size > MAX_IMAGE_BYTES:
            raise _too_large()
        return data_url(file.read_bytes(), repr(name))
    except (OSError, RuntimeError) as error:
        message, cause = "cannot read the image {name!r}: {cause}", getattr(error, "strerror", error)
        raise InputError(message, code="unreadable_image", name=name[:200], cause=cause) from None


def data_url(data: bytes, what: str) -> bytes:
    """Encode an image as a data URL. `what` names the image in an error."""
    # Judged by content, so that a file of cases cannot have any other local file sent to a service.
    if not (kind := _FILE_SIGNATURE.match(data)):
        raise InputError("{what} is not a PNG, JPEG, GIF, WebP or BMP image", code="unsupported_image_type", what=what)
    return f"data:image/{kind.lastgroup};base64,".encode() + b64encode(data)


def image_digests(fields: dict[str, Any]) -> list[str]:
    return [image.removeprefix(BLOB) for image in fields.get("images", ()) if image.startswith(BLOB)]


def picture(image: str, load_blob: Callable[[str], bytes]) -> tuple[str, bytes]:
    """Return the media type and bytes of a stored image, unless its format could hold a script."""
    url = load_blob(image.removeprefix(BLOB)) if image.startswith(BLOB) else b""
    if head := RASTER_URL.match(url):
        with suppress(ValueError):
            return head[1].decode().lower(), b64decode(url[head.end() :])
    raise NotFound("there is no such image that can be shown", code="unknown_image")


def _too_large() -> InputError:
    message = "the images of the case are larger than {limit} MB"
    return InputError(message, code="images_too_large", limit=MAX_IMAGE_BYTES // 10**6)
