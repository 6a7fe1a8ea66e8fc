"""Connects each new media socket to its call's session."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import structlog
from aiohttp import WSCloseCode, web
from redis.exceptions import RedisError

from offhook.call.events import EndReason
from offhook.errors import OffhookError
from offhook.gateway.calls.end_reasons import END_POLICIES
from offhook.gateway.calls.lifecycle import CallRefusedError
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallState
from offhook.gateway.carriers.base import DIAL_TIMEOUT_S
from offhook.gateway.carriers.webhook.dialect import Dialect, RestClient
from offhook.gateway.carriers.webhook.media_socket import MediaSocket, StreamStart
from offhook.gateway.carriers.webhook.messages import StopMessage
from offhook.gateway.carriers.webhook.transport import StreamTransport
from offhook.gateway.sessions.admission import AdmissionController
from offhook.gateway.sessions.manager import SessionManager
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.server import describe_redis_error
from offhook.gateway.store.tokens import StreamTokenStore

log = structlog.get_logger()

FLUSH_TIMEOUT_S = 5
_ENDED_BY_CARRIER = (EndReason.CALLER_HUNG_UP, EndReason.REDIRECTED)


class StreamHandler:
    def __init__(
        self,
        dialect: Dialect,
        admission: AdmissionController,
        session_manager: SessionManager,
        store: CallStore,
        tokens: StreamTokenStore,
        rest_client: RestClient | None,
        is_still_connected: Callable[[str], Awaitable[bool]] | None,
    ) -> None:
        """`is_still_connected` takes the id of a call whose stream has stopped, and tells a redirect from a hang-up."""
        self._dialect = dialect
        self._admission = admission
        self._session_manager = session_manager
        self._store = store
        self._tokens = tokens
        self._rest_client = rest_client
        self._is_still_connected = is_still_connected
        self._transports: dict[str, StreamTransport] = {}

    async def handle_upgrade(self, request: web.Request) -> web.WebSocketResponse:
        socket = self._dialect.create_socket(request)
        config = await self._redeem_url_token(request) if "token" in request.match_info else None
        await socket.response.prepare(request)
        try:
            if start := await socket.wait_for_start():
                structlog.contextvars.bind_contextvars(call_id=config.call_id if config else start.call_id)
                if not start.is_mulaw:
                    raise CallRefusedError("mediaFormat is not mono mu-law at 8 kHz")
                await self._run_stream(socket, config or await self._get_config(start))
        except (CallRefusedError, RedisError) as error:
            log.warning("stream refused", cause=str(error))
        await socket.close(WSCloseCode.POLICY_VIOLATION)  # No effect if the socket has already closed normally.
        return socket.response

    async def _redeem_url_token(self, request: web.Request) -> SessionConfig:
        try:
            return await self._redeem_token(request.match_info["token"], request.match_info["call"])
        except CallRefusedError as error:
            raise web.HTTPForbidden(text=f"The stream is refused: {error}.") from error
        except RedisError as error:
            raise web.HTTPServiceUnavailable(text=describe_redis_error(error)) from error

    async def _get_config(self, start: StreamStart) -> SessionConfig:
        if start.call_info:
            config = SessionConfig(start.call_id, start.call_info)
            return await self._admission.register_call(config, allow_other_nodes=True)
        return await self._redeem_token(start.token, start.call_id)

    async def _redeem_token(self, token: str, call_id: str) -> SessionConfig:
        if config := await self._tokens.redeem_token(token, call_id):
            return config
        raise CallRefusedError("the token is invalid, used or expired")

    async def _run_stream(self, socket: MediaSocket, config: SessionConfig) -> None:
        call_id = config.call_id
        if (transport := self._transports.get(call_id)) and transport.attach_socket(socket, config.stream_id):
            await socket.closed.wait()
            return
        if transport and transport.is_stopped:  # The app redirected the call back to this gateway.
            await transport.socket.closed.wait()
        is_still_connected = partial(self._is_still_connected, call_id) if self._is_still_connected else None
        transport = StreamTransport(socket, config.stream_id, is_still_connected)
        self._transports.setdefault(call_id, transport)
        try:
            state = await self._session_manager.run_session(config, transport)
            await self._prevent_recovery(state)
            if await self._is_redirect_pending(state):
                self._remove_transport(call_id, transport)
                await _wait_for_stop(transport.socket)
        finally:
            self._remove_transport(call_id, transport)
            if transport.socket is not socket:
                await transport.socket.close()
        await socket.close()

    def _remove_transport(self, call_id: str, transport: StreamTransport) -> None:
        if self._transports.get(call_id) is transport:
            del self._transports[call_id]

    async def _is_redirect_pending(self, state: CallState) -> bool:
        """Return whether a peer claimed the call while this node was frozen, and has yet to move it to a new stream.

        Closing the stream would then start a second recovery, and the peer's redirect would end that one's stream.
        """
        call_id = state.record.id
        if state.outcome.reason in _ENDED_BY_CARRIER or not (
            self._rest_client and self._rest_client.owns_call(call_id)
        ):
            return False
        with suppress(RedisError, OffhookError):
            if (stored := await self._store.get_state(call_id)) and stored.lease.node_id:
                return stored.config.stream_id == state.config.stream_id
        return False

    async def _prevent_recovery(self, state: CallState) -> None:
        """Until a normal end reaches Redis, another node would treat the closed stream as a failure and recover it."""
        reason = state.outcome.reason
        is_ended_by_gateway = END_POLICIES[reason].is_normal and reason not in _ENDED_BY_CARRIER
        if not (is_ended_by_gateway and self._store.is_unsaved(state.record.id)):
            return
        rest_client = self._rest_client
        if rest_client and rest_client.owns_call(state.record.id) and state.is_finalized and not state.config.relay:
            with suppress(OffhookError, RedisError):
                await rest_client.hang_up(state.record)
                return
        await self._store.flush(FLUSH_TIMEOUT_S)


async def _wait_for_stop(socket: MediaSocket) -> None:
    """Discard messages until the carrier stops the stream, or until a redirect request would have timed out."""
    with suppress(TimeoutError):
        async with asyncio.timeout(DIAL_TIMEOUT_S):
            while not isinstance(await socket.receive_message(), StopMessage | None):
                pass
