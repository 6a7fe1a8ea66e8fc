"""Adds what only Twilio has to the call flow: the user's TwiML app, and recording."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from xml.etree.ElementTree import Element

import structlog
from aiohttp import web
from redis.exceptions import RedisError

from offhook.call.events import Ended, EndReason
from offhook.errors import OffhookError
from offhook.gateway.agents.named.registry import AgentRegistry
from offhook.gateway.calls.next_step import HangUp, decide_next_step
from offhook.gateway.calls.state import CallState
from offhook.gateway.carriers.twilio import twiml
from offhook.gateway.carriers.twilio.session_limits import SessionCounts
from offhook.gateway.carriers.twilio.twiml_proxy import TwimlProxy, UpstreamRequest, build_session_fields
from offhook.gateway.carriers.webhook.flow import CallFlow
from offhook.gateway.carriers.webhook.request import FORWARD_COUNT_PARAMETER, REQUEST_ID_PARAMETER, Webhook

log = structlog.get_logger()


class TwilioFlow(CallFlow):
    def __init__(
        self, *arguments: Any, agents: AgentRegistry, create_proxy: Callable[[str], TwimlProxy], record_calls: bool
    ) -> None:
        super().__init__(*arguments)
        self.handlers["app/{ticket}"] = self.handle_app_request
        self._agents = agents
        self._create_proxy = create_proxy
        self._record_calls = record_calls

    async def handle_app_request(self, webhook: Webhook) -> Element:
        return await self._forward_to_app(webhook, self._decode_ticket(webhook.request.match_info["ticket"]))

    async def _answer_call(self, webhook: Webhook) -> Element:
        proxy = await self._select_proxy(webhook)
        if proxy.voice_url.host and not await self._has_voicemail_message(webhook):
            request = webhook.request
            # The query of the phone number's webhook URL is meant for the app.
            query = (
                request.rel_url.without_query_params(REQUEST_ID_PARAMETER, FORWARD_COUNT_PARAMETER).query
                if request.method == "POST"
                else None
            )
            upstream_request = UpstreamRequest(str(proxy.voice_url.extend_query(query)), request.method)
            document = await self._forward_to_app(webhook, upstream_request)
        else:
            document = await super()._answer_call(webhook)
        if self._record_calls:
            twiml.add_recording(document, self._dialect.build_url("status"))
        return document

    async def _render_final_step(self, webhook: Webhook, state: CallState | None) -> Element:
        """The app's instructions take precedence over the gateway's, unless the call must end."""
        step = decide_next_step(state, datetime.now(UTC))
        overrides_app = isinstance(step, HangUp) and step.overrides_app
        record = state.record if state else None
        webhook.carried_query = SessionCounts.from_query(webhook.carried_query).add_session(record).to_query()
        if webhook.ticket:
            request = self._decode_ticket(webhook.ticket)
            record = record and await self._lifecycle.restore_handoff_data(record)
            webhook.form.update(build_session_fields(request.session_id, record, webhook.form.get("CallStatus")))
            if not overrides_app:
                return await self._forward_to_app(webhook, request)
            with suppress(web.HTTPBadGateway):  # The app is only notified.
                await self._forward_to_app(webhook, request)
        if state and state.config.continuation and not (overrides_app or webhook.caller_hung_up):
            verbs, url = state.config.continuation
            return await self._rewrite_app_document(webhook, twiml.parse_document(verbs.encode()), url)
        return await super()._render_final_step(webhook, state)

    async def _forward_to_app(self, webhook: Webhook, request: UpstreamRequest) -> Element:
        proxy = await self._select_proxy(webhook)
        try:
            document, url, cookies = await proxy.fetch_twiml(request, webhook.form, webhook.request.headers)
        except OffhookError as error:
            return await self._handle_app_failure(webhook, error)
        webhook.cookies.update(cookies)
        return await self._rewrite_app_document(webhook, document, url)

    async def _rewrite_app_document(self, webhook: Webhook, document: Element, url: str) -> Element:
        """Replace the document's first <ConversationRelay> with a stream, and route its callbacks via the gateway."""
        proxy = await self._select_proxy(webhook)
        config = webhook.create_session_config()

        def rewrite_url(element: Element, action: str, method: str) -> str:
            if config.relay and element is document[-1]:  # The stream's action URL will carry this ticket.
                return proxy.encode_ticket(UpstreamRequest(action, method, config.session_id))
            ticket = proxy.encode_ticket(UpstreamRequest(action, method))
            return self._dialect.build_url(f"app/{ticket}", **webhook.carried_query)

        try:
            config.relay, remainder = twiml.extract_relay(document)
            if config.relay:
                config.relay.attributes["url"] = proxy.adjust_scheme(config.relay.attributes.get("url", ""))
                config.continuation = (remainder, url) if remainder else None
            twiml.rewrite_urls(document, url, rewrite_url)
        except ValueError as error:
            return await self._handle_app_failure(webhook, error)
        if not config.relay:
            return document
        if exceeded_limit := SessionCounts.from_query(webhook.carried_query).find_exceeded_limit():
            await self._reject_call(webhook, f"The app is in a loop: {exceeded_limit}.")
            return self._render_fallback(webhook)
        return await self._register_call(webhook, document, config)

    async def _handle_app_failure(self, webhook: Webhook, error: Exception) -> Element:
        """Without `--fallback-to`, fail the webhook, so that Twilio requests the phone number's own fallback URL."""
        await self._reject_call(webhook, f"The app's webhook failed: {error}.")
        is_outbound = webhook.form.get("Direction", "").startswith("outbound")  # These have no fallback URL.
        if self._fallback_to or is_outbound or webhook.caller_hung_up:
            return self._render_fallback(webhook)
        raise web.HTTPBadGateway(text="The app's webhook failed. The call's record has the cause.")

    async def _reject_call(self, webhook: Webhook, cause: str) -> None:
        log.warning("call refused", cause=cause)
        await self._lifecycle.reject_call(webhook.create_session_config(), Ended(EndReason.AGENT_FAILED, cause))

    async def _select_proxy(self, webhook: Webhook) -> TwimlProxy:
        """If the call's agent has no app, the proxy's URL is empty. It still follows a ticket from an earlier one."""
        agent = self._agents.select_agent(webhook.form.get("To", ""))
        if webhook.form.get("Direction") == "outbound-api":
            with suppress(RedisError, OffhookError):
                if state := await self._store.get_state(webhook.call_id):
                    agent = self._agents.get_agent(state.record.agent)
        return self._create_proxy(agent.twiml_url or "")

    async def _has_voicemail_message(self, webhook: Webhook) -> bool:
        answered_by = webhook.form.get("AnsweredBy")
        with suppress(RedisError, OffhookError):
            if answered_by and (state := await self._store.get_state(webhook.call_id)):
                return bool(state.config.get_voicemail_message(answered_by))
        return False

    def _decode_ticket(self, ticket: str) -> UpstreamRequest:
        if not (request := self._create_proxy("").decode_ticket(ticket)):
            raise web.HTTPForbidden(text="The ticket in this URL was not issued by this gateway.")
        return request
