"""The synchronous HTTP client, for Gaugeline servers, connectors and notifications.

It uses httpx2's transport without its `Client`, which would log every URL, and a webhook's URL is a secret. It keeps
no cookies, follows no redirect unless asked, and never quotes a URL's path, a header or a response in an error.
"""

import re
import ssl
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import quote, urlencode, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

from gaugeline.core.errors import InputError, Stopped
from gaugeline.core.jsonio import Json, dumps, parse_json

FETCH_TIMEOUT = 120  # seconds
MAX_FETCH_BYTES = 2**28
MAX_REDIRECTS = 10
RETRY_WAITS = (0.2, 1, 4)  # seconds before each retry
_REDIRECTS = (301, 302, 303, 307, 308)
_UNESCAPED = "%/:=&?~+!$,;'@()*[]"  # a signed URL must stay as it was issued
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")


class HttpError(Stopped):
    """No complete response arrived. The message gives only the cause, so the caller adds who was called."""


class InvalidUrl(HttpError):
    """The URL is malformed, or is not an http:// or https:// URL."""


class UntrustedCertificate(HttpError):
    """The server's certificate failed verification. The message is OpenSSL's, and may name the host."""


@dataclass(frozen=True)
class Response:
    """A response whose body has not been read yet."""

    status: int
    reason: str
    headers: Mapping[str, str]  # names are case-insensitive
    chunks: Iterator[bytes]

    def read(self, limit: int) -> bytes:
        """Return at most `limit` bytes of the body."""
        body = bytearray()
        for chunk in self.chunks:
            body += chunk
            if len(body) >= limit:
                del body[limit:]
                break
        return bytes(body)


def proxy_for(scheme: str, host: str, authority: str) -> str | None:
    """Return the proxy that the environment sets for a host, if any. Loopback is never reached through a proxy."""
    proxy = getproxies().get(scheme)
    if not proxy or _LOOPBACK.fullmatch(host) or proxy_bypass(authority):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@contextmanager
def request(
    method: str,
    url: str,
    *,
    timeout: float,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    form: Mapping[str, str] | None = None,
    files: Mapping[str, tuple[str, IO[bytes]]] | None = None,
    use_proxy: bool = True,
) -> Iterator[Response]:
    """Send one request and yield its response, whatever the status. Raises HttpError.

    `timeout` is the longest silence in seconds. `form` and `files` are streamed together as a multipart body.
    """
    import httpx2  # slow to import

    try:
        target = httpx2.URL(url)
        valid = target.scheme in ("http", "https") and target.host.encode("idna") and 0 < (target.port or 80) < 2**16
    except (httpx2.InvalidURL, ValueError):
        valid = False
    if not valid:
        raise InvalidUrl("the URL is not valid", code="http_invalid_url")
    all_headers = {"user-agent": "gaugeline", "accept-encoding": "identity"}  # so size limits count the real bytes
    if target.userinfo:
        all_headers["authorization"] = "Basic " + b64encode(f"{target.username}:{target.password}".encode()).decode()
    all_headers |= {name.lower(): value.strip() for name, value in (headers or {}).items()}
    options = {"timeout": httpx2.Timeout(timeout).as_dict()}
    sent = httpx2.Request(method, target, headers=all_headers, content=body, data=form, files=files, extensions=options)
    proxy = proxy_for(target.scheme, target.host, target.netloc.decode()) if use_proxy else None
    # Loading the system's certificates takes time, and plain HTTP needs none.
    context = ssl.create_default_context() if target.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        transport = httpx2.HTTPTransport(verify=context, proxy=proxy)
    except (httpx2.InvalidURL, ValueError, ImportError):
        message = "the proxy in the environment is not an http:// or https:// URL"
        raise HttpError(message, code="http_invalid_proxy") from None
    response = None
    try:
        with transport, closing(response := transport.handle_request(sent)):
            yield Response(response.status_code, response.reason_phrase, response.headers, response.iter_raw())
    except httpx2.TimeoutException:
        raise HttpError("the connection timed out", code="http_timeout") from None
    except httpx2.TransportError as error:
        if response is None:
            raise _connection_error(error) from None
        raise HttpError("the response was cut short", code="http_response_incomplete") from None


def _connection_error(error: Exception) -> HttpError:
    """Describe a failure by its underlying system error, because the library's own text may quote a header."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return UntrustedCertificate("{cause}", code="http_untrusted_certificate", cause=cause.verify_message)
    reason = getattr(cause, "strerror", None) or type(error).__name__
    return HttpError("{cause}", code="http_connection_failed", cause=reason)


def fetch_json(
    method: str, url: str, query: Mapping[str, Any], headers: Mapping[str, str], body: Json | None = None
) -> Json:
    """Call a JSON API, with retries. No redirect is followed, because the headers hold credentials."""
    if not all(value.isascii() and value.isprintable() for value in (*headers, *headers.values())):
        raise InputError("a key or header must be printable ASCII", code="http_header_not_ascii")
    url += ("&" if "?" in url else "?") + urlencode(query) if query else ""
    data = None if body is None else dumps(body).encode()
    reply = _fetch(method, url, {"Content-Type": "application/json", **headers}, data, redirects=0)
    try:
        parsed = parse_json(reply.decode())
    except (InputError, UnicodeDecodeError):
        parsed = None
    if not isinstance(parsed, dict):
        hint = "Check that the address is the API's, and not a page's."
        raise Stopped("the reply is not a JSON object", code="http_response_not_json", hint=hint)
    return parsed


def download(url: str) -> bytes:
    """Fetch a file, with retries and redirects. No credential is sent, because the URL may be anyone's."""
    return _fetch("GET", url, {}, None, redirects=MAX_REDIRECTS)


def _fetch(method: str, url: str, headers: Mapping[str, str], body: bytes | None, redirects: int) -> bytes:
    """Return the body of a successful response. Connection errors, HTTP 429 and server errors are retried."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        message = "an address must begin with http:// or https://, and have no login in it"
        raise InputError(message, code="http_invalid_address")
    url = quote(url.partition("#")[0], safe=_UNESCAPED)
    for wait in (*RETRY_WAITS, 0):
        try:
            with request(method, url, timeout=FETCH_TIMEOUT, headers=headers, body=body) as response:
                data = response.read(MAX_FETCH_BYTES + 1) if response.status < 300 else None
        except HttpError as error:
            message = "cannot reach {host}: {cause}"
            failure = Stopped(message, code="host_unreachable", host=parts.netloc, cause=error.message)
        else:
            if data is not None:
                if len(data) > MAX_FETCH_BYTES:
                    message = "a reply is larger than {limit} MB"
                    raise InputError(message, code="http_response_too_large", limit=MAX_FETCH_BYTES >> 20)
                return data
            if redirects and response.status in _REDIRECTS and "location" in response.headers:
                return _fetch(method, urljoin(url, response.headers["location"]), headers, body, redirects - 1)
            hint = "Redirects are not followed with a key. Give the final address." if response.status < 400 else None
            message = "the reply was {status} {reason}"
            failure = Stopped(
                message, code="http_error_status", status=response.status, reason=response.reason, hint=hint
            )
            if response.status < 500 and response.status != 429:
                break
        time.sleep(wait)
    raise failure
