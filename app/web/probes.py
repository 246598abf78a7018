"""The routes for liveness, readiness and Prometheus metrics."""

import asyncio
from collections.abc import Awaitable

import structlog
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, request_response

from app.auth.tokens import get_service_credential
from app.errors import ForbiddenError, RateLimitError, ServiceError
from app.odoo.metadata import fetch_user_profile
from app.service import Service
from app.utils.cache import Cache
from app.web.middleware import AuthenticationMiddleware

READY_TIMEOUT_SECONDS = 4
READY_CACHE_TTL_SECONDS = 1  # /ready is unauthenticated, so the cache limits the resulting load on Odoo.


def build_probe_routes(service: Service) -> list[Route]:
    """Return the routes /health, /ready and /metrics."""
    readiness_cache = Cache(1, READY_CACHE_TTL_SECONDS)

    async def get_health(_request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def probe_odoo() -> None:
        if credential := get_service_credential(service.settings):
            await fetch_user_profile(service.odoo.create_connection(credential), ["login"])
        else:
            await service.odoo.get_server_info(fresh=True)

    async def probe_dependencies() -> dict[str, str]:
        odoo_state, store_state = await asyncio.gather(
            _run_probe("odoo", probe_odoo()), _run_probe("store", service.encrypted_store.backend.check_writable())
        )
        return {"odoo": odoo_state, "store": store_state}

    async def get_readiness(_request: Request) -> Response:
        states = await readiness_cache.get("ready", probe_dependencies)
        is_ready = set(states.values()) == {"ok"}
        return JSONResponse({"status": "ok" if is_ready else "unavailable", **states}, 200 if is_ready else 503)

    async def get_metrics(request: Request) -> Response:
        if request.scope["request_info"].caller.is_end_user:
            raise ForbiddenError("/metrics requires MCP_TOKEN or a named token.")
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return [
        Route("/health", get_health),
        Route("/ready", get_readiness),
        Route("/metrics", AuthenticationMiddleware(request_response(get_metrics), service)),
    ]


async def _run_probe(dependency: str, probe: Awaitable[object]) -> str:
    """Await `probe`, and return "ok", "timeout" or an error code. A failure is logged with its cause."""
    try:
        await asyncio.wait_for(probe, READY_TIMEOUT_SECONDS)
    except RateLimitError:
        return "ok"  # The dependency is overloaded, but reachable.
    except ServiceError as error:
        state, cause = error.code, error.cause
    except TimeoutError:
        state, cause = "timeout", f"No response within {READY_TIMEOUT_SECONDS} seconds."
    else:
        return "ok"
    structlog.get_logger().warning("not ready", part=dependency, cause=cause)
    return state
