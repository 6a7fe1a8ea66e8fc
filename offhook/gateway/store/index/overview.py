"""Counts the cluster's finished calls by agent and by day, from the index's facets."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta, tzinfo
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray
from redis.asyncio import Redis

from offhook.gateway.store.index.indexer import IS_RECONCILED_LUA
from offhook.gateway.store.index.layout import (
    BLOCKS_KEY,
    FACETS_PREFIX,
    PENDING_KEY,
    TIMES_PREFIX,
    decode_postings,
    decode_times,
)
from offhook.gateway.store.index.terms import FacetKind, decode_facet

MAX_LAG_S = 5
# A score of 0 is a change to an indexed call, which is counted meanwhile.
_IS_COMPLETE_SCRIPT = f"return {IS_RECONCILED_LUA} and redis.call('zcount', KEYS[1], 1, ARGV[1]) == 0"

type _Facets = dict[tuple[FacetKind, str], NDArray[np.int64]]
"""The positions of the calls that have each facet."""


class ReplyTimes(Struct):
    """Milliseconds from a caller's last sound to the reply's first audio, within 2%."""

    count: int = 0
    p50: int | None = None
    p95: int | None = None


class OutcomeCounts(Struct):
    true: int = 0
    false: int = 0


class CallStatistics(Struct, kw_only=True):
    """`failures` is by end reason, and `outcomes` has each boolean field of the calls' `outcome`."""

    calls: int = 0
    statuses: dict[str, int] = {}
    end_reasons: dict[str, int] = {}
    failures: dict[str, int] = {}
    outcomes: dict[str, OutcomeCounts] = {}
    reply_ms: ReplyTimes = field(default_factory=ReplyTimes)


class Overview(Struct):
    """`is_complete` is false while stored calls are still being indexed, as after an upgrade."""

    total: CallStatistics
    agents: dict[str, CallStatistics]
    days: dict[date, CallStatistics]
    is_complete: bool


async def compute_overview(redis: Redis, day_count: int, time_zone: tzinfo, agent: str | None = None) -> Overview:
    """Count the calls that started in the last `day_count` days, including today."""
    today = datetime.now(time_zone).date()
    days = [today + timedelta(days=offset) for offset in range(1 - day_count, 2)]
    midnights = [datetime(day.year, day.month, day.day, tzinfo=time_zone).timestamp() for day in days]
    members: Any = await redis.zrangebyscore(BLOCKS_KEY, midnights[0], "+inf")
    async with redis.pipeline(transaction=False) as pipeline:
        for block in map(int, members):
            pipeline.get(f"{TIMES_PREFIX}{block}")
            pipeline.hgetall(f"{FACETS_PREFIX}{block}")
        pipeline.eval(_IS_COMPLETE_SCRIPT, 1, PENDING_KEY, time.time() - MAX_LAG_S)
        *rows, is_complete = await pipeline.execute()

    def aggregate_calls() -> Overview:
        facets = _decode_facets(rows[1::2])
        day_indexes = np.searchsorted(midnights, decode_times(rows[::2]), side="right") - 1
        agents = sorted(name for kind, name in facets if kind == "agent" and agent in (None, name))
        agent_indexes = np.full_like(day_indexes, -1)
        for agent_index, name in enumerate(agents):
            agent_indexes[facets["agent", name]] = agent_index
        is_selected = (agent_indexes >= 0) & (day_indexes >= 0) & (day_indexes < day_count)

        def count_groups(group_indexes: NDArray[np.intp], group_count: int) -> list[CallStatistics]:
            groups = np.where(is_selected, group_indexes, group_count)  # The extra group is discarded.
            counts = {
                facet: np.bincount(groups[slots], minlength=group_count).tolist() for facet, slots in facets.items()
            }
            return [
                _build_statistics({facet: row[index] for facet, row in counts.items()}) for index in range(group_count)
            ]

        by_agent = zip(agents, count_groups(agent_indexes, len(agents)), strict=True)
        return Overview(
            total=count_groups(np.zeros_like(day_indexes), 1)[0],
            agents={name: statistics for name, statistics in by_agent if statistics.calls},
            days=dict(zip(days[:-1], count_groups(day_indexes, day_count), strict=True)),
            is_complete=bool(is_complete),
        )

    return await asyncio.to_thread(aggregate_calls)


def _decode_facets(blocks: Sequence[dict[bytes, bytes]]) -> _Facets:
    posting_lists: dict[bytes, dict[int, bytes]] = defaultdict(dict)
    for block_index, facets in enumerate(blocks):
        for facet, postings in facets.items():
            posting_lists[facet][block_index] = postings
    return {
        decode_facet(facet): decode_postings(list(by_block), list(by_block.values()))
        for facet, by_block in sorted(posting_lists.items())
    }


def _build_statistics(counts: dict[tuple[FacetKind, str], int]) -> CallStatistics:
    by_kind: dict[FacetKind, dict[str, int]] = defaultdict(dict)
    for (kind, value), count in counts.items():
        if count:
            by_kind[kind][value] = count
    true_counts, false_counts = by_kind["outcome_true"], by_kind["outcome_false"]
    return CallStatistics(
        calls=sum(by_kind["agent"].values()),
        statuses=by_kind["status"],
        end_reasons=by_kind["end_reason"],
        failures=by_kind["failure"],
        outcomes={
            name: OutcomeCounts(true_counts.get(name, 0), false_counts.get(name, 0))
            for name in sorted(true_counts | false_counts)
        },
        reply_ms=_compute_reply_times(by_kind["reply_ms"]),
    )


def _compute_reply_times(histogram: dict[str, int]) -> ReplyTimes:
    if not histogram:
        return ReplyTimes()
    counts = list(histogram.values())
    p50, p95 = np.percentile(list(map(int, histogram)), [50, 95], weights=counts, method="inverted_cdf")
    return ReplyTimes(sum(counts), int(p50), int(p95))
