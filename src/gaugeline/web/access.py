"""Who a request comes from: the owner, by their token or a cookie that it earned, or a person with an account."""

import hmac
import secrets
import time
from collections.abc import Iterable
from dataclasses import replace
from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import quote, unquote, urlsplit

from fastapi import Request, Response

from gaugeline.api.signing_in import SESSION, Seat, owner_seat, seat_of
from gaugeline.api.workspace import Workspace
from gaugeline.store import Store
from gaugeline.store.credentials import PREFIX

SESSION_SECONDS = int(SESSION.total_seconds())
WORKSPACE_HEADER = "gaugeline-workspace"


class Access:
    """Each way in gives a seat in a workspace, or None. They query the store, so keep them off the event loop."""

    def __init__(self, owner: Workspace, token: str | None, hosts: Iterable[str]) -> None:
        store = Store(owner.store.database, owner.store.workspace, served=True)
        self._owner = Workspace(store, owner.actor, via="owner's token")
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

    def owner(self, request: Request) -> Workspace:
        return replace(self._owner, address=_address(request))

    def by_token(self, token: str, request: Request) -> Seat | None:
        wanted = unquote(request.headers.get(WORKSPACE_HEADER, ""))
        if _same(token, self._token):
            return owner_seat(self.owner(request), wanted, strict=True)
        return seat_of(self.owner(request), token, wanted, session=False) if token.startswith(PREFIX) else None

    def by_cookie(self, request: Request) -> Seat | None:
        cookie, wanted = self.session(request), unquote(request.cookies.get(workspace_cookie(request), ""))
        if cookie.startswith(PREFIX):
            return seat_of(self.owner(request), cookie, wanted, session=True)
        until, _, signature = cookie.partition(".")
        valid = _same(signature, self._signature(request, until)) and int(until) > time.time()
        return owner_seat(self.owner(request), wanted, strict=False) if valid else None

    def session(self, request: Request) -> str:
        return request.cookies.get(_cookie_name(request), "")

    def sign_in(self, key: str, request: Request, response: Response) -> bool:
        """As the owner."""
        if not (_same(key, self.link_key) or _same(key, self._token)):
            return False
        until = str(int(time.time()) + SESSION_SECONDS)
        self.keep_session(f"{until}.{self._signature(request, until)}", request, response)
        return True

    def keep_session(self, secret: str, request: Request, response: Response) -> None:
        # Lax, so that a link which a colleague shares opens signed in.
        response.set_cookie(
            _cookie_name(request),
            secret,
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",
            secure=request.url.scheme == "https",
        )

    def sign_out(self, request: Request, response: Response) -> None:
        response.delete_cookie(_cookie_name(request))

    def _signature(self, request: Request, until: str) -> str:
        """A browser shows a cookie to every port of a host, so the owner's holds no token and is good for one port."""
        return hmac.new(self._token.encode(), f"{request.url.netloc} {until}".encode(), "sha256").hexdigest()


def workspace_cookie(request: Request) -> str:
    """It holds a wish, and no right. The page's script sets it too, so that each tab stays in its own workspace."""
    return f"gaugeline_workspace_{request.url.port or ''}"


def choose_workspace(name: str, request: Request, response: Response) -> None:
    response.set_cookie(workspace_cookie(request), quote(name[:64], safe=""), max_age=365 * 24 * 3600)


def _address(request: Request) -> str:
    """One IPv6 host has a whole /64 to itself."""
    try:
        address = ip_address(request.client.host if request.client else "")
    except ValueError:
        return ""
    if isinstance(address, IPv6Address) and not address.is_loopback:
        return str(address.ipv4_mapped or ip_network((int(address), 64), strict=False))
    return str(address)


def _cookie_name(request: Request) -> str:
    return f"gaugeline_session_{request.url.port or ''}"


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
