"""The client for a Gaugeline server's API. The token is sent only to the address that the user gave."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from gaugeline.core.errors import Forbidden, GaugelineError, InputError, InputErrors, Location, NotFound, Stopped
from gaugeline.core.messages import msg
from gaugeline.lib import http

TIMEOUT = 600  # seconds; a server is silent while it packs or imports a large archive
MAX_ERROR_BYTES = 2**20
_ERRORS = {400: InputError, 403: Forbidden, 404: NotFound, 413: InputError}


class Unreachable(Stopped):
    """No response came from Gaugeline itself, so a retry may succeed."""


class Remote:
    """Calls a server's API, and raises its errors as local ones. Paths are relative to /api/v1 and not escaped."""

    def __init__(self, server: str | None = None, *, token: str | None = None, allow_http: bool = False) -> None:
        self.url = _server_url(server or os.environ.get("GAUGELINE_SERVER", ""))
        parts = urlsplit(self.url)
        local = _is_loopback(parts.hostname or "")
        if parts.scheme == "http" and not (local or allow_http):
            message = "{url} is not encrypted, so others could read the token"
            hint = "Use https://, or {option.allow_http} on a network that you trust."
            raise InputError(message, code="server_not_encrypted", url=self.url, hint=hint)
        self.options = f" --server {shlex.quote(self.url)}{' --allow-http' * allow_http}"  # for a command in a hint
        self._token = read_token(token)
        if not self._token:
            message = "the server requires a token"
            raise InputError(message, code="server_token_missing", hint="Set the environment variable GAUGELINE_TOKEN.")

    def get(self, path: str, **query: object) -> Any:
        with self._request("GET", path, query, {}) as reply:
            return self._parsed(reply)

    def send(self, method: str, path: str, data: object = None) -> Any:
        """Send `data` as JSON, and return the JSON response."""
        body, headers = json.dumps(data).encode(), {"Content-Type": "application/json"}
        with self._request(method, path, {}, headers, body=body) as reply:
            return self._parsed(reply)

    def upload(self, path: str, file: Path, **form: object) -> Any:
        """Post a form, with the file streamed as its field `file`, and return the JSON response."""
        fields = {name: str(value) for name, value in form.items() if value is not None}
        with file.open("rb") as content:
            files = {"file": (quote(file.name), content)}
            with self._request("POST", path, {}, {}, form=fields, files=files) as reply:
                return self._parsed(reply)

    def download(self, path: str, out: Path, **query: object) -> None:
        """Stream a response into the file `out`."""
        with out.open("wb") as copy, self._request("GET", path, query, {}) as reply:
            copy.writelines(reply.chunks)

    @contextmanager
    def _request(
        self, method: str, path: str, query: Mapping[str, object], headers: Mapping[str, str], **content: Any
    ) -> Iterator[http.Response]:
        params = urlencode({name: value for name, value in query.items() if value is not None}, True, errors="replace")
        path = quote(path, errors="replace").replace("/.", "/%2E")  # a name such as `..` must not select another route
        url = f"{self.url}/api/v1{path}{'?' if params else ''}{params}"
        headers = {"Authorization": f"Bearer {self._token}", **headers}
        if workspace := os.environ.get("GAUGELINE_WORKSPACE", "").strip():  # the owner's token has no workspace
            headers["Gaugeline-Workspace"] = quote(workspace, errors="replace")
        encrypted = url.startswith("https:")  # otherwise a proxy could read the token
        try:
            with http.request(method, url, timeout=TIMEOUT, headers=headers, use_proxy=encrypted, **content) as reply:
                if reply.status >= 300:
                    raise self._error(reply)
                yield reply
        except http.UntrustedCertificate as error:
            message = "the certificate of {url} is not trusted: {cause}"
            hint = "If a private CA signed it, set SSL_CERT_FILE to that CA's certificate."
            raise Stopped(message, code="untrusted_server", url=self.url, cause=error.message, hint=hint) from None
        except http.HttpError as error:
            message = "cannot reach {url}: {cause}"
            raise Unreachable(message, code="server_unreachable", url=self.url, cause=error.message) from None

    def _parsed(self, reply: http.Response) -> Any:
        try:
            return json.loads(b"".join(reply.chunks) or "null")
        except ValueError:
            message = "{url} does not answer as a Gaugeline server does"
            raise Stopped(message, code="not_a_gaugeline_server", url=self.url) from None

    def _error(self, reply: http.Response) -> GaugelineError:
        """Turn an error response into the exception that the server raised."""
        if reply.status < 400:
            hint = "Redirects are not followed with the token. Give the server's final address."
            message = "{url} redirects to {location}"
            location = reply.headers.get("location", "")[:200]
            return Stopped(message, code="server_redirects", url=self.url, location=location, hint=hint)
        if reply.status == 401:
            hint = "Check GAUGELINE_TOKEN. It may have been revoked."
            return Stopped("{url} refused the token", code="server_refused_token", url=self.url, hint=hint)
        body = reply.read(MAX_ERROR_BYTES).decode(errors="replace").replace(self._token, "${GAUGELINE_TOKEN}")
        kind = _ERRORS.get(reply.status, Stopped)
        try:
            first, *others = (_restore_error(kind, each) for each in json.loads(body)["errors"])
        except (ValueError, LookupError, TypeError):  # a proxy's own reply, or another program's
            plain = reply.headers.get("content-type", "text/plain").lower().startswith("text/plain")
            detail = body.strip()[:200] if plain else reply.reason
            message = msg("{url} replied {status}: {detail}", url=self.url, status=reply.status, detail=detail)
            return (Unreachable if reply.status >= 500 else Stopped)(message, code="unexpected_server_response")
        return InputErrors([first, *others]) if others else first


def read_token(given: str | None = None) -> str:
    """Return the given token, or else GAUGELINE_TOKEN, or else an empty string."""
    token = (given or os.environ.get("GAUGELINE_TOKEN", "")).strip()
    if not (token.isascii() and token.isprintable()):
        message = "GAUGELINE_TOKEN must be printable ASCII, as it is sent in a header"
        raise InputError(message, code="server_token_not_ascii")
    return token


def _restore_error(kind: type[GaugelineError], problem: Mapping[str, Any]) -> GaugelineError:
    """Rebuild one error of the API. Its texts are already filled in, so they must not be read as patterns."""
    message, where = problem["message"], problem.get("where")
    error = kind(message, where=Location(where) if where else None, hint=problem.get("hint"))
    error.code, error.params = problem.get("code", error.code), problem.get("params", {})
    return error


def _server_url(text: str) -> str:
    if not text.strip():
        message = "no server was given"
        raise InputError(message, code="server_not_given", hint="Give {option.server} URL, or set GAUGELINE_SERVER.")
    try:
        parts = urlsplit(text.strip())
        host, _ = (parts.hostname or "").encode("idna"), parts.port  # either raises if it is malformed
    except ValueError:
        host = b""
    if not host or parts.scheme not in ("http", "https") or parts.username is not None:
        message = "the server's address must look like https://gaugeline.example.com, with no login in it"
        raise InputError(message, code="invalid_server_url")
    return f"{parts.scheme}://{parts.netloc}"  # so a link that was copied from the dashboard will do


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
