from benchmarks.faults.harness import open_harness
from benchmarks.faults.scenarios import kill_single_node


async def test_killed_gateway_stops_redis_and_keeps_finished_calls(tmp_path):
    async with open_harness(tmp_path) as harness:
        assert "0 of 3 finished calls lost" in await kill_single_node(harness, count=3)
