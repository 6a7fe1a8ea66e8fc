import json
import time
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"


def load_fixture(name):
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text("utf-8"))


async def restore_call(redis, name):
    """Write a call fixture to Redis with an unexpired lease, and return the fixture."""
    fixture = load_fixture(name)
    await redis.hset(fixture["key"], mapping=fixture["hash"] | {"seen_at": time.time() + 60})
    await redis.zadd("offhook:calls", {fixture["response"]["id"]: time.time()})
    return fixture
