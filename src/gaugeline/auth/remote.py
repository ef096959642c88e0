"""How a command reaches a server. The token goes to the address that was given, and nowhere else."""

import json
import os
import secrets
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from ipaddress import ip_address
from itertools import chain
from pathlib import Path
from ssl import SSLCertVerificationError, SSLEOFError
from typing import Any
from urllib.error import URLError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from gaugeline.core.errors import Forbidden, GaugelineError, InputError, InputErrors, Location, NotFound, Stopped

SILENCE_SECONDS = 600  # a server says nothing while it packs or takes in a large archive
MAX_ERROR_BYTES = 2**20
_ERRORS = {400: InputError, 403: Forbidden, 404: NotFound, 413: InputError}


class Unreachable(Stopped):
    """No reply came from Gaugeline itself, so asking again may help."""


class _Hearing(HTTPConnection):
    """A server may refuse a large body, and hang up, before all of it is sent. Its reply says why."""

    def request(self, *arguments: Any, **options: Any) -> None:
        self.connect()
        with suppress(ConnectionError, SSLEOFError):
            super().request(*arguments, **options)


class _HearingTls(_Hearing, HTTPSConnection):
    pass


class _Handler(HTTPHandler, HTTPSHandler):
    def http_open(self, req: Request) -> HTTPResponse:
        return self.do_open(_Hearing, req)

    def https_open(self, req: Request) -> HTTPResponse:
        return self.do_open(_HearingTls, req)


class Remote:
    """Paths are below /api/v1, and are given unescaped."""

    def __init__(self, server: str | None = None, *, token: str | None = None, allow_http: bool = False) -> None:
        self.url = _address(server or os.environ.get("GAUGELINE_SERVER", ""))
        parts = urlsplit(self.url)
        local = _is_loopback(parts.hostname or "")
        if parts.scheme == "http" and not (local or allow_http):
            message = f"{self.url} is not encrypted, so others could read the token"
            raise InputError(message, hint="Use https://, or --allow-http on a network that you trust.")
        self.options = f" --server {shlex.quote(self.url)}{' --allow-http' * allow_http}"  # for a command in a hint
        self._token = (token or os.environ.get("GAUGELINE_TOKEN", "")).strip()
        if not self._token:
            raise InputError("the server wants a token", hint="Set the environment variable GAUGELINE_TOKEN.")
        if not (self._token.isascii() and self._token.isprintable()):
            raise InputError("GAUGELINE_TOKEN must be printable ASCII, as it travels in a header")
        self._opener = OpenerDirector()  # with no handler for redirects
        self._opener.add_handler(_Handler())
        if parts.scheme == "https" and not local:  # a proxy cannot read what it tunnels
            self._opener.add_handler(ProxyHandler())

    def get(self, path: str, **query: object) -> Any:
        with self._reply("GET", path, query) as reply:
            return self._parsed(reply)

    def send(self, method: str, path: str, data: object = None) -> Any:
        """`data` goes as JSON."""
        body = json.dumps(data).encode()
        with self._reply(method, path, {}, body, {"Content-Type": "application/json"}) as reply:
            return self._parsed(reply)

    def upload(self, path: str, file: Path, **form: object) -> Any:
        """Posts a form, with the file streamed as its field `file`."""
        edge = secrets.token_hex()
        field = f"--{edge}\r\nContent-Disposition: form-data; name="
        texts = "".join(f'{field}"{name}"\r\n\r\n{value}\r\n' for name, value in form.items() if value is not None)
        head = f'{texts}{field}"file"; filename="{quote(file.name)}"\r\n\r\n'.encode()
        tail = f"\r\n--{edge}--\r\n".encode()
        length = len(head) + file.stat().st_size + len(tail)
        headers = {"Content-Type": f"multipart/form-data; boundary={edge}", "Content-Length": str(length)}
        with file.open("rb") as content:
            body = chain([head], iter(lambda: content.read(2**18), b""), [tail])
            with self._reply("POST", path, {}, body, headers) as reply:
                return self._parsed(reply)

    def download(self, path: str, out: Path, **query: object) -> None:
        with out.open("wb") as copy, self._reply("GET", path, query) as reply:
            shutil.copyfileobj(reply, copy)
            if reply.length:
                raise Unreachable(f"the download from {self.url} was cut short")

    @contextmanager
    def _reply(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[HTTPResponse]:
        asked = urlencode({name: value for name, value in query.items() if value is not None}, True, errors="replace")
        url = f"{self.url}/api/v1{quote(path, errors='replace')}{'?' if asked else ''}{asked}"
        request = Request(url, body, {"Authorization": f"Bearer {self._token}", **(headers or {})}, method=method)
        if workspace := os.environ.get("GAUGELINE_WORKSPACE", "").strip():  # the owner's token is bound to none
            request.add_header("Gaugeline-Workspace", quote(workspace, errors="replace"))
        try:
            with self._opener.open(request, timeout=SILENCE_SECONDS) as reply:
                if reply.status >= 300:
                    raise self._refusal(reply)
                yield reply
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            if isinstance(cause, SSLCertVerificationError):
                message = f"the certificate of {self.url} is not trusted: {cause.verify_message}"
                raise Stopped(message, hint="If your own authority signed it, set SSL_CERT_FILE.") from None
            raise Unreachable(f"cannot reach {self.url}: {getattr(cause, 'strerror', None) or cause}") from None

    def _parsed(self, reply: HTTPResponse) -> Any:
        try:
            return json.loads(reply.read() or "null")
        except ValueError:
            raise Stopped(f"{self.url} does not answer as a Gaugeline server does") from None

    def _refusal(self, reply: HTTPResponse) -> GaugelineError:
        if reply.status < 400:
            hint = "The token is never sent on. Give the server's final address."
            return Stopped(f"{self.url} redirects to {reply.headers.get('location', '')[:200]}", hint=hint)
        if reply.status == 401:
            return Stopped(f"{self.url} refused the token", hint="Check GAUGELINE_TOKEN. It may have been revoked.")
        body = reply.read(MAX_ERROR_BYTES).decode(errors="replace").replace(self._token, "${GAUGELINE_TOKEN}")
        kind = _ERRORS.get(reply.status, Stopped)
        try:
            first, *others = (
                kind(each["message"], where=each.get("where") and Location(each["where"]), hint=each.get("hint"))
                for each in json.loads(body)["errors"]
            )
        except (ValueError, LookupError, TypeError):  # a proxy's own reply, or another program's
            said = body.strip()[:200] if reply.headers.get_content_type() == "text/plain" else reply.reason
            return (Unreachable if reply.status >= 500 else Stopped)(f"{self.url} replied {reply.status}: {said}")
        return InputErrors([first, *others]) if others else first


def _address(text: str) -> str:
    if not text.strip():
        raise InputError("no server is named", hint="Give --server URL, or set GAUGELINE_SERVER.")
    try:
        parts = urlsplit(text.strip())
        host, _ = (parts.hostname or "").encode("idna"), parts.port  # either raises if it is malformed
    except ValueError:
        host = b""
    if not host or parts.scheme not in ("http", "https") or parts.username is not None:
        raise InputError("the server's address must look like https://gaugeline.example.com, with no login in it")
    return f"{parts.scheme}://{parts.netloc}"  # so a link that was copied from the dashboard will do


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
