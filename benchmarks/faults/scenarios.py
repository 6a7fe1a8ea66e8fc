"""Each scenario injects one fault, checks the result and returns a summary. Its docstring is its row's title."""

import asyncio
import math
import signal
from contextlib import suppress
from time import monotonic

import msgspec
import numpy as np
import psutil

from benchmarks.caller_voice import synthesize_caller_speech
from benchmarks.faults.call import FaultyCall
from benchmarks.faults.harness import FaultHarness, NodeClient, assert_true, wait_until
from benchmarks.faults.health import assert_health_shows
from benchmarks.faults.node import BAD_WORD
from benchmarks.faults.steps import (
    CALL_COUNT,
    CLUSTER_CALL_COUNT,
    TAKEOVER_TIMEOUT_S,
    assert_ended,
    assert_records_complete,
    assert_recovered,
    assert_taken_over,
    assert_unaffected,
    change_records,
    start_loaded_cluster,
    start_loaded_node,
    wait_for_readiness,
)
from offhook.codecs import mulaw
from offhook.gateway.carriers.webhook.media_socket import HEARTBEAT_S
from offhook.gateway.saved_voices.recording import encode_wav
from offhook.gateway.saved_voices.voice import create_saved_voice
from offhook.gateway.store.connection import MAX_CONNECTIONS
from offhook.synthesis import Voice
from offhook.voices import REFERENCE_RATE

OUTAGE_S = 30
SHORT_CALL_COUNT = 10_000
WARM_UP_CALL_COUNT = 500
REDIS_CONNECTIONS = "Redis connections"
CONCURRENCY = 10
# Caches may fill, but a leak of one object or 105 bytes per call exceeds these. Resident memory includes freed pages.
MAX_GROWTH = {"resident MiB": 20, "heap KiB": 1024, "objects": 5000}


async def kill_agent(harness: FaultHarness) -> str:
    """The agent dies for 20 of 100 calls"""
    node, affected, unaffected = await start_loaded_node(harness)
    for call in affected:
        harness.services.abort_agent(call.id)
    return f"{await assert_ended(node, affected, 'agent_failed')}; {await assert_unaffected(node, unaffected)}"


async def stall_transcriber(harness: FaultHarness) -> str:
    """The transcriber stalls, and 20 of 100 callers talk"""
    [pcm] = await synthesize_caller_speech(["Wait a moment, please."], Voice(temperature=0))
    node, affected, unaffected = await start_loaded_node(harness)
    harness.services.is_transcriber_stalled = True

    async def speak_repeatedly(call: FaultyCall) -> None:
        await harness.services.send_reply(call.id, "Go ahead.")
        while True:
            await call.wait_for_reply_end()
            await call.wait_for("playing", after=call.send_audio(mulaw.encode(pcm)), timeout_s=None)

    speaking_tasks = [asyncio.create_task(speak_repeatedly(call)) for call in affected]
    try:
        return f"{await assert_ended(node, affected, 'hearing_failed')}; {await assert_unaffected(node, unaffected)}"
    finally:
        for task in speaking_tasks:
            task.cancel()


async def restart_redis(harness: FaultHarness) -> str:
    """Redis is killed and restarted during 100 calls"""
    node, affected, unaffected = await start_loaded_node(harness)
    harness.redis.kill()
    await change_records(affected)
    await harness.start_redis()
    return f"{await assert_records_complete(node, affected)}; {await assert_unaffected(node, unaffected)}"


async def freeze_redis(harness: FaultHarness) -> str:
    """Redis answers nothing for 30 s during 100 calls"""
    node, affected, unaffected = await start_loaded_node(harness)
    harness.redis.send_signal(signal.SIGSTOP)
    await asyncio.gather(change_records(affected), asyncio.sleep(OUTAGE_S))
    harness.redis.send_signal(signal.SIGCONT)
    return f"{await assert_records_complete(node, affected)}; {await assert_unaffected(node, unaffected)}"


async def send_bad_text(harness: FaultHarness) -> str:
    """The model raises on the text of 20 of 100 calls"""
    node, affected, unaffected = await start_loaded_node(harness)
    for call in affected:
        await harness.services.send_reply(call.id, f"Mind the {BAD_WORD}.")
    await asyncio.sleep(1)  # Each caller is asked to repeat, and the call goes on.
    await asyncio.gather(*(call.hang_up() for call in affected))
    return f"{await assert_ended(node, affected, 'caller_hung_up')}; {await assert_unaffected(node, unaffected)}"


async def fail_engine_step(harness: FaultHarness) -> str:
    """One engine step raises during 100 calls"""
    node, affected, unaffected = await start_loaded_node(harness)
    return await assert_recovered(node, affected + unaffected, lambda: node.fail_steps(1), TAKEOVER_TIMEOUT_S)


async def stall_sockets(harness: FaultHarness) -> str:
    """20 of 100 sockets are no longer read, and 10 of those go silent too"""
    node, affected, unaffected = await start_loaded_node(harness)
    for call in affected:
        call.transport.pause_reading()
    for call in affected[::2]:
        call.freeze()
    lost = await assert_ended(node, affected[::2], "connection_lost")
    for call in affected:
        call.drop()
    await assert_ended(node, affected[1::2], "connection_lost")
    return f"{lost}; {await assert_unaffected(node, unaffected)}"


async def drop_calls(harness: FaultHarness) -> str:
    """50 of 100 calls drop without `stop`"""
    node, affected, unaffected = await start_loaded_node(harness, CALL_COUNT // 2)
    for call in affected:
        call.drop()
    return f"{await assert_ended(node, affected, 'connection_lost')}; {await assert_unaffected(node, unaffected)}"


async def kill_node(harness: FaultHarness) -> str:
    """One of two nodes behind nginx is killed during 20 calls"""
    calls, failing_node, healthy_node = await start_loaded_cluster(harness)

    async def kill_process() -> None:
        failing_node.process.kill()

    return await assert_recovered(healthy_node, calls, kill_process)


async def kill_worker(harness: FaultHarness) -> str:
    """One of a node's two workers is killed during 20 calls"""
    node = await harness.start_node(worker_count=2)
    calls = await harness.place_calls(node, CLUSTER_CALL_COUNT)
    children = psutil.Process(node.process.pid).children()
    worker = next(child for child in children if "offhook.cli.serve_worker" in child.cmdline())

    async def kill_process() -> None:
        worker.kill()

    async def is_replaced() -> bool:
        return (await node.fetch_metrics())["offhook_workers"] == 2

    summary = await assert_recovered(node, calls, kill_process)
    await wait_until(is_replaced, "the worker to be replaced", 60)
    return f"{summary}; the worker is replaced"


async def freeze_node(harness: FaultHarness) -> str:
    """One of two nodes is frozen during 20 calls, and later thaws"""
    calls, failing_node, healthy_node = await start_loaded_cluster(harness, follows_readiness=True)

    async def stop_process() -> None:
        failing_node.process.send_signal(signal.SIGSTOP)

    summary = await assert_recovered(healthy_node, calls, stop_process, TAKEOVER_TIMEOUT_S)
    failing_node.process.send_signal(signal.SIGCONT)
    await wait_for_readiness(failing_node, 200)
    return f"{summary}; {await assert_taken_over(harness, healthy_node, calls)}"


async def partition_redis(harness: FaultHarness) -> str:
    """One of two nodes is cut off from Redis during 20 calls"""
    calls, failing_node, healthy_node = await start_loaded_cluster(harness, follows_readiness=True)
    unready_s = math.inf

    async def start_partition() -> None:
        nonlocal unready_s
        failing_node.redis_proxy.partition()
        unready_s = await wait_for_readiness(failing_node, 503)

    summary = await assert_recovered(healthy_node, calls, start_partition, TAKEOVER_TIMEOUT_S)
    await assert_unaffected(healthy_node, await harness.place_calls(harness.proxy, 10))
    failing_node.redis_proxy.heal()
    await wait_for_readiness(failing_node, 200)
    summary += f"; {await assert_taken_over(harness, healthy_node, calls)}"
    return f"`/ready` fails in {unready_s:.1f} s, and 10 new calls go to the other node; {summary}"


async def fill_disk(harness: FaultHarness) -> str:
    """The private Redis's disk fills during 20 calls, and the gateway is then stopped"""
    node = await harness.start_node()
    calls = await harness.place_calls(node, CLUSTER_CALL_COUNT)
    [server] = [child for child in psutil.Process(node.process.pid).children(True) if child.name() == "redis-server"]
    server.rlimit(psutil.RLIMIT_FSIZE, (0, 0))
    unready_s = await wait_for_readiness(node, 503)
    await assert_health_shows(node, "Not ready", "disk")
    summary = await assert_unaffected(node, calls)
    node.process.terminate()
    assert_true(await asyncio.to_thread(node.process.wait, 30) == 0, "the gateway's exit status is not 0")
    records = await (await harness.start_node()).get_records(calls)
    lost = sum(record["end_reason"] != "caller_hung_up" or not record["turns"][0]["heard"] for record in records)
    assert_true(not lost, f"{lost} records were lost")
    return f"`/ready` fails in {unready_s:.1f} s; {summary}; {lost} of their records lost after a restart"


async def break_engine(harness: FaultHarness) -> str:
    """Every step raises on one of two nodes during 20 calls"""
    calls, failing_node, healthy_node = await start_loaded_cluster(harness)

    async def fail_every_step() -> None:
        await failing_node.fail_steps(math.inf)
        async with failing_node.http.post(
            f"{failing_node.url}/v1/audio/speech", json={"input": "Now."}, headers=failing_node.headers
        ):
            pass  # Forces a step, so that the measurement starts at a failure.

    summary = await assert_recovered(healthy_node, calls, fail_every_step)
    assert_true(await failing_node.get_status("/health") == 503, "the broken node passes /health")
    return f"`/health` fails; {summary}"


async def kill_single_node(harness: FaultHarness, count: int = CLUSTER_CALL_COUNT) -> str:
    """A lone gateway is killed just as 20 calls have ended"""
    node = await harness.start_node()
    calls = await harness.place_calls(node, count)
    children = psutil.Process(node.process.pid).children(recursive=True)
    assert_true(any(child.name() == "redis-server" for child in children), "the gateway has no Redis of its own")
    voice = create_saved_voice(
        "Ann", encode_wav(np.random.default_rng(0).normal(0, 0.1, 4 * REFERENCE_RATE)), consent=True
    )
    await node.send_request("PUT", "/v1/voices/Ann", msgspec.to_builtins(voice))
    saved = await node.send_request("GET", "/v1/voices/Ann")
    await asyncio.gather(*(harness.services.hang_up(call.id) for call in calls))
    await asyncio.gather(*(call.wait_for("dropped") for call in calls))
    node.process.kill()

    async def are_gone() -> bool:
        return not any(map(is_alive, children))

    gone_s = await wait_until(are_gone, "its Redis to exit")
    node = await harness.start_node()
    assert_true(await node.send_request("GET", "/v1/voices/Ann") == saved, "the saved voice has changed")
    records = await node.get_records(calls)
    lost = sum(record["end_reason"] != "agent_hung_up" or len(record["turns"]) != 2 for record in records)
    assert_true(not lost, f"{lost} finished calls were lost")
    return f"Its Redis exits in {gone_s:.2f} s; {lost} of {count} finished calls lost; its saved voice is kept"


async def measure_leaks(harness: FaultHarness) -> str:
    """10,000 short calls, which end in five ways"""
    await harness.start_redis()
    node = await harness.start_node()
    harness.services.speech = "Hello, how can I help?"
    await run_short_calls(harness, node, WARM_UP_CALL_COUNT)
    before = await count_resources(harness, node)
    started_at = monotonic()
    await run_short_calls(harness, node, SHORT_CALL_COUNT)
    rate = SHORT_CALL_COUNT / (monotonic() - started_at)
    after = await count_resources(harness, node)
    summary = ", ".join(f"{name} {before[name]:,} → {after[name]:,}" for name in before)
    limits = {name: count + MAX_GROWTH.get(name, 0) for name, count in before.items()}
    limits[REDIS_CONNECTIONS] = MAX_CONNECTIONS + 1  # The pool grows on demand. The heartbeat has its own connection.
    assert_true(all(after[name] <= limit for name, limit in limits.items()), summary)
    assert_true(not (after["engine slots"] or after["engine streams"] or harness.services.agents), summary)
    return f"At {rate:.0f} calls a second: {summary}"


async def run_short_calls(harness: FaultHarness, node: NodeClient, count: int) -> None:
    numbers = iter(range(count))

    async def call_repeatedly() -> None:
        for number in numbers:
            async with FaultyCall(node) as call:
                await call.wait_for("audio")
                await end_call_by_index(harness, call, number)

    await asyncio.gather(*(call_repeatedly() for _ in range(CONCURRENCY)))


async def end_call_by_index(harness: FaultHarness, call: FaultyCall, number: int) -> None:
    """End the call in one of five ways. If it is still connected, the caller then hangs up."""
    match number % 5:
        case 1:
            call.drop()
        case 2:
            await call.send_dtmf("1")
            await call.wait_for("clear")
        case 3:
            harness.services.abort_agent(call.id)
        case 4:
            await harness.services.hang_up(call.id)
            await call.wait_for("closed")


async def count_resources(harness: FaultHarness, node: NodeClient) -> dict[str, int]:
    await asyncio.sleep(1.5 * HEARTBEAT_S + 1)  # aiohttp can keep a closed socket until its next ping was due.
    counts = await node.send_request("GET", "/resources")
    redis_sockets = psutil.Process(harness.redis.pid).net_connections()
    counts[REDIS_CONNECTIONS] = sum(socket.status == psutil.CONN_ESTABLISHED for socket in redis_sockets)
    counts["other sockets and files"] = counts.pop("sockets and files") - counts[REDIS_CONNECTIONS]
    return {"resident MiB": round((await node.fetch_metrics())["process_resident_memory_bytes"] / 2**20)} | counts


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


SCENARIOS = {
    "agent": kill_agent,
    "transcriber": stall_transcriber,
    "redis-restart": restart_redis,
    "redis-outage": freeze_redis,
    "bad-text": send_bad_text,
    "engine-step": fail_engine_step,
    "deaf-socket": stall_sockets,
    "dropped": drop_calls,
    "node-killed": kill_node,
    "worker-killed": kill_worker,
    "node-frozen": freeze_node,
    "redis-partition": partition_redis,
    "disk-full": fill_disk,
    "engine-broken": break_engine,
    "lone-killed": kill_single_node,
    "leaks": measure_leaks,
}
