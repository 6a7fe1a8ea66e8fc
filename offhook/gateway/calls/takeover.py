"""Recovers the calls of a node that has frozen or vanished, whose streams the carrier still considers open.

1. The node misses its heartbeats, as counted by a node whose own writes succeed.
2. That node claims each call by an atomic update, so exactly one node does. The claim increments the epoch, which
   fences the failed node if it resumes, and names the claimant as owner, in case that node fails too.
3. The claimant asks the carrier to redirect the call, which then recovers as if its stream had closed.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import structlog
from msgspec.structs import replace
from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.errors import OffhookError
from offhook.gateway.calls.rpc import ClusterRpc
from offhook.gateway.calls.state import CallState
from offhook.gateway.carriers.base import CarrierAdapter
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.heartbeat import NodeHeartbeat, PeerHeartbeat
from offhook.gateway.store.schema import UnknownFormatError
from offhook.gateway.store.search import find_leased_calls

log = structlog.get_logger()

POLL_INTERVAL_S = 0.2
RETRY_DELAY_S = 2.0  # Long enough for a redirect whose response was lost to reach a node and change the epoch.
MAX_ATTEMPTS = 10
MAX_CONCURRENT_REDIRECTS = 25


class TakeoverController:
    def __init__(
        self,
        redis: Redis,
        store: CallStore,
        heartbeat: NodeHeartbeat,
        carriers: Sequence[CarrierAdapter],
        rpc: ClusterRpc,
    ) -> None:
        self._redis = redis
        self._store = store
        self._heartbeat = heartbeat
        self._carriers = carriers
        self._rpc = rpc
        self._redirect_slots = asyncio.Semaphore(MAX_CONCURRENT_REDIRECTS)
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        handled_peers: set[PeerHeartbeat] = set()
        try:
            while True:
                await asyncio.sleep(POLL_INTERVAL_S)
                lapsed_peers = self._heartbeat.lapsed_peers
                with suppress(RedisError):
                    for peer in lapsed_peers - handled_peers:
                        await self._claim_calls(peer)
                    handled_peers = lapsed_peers
        finally:
            for task in self._tasks:
                task.cancel()

    async def _claim_calls(self, peer: PeerHeartbeat) -> None:
        # The streams of a process that exited while no node could recover them closed too, and its callers may now be
        # talking to the fallback.
        if self._heartbeat.was_seen_alive(peer.node_id) or await self._rpc.is_connected(peer.node_id):
            call_ids = await find_leased_calls(self._redis, peer.node_id, peer.sent_at)
            await asyncio.gather(*(self._claim_call(call_id, peer.node_id) for call_id in call_ids))

    async def _claim_call(self, call_id: str, failed_node_id: str) -> None:
        previous: CallState | None = None

        def apply_claim(state: CallState | None) -> CallState | None:
            nonlocal previous
            previous = state if state and state.lease.node_id == failed_node_id and self._find_carrier(state) else None
            return previous and previous.with_lease(replace(previous.lease, node_id=self._rpc.node_id))

        try:
            claimed = await self._store.update_call(call_id, apply_claim)
        except UnknownFormatError:
            return  # A node that runs the later release will claim it.
        if previous and claimed:
            task = asyncio.create_task(self._recover_call(previous, claimed))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _recover_call(self, previous: CallState, claimed: CallState) -> None:
        if not await self._redirect_call(claimed):
            # The owner may only be cut off from Redis, and then it alone knows how the call ended.
            with suppress(RedisError, UnknownFormatError):
                await self._store.revert_update(previous, claimed)

    async def _redirect_call(self, claimed: CallState) -> bool:
        """Return False if the call has ended at its carrier, or if every attempt failed."""
        call_id = claimed.record.id
        carrier = self._find_carrier(claimed)
        assert carrier
        for _ in range(MAX_ATTEMPTS):
            try:
                async with self._redirect_slots:
                    if (state := await self._store.get_state(call_id)) is None or state.epoch != claimed.epoch:
                        return True  # An earlier attempt or the carrier's own webhook has moved the call.
                    is_redirected = await carrier.redirect_call(claimed)
            except (OffhookError, RedisError) as error:
                log.warning("cannot redirect the call of a failed node", call_id=call_id, cause=str(error))
                await asyncio.sleep(RETRY_DELAY_S)
            else:
                log.warning("the call's node has failed", call_id=call_id, redirected=is_redirected)
                return is_redirected
        return False

    def _find_carrier(self, state: CallState) -> CarrierAdapter | None:
        return next((carrier for carrier in self._carriers if carrier.can_redirect(state.record)), None)
