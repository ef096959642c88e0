"""An error is a calm page, or JSON in the API. Only the server's own log ever shows a traceback."""

import logging
from collections.abc import Sequence

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gaugeline.core.errors import Forbidden, GaugelineError, InputError, InputErrors, NotFound
from gaugeline.core.jsonio import storable
from gaugeline.core.keys import KeyHider
from gaugeline.web.rendering import render

API = "/api/v1"


class Problem(BaseModel):
    message: str
    where: str | None = None
    hint: str | None = None


class Failure(BaseModel):
    errors: list[Problem]


def wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/v1/")))


def problems_of(error: GaugelineError) -> list[Problem]:
    """For `ui.problems`, where a form shows its own errors and keeps what was typed."""
    hide = KeyHider()
    parts = (
        {"message": each.message, "where": each.where, "hint": each.hint}
        for each in (error.errors if isinstance(error, InputErrors) else [error])
    )
    problems = [Problem(**{name: storable(hide(str(text))) for name, text in each.items() if text}) for each in parts]
    if isinstance(error, InputErrors) and error.left_out:
        problems.append(Problem(message=f"and {error.left_out:,} more problems"))
    return problems


def failure(request: Request, status: int, problems: str | Sequence[Problem]) -> Response:
    listed = [Problem(message=problems)] if isinstance(problems, str) else list(problems)
    if wants_json(request):
        return JSONResponse(Failure(errors=listed).model_dump(), status)
    return render(request, "shell/failure.html", status=status, code=status, problems=listed)


def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, GaugelineError):
        return failure(request, _status(error), problems_of(error))
    if isinstance(error, RequestValidationError):
        problems = [Problem(message=each["msg"], where=_field(each["loc"])) for each in error.errors()[:20]]
        return failure(request, 400, problems)
    assert isinstance(error, HTTPException)
    response = failure(request, error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


EXPLAINED = (GaugelineError, RequestValidationError, HTTPException)


class LastResort:
    """Inside the guard, unlike the framework's own handler, so that this reply too has the protective headers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        begun = False

        async def noting(message: Message) -> None:
            nonlocal begun
            begun = True
            await send(message)

        try:
            await self._app(scope, receive, noting)
        except Exception:
            if begun:
                raise
            logging.getLogger("gaugeline").exception("%s %r failed", scope["method"], scope["path"])
            response = failure(Request(scope), 500, "This is a fault in Gaugeline. The server's log has the details.")
            await response(scope, receive, send)


def _status(error: GaugelineError) -> int:
    statuses = {Forbidden: 403, NotFound: 404, InputError: 400}
    return next((status for kind, status in statuses.items() if isinstance(error, kind)), 503)


def _field(location: Sequence[object]) -> str:
    return storable(".".join(map(str, location[1:] or location)))
