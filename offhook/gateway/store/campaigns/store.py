"""Reads and changes campaigns. Every method may raise RedisError."""

import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Literal, NamedTuple, get_args

from msgspec.json import Decoder, decode, encode
from redis.asyncio import Redis

from offhook.errors import OffhookError
from offhook.gateway.calls.state import CallSummary
from offhook.gateway.store.campaigns import scripts
from offhook.gateway.store.campaigns.contacts import Contact, ContactResult, ContactStatus
from offhook.gateway.store.campaigns.schema import (
    ACTIVE_KEY,
    FORMAT,
    GROUP_SCORE_RANGE,
    INDEX_KEY,
    MIN_RETRY_SCORE,
    Attempt,
    CampaignConfig,
    CampaignState,
    CampaignStatus,
    Claim,
    get_campaign_keys,
    get_queue_score,
)
from offhook.gateway.store.compaction import REQUEST_KEY
from offhook.gateway.store.schema import UnknownFormatError, get_call_key

LOADING_TTL_MS = 600_000  # For a campaign whose node dies while loading it.
BATCH_SIZE = 250  # Calls share the event loop, which a batch occupies for a millisecond or two.

type Streak = Literal["dials", "calls"]

_decode_contact = Decoder(Contact).decode
_decode_result = Decoder(ContactResult).decode


class UnknownCampaignError(OffhookError):
    def __init__(self) -> None:
        super().__init__("There is no campaign with this id.")


class ResultRow(NamedTuple):
    contact: Contact
    result: ContactResult
    has_attempt: bool
    summary: CallSummary | None


class CampaignStore:
    def __init__(self, redis: Redis, retention_s: float) -> None:
        """A campaign is deleted once it has been inactive for `retention_s`."""
        self._redis = redis
        self._retention_ms = max(1, round(1000 * retention_s))

    async def begin_campaign(self, campaign_id: str) -> bool:
        """Create a campaign that only `add_contacts` and `start_campaign` can see. Return False if the id is in use."""
        return bool(await self._run_script(scripts.BEGIN, campaign_id, LOADING_TTL_MS))

    async def add_contacts(
        self, campaign_id: str, contacts: Mapping[int, Contact], results: Mapping[int, ContactResult]
    ) -> None:
        """Store `contacts` by index, and queue those that are not in `results`."""
        _, contacts_key, results_key, queue_key, _, _ = get_campaign_keys(campaign_id)
        scores = {index: get_queue_score(contact, index) for index, contact in contacts.items() if index not in results}
        writes: dict[str, tuple[str, list[Any]]] = {
            contacts_key: ("HSET", [(index, encode(contact)) for index, contact in contacts.items()]),
            results_key: ("HSET", [(index, encode(result)) for index, result in results.items()]),
            queue_key: ("ZADD", [(score, index) for index, score in scores.items()]),
        }
        async with self._redis.pipeline() as pipeline:
            for key, (command, pairs) in writes.items():
                if pairs:
                    pipeline.execute_command(command, key, *chain.from_iterable(pairs))
                    pipeline.pexpire(key, LOADING_TTL_MS)
            await pipeline.execute()

    async def start_campaign(
        self, campaign_id: str, config: CampaignConfig, counts: Mapping[ContactStatus, int]
    ) -> None:
        """`counts` has the number of contacts with each final status."""
        fields = {"config": encode(config), "concurrency": config.options.concurrency or ""}
        pairs = chain(*fields.items(), *((f"count:{status}", count) for status, count in counts.items()))
        if not await self._run_script(scripts.START, campaign_id, config.created_at.timestamp(), *pairs):
            raise UnknownCampaignError

    async def update_campaign(
        self, campaign_id: str, status: CampaignStatus | None, *, cause: str = "", concurrency: int | None = None
    ) -> None:
        """Only a running or paused campaign changes."""
        await self._run_script(scripts.UPDATE, campaign_id, status or "", cause, concurrency or "")

    async def delete_campaign(self, campaign_id: str) -> bool:
        """Delete a campaign in any format. Return False if there is none."""
        return bool(await self._run_script(scripts.DELETE, campaign_id))

    async def get_config(self, campaign_id: str) -> CampaignConfig:
        """Raise UnknownCampaignError or UnknownFormatError."""
        return _decode_config(await self._redis.hgetall(get_campaign_keys(campaign_id)[0]))

    async def get_state(self, campaign_id: str) -> CampaignState:
        """Raise UnknownCampaignError or UnknownFormatError."""
        meta_key, _, _, queue_key, attempts_key, _ = get_campaign_keys(campaign_id)
        async with self._redis.pipeline() as pipeline:
            pipeline.hgetall(meta_key)
            pipeline.pttl(meta_key)
            pipeline.zcard(queue_key)
            pipeline.hlen(attempts_key)
            pipeline.eval(*self._build_command(scripts.GET_DUE_TIMES, campaign_id))
            meta, ttl_ms, pending_count, attempt_count, scores = await pipeline.execute()
        config = _decode_config(meta)
        status = meta[b"status"].decode()
        counts = {name: int(meta.get(f"count:{name}".encode(), 0)) for name in get_args(ContactStatus)}
        counts["canceled" if status == "canceled" else "pending"] += pending_count
        counts["calling"] = attempt_count
        positions = (divmod(float(score), GROUP_SCORE_RANGE) for score in scores)
        return CampaignState(
            campaign_id,
            config,
            status,
            concurrency=int(meta[b"concurrency"] or 0) or None,
            cause=meta.get(b"cause", b"").decode() or None,
            counts=counts,
            ttl_s=ttl_ms / 1000 if ttl_ms > 0 else None,
            due_times={int(zone_group): position for zone_group, position in positions},
        )

    async def iter_states(self) -> AsyncIterator[CampaignState]:
        """Yield each campaign that this release can read, newest first."""
        campaign_ids: Any = await self._redis.zrevrange(INDEX_KEY, 0, -1)
        for campaign_id in campaign_ids:
            try:
                yield await self.get_state(campaign_id.decode())
            except UnknownCampaignError:  # Its keys have expired.
                await self._redis.zrem(INDEX_KEY, campaign_id)
            except UnknownFormatError:
                continue

    async def get_active_configs(self, cache: Mapping[str, CampaignConfig]) -> dict[str, CampaignConfig]:
        """Return the configs of the campaigns that are running or have attempts. `cache` is the previous result."""
        configs = {}
        campaign_ids: Any = await self._redis.smembers(ACTIVE_KEY)
        for campaign_id in map(bytes.decode, campaign_ids):
            with suppress(UnknownCampaignError, UnknownFormatError):  # A later release runs its own campaigns.
                configs[campaign_id] = cache.get(campaign_id) or await self.get_config(campaign_id)
        return configs

    async def claim_contact(self, campaign_id: str, zone_groups: Sequence[int]) -> Claim | None:
        """Start an attempt for the next due contact in `zone_groups`, unless the campaign is at its concurrency."""
        attempt = Attempt(uuid.uuid4().hex, time.time())
        row = await self._run_script(scripts.CLAIM, campaign_id, encode(attempt), attempt.claimed_at, *zone_groups)
        return _decode_claim(campaign_id, *row) if row else None

    async def claim_checks(self, campaign_id: str, interval_s: float) -> list[Claim]:
        """Return the attempts that no node has examined for `interval_s`."""
        now = time.time()
        rows = await self._run_script(scripts.CLAIM_CHECKS, campaign_id, now, now + interval_s, BATCH_SIZE)
        return [_decode_claim(campaign_id, *row) for row in rows or ()]

    async def replace_attempt(self, claim: Claim, attempt: Attempt, *, requires_running: bool = False) -> Claim | None:
        """Return the updated claim, or None if `claim` is stale."""
        arguments = claim.contact_index, encode(claim.attempt), encode(attempt), int(requires_running)
        is_replaced = await self._run_script(scripts.REPLACE_ATTEMPT, claim.campaign_id, *arguments)
        return claim._replace(attempt=attempt) if is_replaced else None

    async def finish_attempt(
        self, claim: Claim, result: ContactResult, *, position: float | None = None, cause: str = ""
    ) -> bool:
        """Store `result`, which is final unless the contact is queued again at `position`. Return False if stale.

        `cause` says why the campaign is waiting, until its next dial.
        """
        score = "" if position is None else get_queue_score(claim.contact, position)
        arguments = claim.contact_index, encode(claim.attempt), encode(result), score, cause
        return bool(await self._run_script(scripts.FINISH_ATTEMPT, claim.campaign_id, *arguments))

    async def release_claim(self, claim: Claim, cause: str = "") -> bool:
        """Return a contact that was not dialed to the front of the queue. Return False if `claim` is stale."""
        position = MIN_RETRY_SCORE + claim.contact_index
        return await self.finish_attempt(claim, claim.result, position=position, cause=cause)

    async def count_streak(self, campaign_id: str, streak: Streak, *, is_failure: bool) -> int:
        """Return the number of consecutive failures, including this one."""
        return await self._run_script(scripts.COUNT_STREAK, campaign_id, f"streak:{streak}", int(is_failure)) or 0

    async def iter_results(self, state: CampaignState) -> AsyncIterator[list[ResultRow]]:
        """Yield batches in the file's order. Raise UnknownCampaignError if the campaign is deleted meanwhile."""
        _, contacts_key, results_key, _, attempts_key, _ = get_campaign_keys(state.id)
        for indexes in _split_indexes(state):
            async with self._redis.pipeline() as pipeline:
                pipeline.hmget(contacts_key, indexes)
                pipeline.hmget(results_key, indexes)
                pipeline.hkeys(attempts_key)
                contacts, encoded_results, attempt_indexes = await pipeline.execute()
            if None in contacts:
                raise UnknownCampaignError
            results = [_decode_result(result or b"{}") for result in encoded_results]
            summaries = await self._get_summaries(result.call_id for result in results if result.status == "completed")
            calling_indexes = set(map(int, attempt_indexes))
            yield [
                ResultRow(_decode_contact(contact), result, index in calling_indexes, summaries.get(result.call_id))
                for index, contact, result in zip(indexes, contacts, results, strict=True)
            ]

    async def erase_contacts(self, state: CampaignState, is_match: Callable[[str], bool]) -> int:
        """Erase each row whose address `is_match` accepts, and return their number."""
        erased_count = 0
        for indexes in _split_indexes(state):
            contacts: Any = await self._redis.hmget(get_campaign_keys(state.id)[1], indexes)
            for index, contact in zip(indexes, contacts, strict=True):
                if contact and is_match(_decode_contact(contact).address):
                    arguments = index, encode(Contact([])), encode(ContactResult("erased"))
                    await self._run_script(scripts.ERASE_CONTACT, state.id, *arguments)
                    erased_count += 1
        return erased_count

    async def _get_summaries(self, call_ids: Iterable[str]) -> dict[str, CallSummary]:
        keys = {call_id: get_call_key(call_id) for call_id in call_ids}
        summaries: Any = await self._redis.eval(scripts.GET_SUMMARIES, len(keys), *keys.values()) if keys else []
        return {call_id: decode(data, type=CallSummary) for call_id, data in zip(keys, summaries, strict=True) if data}

    async def _run_script(self, script: str, campaign_id: str, *arguments: object) -> Any:
        return await self._redis.eval(*self._build_command(script, campaign_id, *arguments))

    def _build_command(self, script: str, campaign_id: str, *arguments: object) -> tuple[Any, ...]:
        keys = *get_campaign_keys(campaign_id), INDEX_KEY, ACTIVE_KEY, REQUEST_KEY
        return script, len(keys), *keys, campaign_id, self._retention_ms, *arguments


def _split_indexes(state: CampaignState) -> Iterable[list[Any]]:
    indexes = range(state.config.row_count)
    return (list(indexes[start : start + BATCH_SIZE]) for start in indexes[::BATCH_SIZE])


def _decode_config(meta: Mapping[Any, Any]) -> CampaignConfig:
    if (version := meta.get(b"format", encode(FORMAT))) != encode(FORMAT):
        name = version[:20].decode(errors="replace")
        raise UnknownFormatError(f"The campaign is stored in format {name}; this release reads format {FORMAT}.")
    if b"config" not in meta:
        raise UnknownCampaignError
    return decode(meta[b"config"], type=CampaignConfig)


def _decode_claim(campaign_id: str, index: bytes, contact: bytes, result: bytes | None, attempt: bytes) -> Claim:
    return Claim(
        campaign_id,
        int(index),
        decode(attempt, type=Attempt),
        _decode_contact(contact),
        _decode_result(result or b"{}"),
    )
