"""The cluster's recent faults, through GET /v1/incidents."""

import asyncio
import time

from offhook.credentials import Secrets
from offhook.engine.backends.tone import ToneGeneration
from offhook.gateway.store.heartbeat import NODES_KEY
from offhook.node import run_node
from offhook.settings import Settings
from tests.support.gateway import API_KEY


async def wait_for_causes(gateway):
    async with asyncio.timeout(20):
        while not (incidents := (await gateway.get_json("/v1/incidents"))[1]["data"]):
            await asyncio.sleep(0.05)
    return {incident["kind"]: incident["cause"] for incident in incidents}


async def test_synthesis_failure_reaches_other_node_with_card_number_masked(start_gateway, redis_url, monkeypatch):
    def feed_text(generation, text, *, last, original=ToneGeneration.feed_text):
        if "gremlin" in text:
            raise RuntimeError("Cannot say 4242424242424242.")
        original(generation, text, last=last)

    failing, other = [await start_gateway(redis_url=redis_url, greeting="A gremlin.") for _ in range(2)]
    monkeypatch.setattr(ToneGeneration, "feed_text", feed_text)
    async with failing.create_call():
        assert f"Cannot say {'•' * 16}." in (await wait_for_causes(other))["synthesis_failed"]


async def test_only_node_without_shutdown_is_reported_as_lost(start_gateway, redis_url, redis, tmp_path, monkeypatch):
    monkeypatch.setattr("offhook.gateway.store.heartbeat.MAX_MISSED_HEARTBEATS", 0)
    settings = Settings(model="tone", stt="off", port=0, data_dir=tmp_path, redis_url=redis_url)
    async with run_node(settings, Secrets(API_KEY)):
        await redis.zadd(NODES_KEY, {"killed-node": time.time() - 10, "long-dead-node": time.time() - 400})
    gateway = await start_gateway(redis_url=redis_url)
    assert list(await wait_for_causes(gateway)) == ["node_lost"]
    assert (await gateway.get_metrics())['incidents_total{kind="node_lost"}'] == 1
