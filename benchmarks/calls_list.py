"""Times search, export and the overview on a gateway that holds many calls, and measures the index's memory.

The calls are stored without the index, as an earlier release leaves them, so the backfill is timed too.

python benchmarks/calls_list.py --calls 100000
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import accumulate, batched
from pathlib import Path

import aiohttp
import uvloop

from offhook.call.actions import AgentTurn, CallerTurn, LatencyBreakdown
from offhook.call.events import Ended, EndReason
from offhook.cli.logs import configure_logs
from offhook.credentials import Secrets
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.store import schema
from offhook.gateway.store.connection import connect_redis
from offhook.gateway.store.embedded_redis import run_embedded_redis
from offhook.node import run_node
from offhook.settings import Settings

PERIOD = timedelta(days=29)
TURN_COUNT = 12
WORDS_PER_TURN = 12
REPEAT_COUNT = 7
# Words and characters follow Zipf's law, so "word1" is in nearly every call.
WORDS = [f"word{rank}" for rank in range(1, 20_001)]
CHARACTERS = [chr(0x4E00 + rank) for rank in range(3000)]
CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
END_REASONS = {EndReason.CALLER_HUNG_UP: 70, EndReason.AGENT_HUNG_UP: 27, EndReason.AGENT_FAILED: 3}


def build_hash(rng, call_index, started_at):
    """One call in 20 is in Chinese. Only the agent `sales` says "upgrade", and only `support` says "refund"."""
    agent, keyword = rng.choice([("sales", "upgrade"), ("support", "refund")])
    parties = {"direction": "inbound", "from_": f"+1202{rng.randrange(10**7):07}", "to": "+12025550100"}
    record = CallRecord(id=f"CA{call_index:032x}", started_at=started_at, agent=agent, **parties)
    [reason] = rng.choices(list(END_REASONS), END_REASONS.values())
    fields = schema.encode_state(CallState(record, SessionConfig(record.id)).with_outcome(Ended(reason)))
    tokens, separator = (WORDS, " ") if call_index % 20 else (CHARACTERS, "")
    weights = CUMULATIVE_WEIGHTS[: len(tokens)]
    for index in range(TURN_COUNT):
        text = separator.join(rng.choices(tokens, cum_weights=weights, k=WORDS_PER_TURN))
        if index % 2:
            text += f" {keyword}" if index == 1 else ""
            delay = LatencyBreakdown(250, 100, round(rng.lognormvariate(5.5, 0.6)), 90)
            turn = AgentTurn(text=text, heard=text, at_ms=index, first_audio_ms=90, delay_ms=delay)
        else:
            turn = CallerTurn(text=text, at_ms=index)
        fields |= schema.encode_turn(index, turn)
    return record.id, schema.add_write_metadata(fields)


async def store_calls(redis, call_count, first_started_at):
    rng = random.Random(0)
    for call_indexes in batched(range(call_count), 200):
        async with redis.pipeline(transaction=False) as pipeline:
            for call_index in call_indexes:
                started_at = first_started_at + PERIOD * call_index / call_count
                call_id, fields = build_hash(rng, call_index, started_at)
                key = schema.get_call_key(call_id)
                pipeline.hset(key, mapping=fields).expire(key, PERIOD)
                pipeline.zadd(schema.INDEX_KEY, {call_id: started_at.timestamp()})
            await pipeline.execute()


async def get_used_memory(redis):
    info = await redis.info("memory")
    return info["used_memory"] - info["mem_not_counted_for_evict"] - info["mem_clients_normal"]


async def wait_for_backfill(http):
    while True:
        async with http.get("/v1/overview") as response:
            if (await response.json())["is_complete"]:
                return
        await asyncio.sleep(2)


async def time_request(http, name, path, query, repeat_count=REPEAT_COUNT):
    timings_ms = []
    for _ in range(repeat_count):
        started_at = time.perf_counter()
        async with http.get(path, params=query) as response:
            byte_count = sum([len(chunk) async for chunk in response.content.iter_any()])
        timings_ms.append(1000 * (time.perf_counter() - started_at))
    print(f"{name:40} {statistics.median(timings_ms):9.1f} ms, max {max(timings_ms):9.1f}, {byte_count:>12,} bytes")


async def time_requests(http, first_started_at):
    queries = {
        "The newest 100": {},
        "The same, without turns": {"turns": "false"},
        "1,000 of them": {"limit": 1000},
        "The first day's last 100": {"until": (first_started_at + timedelta(days=1)).isoformat()},
        "Live calls": {"status": "in-progress"},
        "A number that never called": {"from": "+12025550142"},
        "A status that none has": {"status": "busy"},
        "An agent": {"agent": "sales"},
        "An end reason of 3%": {"end_reason": "agent_failed"},
        "An end reason that none has": {"end_reason": "time_limit"},
        "A word in nearly every call": {"q": "word1"},
        "A rare word": {"q": "word19000"},
        "A word that none has": {"q": "absent"},
        "Two common words that none shares": {"q": "refund upgrade"},
        "Ten common words": {"q": " ".join(WORDS[:10])},
        "Two Chinese characters": {"q": CHARACTERS[0] + CHARACTERS[1]},
        "Four common Chinese characters": {"q": "".join(CHARACTERS[:4])},
        "Agent, end reason and word": {"agent": "sales", "end_reason": "agent_failed", "q": "upgrade"},
        "Four common filters that none passes": {
            "agent": "sales",
            "status": "completed",
            "to": "+12025550100",
            "q": "refund",
        },
    }
    for name, query in queries.items():
        await time_request(http, name, "/v1/calls", query)
    await time_request(http, "The overview of 30 days", "/v1/overview", {"days": 30})
    await time_request(http, "CSV of every call", "/v1/calls", {"format": "csv"}, repeat_count=1)


async def main(call_count):
    configure_logs("WARNING")
    first_started_at = datetime.now(UTC) - PERIOD
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        async with run_embedded_redis(Path(directory, "redis")) as redis_url, connect_redis(redis_url) as redis:
            await store_calls(redis, call_count, first_started_at)
            record_bytes = await get_used_memory(redis)
            settings = Settings(model="tone", stt="off", port=0, data_dir=Path(directory), redis_url=redis_url)
            async with (
                run_node(settings, Secrets("k")) as node,
                aiohttp.ClientSession(node.url, headers={"Authorization": "Bearer k"}, raise_for_status=True) as http,
            ):
                started_at = time.perf_counter()
                await wait_for_backfill(http)
                print(f"Backfill: {time.perf_counter() - started_at:.0f} s")
                index_bytes = await get_used_memory(redis) - record_bytes
                print(f"Bytes per call: record {record_bytes // call_count:,}, index {index_bytes // call_count:,}")
                await time_requests(http, first_started_at)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=100_000)
    uvloop.run(main(parser.parse_args().calls))
