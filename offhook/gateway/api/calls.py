"""Routes that place, read and control calls."""

from dataclasses import replace

from aiohttp import web
from aiohttp.typedefs import Handler
from redis.asyncio import Redis

from offhook.gateway import commands
from offhook.gateway.agents.named.reachability import AgentUnreachableError
from offhook.gateway.api.bodies import convert_fields, create_json_response, parse_object
from offhook.gateway.api.call_list import Call, CallList, send_call_page
from offhook.gateway.api.call_query import CallListParameters, parse_query
from offhook.gateway.api.errors import ApiError
from offhook.gateway.api.overview import create_overview_route
from offhook.gateway.api.routing import ApiRoute, Content
from offhook.gateway.calls.controller import CallController, UnknownCallError
from offhook.gateway.calls.rpc import NodeUnreachableError
from offhook.gateway.calls.session_config import DialRequest
from offhook.gateway.carriers.base import DialRefusedError, DialUnconfirmedError
from offhook.gateway.outbound.destinations import DestinationNotAllowedError
from offhook.gateway.outbound.dialer import Dialer, IdempotencyConflictError, RateLimitError
from offhook.gateway.store.search import CallPage


def create_call_routes(controller: CallController, dialer: Dialer, redis: Redis) -> list[ApiRoute]:
    async def place_call(request: web.Request) -> web.Response:
        dial_request = convert_fields(parse_object(await request.read()), DialRequest)
        idempotency_key = request.headers.get("Idempotency-Key", "").encode(errors="replace")
        record = await dialer.place_call(dial_request, idempotency_key)
        return create_json_response(record, 201)

    async def simulate_call(request: web.Request) -> web.Response:
        dial_request = convert_fields(parse_object(await request.read()), DialRequest)
        return create_json_response(await dialer.create_simulated_call(request.match_info["id"], dial_request))

    async def list_calls(request: web.Request) -> web.StreamResponse:
        query, response_format = parse_query(request.query)
        return await send_call_page(request, CallPage(redis, query), response_format)

    async def get_call(request: web.Request) -> web.Response:
        return create_json_response(await controller.get_record(request.match_info["id"]))

    async def hang_up(request: web.Request) -> web.Response:
        return create_json_response(await controller.hang_up(request.match_info["id"]))

    async def delete_record(request: web.Request) -> web.Response:
        await controller.delete_record(request.match_info["id"])
        return web.Response(status=204)

    def create_command_route(method: str, path: str, summary: str, command_type: type[commands.Command]) -> ApiRoute:
        async def handle_command(request: web.Request) -> web.Response:
            command = convert_fields(parse_object(await request.read() or b"{}"), command_type)
            return create_json_response(await controller.send_command(request.match_info["id"], command))

        body_type = command_type if command_type.__struct_fields__ else None
        return ApiRoute(method, path, handle_command, summary, request=body_type, response=Call)

    idempotency = {"Idempotency-Key": "A repeated request with the same key dials only once."}
    call_list = [Content("application/json", CallList), Content("text/csv")]
    routes = [
        ApiRoute(
            "POST", "", place_call, "Place a call", headers=idempotency, request=DialRequest, response=Call, status=201
        ),
        ApiRoute("GET", "", list_calls, "List calls", query=CallListParameters, response=call_list, allows_viewer=True),
        ApiRoute("GET", "/{id}", get_call, "Get a call", response=Call, allows_viewer=True),
        ApiRoute("POST", "/{id}/simulate", simulate_call, "Simulate a dial", request=DialRequest, response=Call),
        create_command_route("PATCH", "/{id}", "Update a call's voice", commands.UpdateVoiceCommand),
        ApiRoute("DELETE", "/{id}", hang_up, "Hang up a call", response=Call),
        ApiRoute("DELETE", "/{id}/record", delete_record, "Erase a call", status=204),
        create_command_route("POST", "/{id}/say", "Say a text", commands.SayCommand),
        create_command_route("POST", "/{id}/interrupt", "Interrupt the agent", commands.InterruptCommand),
        create_command_route("POST", "/{id}/digits", "Send digits", commands.SendDigitsCommand),
        create_command_route("POST", "/{id}/transfer", "Transfer a call", commands.TransferCommand),
    ]
    routes = [replace(route, path=f"/calls{route.path}", handler=_map_call_errors(route.handler)) for route in routes]
    return [*routes, create_overview_route(redis)]


def _map_call_errors(handler: Handler) -> Handler:
    async def handle_request(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except UnknownCallError as error:
            raise ApiError(404, "call_not_found", str(error), "id") from error
        except commands.CallStateError as error:
            raise ApiError(409, "wrong_call_state", str(error)) from error
        except IdempotencyConflictError as error:
            raise ApiError(409, "idempotency_key_reused", str(error)) from error
        except DestinationNotAllowedError as error:
            raise ApiError(403, "destination_not_allowed", str(error), error.field) from error
        except RateLimitError as error:
            raise ApiError(429, "rate_limit_exceeded", str(error), retry_after_s=error.retry_after_s) from error
        except AgentUnreachableError as error:
            raise ApiError(503, "agent_unreachable", str(error)) from error
        except DialRefusedError as error:
            raise ApiError(error.status, "carrier_refused", str(error), error.field) from error
        except DialUnconfirmedError as error:
            raise ApiError(504, "carrier_unconfirmed", str(error)) from error
        except NodeUnreachableError as error:
            cause = "The node that owns the call did not respond. The call may be moving, or its new voice loading."
            raise ApiError(503, "node_unreachable", cause) from error

    return handle_request
