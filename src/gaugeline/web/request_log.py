"""A line in the log for each request. It names the route, not the address: a link may hold a token or a case's text."""

import logging
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gaugeline.web.guard import HEALTH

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
            place = scope.get("state", {}).get("workspace")
            fields = {
                "method": scope["method"],
                "route": getattr(scope.get("route"), "path", None),
                "status": status,
                "ms": round(1000 * (perf_counter() - start), 1),
                "client": (scope.get("client") or [None])[0],
                "actor": place and place.actor,
                "workspace": place and place.store.workspace,
            }
            if scope["path"] != HEALTH:
                _log.info("request", extra={"fields": fields})
