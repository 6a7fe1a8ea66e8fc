"""Routes that read and change the do-not-call list."""

from aiohttp import web

from offhook.gateway.api.bodies import ListBody, create_json_response
from offhook.gateway.api.routing import ApiRoute
from offhook.gateway.outbound.destinations import get_address_key, normalize_destination
from offhook.gateway.store.do_not_call import DoNotCallList


class NumberList(ListBody):
    data: list[str]


def create_do_not_call_routes(do_not_call: DoNotCallList) -> list[ApiRoute]:
    async def list_numbers(_: web.Request) -> web.Response:
        return create_json_response(NumberList(await do_not_call.list_addresses()))

    async def add_number(request: web.Request) -> web.Response:
        await do_not_call.add_address(_parse_number(request))
        return web.Response(status=204)

    async def remove_number(request: web.Request) -> web.Response:
        await do_not_call.remove_address(_parse_number(request))
        return web.Response(status=204)

    return [
        ApiRoute("GET", "/do-not-call", list_numbers, "List do-not-call numbers", response=NumberList),
        ApiRoute("PUT", "/do-not-call/{number}", add_number, "Add a do-not-call number", status=204),
        ApiRoute("DELETE", "/do-not-call/{number}", remove_number, "Remove a do-not-call number", status=204),
    ]


def _parse_number(request: web.Request) -> str:
    return get_address_key(normalize_destination("number", request.match_info["number"]))
