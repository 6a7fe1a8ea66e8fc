"""Authorizes requests under /v1, and converts their exceptions to error responses."""

import asyncio
import hmac
import math
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from time import monotonic
from typing import Literal

import structlog
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware
from msgspec import Struct

from offhook.gateway.api.bodies import create_json_response
from offhook.gateway.api.errors import ApiError
from offhook.gateway.api.routing import ApiRoute, get_api_route

log = structlog.get_logger()

MAX_WRONG_KEYS = 10
WRONG_KEY_WINDOW_S = 60
THROTTLE_DELAY_S = 1
_PROXY_HEADERS = (hdrs.FORWARDED, hdrs.X_FORWARDED_FOR, "X-Real-IP")
COUNT_WRONG_KEY = web.AppKey[Callable[[], Awaitable[None]]]("count_wrong_key")
"""Set if the node has several workers, which share one WrongKeyLimiter."""

Role = Literal["admin", "viewer"]


class KeyInfo(Struct):
    role: Role


_KEY_INFO = web.RequestKey("key_info", KeyInfo)


class WrongKeyLimiter:
    """Throttles wrong keys for the whole node, because all clients behind a proxy have the same address.

    It never sees a request with the right key, so wrong keys cannot lock that out.
    """

    def __init__(self) -> None:
        self._failure_times: deque[float] = deque(maxlen=MAX_WRONG_KEYS)
        self._logged_at = -math.inf

    async def count_failure(self) -> None:
        """Return if the limit has not been reached. Otherwise delay, and raise a 429 error."""
        now = monotonic()
        if len(self._failure_times) < MAX_WRONG_KEYS or now >= self._failure_times[0] + WRONG_KEY_WINDOW_S:
            self._failure_times.append(now)
            return
        retry_after_s = math.ceil(self._failure_times[0] + WRONG_KEY_WINDOW_S - now)
        if now >= self._logged_at + WRONG_KEY_WINDOW_S:
            self._logged_at = now
            log.warning("throttling wrong API keys", limit=MAX_WRONG_KEYS, window_s=WRONG_KEY_WINDOW_S)
        await asyncio.sleep(THROTTLE_DELAY_S)
        message = f"The API key is wrong, and this node has had {MAX_WRONG_KEYS} wrong keys in {WRONG_KEY_WINDOW_S} s."
        raise ApiError(429, "invalid_api_key", message, retry_after_s=retry_after_s)


def create_auth_middleware(api_key: str, public_handlers: Collection[object], viewer_key: str) -> Middleware:
    """`viewer_key` is accepted only by routes that declare `allows_viewer`. If it is empty, there is no viewer."""
    limiter = WrongKeyLimiter()
    keys: dict[Role, bytes] = {"admin": api_key.encode(), "viewer": viewer_key.encode()}

    async def identify_role(request: web.Request) -> Role:
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            for role, expected_key in keys.items():
                if expected_key and hmac.compare_digest(key.strip().encode(errors="replace"), expected_key):
                    return role
            await request.config_dict.get(COUNT_WRONG_KEY, limiter.count_failure)()
        raise ApiError(401, "invalid_api_key", "Send the API key as 'Authorization: Bearer KEY'.")

    async def authorize_request(request: web.Request) -> None:
        route = get_api_route(request.match_info.handler)
        if route and route.handler in public_handlers:
            return
        role = await identify_role(request)
        if role == "viewer" and not (route and route.allows_viewer):
            raise ApiError(403, "permission_denied", "The viewer key does not permit this request. Use the API key.")
        request[_KEY_INFO] = KeyInfo(role)

    @web.middleware
    async def authenticate_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            await authorize_request(request)
            return await handler(request)
        except ConnectionError:
            raise  # The client has disconnected, so no response can be sent.
        except Exception as error:
            return ApiError.from_exception(error).create_response()

    return authenticate_request


def create_key_route() -> ApiRoute:
    async def get_key_info(request: web.Request) -> web.Response:
        return create_json_response(request[_KEY_INFO])

    return ApiRoute("GET", "/key", get_key_info, "Get the key's role", response=KeyInfo, allows_viewer=True)


@web.middleware
async def hide_metrics_from_proxies(request: web.Request, handler: Handler) -> web.StreamResponse:
    """/metrics needs no key, for scrapers on the node's own network. A proxy or a tunnel would make it public."""
    if request.path == "/metrics" and any(header in request.headers for header in _PROXY_HEADERS):
        raise web.HTTPNotFound(text="/metrics is not served through a proxy. Use /v1/metrics with the API key.")
    return await handler(request)
