"""Builds the FastAPI application from every feature's routes and pages."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from gaugeline.auth.authentication import Authenticator
from gaugeline.server.middleware import HEALTH, Guard
from gaugeline.traces.routes import sdk_router
from gaugeline.ui import rendering
from gaugeline.ui.errors import API, HANDLED_ERRORS, Failure, UnhandledErrorMiddleware, handle_error
from gaugeline.ui.rendering import feature_modules


def create_app(authenticator: Authenticator) -> FastAPI:
    app = FastAPI(
        title="Gaugeline",
        version=version("gaugeline"),
        openapi_url=f"{API}/openapi.json",
        docs_url=None,  # both viewers load a CDN
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    for kind in HANDLED_ERRORS:
        app.add_exception_handler(kind, handle_error)
    app.add_middleware(UnhandledErrorMiddleware)
    app.add_middleware(Guard, authenticator=authenticator)
    app.add_api_route(HEALTH, _health, methods=["GET", "HEAD"], include_in_schema=False)
    app.include_router(sdk_router, include_in_schema=False)
    for module in (rendering, *feature_modules("pages")):
        app.include_router(module.router, include_in_schema=False)
    described = Depends(HTTPBearer(scheme_name="token", auto_error=False))  # the guard has checked it already
    for module in feature_modules("routes"):
        app.include_router(module.router, prefix=API, dependencies=[described], responses={"4XX": {"model": Failure}})
    return app


async def _health() -> dict[str, str]:
    return {"status": "ok"}
