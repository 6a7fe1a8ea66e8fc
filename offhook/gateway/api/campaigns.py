"""Routes that create, control and export campaigns."""

import codecs
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from contextlib import ExitStack, aclosing, suppress
from dataclasses import replace
from typing import Any, Literal

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct

from offhook.errors import InvalidFieldError
from offhook.gateway.api.bodies import (
    ListBody,
    convert_fields,
    create_json_response,
    get_field_names,
    parse_object,
    parse_query_parameters,
    reject_unknown_names,
)
from offhook.gateway.api.errors import ApiError
from offhook.gateway.api.routing import ApiRoute, Content
from offhook.gateway.api.streaming import send_chunks
from offhook.gateway.api.uploads import read_form
from offhook.gateway.campaigns.files.process import FileConverter
from offhook.gateway.campaigns.loader import CampaignLoader, ImportReport
from offhook.gateway.campaigns.progress import Campaign, describe_campaign
from offhook.gateway.campaigns.results import iter_result_rows
from offhook.gateway.carriers.base import DialRefusedError
from offhook.gateway.outbound.destinations import get_address_key, normalize_destination
from offhook.gateway.outbound.dialer import IdempotencyConflictError
from offhook.gateway.store.campaigns.schema import CampaignOptions, Concurrency
from offhook.gateway.store.campaigns.store import CampaignStore, UnknownCampaignError
from offhook.tables import MAX_BYTES, encode_csv

MEDIA_TYPES = {"csv": "text/csv", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}
_JSON_FIELDS = ("attempts", "retry_minutes", "concurrency", "dry_run")


class CampaignForm(CampaignOptions, kw_only=True, frozen=True):
    contacts: bytes
    dry_run: bool = False


class CampaignUpdate(Struct, forbid_unknown_fields=True):
    status: Literal["running", "paused", "canceled"] | msgspec.UnsetType = msgspec.UNSET
    concurrency: Concurrency | None = None


class CampaignList(ListBody):
    data: list[Campaign]


class ResultsQuery(Struct):
    format: Literal["csv", "xlsx"] = "csv"


class Erasure(Struct):
    erased: int
    """The number of rows."""


def create_campaign_routes(store: CampaignStore, loader: CampaignLoader, converter: FileConverter) -> list[ApiRoute]:
    async def create_campaign(request: web.Request) -> web.Response:
        form = await read_form(request, "contacts", MAX_BYTES, "Send a multipart form with contacts (a file) and from.")
        with ExitStack() as stack:
            for value in form.values():
                if isinstance(value, web.FileField):
                    stack.enter_context(value.file)
            if not isinstance(upload := form.get("contacts"), web.FileField):
                raise InvalidFieldError("contacts", "contacts is missing. Send a CSV or xlsx file, with a filename.")
            fields = _parse_form(form)
            options = convert_fields({"name": upload.filename[:200]} | fields, CampaignOptions)
            if convert_fields(fields | {"contacts": b""}, CampaignForm).dry_run:
                return create_json_response(await loader.check_file(upload.file, options))
            idempotency_key = request.headers.get("Idempotency-Key", "").encode(errors="replace")
            report = await loader.create_campaign(upload.file, options, idempotency_key)
        if report.id and not idempotency_key and (not request.transport or request.transport.is_closing()):
            cause = "The client disconnected before it received the campaign's id."
            await store.update_campaign(report.id, "paused", cause=cause)
        return create_json_response(report, 201)

    async def list_campaigns(_: web.Request) -> web.Response:
        return create_json_response(CampaignList([describe_campaign(state) async for state in store.iter_states()]))

    async def get_campaign(request: web.Request) -> web.Response:
        return create_json_response(describe_campaign(await store.get_state(request.match_info["id"])))

    async def update_campaign(request: web.Request) -> web.Response:
        update = convert_fields(parse_object(await request.read()), CampaignUpdate)
        await store.update_campaign(request.match_info["id"], update.status or None, concurrency=update.concurrency)
        state = await store.get_state(request.match_info["id"])
        if state.status in ("completed", "canceled") and state.status != update.status:
            raise ApiError(409, "wrong_campaign_state", f"The campaign is {state.status}, and cannot change.")
        return create_json_response(describe_campaign(state))

    async def delete_campaign(request: web.Request) -> web.Response:
        if not await store.delete_campaign(request.match_info["id"]):
            raise UnknownCampaignError
        return web.Response(status=204)

    async def get_results(request: web.Request) -> web.StreamResponse:
        query = convert_fields(parse_query_parameters(request.query, get_field_names(ResultsQuery)), ResultsQuery)
        batches = iter_result_rows(store, await store.get_state(request.match_info["id"]))
        headers = {
            "Content-Type": MEDIA_TYPES[query.format] + "; charset=utf-8" * (query.format == "csv"),
            "Content-Disposition": f'attachment; filename="results.{query.format}"',
        }
        chunks = _encode_csv(batches) if query.format == "csv" else converter.encode_workbook(batches)
        async with aclosing(chunks):
            return await send_chunks(request, chunks, headers)

    async def erase_contact(request: web.Request) -> web.Response:
        key = get_address_key(normalize_destination("number", request.match_info["number"]))

        def is_match(address: str) -> bool:
            return key == (address if address.startswith("+") else get_address_key(address))

        counts = [await store.erase_contacts(state, is_match) async for state in store.iter_states()]
        return create_json_response(Erasure(sum(counts)))

    path = "/campaigns/{id}"
    routes = [
        ApiRoute(
            "POST",
            "/campaigns",
            create_campaign,
            "Create a campaign",
            headers={"Idempotency-Key": "A repeated request with the same key returns the same campaign."},
            request=[Content("multipart/form-data", CampaignForm)],
            response=ImportReport,
            status=201,
        ),
        ApiRoute("GET", "/campaigns", list_campaigns, "List campaigns", response=CampaignList),
        ApiRoute("GET", path, get_campaign, "Get a campaign", response=Campaign),
        ApiRoute("PATCH", path, update_campaign, "Update a campaign", request=CampaignUpdate, response=Campaign),
        ApiRoute("DELETE", path, delete_campaign, "Delete a campaign", status=204),
        ApiRoute(
            "GET",
            f"{path}/results",
            get_results,
            "Export campaign results",
            query=ResultsQuery,
            response=list(map(Content, MEDIA_TYPES.values())),
        ),
        ApiRoute("DELETE", "/contacts/{number}", erase_contact, "Erase a contact from all campaigns", response=Erasure),
    ]
    return [replace(route, handler=_map_campaign_errors(route.handler)) for route in routes]


def _parse_form(form: Mapping[str, object]) -> dict[str, Any]:
    """Return the non-empty fields other than the file."""
    reject_unknown_names("field", form, get_field_names(CampaignForm))
    fields: dict[str, Any] = {}
    for name, value in form.items():
        if name == "contacts":
            continue
        if not isinstance(value, str):
            raise InvalidFieldError(name, f"{name} must be a text field.")
        if value.strip():
            fields[name] = value
        if name in _JSON_FIELDS:
            with suppress(msgspec.DecodeError, RecursionError):  # The conversion to a struct then names the field.
                fields[name] = msgspec.json.decode(value.lower())
    return fields


async def _encode_csv(batches: AsyncIterable[list[list[str]]]) -> AsyncGenerator[bytes]:
    prefix = codecs.BOM_UTF8
    async for rows in batches:
        yield prefix + encode_csv(rows)
        prefix = b""


def _map_campaign_errors(handler: Handler) -> Handler:
    async def handle_request(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except UnknownCampaignError as error:
            raise ApiError(404, "campaign_not_found", str(error), "id") from error
        except IdempotencyConflictError as error:
            raise ApiError(409, "idempotency_key_reused", str(error)) from error
        except DialRefusedError as error:
            raise ApiError(400, "carrier_refused", str(error), error.field) from error

    return handle_request
