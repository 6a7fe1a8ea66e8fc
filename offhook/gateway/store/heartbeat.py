"""Each worker's periodic write to Redis.

It shows whether this worker can record calls and which others have failed, and publishes the node's load.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import structlog
from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.gateway.store.reservations import LOADS_KEY, PUBLISH_SCRIPT, RESERVATIONS_KEY, NodeLoad
from offhook.gateway.store.server import describe_redis_error
from offhook.gateway.tasks import wait_for_event

log = structlog.get_logger()

NODES_KEY = "offhook:nodes"
CAPACITY_KEY = "offhook:room"
"""The nodes that can accept another call, scored by the time of their last heartbeat."""
CAPACITY_TIMEOUT_S = 4
INTERVAL_S = 1.0
RETRY_DELAY_S = 0.25
STALE_AFTER_S = 3
MAX_MISSED_HEARTBEATS = 5
FRESH_WITHIN_S = 2
NODE_TTL_S = 900

# The ZADD comes first, because Redis rejects a script for lack of memory only at its first write.
_HEARTBEAT_SCRIPT = f"""
local workers, available_nodes = unpack(KEYS, 3)
local worker, sent_at, has_load = unpack(ARGV, 4)
redis.call('zadd', workers, sent_at, worker)
redis.call('zremrangebyscore', workers, 0, sent_at - {NODE_TTL_S})
redis.call('expire', workers, {NODE_TTL_S})
if has_load == '1' then
    {PUBLISH_SCRIPT}
    redis.call('zadd', available_nodes, max_calls - call_count > 0 and sent_at or 0, node)
    redis.call('zremrangebyscore', available_nodes, 0, sent_at - {CAPACITY_TIMEOUT_S})
    redis.call('expire', available_nodes, {CAPACITY_TIMEOUT_S})
end
return redis.call('zrange', workers, 0, -1, 'withscores')
"""
_KEYS = LOADS_KEY, RESERVATIONS_KEY, NODES_KEY, CAPACITY_KEY


class PeerHeartbeat(NamedTuple):
    node_id: str
    sent_at: float


class NodeHeartbeat:
    def __init__(self, redis: Redis, node_id: str, worker_id: str) -> None:
        """`redis` must have its own pool. A heartbeat that waited behind a burst of calls would look like a failure."""
        self._redis = redis
        self._node_id = node_id
        self._worker_id = worker_id
        self._load_changed = asyncio.Event()
        self._failure: str | None = None
        self._written_at = time.monotonic()
        # Counted in this node's own consecutive writes, so that neither clock skew nor a Redis outage lapses a peer.
        self._missed_counts: dict[PeerHeartbeat, int] = {}
        self._witnessed_ids: set[str] = set()
        self.peer_ids: list[str] = []
        """The other workers, of any node, that were alive at the last successful write."""
        self.get_load: Callable[[], NodeLoad] | None = None
        """None until this worker admits calls, so that a starting worker does not report its node as full."""

    @property
    def has_other_nodes(self) -> bool:
        return any(not peer_id.startswith(self._node_id) for peer_id in self.peer_ids)

    @property
    def failure(self) -> str | None:
        """Why this node cannot write to Redis, or None if it can."""
        is_stale = time.monotonic() > self._written_at + STALE_AFTER_S
        return self._failure or ("Redis is not answering." if is_stale else None)

    @property
    def lapsed_peers(self) -> set[PeerHeartbeat]:
        """The last heartbeat of each node that has missed MAX_MISSED_HEARTBEATS."""
        if self.failure:
            return set()
        return {peer for peer, count in self._missed_counts.items() if count >= MAX_MISSED_HEARTBEATS}

    def was_seen_alive(self, node_id: str) -> bool:
        """Return whether `node_id` has sent a heartbeat since this node last started, or regained Redis."""
        return node_id in self._witnessed_ids

    async def peers_have_capacity(self) -> bool:
        oldest = time.time() - CAPACITY_TIMEOUT_S
        node_ids = await self._redis.zrangebyscore(CAPACITY_KEY, oldest, "+inf", start=0, num=2)
        return any(node_id != self._node_id.encode() for node_id in node_ids)

    def notify_changed(self) -> None:
        """Publish the load immediately."""
        self._load_changed.set()

    async def run(self) -> None:
        while True:
            due_at = time.monotonic() + (RETRY_DELAY_S if self._failure else INTERVAL_S)
            while (delay_s := due_at - time.monotonic()) > 0 and await wait_for_event(self._load_changed, delay_s):
                await self.send_heartbeat(is_periodic=False)
            await self.send_heartbeat()

    async def send_heartbeat(self, *, is_periodic: bool = True) -> None:
        """Only a periodic write counts toward a peer's missed heartbeats."""
        self._load_changed.clear()
        load = self.get_load() if self.get_load else NodeLoad(0, 0)
        arguments = self._node_id, *load, self._worker_id, time.time(), int(self.get_load is not None)
        try:
            rows: Any = await self._redis.eval(_HEARTBEAT_SCRIPT, len(_KEYS), *_KEYS, *arguments)
        except RedisError as error:
            if (failure := describe_redis_error(error)) != self._failure:
                log.error("not ready: cannot write to Redis", cause=failure, error=str(error))
            self._failure = failure
            self._missed_counts = {}
            self._witnessed_ids = set()
            return
        if self._failure:
            log.info("Redis accepts writes again")
        self._failure = None
        self._written_at = time.monotonic()
        peers = [PeerHeartbeat(name.decode(), float(score)) for name, score in zip(rows[::2], rows[1::2], strict=True)]
        self._missed_counts = {
            peer: self._missed_counts[peer] + is_periodic if peer in self._missed_counts else 0
            for peer in peers
            if peer.node_id != self._worker_id
        }
        self._witnessed_ids = {
            peer.node_id
            for peer in self._missed_counts
            if peer.node_id in self._witnessed_ids or peer.sent_at > time.time() - FRESH_WITHIN_S
        }
        self.peer_ids = [peer.node_id for peer, count in self._missed_counts.items() if count < MAX_MISSED_HEARTBEATS]
