"""A line in the log for each request. It names the route, not the address: a link may hold a token or a case's text."""

import logging
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gaugeline.server.guard import HEALTH

_log = logging.getLogger("gaugeline.web")


class RequestLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = perf_counter(), None

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            # A probe or a batch of spans that went well would drown the rest.
            if not (scope["path"] == HEALTH or (status == 200 and scope["path"].startswith("/v1/"))):
                _log.info("request", extra={"fields": _fields(scope, status, start)})


def _fields(scope: Scope, status: int | None, start: float) -> dict[str, object]:
    place = scope.get("state", {}).get("workspace")
    return {
        "method": scope["method"],
        "route": getattr(scope.get("route"), "path", None),
        "status": status,
        "ms": round(1000 * (perf_counter() - start), 1),
        "client": (scope.get("client") or [None])[0],
        "actor": place and place.actor,
        "workspace": place and place.store.workspace,
    }
