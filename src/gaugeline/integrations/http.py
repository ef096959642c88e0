"""Fetching from another system's API. A request with credentials follows no redirect."""

import time
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from gaugeline.core.errors import InputError, Stopped
from gaugeline.core.json_text import parse_json
from gaugeline.core.jsonio import Json, dumps

TIMEOUT_SECONDS = 120
MAX_REPLY_BYTES = 2**28
PAUSES = (0.2, 1, 4)  # seconds before each further try
_UNESCAPED = "%/:=&?~+!$,;'@()*[]"  # a signed address must stay as it was issued


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        return None


def ask(method: str, url: str, query: Mapping[str, Any], headers: Mapping[str, str], body: Json | None = None) -> Json:
    if not all(value.isascii() and value.isprintable() for value in (*headers, *headers.values())):
        raise InputError("a key or header must be printable ASCII")
    url += ("&" if "?" in url else "?") + urlencode(query) if query else ""
    data = None if body is None else dumps(body).encode()
    reply = _send(method, url, {"Content-Type": "application/json", **headers}, data, _NoRedirects)
    try:
        parsed = parse_json(reply.decode())
    except (InputError, UnicodeDecodeError):
        parsed = None
    if not isinstance(parsed, dict):
        raise Stopped("the reply is not a JSON object", hint="Check that the address is the API's, and not a page's.")
    return parsed


def download(url: str) -> bytes:
    """With no credential, as the address may be anyone's."""
    return _send("GET", url, {}, None, HTTPRedirectHandler)


def _send(
    method: str, url: str, headers: dict[str, str], body: bytes | None, redirects: type[HTTPRedirectHandler]
) -> bytes:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise InputError("an address must begin with http:// or https://, and have no login in it")
    request = Request(quote(url.partition("#")[0], safe=_UNESCAPED), body, headers, method=method)
    for pause in (*PAUSES, None):
        try:
            with build_opener(redirects).open(request, timeout=TIMEOUT_SECONDS) as reply:
                data: bytes = reply.read(MAX_REPLY_BYTES + 1)
                if len(data) > MAX_REPLY_BYTES:
                    raise InputError(f"a reply is larger than {MAX_REPLY_BYTES >> 20} MB")
                if not reply.length:
                    return data
                cause = "the reply was cut short"
        except HTTPError as error:
            error.close()
            cause = f"the reply was {error.code} {error.reason}"
            if error.code < 500 and error.code != 429:
                hint = "A key is never sent on. Give the final address." if error.code < 400 else None
                raise Stopped(cause, hint=hint) from None
        except (OSError, HTTPException) as error:
            cause = f"cannot reach {parts.netloc}: {error.reason if isinstance(error, URLError) else error}"
        time.sleep(pause or 0)
    raise Stopped(cause)
