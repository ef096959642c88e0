"""Listens on a port, and serves the application."""

import errno
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from ipaddress import ip_address

import uvicorn

from gaugeline.auth.authentication import Authenticator
from gaugeline.auth.sessions import has_accounts
from gaugeline.auth.workspace import Workspace
from gaugeline.core.errors import InputError
from gaugeline.evaluation.cached_views import warm_cache
from gaugeline.jobs.service import background_worker
from gaugeline.server.app import create_app
from gaugeline.server.middleware import RequestLog
from gaugeline.traces.service import expiry_thread

MIN_EXPOSED_TOKEN = 16  # characters


class Server:
    def __init__(self, listener: socket.socket, owner: Workspace, hosts: Sequence[str], *, logged: bool) -> None:
        """`logged` says that the sign-in link is printed to a file or a log, rather than to a terminal."""
        host, port = listener.getsockname()[:2]
        address = ip_address(host)
        self.exposed = not address.is_loopback
        remote, accounts = self.exposed or len(hosts) > 1, has_accounts(owner)
        token = _token(guessable=remote)
        # Those who read a shared server's log are not all its owner.
        self.link_signs_in = not (logged and (remote or accounts))
        if not (self.link_signs_in or token or accounts):
            message = "others can connect, and the link that signs you in would go to a file or a log"
            hint = "Set GAUGELINE_TOKEN, or add an account with `gaugeline admin person add`."
            raise InputError(message, code="sign_in_link_exposed", hint=hint)
        authenticator = Authenticator(owner, token, hosts)
        shown = "localhost" if address.is_unspecified else f"[{host}]" if address.version == 6 else host
        self.link = f"http://{shown}:{port}/" + (f"?token={authenticator.link_key}" if self.link_signs_in else "")
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets of its own
        self._listener, self._owner = listener, owner
        # Not uvicorn's access log: a link holds a token, and a search holds users' text.
        self._config = uvicorn.Config(
            RequestLog(create_app(authenticator)),
            log_config=None,
            access_log=False,
            log_level="warning",
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=5,
        )

    def run(self, *, worker: bool) -> None:
        writable = not self._owner.store.database.read_only
        with (
            suppress(KeyboardInterrupt),
            warm_cache(self._owner.store),
            expiry_thread(self._owner.store) if writable else nullcontext(),
            background_worker(self._owner) if worker and writable else nullcontext(),
        ):
            uvicorn.Server(self._config).run([self._listener])


@contextmanager
def listening(host: str, port: int, other_names: Sequence[str], *, logged: bool) -> Iterator[Server]:
    with _listen(host, port) as listener, closing(Workspace.local()) as owner:
        yield Server(listener, owner, [host, *other_names], logged=logged)


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError("{option.port} must be from 0 to 65535", code="invalid_port")
    if not host.strip():
        message = "{option.host} is empty"
        raise InputError(message, code="empty_host", hint="Leave it out, so that only this machine can connect.")
    try:
        return socket.create_server((host.strip("[]"), port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # the latter for a name that cannot be encoded
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            hint = "Choose another with {option.port}, or any with {option.port} 0."
            raise InputError("port {port} is in use", code="port_in_use", port=port, hint=hint) from None
        message = "cannot listen on {host}, port {port}: {cause}"
        raise InputError(
            message, code="cannot_listen", host=host, port=port, cause=getattr(error, "strerror", error)
        ) from None


def _token(*, guessable: bool) -> str | None:
    """Return GAUGELINE_TOKEN, if it is set. `guessable` says that other machines can try tokens."""
    token = os.environ.get("GAUGELINE_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(
            "GAUGELINE_TOKEN must be printable ASCII, since it is sent in a header", code="server_token_not_ascii"
        )
    if guessable and 0 < len(token) < MIN_EXPOSED_TOKEN:
        message = "GAUGELINE_TOKEN needs {length} characters or more when others can connect"
        raise InputError(message, code="token_too_short", length=MIN_EXPOSED_TOKEN)
    return token or None
