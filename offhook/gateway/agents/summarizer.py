"""Adds `summary` and `outcome` to finished calls. Any node may do so for any call."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import structlog
from redis.exceptions import RedisError

from offhook.errors import OffhookError
from offhook.gateway.agents.base import AgentError
from offhook.gateway.agents.llm.summaries import summarize_call
from offhook.gateway.agents.named.connections import AgentConnections
from offhook.gateway.agents.named.definition import LlmDefinition
from offhook.gateway.agents.named.registry import AgentRegistry
from offhook.gateway.agents.tools.base import MAX_TIMEOUT_S
from offhook.gateway.agents.tools.call_control import COLLECT_DIGITS
from offhook.gateway.calls.state import CallRecord
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.schema import UnknownFormatError, encode_summary
from offhook.gateway.store.summaries import SummaryQueue
from offhook.http_client import describe_error

log = structlog.get_logger()

POLL_INTERVAL_S = 0.25
MAX_CONCURRENT_CALLS = 8  # Live calls use the same chat server.
REQUEST_TIMEOUT_S = 60.0
CLAIM_TIMEOUT_S = REQUEST_TIMEOUT_S + 15
LIVE_CALL_DELAY_S = 20.0
RETRY_DELAY_S = 2.0
RETRY_PERIOD_S = 10.0


class Summarizer:
    def __init__(
        self, queue: SummaryQueue, store: CallStore, agents: AgentRegistry, connections: AgentConnections
    ) -> None:
        self._queue = queue
        self._store = store
        self._agents = agents
        self._connections = connections

    @contextmanager
    def track_session(self, call_id: str) -> Iterator[None]:
        """Queue the call at the session's start too, in case this node dies before its end."""
        self._connections.start_task(self._schedule_call(call_id, LIVE_CALL_DELAY_S))
        try:
            yield
        finally:
            self._connections.start_task(self._schedule_call(call_id, POLL_INTERVAL_S))

    async def run(self) -> None:
        running: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                with suppress(RedisError):
                    for call_id in await self._queue.claim_calls(MAX_CONCURRENT_CALLS - len(running), CLAIM_TIMEOUT_S):
                        running.add(tasks.create_task(self._process_call(call_id)))
                if len(running) == MAX_CONCURRENT_CALLS:
                    await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                else:
                    await asyncio.sleep(POLL_INTERVAL_S)
                running = {task for task in running if not task.done()}

    async def _schedule_call(self, call_id: str, delay_s: float) -> None:
        with suppress(RedisError):
            await self._queue.schedule_call(call_id, delay_s)

    async def _process_call(self, call_id: str) -> None:
        with suppress(RedisError, UnknownFormatError):  # The claim expires, and the call becomes due again.
            if (delay_s := await self._try_summary(call_id)) is None:
                await self._queue.remove_call(call_id)
            else:
                await self._queue.schedule_call(call_id, delay_s)

    async def _try_summary(self, call_id: str) -> float | None:
        """Return the delay before another attempt, or None if the call needs none."""
        if not (state := await self._store.get_state(call_id)):
            return None
        record = state.public_record
        if not record.ended_at:
            return LIVE_CALL_DELAY_S if state.lease.node_id else RETRY_DELAY_S
        age_s = (datetime.now(UTC) - record.ended_at).total_seconds()
        if age_s < MAX_TIMEOUT_S and any(
            each.result is None for each in record.tool_calls if each.name != COLLECT_DIGITS
        ):
            return POLL_INTERVAL_S
        if not (llm := self._select_llm(record)):
            return None
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_S):
                summary = await summarize_call(self._connections.get_model(llm), record, llm.outcome_properties)
        except (OffhookError, TimeoutError) as error:
            log.warning("the call's summary failed", call_id=call_id, cause=describe_error(error))
            return RETRY_DELAY_S if age_s < RETRY_PERIOD_S else None
        await self._store.set_fields(call_id, encode_summary(summary))
        return None

    def _select_llm(self, record: CallRecord) -> LlmDefinition | None:
        """Return None if the call needs no summary."""
        try:
            llm = self._agents.get_agent(record.agent).llm
        except AgentError:
            return None
        has_content = record.tool_calls or any(turn["role"] == "caller" for turn in record.turns)
        return llm if llm and llm.summarizes and (has_content or llm.outcome_properties) else None
