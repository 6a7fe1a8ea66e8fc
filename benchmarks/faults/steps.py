"""The setup steps and assertions that scenarios share."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from benchmarks.faults.call import FaultyCall
from benchmarks.faults.harness import FaultHarness, NodeClient, assert_true, wait_until

CALL_COUNT = 100
AFFECTED_CALL_COUNT = 20
CLUSTER_CALL_COUNT = 20
RECOVERY_TIMEOUT_S = 2
TAKEOVER_TIMEOUT_S = 10
OBSERVATION_S = 3  # Longer than a caller's playout buffer, so that a stall appears as a gap.


async def start_loaded_node(
    harness: FaultHarness, affected_count: int = AFFECTED_CALL_COUNT
) -> tuple[NodeClient, list[FaultyCall], list[FaultyCall]]:
    await harness.start_redis()
    node = await harness.start_node()
    calls = await harness.place_calls(node, CALL_COUNT)
    return node, calls[:affected_count], calls[affected_count:]


async def start_loaded_cluster(
    harness: FaultHarness, *, follows_readiness: bool = False
) -> tuple[list[FaultyCall], NodeClient, NodeClient]:
    """Return the calls, then the nodes in descending order of call count."""
    nodes = await (harness.start_balanced_cluster() if follows_readiness else harness.start_cluster())
    calls = await harness.place_calls(harness.proxy, CLUSTER_CALL_COUNT)
    loads = {node: (await node.fetch_metrics())["offhook_calls"] for node in nodes}
    return calls, *sorted(nodes, key=loads.get, reverse=True)


async def assert_ended(node: NodeClient, calls: Sequence[FaultyCall], reason: str) -> str:
    waiting = list(calls)

    async def have_ended() -> bool:
        while waiting and (await node.get_records(waiting[-1:]))[0]["end_reason"]:
            waiting.pop()
        return not waiting

    seconds = await wait_until(have_ended, "the calls to end", 60)
    reasons = Counter(record["end_reason"] for record in await node.get_records(calls))
    assert_true(reasons.keys() == {reason}, f"the calls ended as {dict(reasons)}")
    return f"{len(calls)} end as `{reason}` in {seconds:.1f} s"


async def assert_unaffected(node: NodeClient, calls: Sequence[FaultyCall]) -> str:
    """Check that `calls` have no gap. Their agent never pauses, so any silence is one."""
    await asyncio.sleep(OBSERVATION_S)
    broken = sum(bool(call.get_event_times("quiet") or call.get_event_times("dropped")) for call in calls)
    assert_true(not broken, f"{broken} of the {len(calls)} other calls had a gap")
    assert_true(await node.get_status("/health") == 200, "the node fails /health")
    await asyncio.gather(*(call.hang_up() for call in calls))
    await assert_ended(node, calls, "caller_hung_up")
    return f"{broken} of the other {len(calls)} have a gap"


async def assert_recovered(
    node: NodeClient,
    calls: Sequence[FaultyCall],
    fault: Callable[[], Awaitable[None]],
    timeout_s: float = RECOVERY_TIMEOUT_S,
) -> str:
    injected_at = {call: call.now for call in calls}
    await fault()
    await asyncio.sleep(timeout_s + OBSERVATION_S)
    moved = [call for call in calls if call.get_event_times("dropped")]
    assert_true(moved, "no call was affected")
    slowest_s = 0.0
    for call in moved:
        assert_true(not call.get_event_times("closed"), f"a call was lost: {call.say_text}")
        # The old audio plays to the end of its frame, so only audio received after the drop counts.
        dropped_at = call.get_event_times("dropped")[0]
        heard_at = await call.wait_for("audible", after=await call.wait_for("audio", after=dropped_at))
        slowest_s = max(slowest_s, heard_at - injected_at[call])
    lost = sum(record["status"] != "in-progress" for record in await node.get_records(calls))
    assert_true(not lost, f"{lost} calls were lost")
    assert_true(slowest_s < timeout_s, f"a call took {slowest_s:.2f} s to speak again")
    summary = f"{len(moved)} come back, and speak again within {slowest_s:.2f} s; {lost} lost"
    unaffected = [call for call in calls if call not in moved]
    return f"{summary}; {await assert_unaffected(node, unaffected)}" if unaffected else summary


async def assert_taken_over(harness: FaultHarness, node: NodeClient, calls: Sequence[FaultyCall]) -> str:
    """Check that each redirected call moved once, and stays on `node` although its former owner has resumed."""
    redirect_counts = harness.services.redirect_counts
    moved = [call for call in calls if call.id in redirect_counts]
    for call in moved:
        call.timeline.clear()
    await asyncio.sleep(OBSERVATION_S)
    recovery_counts = {record["recoveries"] for record in await node.get_records(moved)}
    assert_true({*redirect_counts.values()} == {1}, "a call was redirected more than once")
    assert_true(recovery_counts == {1}, f"the calls have {recovery_counts} recoveries")
    await assert_unaffected(node, moved)
    return "each was redirected once, and has no gap when its old node returns"


async def wait_for_readiness(node: NodeClient, status: int) -> float:
    async def has_status() -> bool:
        return await node.get_status("/ready") == status

    return await wait_until(has_status, f"/ready to give {status}")


async def change_records(calls: Sequence[FaultyCall]) -> None:
    """Add two turns to each call, and end half of the calls."""
    for call in calls:
        pressed = call.now
        await call.send_dtmf("1")
        await call.wait_for("audio", after=await call.wait_for("clear", after=pressed))
    await asyncio.gather(*(call.hang_up() for call in calls[::2]))


async def assert_records_complete(node: NodeClient, calls: Sequence[FaultyCall]) -> str:
    async def is_saved() -> bool:
        return not (await node.fetch_metrics())["offhook_unsaved_calls"]

    seconds = await wait_until(is_saved, "the records to be written")
    # A list is read from Redis, whereas a node serves its own calls from memory.
    stored = {record["id"]: record for record in (await node.send_request("GET", "/v1/calls?limit=1000"))["data"]}
    found = [(len(stored[call.id]["turns"]), stored[call.id]["end_reason"]) for call in calls]
    assert_true(found == [(3, "caller_hung_up"), (3, None)] * (len(calls) // 2), f"the records have {found}")
    return f"Records are whole {seconds:.2f} s after it is back"
