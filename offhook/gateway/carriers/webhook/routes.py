"""The routes that a carrier calls. Each authenticates its request, parses it, and passes it to a handler."""

import asyncio
from collections.abc import Awaitable, Callable
from xml.etree.ElementTree import Element

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from offhook.gateway.carriers.webhook.dialect import Dialect
from offhook.gateway.carriers.webhook.flow import CallFlow
from offhook.gateway.carriers.webhook.request import Webhook
from offhook.gateway.carriers.webhook.streams import StreamHandler
from offhook.gateway.sessions.worker_ids import WORKER_ROUTE_SUFFIX

WEBHOOK_TIMEOUT_S = 14  # After 15 s, Twilio plays an application error to the caller and hangs up.


def create_routes(dialect: Dialect, flow: CallFlow, streams: StreamHandler) -> list[web.RouteDef]:
    async def read_webhook(request: web.Request) -> Webhook:
        structlog.contextvars.clear_contextvars()  # A keep-alive connection may have served another call.
        webhook = await dialect.read_webhook(request)
        structlog.contextvars.bind_contextvars(call_id=webhook.call_id)
        return webhook

    def create_document_handler(build_document: Callable[[Webhook], Awaitable[Element]]) -> Handler:
        async def handle_request(request: web.Request) -> web.Response:
            webhook = await read_webhook(request)
            try:
                async with asyncio.timeout(WEBHOOK_TIMEOUT_S):
                    document = await build_document(webhook)
            except TimeoutError:
                document = flow.handle_timeout(webhook)
            response = dialect.render_document(document, webhook)
            for name, cookie in webhook.cookies.items():  # Twilio keeps the app's cookies for the rest of the call.
                response.set_cookie(name, cookie.value)
            if webhook.closes_connection:
                response.force_close()
            await _notify_response(webhook)
            return response

        return handle_request

    async def handle_status(request: web.Request) -> web.Response:
        await flow.handle_status(webhook := await read_webhook(request))
        await _notify_response(webhook)
        return web.Response(status=204)

    prefix = f"/{dialect.name}"
    return [
        web.get(f"{prefix}/{dialect.media_route}", streams.handle_upgrade),
        web.get(f"{prefix}/{dialect.media_route}{WORKER_ROUTE_SUFFIX}", streams.handle_upgrade),
        web.get(f"{prefix}/audio/{{id}}.wav", flow.screener.handle_audio),
        web.get(f"{prefix}/voice", create_document_handler(flow.handle_voice), allow_head=False),
        web.post(f"{prefix}/status", handle_status),
        *(web.post(f"{prefix}/{route}", create_document_handler(handler)) for route, handler in flow.handlers.items()),
    ]


async def _notify_response(webhook: Webhook) -> None:
    transport = webhook.request.transport
    if webhook.on_response and transport and not transport.is_closing():
        await webhook.on_response()
