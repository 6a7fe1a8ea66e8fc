"""Returns a session's handoff data to the user's app unchanged, although the stored copy has card numbers masked."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace
from redis.exceptions import RedisError

from offhook.gateway.calls.rpc import ClusterRpc, NodeUnreachableError
from offhook.gateway.calls.state import LEASE_S, CallRecord
from offhook.gateway.store.card_numbers import MASK, mask_card_numbers

FETCH_TIMEOUT_S = 0.7


class HandoffCache:
    """The original stays in the memory of the node that ran the session, for LEASE_S."""

    def __init__(self, rpc: ClusterRpc, get_peer_ids: Callable[[], Sequence[str]]) -> None:
        self._rpc = rpc
        self._get_peer_ids = get_peer_ids
        self._originals: dict[str, str] = {}
        rpc.get_handoff_data = self._originals.get

    def add_original(self, session_id: str, handoff_data: str | None) -> None:
        if handoff_data and mask_card_numbers(handoff_data) != handoff_data:
            self._originals[session_id] = handoff_data
            asyncio.get_running_loop().call_later(LEASE_S, self._originals.pop, session_id, None)

    async def restore_original(self, record: CallRecord) -> CallRecord:
        """Return `record` with its original handoff data, or unchanged if no node has that."""
        if not (record.session_id and MASK in (record.handoff_data or "")):
            return record
        original = self._originals.get(record.session_id)
        if not original:
            responses = (self._fetch_original(node_id, record.session_id) for node_id in self._get_peer_ids())
            original = next(filter(None, await asyncio.gather(*responses)), record.handoff_data)
        return replace(record, handoff_data=original)

    async def _fetch_original(self, node_id: str, session_id: str) -> str | None:
        with suppress(RedisError, NodeUnreachableError):
            return await self._rpc.fetch_handoff_data(node_id, session_id, FETCH_TIMEOUT_S)
        return None
