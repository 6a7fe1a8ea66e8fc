"""GET /v1/overview: statistics of the cluster's finished calls, by agent and by day."""

from datetime import UTC, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from aiohttp import web
from msgspec import UNSET, Meta, Struct, UnsetType
from redis.asyncio import Redis

from offhook.errors import InvalidFieldError
from offhook.gateway.api.bodies import create_json_response, get_field_names, parse_count, parse_query_parameters
from offhook.gateway.api.routing import ApiRoute
from offhook.gateway.store.index.overview import Overview, compute_overview

DEFAULT_DAYS = 7
MAX_DAYS = 366


class OverviewParameters(Struct):
    days: Annotated[int, Meta(ge=1, le=MAX_DAYS, description="The number of days, including today.")] = DEFAULT_DAYS
    time_zone: Annotated[str, Meta(description="The IANA time zone in which days begin.")] = "UTC"
    agent: str | UnsetType = UNSET


def create_overview_route(redis: Redis) -> ApiRoute:
    async def get_overview(request: web.Request) -> web.Response:
        values = parse_query_parameters(request.query, get_field_names(OverviewParameters))
        day_count = parse_count("days", values.get("days", str(DEFAULT_DAYS)), MAX_DAYS)
        time_zone = _parse_time_zone(values["time_zone"]) if "time_zone" in values else UTC
        return create_json_response(await compute_overview(redis, day_count, time_zone, values.get("agent")))

    return ApiRoute(
        "GET",
        "/overview",
        get_overview,
        "Get an overview",
        query=OverviewParameters,
        response=Overview,
        allows_viewer=True,
    )


def _parse_time_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidFieldError("time_zone", "time_zone must be an IANA name such as Europe/Paris.") from None
