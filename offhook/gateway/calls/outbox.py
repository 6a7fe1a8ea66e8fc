"""Posts each finished call to `--events-url`. The queue is in Redis, so it survives the death of a call's node."""

import asyncio
import time
from contextlib import suppress
from typing import Any

import aiohttp
import msgspec
import structlog
from prometheus_client import Counter
from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.gateway.calls.state import CallRecord
from offhook.gateway.signing import Signer, parse_exact_url
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.schema import DUE_KEY, UnknownFormatError
from offhook.gateway.store.summaries import SummaryQueue
from offhook.http_client import describe_error

log = structlog.get_logger()

POLL_INTERVAL_S = 0.5
BATCH_SIZE = 100
TIMEOUT = aiohttp.ClientTimeout(total=10)
CLAIM_TIMEOUT_S = 30  # After this, another node takes over an unfinished delivery.
MIN_RETRY_DELAY_S = 1
MAX_RETRY_DELAY_S = 600
SUMMARY_WAIT_S = 150  # After this, the event is sent without a summary.
MAX_AGE_S = 24 * 3600
SUBSCRIBER_KEY = "offhook:events:subscriber"
"""Exists while any node has had `--events-url` within MAX_AGE_S."""
DISCARD_DELAY_S = 60  # Time for a node with `--events-url` to start, or to set SUBSCRIBER_KEY again after data loss.

# The DEL comes first, because Redis rejects a script for lack of memory only at its first write.
_CLAIM_SCRIPT = """
redis.call('del', KEYS[2])
redis.call('set', KEYS[2], '', 'ex', ARGV[4])
local due = redis.call('zrangebyscore', KEYS[1], 0, ARGV[1], 'limit', 0, ARGV[3])
for _, id in ipairs(due) do redis.call('zadd', KEYS[1], ARGV[2], id) end
return due
"""
_DISCARD_SCRIPT = """
if redis.call('exists', KEYS[2]) == 0 then redis.call('zremrangebyscore', KEYS[1], 0, ARGV[1]) end
"""
# A write to the call since the claim changes its score. The call then stays queued, and becomes due again.
_RELEASE_SCRIPT = """
if tonumber(redis.call('zscore', KEYS[1], ARGV[1]) or 0) ~= tonumber(ARGV[2]) then return end
if ARGV[3] == '' then redis.call('zrem', KEYS[1], ARGV[1]) else redis.call('zadd', KEYS[1], ARGV[3], ARGV[1]) end
"""


class Outbox:
    """If `url` is None, the queue is left for other nodes, or emptied if none of them has a URL either."""

    def __init__(
        self,
        redis: Redis,
        store: CallStore,
        url: str | None,
        http: aiohttp.ClientSession,
        signer: Signer,
        failure_counter: Counter,
    ) -> None:
        self._store = store
        self._redis = redis
        self._http = http
        self._signer = signer
        self._failure_counter = failure_counter
        self._url = parse_exact_url(url) if url else None

    async def run(self) -> None:
        while True:
            has_backlog = False
            with suppress(RedisError):  # The heartbeat logs outages.
                if self._url:
                    has_backlog = await self._deliver_batch() == BATCH_SIZE
                else:
                    await self._redis.eval(_DISCARD_SCRIPT, 2, DUE_KEY, SUBSCRIBER_KEY, time.time() - DISCARD_DELAY_S)
            if not has_backlog:
                await asyncio.sleep(POLL_INTERVAL_S)

    async def _deliver_batch(self) -> int:
        """Return the number of calls that were due."""
        now = time.time()
        claim_score = now + CLAIM_TIMEOUT_S
        arguments = now, claim_score, BATCH_SIZE, MAX_AGE_S
        call_ids: Any = await self._redis.eval(_CLAIM_SCRIPT, 2, DUE_KEY, SUBSCRIBER_KEY, *arguments)
        await asyncio.gather(*(self._deliver_call(call_id.decode(), claim_score) for call_id in call_ids))
        return len(call_ids)

    async def _deliver_call(self, call_id: str, claim_score: float) -> None:
        # Read first, because the summary is written before the call leaves its queue.
        awaits_summary = await SummaryQueue(self._redis).has_call(call_id)
        try:
            record = await self._store.get_record(call_id)
        except UnknownFormatError:
            return  # A node that runs the later release will deliver it.
        retry_at: float | None = None
        if record and (
            not record.ended_at or (awaits_summary and time.time() < record.ended_at.timestamp() + SUMMARY_WAIT_S)
        ):
            retry_at = time.time() + MIN_RETRY_DELAY_S
        elif record and record.ended_at and (cause := await self._post_record(record)):
            self._failure_counter.inc()
            if (age_s := time.time() - record.ended_at.timestamp()) < MAX_AGE_S:
                retry_at = time.time() + min(max(age_s, MIN_RETRY_DELAY_S), MAX_RETRY_DELAY_S)
            log.warning("--events-url failed", call_id=call_id, cause=cause, will_retry=retry_at is not None)
        await self._redis.eval(_RELEASE_SCRIPT, 1, DUE_KEY, call_id, claim_score, retry_at or "")

    async def _post_record(self, record: CallRecord) -> str | None:
        """Return the cause of a failure, or None."""
        assert self._url
        body = msgspec.json.encode(record)
        url, headers = self._signer.sign_json(self._url, body)
        try:
            async with self._http.post(
                url, data=body, headers=headers, timeout=TIMEOUT, allow_redirects=False
            ) as response:
                return None if 200 <= response.status < 300 else f"HTTP {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return describe_error(error)
