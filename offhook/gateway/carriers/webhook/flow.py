"""Handles a carrier's webhooks, and renders each call's next step as TwiML.

Every stream has an action URL, which the carrier requests from any node when the stream closes. Closing the stream is
therefore all that a hang-up, a transfer, DTMF or a handover needs, and a node's crash is one more way to close it.
"""

import random
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import get_args
from xml.etree.ElementTree import Element

import structlog
from aiohttp import web
from msgspec.structs import replace
from redis.exceptions import RedisError

from offhook.call.events import Ended, EndReason
from offhook.errors import OffhookError
from offhook.gateway.calls.end_reasons import CallStatus, estimate_screening_s
from offhook.gateway.calls.lifecycle import CallLifecycle, CallRefusedError
from offhook.gateway.calls.next_step import Fallback, Reconnect, Transfer, decide_next_step
from offhook.gateway.calls.session_config import RECOVERED, TRANSFER_FAILED_PREFIX, SessionConfig
from offhook.gateway.calls.state import CallState
from offhook.gateway.calls.transitions import attribute_to_caller
from offhook.gateway.carriers.screening import DECLINED
from offhook.gateway.carriers.webhook import markup
from offhook.gateway.carriers.webhook.dialect import Dialect
from offhook.gateway.carriers.webhook.request import FORWARD_COUNT_PARAMETER, REQUEST_ID_PARAMETER, Webhook
from offhook.gateway.carriers.webhook.warm_transfer import TransferScreener
from offhook.gateway.commands import StreamReconnect
from offhook.gateway.sessions.admission import AdmissionController
from offhook.gateway.sessions.worker_ids import build_worker_path
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.server import describe_redis_error
from offhook.gateway.store.tokens import StreamTokenStore

log = structlog.get_logger()

_FORCED_HOP_ATTEMPT = 3  # With random hops alone, one call in 2,048 would exhaust its attempts without a hop.
_MAX_FORWARDS = 8
_ERROR_FIELDS = ("ErrorCode", "ErrorMessage", "SipResponseCode")
_STATUSES: dict[str, CallStatus] = {status: status for status in get_args(CallStatus)} | {"answered": "in-progress"}


class CallFlow:
    def __init__(
        self,
        dialect: Dialect,
        screener: TransferScreener,
        admission: AdmissionController,
        lifecycle: CallLifecycle,
        store: CallStore,
        tokens: StreamTokenStore,
        fallback_to: str | None,
    ) -> None:
        self.screener = screener
        self.handlers: dict[str, Callable[[Webhook], Awaitable[Element]]] = {
            "voice": self.handle_voice,
            "after-stream": self.handle_stream_end,
            "after-transfer": self.handle_transfer_end,
            "after-fallback": self.handle_fallback_end,
            "screen": screener.handle_screening,
        }
        """The handler of each route that responds with a document."""
        self._dialect = dialect
        self._admission = admission
        self._lifecycle = lifecycle
        self._store = store
        self._tokens = tokens
        self._fallback_to = fallback_to

    async def handle_voice(self, webhook: Webhook) -> Element:
        if webhook.request.method == "POST" and (document := self._render_forward(webhook)) is not None:
            return document
        with suppress(RedisError):  # Registering the call fails next, and rejects it.
            await self._confirm_dial(webhook)
        if webhook.form.get("AnsweredBy") == "fax":
            outcome = Ended(EndReason.NOT_CONNECTED, "A fax machine answered.")
            await self._lifecycle.finalize_call(webhook.call_id, outcome)
            return markup.build_hangup(apologize=False)
        return await self._answer_call(webhook)

    async def handle_stream_end(self, webhook: Webhook) -> Element:
        if (document := self._render_forward(webhook)) is not None:
            return document
        state, reconnect = await self._revoke_lease(webhook)
        if not state:
            return await self._render_final_step(webhook, None)
        outcome = state.outcome
        step = decide_next_step(state, datetime.now(UTC))
        if webhook.caller_hung_up:
            outcome = attribute_to_caller(outcome)
        elif isinstance(step, Transfer):
            return await self._render_transfer(webhook, state, step)
        elif reconnect or isinstance(step, Reconnect):
            with suppress(RedisError):
                if (document := await self._render_reconnect(webhook, state, reconnect)) is not None:
                    return document
        return await self._render_final_step(webhook, await self._finalize_call(state, outcome))

    async def handle_transfer_end(self, webhook: Webhook) -> Element:
        state, _ = await self._revoke_lease(webhook)
        status = webhook.form.get("DialCallStatus", "failed")[:20]
        was_connected = webhook.was_dial_answered
        if was_connected and "warm" in webhook.request.query:
            status = DECLINED  # Resuming has no effect if the callee has accepted, which finalizes the call.
            was_connected = webhook.form.get("DialBridged") == "true"
        if was_connected or webhook.caller_hung_up:
            if not state:
                return markup.build_hangup(apologize=False)
            outcome = state.outcome if was_connected else Ended(EndReason.CALLER_HUNG_UP)
            return await self._render_final_step(webhook, await self._finalize_call(state, outcome))
        resume_reason = TRANSFER_FAILED_PREFIX + status
        with suppress(RedisError, OffhookError):
            if config := await self._lifecycle.resume_call(webhook.call_id, resume_reason):
                return await self._render_stream(webhook, config)
        return await self._render_final_step(webhook, state if state and state.is_finalized else None)

    async def handle_fallback_end(self, webhook: Webhook) -> Element:
        return markup.build_hangup(apologize=not webhook.was_dial_answered)

    async def handle_status(self, webhook: Webhook) -> None:
        form = webhook.form
        try:
            await self._confirm_dial(webhook)
            if url := form.get("RecordingUrl"):
                await self._store.set_recording_url(webhook.call_id, url)
        except RedisError as error:
            raise web.HTTPServiceUnavailable(text=describe_redis_error(error)) from error
        finally:  # A carrier soon stops retrying, so the status is queued until Redis is back.
            if status := _STATUSES.get(form.get("CallStatus", "")):
                if status == "completed":
                    await self._lifecycle.revoke_lease(webhook.call_id, caller_hung_up=True)
                causes = [f"{name} {form[name]}" for name in _ERROR_FIELDS if name in form]
                await self._lifecycle.report_status(webhook.call_id, status, ", ".join(causes)[:500] or None)

    def handle_timeout(self, webhook: Webhook) -> Element:
        """Respond to a webhook whose handler timed out. Each Redis operation has a timeout, but they can add up."""
        log.warning("webhook timed out")
        if webhook.caller_hung_up or webhook.was_dial_answered:
            return markup.build_hangup(apologize=False)
        failure = Ended(EndReason.STORE_FAILED, "Redis did not respond before the webhook's timeout.")
        self._lifecycle.reject_call_later(webhook.create_session_config(), failure)
        return self._render_fallback(webhook)

    async def _answer_call(self, webhook: Webhook) -> Element:
        if webhook.caller_hung_up:  # Plivo's hangup URL defaults to its answer URL.
            await self.handle_status(webhook)
            return markup.build_hangup(apologize=False)
        return await self._register_call(webhook, markup.build_response("Connect"), webhook.create_session_config())

    def _render_forward(self, webhook: Webhook) -> Element | None:
        """If this node has lost Redis, return TwiML that repeats the webhook, which the proxy may send to a peer."""
        url = webhook.request.rel_url
        count = len(url.query.getall(FORWARD_COUNT_PARAMETER, []))
        if not self._admission.should_forward_requests() or count >= _MAX_FORWARDS or webhook.caller_hung_up:
            return None
        if self._lifecycle.has_unsaved_outcome(webhook.call_id):
            return None
        webhook.closes_connection = True  # A TCP balancer would send this connection's next request here again.
        url = url.extend_query({FORWARD_COUNT_PARAMETER: count})
        signed_url = self._dialect.sign_url(f"{self._dialect.public_url}{url}")
        return markup.build_response("Redirect", signed_url + self._dialect.retry_fragment)

    async def _render_transfer(self, webhook: Webhook, state: CallState, step: Transfer) -> Element:
        if state.lease.node_id:
            await self._lifecycle.release_orphaned_lease(webhook.call_id)
        screening_url = None
        if step.summary:
            screening_url = self.screener.start_screening(state)
            webhook.screening_timeout_s = estimate_screening_s(step.summary)
        warm = "1" if step.summary else ""
        action = self._build_action_url(webhook, "after-transfer", webhook.stream_id, webhook.ticket, warm=warm)
        return markup.build_dial(step.to, action, state.record.from_, state.record.own_number, screening_url)

    async def _render_reconnect(
        self, webhook: Webhook, state: CallState, reconnect: StreamReconnect | None
    ) -> Element | None:
        """Return TwiML for a new stream, or None if the call cannot have one.

        Any node may receive the stream. A node that cannot accept it closes it, which repeats this webhook.
        """
        if not reconnect and await self._admission.get_cluster_refusal(state.record.id):
            return None
        is_retry = not reconnect.digits if reconnect else state.lease.attempt_count > 0
        can_hop = is_retry and "hop" not in webhook.request.query
        if can_hop and (state.lease.attempt_count == _FORCED_HOP_ATTEMPT or random.getrandbits(1)):
            # Without this extra request, a round-robin load balancer could send every stream to the same node.
            url = self._dialect.build_url("after-stream", **dict(webhook.request.query), hop="1")
            return markup.build_response("Redirect", url + self._dialect.retry_fragment)
        if reconnect:  # The config is used only if the owner has released the call before the stream connects.
            resumed = replace(state.config, resume_reason=RECOVERED)
            return await self._render_stream(webhook, resumed, reconnect.digits, build_worker_path(state.lease.node_id))
        config = await self._lifecycle.resume_call(webhook.call_id)
        return await self._render_stream(webhook, config) if config else None

    async def _render_final_step(self, webhook: Webhook, state: CallState | None) -> Element:
        """Render what follows a session that cannot resume. `state` is finalized, or None if Redis is down."""
        step = decide_next_step(state, datetime.now(UTC))
        if isinstance(step, Fallback) and not webhook.caller_hung_up:
            return self._render_fallback(webhook, is_announced=step.is_announced)
        return markup.build_hangup(apologize=False)

    def _render_fallback(self, webhook: Webhook, *, is_announced: bool = False) -> Element:
        form = webhook.form
        if form.get("AnsweredBy", "").startswith("machine"):
            return markup.build_hangup(apologize=False)
        if not self._fallback_to:
            return markup.build_hangup(apologize=not is_announced)
        action = self._dialect.build_url("after-fallback")
        return markup.build_dial(self._fallback_to, action, form.get("From", ""), form.get("To", ""))

    async def _render_stream(
        self, webhook: Webhook, config: SessionConfig, digits: str = "", path: str = ""
    ) -> Element:
        document = markup.build_response("Connect")
        await self._add_stream(webhook, document[0], config, webhook.ticket, path)
        if digits:
            document.insert(0, Element("Play", digits=digits))
        return document

    async def _register_call(self, webhook: Webhook, document: Element, config: SessionConfig) -> Element:
        """Register the call and add its stream to `document`, whose last verb must be a <Connect>."""
        try:
            config = await self._admission.register_call(config, webhook.form.get("AnsweredBy"), allow_other_nodes=True)
            await self._add_stream(webhook, document[-1], config, document[-1].get("action", ""))
        except (CallRefusedError, RedisError) as error:
            log.warning("call refused", cause=str(error))
            return self._render_fallback(webhook)
        return document

    async def _add_stream(
        self, webhook: Webhook, connect: Element, config: SessionConfig, ticket: str, path: str = ""
    ) -> None:
        config = replace(config, stream_id=secrets.token_hex(4), action_ticket=ticket)
        token = await self._tokens.issue_token(config)
        action = self._build_action_url(webhook, "after-stream", config.stream_id, ticket)
        connect.attrib |= {"action": action, "method": "POST"}
        markup.add_stream(connect, self._dialect.build_media_url(config.call_id, token) + path, token)

    async def _confirm_dial(self, webhook: Webhook) -> None:
        if request_id := webhook.request.query.get(REQUEST_ID_PARAMETER):
            await self._lifecycle.confirm_dial(request_id, webhook.call_id)

    async def _revoke_lease(self, webhook: Webhook) -> tuple[CallState | None, StreamReconnect | None]:
        state, reconnect = await self._lifecycle.revoke_lease(
            webhook.call_id, webhook.stream_id, caller_hung_up=webhook.caller_hung_up
        )
        is_takeover_done = "takeover" in webhook.request.query and state and state.config.stream_id != webhook.stream_id
        if is_takeover_done or (reconnect and reconnect.is_complete):
            raise web.HTTPConflict(text="The call has already moved to another stream.")
        return state, reconnect

    async def _finalize_call(self, state: CallState, outcome: Ended) -> CallState:
        if state.is_finalized:
            return state
        return await self._lifecycle.finalize_call(state.record.id, outcome) or state.with_outcome(outcome)

    def _build_action_url(self, webhook: Webhook, route: str, stream_id: str, ticket: str, **query: str) -> str:
        url = self._dialect.build_url(route, stream=stream_id, then=ticket, **query, **webhook.carried_query)
        return url + self._dialect.retry_fragment
