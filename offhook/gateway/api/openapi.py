"""Generates the OpenAPI 3.1 description of /v1 from the routes' declarations."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from http import HTTPStatus
from typing import Any

import msgspec
from aiohttp import web

from offhook.gateway.api.errors import ErrorBody
from offhook.gateway.api.routing import ApiRoute, Content, iter_api_routes

PREFIX = "/v1"
_REF_TEMPLATE = "#/components/schemas/{name}"
_PATH_PARAMETER = re.compile(r"\{(\w+)(?::[^}]*)?\}")
_SECURITY_SCHEMES = {
    "apiKey": {"type": "http", "scheme": "bearer", "description": "OFFHOOK_API_KEY"},
    "viewerKey": {"type": "http", "scheme": "bearer", "description": "OFFHOOK_VIEWER_KEY"},
}

type Json = dict[str, Any]


def create_openapi_route(api: web.Application) -> web.RouteDef:
    """The route needs no key, so that client generators can fetch it. It is the same on every gateway."""

    @cache
    def encode_document() -> bytes:
        return msgspec.json.encode(_build_document(list(iter_api_routes(api.router.routes()))))

    async def get_document(_: web.Request) -> web.Response:
        return web.Response(body=encode_document(), content_type="application/json")

    return web.get("/openapi.json", get_document)


def _build_document(routes: list[ApiRoute]) -> Json:
    bodies = [body for route in routes for body in (route.request, route.response)]
    contents = [content for body in [*bodies, ErrorBody] for content in _list_contents(body)]
    models = list(dict.fromkeys(content.model for content in contents if content.model))
    references, components = msgspec.json.schema_components(models, ref_template=_REF_TEMPLATE)
    schemas = dict(zip(models, references, strict=True))
    for model in models:  # The tag of a command is for other nodes. In the API, the route determines the command.
        if tag_field := isinstance(model, msgspec.StructMeta) and model.__struct_config__.tag_field:
            component = components[schemas[model]["$ref"].rpartition("/")[2]]
            del component["properties"][tag_field]
            component["required"].remove(tag_field)
    paths: dict[str, Json] = {}
    for route in routes:
        path = PREFIX + _PATH_PARAMETER.sub(r"{\1}", route.path)
        paths.setdefault(path, {})[route.method.lower()] = _describe_operation(route, schemas)
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Offhook", "version": PREFIX.removeprefix("/v")},
        "servers": [{"url": "."}],  # Relative to the document, because a proxy may add a path prefix.
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": _SECURITY_SCHEMES},
    }
    _convert_patterns(document)
    return document


def _describe_operation(route: ApiRoute, schemas: dict[Any, Json]) -> Json:
    def describe_content(body: Any) -> Json:
        content = {
            item.media_type: {"schema": schemas[item.model]} if item.model else {} for item in _list_contents(body)
        }
        return {"content": content} if content else {}

    operation = {
        "operationId": re.sub(r"\W+", "_", re.sub(r"\b(an?|the) |'s", "", route.summary.lower())).strip("_"),
        "summary": route.summary,
        "tags": [route.path.split("/")[1]],
        "security": [{"apiKey": []}, {"viewerKey": []}] if route.allows_viewer else [{"apiKey": []}],
        "parameters": list(_describe_parameters(route)),
        "responses": {
            str(route.status): {"description": HTTPStatus(route.status).phrase, **describe_content(route.response)},
            "default": {"description": "An error", **describe_content(ErrorBody)},
        },
    }
    return operation | ({"requestBody": {"required": True, **describe_content(route.request)}} if route.request else {})


def _describe_parameters(route: ApiRoute) -> Iterator[Json]:
    for name in _PATH_PARAMETER.findall(route.path):
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
    for name, description in route.headers.items():
        yield {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}
    if route.query:
        components = msgspec.json.schema_components([route.query], ref_template="{name}")[1]
        query = _inline_references(components[route.query.__name__], components)
        for name, schema in query["properties"].items():
            yield {"name": name, "in": "query", "required": name in query["required"], "schema": schema}


def _inline_references(value: Any, components: Json) -> Any:
    match value:
        case {"$ref": name, **siblings}:
            return _inline_references(components[name] | siblings, components)
        case dict():
            return {key: _inline_references(child, components) for key, child in value.items()}
        case list():
            return [_inline_references(child, components) for child in value]
    return value


def _convert_patterns(value: Any) -> None:
    """Replace Python's anchors, which JSON Schema's dialect of regular expressions lacks."""
    if isinstance(value, dict) and isinstance(value.get("pattern"), str):
        value["pattern"] = value["pattern"].replace(r"\A", "^").replace(r"\Z", "$")
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _convert_patterns(child)


def _list_contents(body: Any) -> Iterable[Content]:
    if body is None:
        return []
    return body if isinstance(body, list) else [Content("application/json", body)]
