"""The cluster's recent faults that no call's end reason shows. The console's Health view lists them."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from enum import StrEnum, auto
from typing import Any, Self

import msgspec
import structlog
from prometheus_client import Counter
from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.gateway.store.card_numbers import mask_card_numbers
from offhook.gateway.store.heartbeat import NODE_TTL_S, NodeHeartbeat
from offhook.gateway.tasks import run_in_background

log = structlog.get_logger()

INCIDENTS_KEY = "offhook:incidents:1"  # The suffix is the format's version.
STOPPED_NODE_PREFIX = "offhook:stopped:"
WINDOW_S = 300
POLL_INTERVAL_S = 0.25
STALL_S = 1
REDIS_TIMEOUT_S = 1
LOG_INTERVAL_S = 60
MAX_CAUSE_CHARS = 500


class IncidentKind(StrEnum):
    NODE_LOST = auto()
    REDIS_FAILED = auto()
    ENGINE_INTERRUPTED = auto()
    SYNTHESIS_FAILED = auto()
    RECORDING_LOST = auto()
    RECORDING_FAILED = auto()
    RECORDING_SLOW = auto()


class Incident(msgspec.Struct, frozen=True):
    """The latest occurrence of one kind of fault."""

    kind: str
    cause: str
    at: float
    """In seconds since the Unix epoch."""


class IncidentLog:
    def __init__(self, redis: Redis, heartbeat: NodeHeartbeat, worker_id: str, counter: Counter) -> None:
        """`worker_id` is the id under which `heartbeat` writes."""
        self._redis = redis
        self._heartbeat = heartbeat
        self._worker_id = worker_id
        self._counter = counter
        self._local_incidents: dict[str, Incident] = {}
        self._unsaved_kinds: set[str] = set()
        self._logged_at: dict[str, float] = {}
        self._lapsed_ids: set[str] = set()
        for kind in IncidentKind:  # Prometheus computes no rate for a series that first appears at 1.
            counter.labels(kind.value)

    @asynccontextmanager
    async def run(self) -> AsyncIterator[Self]:
        try:
            async with run_in_background(self._watch_heartbeat, self._synchronize_incidents):
                yield self
        finally:
            with suppress(RedisError, TimeoutError):
                async with asyncio.timeout(REDIS_TIMEOUT_S):
                    await self._redis.set(STOPPED_NODE_PREFIX + self._worker_id, "", ex=2 * NODE_TTL_S)
                    await self._save_incidents()

    def report_incident(self, kind: IncidentKind, cause: str, at: float | None = None) -> None:
        """Never blocks. The incident reaches other nodes once Redis accepts it."""
        incident = Incident(kind.value, mask_card_numbers(cause)[:MAX_CAUSE_CHARS], at or time.time())
        self._local_incidents[kind] = incident
        self._unsaved_kinds.add(kind)
        self._counter.labels(kind.value).inc()
        if incident.at >= self._logged_at.get(kind, 0) + LOG_INTERVAL_S:
            self._logged_at[kind] = incident.at
            log.warning("incident", kind=kind.value, cause=incident.cause)

    async def list_incidents(self) -> list[Incident]:
        """Return each kind's latest incident within WINDOW_S, newest first. Without Redis, only this node's."""
        values: Any = []
        if not self._heartbeat.failure:
            with suppress(RedisError):
                values = await self._redis.hvals(INCIDENTS_KEY)
        stored = (msgspec.json.decode(value, type=Incident) for value in values)
        return _select_latest([*stored, *self._local_incidents.values()])

    async def _watch_heartbeat(self) -> None:
        while True:
            started_at = time.monotonic()
            await asyncio.sleep(POLL_INTERVAL_S)
            if time.monotonic() - started_at > STALL_S:
                await asyncio.sleep(STALL_S)  # This process stalled, so the heartbeat is stale until its next write.
            elif cause := self._heartbeat.failure:
                self.report_incident(IncidentKind.REDIS_FAILED, cause)

    async def _synchronize_incidents(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL_S)
            with suppress(RedisError):
                await self._report_lost_nodes()
                await self._save_incidents()

    async def _report_lost_nodes(self) -> None:
        peers = self._heartbeat.lapsed_peers
        for node_id, sent_at in sorted(peers, key=lambda peer: peer.sent_at):
            is_new = node_id not in self._lapsed_ids and sent_at > time.time() - WINDOW_S
            if is_new and not await self._redis.exists(STOPPED_NODE_PREFIX + node_id):
                cause = "Its heartbeat stopped without a shutdown: it was killed, froze, or cannot reach Redis."
                self.report_incident(IncidentKind.NODE_LOST, cause, sent_at)
        self._lapsed_ids = {peer.node_id for peer in peers}

    async def _save_incidents(self) -> None:
        if not (incidents := [self._local_incidents[kind] for kind in self._unsaved_kinds]):
            return
        fields: Any = {incident.kind: msgspec.json.encode(incident) for incident in incidents}
        await self._redis.hset(INCIDENTS_KEY, mapping=fields)
        await self._redis.expire(INCIDENTS_KEY, WINDOW_S)
        self._unsaved_kinds -= {saved.kind for saved in incidents if saved is self._local_incidents[saved.kind]}


def _select_latest(incidents: Iterable[Incident]) -> list[Incident]:
    latest = {incident.kind: incident for incident in sorted(incidents, key=lambda incident: incident.at)}
    recent = [incident for incident in latest.values() if incident.at > time.time() - WINDOW_S]
    return sorted(recent, key=lambda incident: -incident.at)
