"""Declares a route under /v1 with its types and its access, from which authorization and /openapi.json are derived."""

from collections.abc import Awaitable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct


class Content(NamedTuple):
    media_type: str
    model: Any = None
    """The type of the body, or None if it is opaque. In a form, a `bytes` field is a file."""


@dataclass(frozen=True)
class ApiRoute(web.AbstractRouteDef):
    """`request` and `response` are each the type of a JSON body, a list of `Content`, or None for no body."""

    method: str
    path: str
    handler: Handler
    summary: str
    _: KW_ONLY
    query: type[Struct] | None = None
    """Has one field for each query parameter."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The description of each optional request header."""
    request: Any = None
    response: Any = None
    status: int = 200
    allows_viewer: bool = False

    def __post_init__(self) -> None:
        if self.allows_viewer and self.method != "GET":
            raise ValueError(f"allows_viewer requires the method GET, but {self.path} has {self.method}.")

    def register(self, router: web.UrlDispatcher) -> Any:
        handler = _DeclaredHandler(self.handler)
        handler.route = self
        return web.route(self.method, self.path, handler).register(router)


class _DeclaredHandler(partial[Awaitable[web.StreamResponse]]):
    """A `partial`, because aiohttp accepts no other callable object as a coroutine function."""

    route: ApiRoute


def get_api_route(handler: object) -> ApiRoute | None:
    """Return the declaration of a registered handler, or None if it has none."""
    return handler.route if isinstance(handler, _DeclaredHandler) else None


def iter_api_routes(routes: Iterable[web.AbstractRoute]) -> Iterator[ApiRoute]:
    """Yield the declaration of each of `routes` that has one, except for the implicit HEAD routes."""
    for route in routes:
        if (api_route := get_api_route(route.handler)) and api_route.method == route.method:
            yield api_route
