"""A webhook carrier as a `CarrierAdapter`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from offhook.gateway.calls.session_config import DialRequest
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.carriers.context import CarrierContext
from offhook.gateway.carriers.webhook.dialect import Dialect, RestClient
from offhook.gateway.carriers.webhook.flow import CallFlow
from offhook.gateway.carriers.webhook.routes import create_routes
from offhook.gateway.carriers.webhook.streams import StreamHandler
from offhook.gateway.carriers.webhook.warm_transfer import TransferScreener

type RecordingControl = Callable[[CallRecord, bool], Awaitable[bool]]


class WebhookAdapter(CarrierAdapter):
    def __init__(
        self,
        name: str,
        routes: list[web.RouteDef],
        rest_client: RestClient | None,
        setup_hint: str,
        set_recording_paused: RecordingControl | None,
    ) -> None:
        """Without `rest_client`, the adapter only accepts calls, and `setup_hint` says why."""
        self.name = name
        self.setup_hint = "" if rest_client else setup_hint
        self._routes = routes
        self._set_recording_paused = set_recording_paused
        self._rest_client = rest_client

    def create_routes(self) -> list[web.RouteDef]:
        return self._routes

    def can_dial(self, to: str) -> bool:
        return self._rest_client is not None

    async def dial(self, request: DialRequest, request_id: str) -> str:
        assert self._rest_client
        return await self._rest_client.create_call(request, request_id)

    async def list_call_ids(self, to: str, from_: str, since: float) -> set[str] | None:
        return await self._rest_client.list_call_ids(to, from_, since) if self._rest_client else None

    async def hang_up(self, record: CallRecord) -> bool:
        if not (self._rest_client and self._rest_client.owns_call(record.id)):
            return False
        await self._rest_client.hang_up(record)
        return True

    async def set_recording_paused(self, record: CallRecord, is_paused: bool) -> bool:
        return not self._set_recording_paused or await self._set_recording_paused(record, is_paused)

    def can_redirect(self, record: CallRecord) -> bool:
        return self._rest_client is not None and self._rest_client.owns_call(record.id)

    async def redirect_call(self, state: CallState) -> bool:
        assert self._rest_client
        return await self._rest_client.redirect_call(state)


@asynccontextmanager
async def open_webhook_adapter(
    context: CarrierContext,
    dialect: Dialect,
    rest_client: RestClient | None,
    *,
    setup_hint: str = "",
    create_flow: Callable[..., CallFlow] = CallFlow,
    is_still_connected: Callable[[str], Awaitable[bool]] | None = None,
    set_recording_paused: RecordingControl | None = None,
) -> AsyncIterator[CarrierAdapter]:
    """`create_flow` takes the arguments of `CallFlow`. `is_still_connected` is passed to `StreamHandler`."""
    screener = TransferScreener(dialect, context.prompt_synthesizer, context.lifecycle, context.store, context.redis)
    flow = create_flow(
        dialect, screener, context.admission, context.lifecycle, context.store, context.tokens, context.fallback_to
    )
    streams = StreamHandler(
        dialect,
        context.admission,
        context.session_manager,
        context.store,
        context.tokens,
        rest_client,
        is_still_connected,
    )
    try:
        yield WebhookAdapter(
            dialect.name, create_routes(dialect, flow, streams), rest_client, setup_hint, set_recording_paused
        )
    finally:
        screener.cancel_tasks()
