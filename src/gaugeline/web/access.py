"""Who a request comes from: the holder of the token, or of a cookie that the token earned."""

import hmac
import secrets
import time
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request, Response

from gaugeline.api.workspace import Workspace
from gaugeline.store import Store

SESSION_SECONDS = 7 * 24 * 3600


class Access:
    """Each way in gives the workspace to act in, or None."""

    def __init__(self, owner: Workspace, token: str | None, hosts: Iterable[str]) -> None:
        self._owner = Workspace(Store(owner.store.database, served=True), owner.actor)
        # The link ends up in logs, so it never holds a token that outlives this process.
        self.link_key = secrets.token_urlsafe(24)
        self._token = token or self.link_key
        self._hosts = {"localhost", *(host.lower() for host in hosts)}

    def answers_to(self, host: str) -> bool:
        """Against DNS rebinding, which needs a name: an address is always our own."""
        try:
            parts = urlsplit(f"//{host}")
            name, _ = parts.hostname or "", parts.port  # a port that is no number raises
            return name in self._hosts or bool(ip_address(name))
        except ValueError:
            return False

    def by_token(self, token: str) -> Workspace | None:
        return self._owner if _same(token, self._token) else None

    def by_cookie(self, request: Request) -> Workspace | None:
        until, _, signature = request.cookies.get(_cookie_name(request), "").partition(".")
        valid = _same(signature, self._signature(request, until)) and int(until) > time.time()
        return self._owner if valid else None

    def sign_in(self, key: str, request: Request, response: Response) -> bool:
        if not (_same(key, self.link_key) or self.by_token(key)):
            return False
        until = str(int(time.time()) + SESSION_SECONDS)
        # Lax, so that a link which a colleague shares opens signed in.
        response.set_cookie(
            _cookie_name(request),
            f"{until}.{self._signature(request, until)}",
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",
            secure=request.url.scheme == "https",
        )
        return True

    def sign_out(self, request: Request, response: Response) -> None:
        response.delete_cookie(_cookie_name(request))

    def _signature(self, request: Request, until: str) -> str:
        """A browser shows a cookie to every port of a host, so it holds no token and is good for one port."""
        return hmac.new(self._token.encode(), f"{request.url.netloc} {until}".encode(), "sha256").hexdigest()


def _cookie_name(request: Request) -> str:
    return f"gaugeline_session_{request.url.port or ''}"


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
