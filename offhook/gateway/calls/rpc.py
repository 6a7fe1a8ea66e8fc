"""Sends commands to the node that owns a call. Nodes share only Redis, where each subscribes to its own channel."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
import structlog
from msgspec import UNSET, Struct, UnsetType, field
from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.errors import InvalidFieldError, OverloadedError
from offhook.gateway.commands import CallStateError, Command, StreamReconnect
from offhook.gateway.store.connection import reset_connections

log = structlog.get_logger()

RETRY_DELAY_S = 0.25
MAX_CLOCK_SKEW_S = 1
HEARTBEAT_INTERVAL_S = 1
HEARTBEAT_TIMEOUT_S = 4

CommandHandler = Callable[[str, Command], Awaitable[StreamReconnect | None]]


class NodeUnreachableError(Exception):
    """The node has died, or cannot reach Redis."""


class _Request(Struct, tag="_Request"):
    id: str
    sender: str
    deadline: float
    call_id: str
    command: Command


class _HandoffRequest(Struct, tag="_HandoffRequest"):
    id: str
    sender: str
    session_id: str


class _Response(Struct, tag="_Answer"):
    id: str
    reconnect: StreamReconnect | None = field(default=None, name="interlude")
    error: str | None = None
    invalid_field: str | None = field(default=None, name="field_at_fault")
    is_overloaded: bool = False
    handoff_data: str | UnsetType = UNSET


class ClusterRpc:
    on_command: CommandHandler
    """Executes a command on one of this node's calls. The session manager sets it."""
    get_handoff_data: Callable[[str], str | None]
    """Returns the unmasked handoff data of one of this node's recent sessions. The handoff cache sets it."""

    def __init__(self, redis: Redis, node_id: str) -> None:
        self.node_id = node_id
        self._redis = redis
        self._pending_responses: dict[str, asyncio.Future[_Response]] = {}

    async def serve_requests(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                with suppress(RedisError):  # The heartbeat logs outages.
                    await self._receive_messages(tasks)
                with suppress(RedisError):
                    await reset_connections(self._redis)
                await asyncio.sleep(RETRY_DELAY_S)

    async def send_request(
        self, node_id: str, call_id: str, command: Command, timeout_s: float
    ) -> StreamReconnect | None:
        """Execute `command` on `node_id`. Raise the error that it raises there, or NodeUnreachableError."""
        if node_id == self.node_id:
            return await self.on_command(call_id, command)
        # A node that was stalled must not execute the command long after its sender has timed out.
        deadline = time.time() + timeout_s + MAX_CLOCK_SKEW_S
        request = _Request(uuid.uuid4().hex, self.node_id, deadline, call_id, command)
        response = await self._exchange_messages(node_id, request, timeout_s)
        if response.error is None:
            return response.reconnect
        if response.invalid_field:
            raise InvalidFieldError(response.invalid_field, response.error)
        raise (OverloadedError if response.is_overloaded else CallStateError)(response.error)

    async def fetch_handoff_data(self, node_id: str, session_id: str, timeout_s: float) -> str | None:
        request = _HandoffRequest(uuid.uuid4().hex, self.node_id, session_id)
        return (await self._exchange_messages(node_id, request, timeout_s)).handoff_data or None

    async def is_connected(self, node_id: str) -> bool:
        """Return whether Redis still has a connection from `node_id`, as it does for a frozen or vanished node."""
        [(_, subscriber_count)] = await self._redis.pubsub_numsub(_get_channel(node_id))
        return subscriber_count > 0

    async def _exchange_messages(
        self, node_id: str, request: _Request | _HandoffRequest, timeout_s: float
    ) -> _Response:
        future = self._pending_responses[request.id] = asyncio.Future[_Response]()
        try:
            if not await self._redis.publish(_get_channel(node_id), msgspec.json.encode(request)):
                raise NodeUnreachableError
            return await asyncio.wait_for(future, timeout_s)
        except TimeoutError:
            raise NodeUnreachableError from None
        finally:
            del self._pending_responses[request.id]

    async def _receive_messages(self, tasks: asyncio.TaskGroup) -> None:
        """Dispatch messages until this node's heartbeats to its own channel stop arriving.

        After a Redis failover the old connection may raise no error, and only go silent or stay on a replica.
        """
        async with self._redis.pubsub() as subscription:
            await subscription.subscribe(_get_channel(self.node_id))
            received_at = sent_at = time.monotonic()
            while time.monotonic() < received_at + HEARTBEAT_TIMEOUT_S:
                if message := await subscription.get_message(timeout=HEARTBEAT_INTERVAL_S):
                    received_at = time.monotonic()
                    if message["type"] == "message" and message["data"]:
                        self._dispatch_message(message["data"], tasks)
                if time.monotonic() >= sent_at + HEARTBEAT_INTERVAL_S:
                    sent_at = time.monotonic()
                    if not await self._redis.publish(_get_channel(self.node_id), b""):
                        return

    def _dispatch_message(self, data: bytes, tasks: asyncio.TaskGroup) -> None:
        try:
            message = msgspec.json.decode(data, type=_Request | _HandoffRequest | _Response)
        except msgspec.DecodeError as error:
            log.warning("invalid message from another node", cause=str(error)[:200])
            return
        if isinstance(message, _Request):
            if time.time() < message.deadline:
                tasks.create_task(self._handle_request(message))
        elif isinstance(message, _HandoffRequest):
            response = _Response(message.id, handoff_data=self.get_handoff_data(message.session_id) or UNSET)
            tasks.create_task(self._send_response(message.sender, response))
        elif (future := self._pending_responses.get(message.id)) and not future.done():
            future.set_result(message)

    async def _handle_request(self, request: _Request) -> None:
        response = _Response(request.id)
        try:
            async with asyncio.timeout(request.deadline - time.time()):  # Loading a voice can outlast the deadline.
                response.reconnect = await self.on_command(request.call_id, request.command)
        except TimeoutError:
            return
        except InvalidFieldError as error:
            response.error = str(error)
            response.invalid_field = error.field
        except (CallStateError, OverloadedError) as error:
            response.error = str(error)
            response.is_overloaded = isinstance(error, OverloadedError)
        except Exception:
            log.exception("command failed", call_id=request.call_id)
            response.error = "The command failed on the node that owns the call. See that node's log."
        await self._send_response(request.sender, response)

    async def _send_response(self, node_id: str, response: _Response) -> None:
        with suppress(RedisError):
            await self._redis.publish(_get_channel(node_id), msgspec.json.encode(response))


def _get_channel(node_id: str) -> str:
    return f"offhook:node:{node_id}"
