import asyncio
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.errors import OffhookError
from offhook.gateway.store import embedded_redis
from offhook.gateway.store.embedded_redis import run_embedded_redis


async def create_data(data_dir):
    """Store two transactions, and return the append-only file."""
    async with run_embedded_redis(data_dir) as url, Redis.from_url(url) as redis:
        for key in ("first", "last"):
            await redis.pipeline().set(key, "kept").incr("count").execute()
    [path] = (data_dir / "redis").glob("**/*.aof")
    return path


async def get_process_id(url):
    with suppress(RedisError):
        async with Redis.from_url(url, socket_timeout=0.1) as redis:
            return (await redis.info())["process_id"]


async def test_data_directory_is_exclusive(redis_url, tmp_path):
    with pytest.raises(OffhookError, match="Another gateway"):
        await run_embedded_redis(tmp_path / "shared").__aenter__()


@pytest.mark.parametrize("tail", [b"", bytes(4096), b"*3\r\n$3\r\nSET\r\n$1" + bytes(99), b"\xff garbage"], ids=len)
async def test_damaged_file_tail_is_repaired(tmp_path, tail):
    path = await create_data(tmp_path)
    path.write_bytes(path.read_bytes() + tail)
    (interrupted_rewrite := tmp_path / "redis/temp-rewriteaof-1.aof").touch()
    async with run_embedded_redis(tmp_path) as url, Redis.from_url(url) as redis:
        assert await redis.mget("first", "last") == [b"kept"] * 2
    assert not interrupted_rewrite.exists()


async def test_damage_before_complete_writes_is_reported_and_not_truncated(tmp_path):
    path = await create_data(tmp_path)
    path.write_bytes(damaged := path.read_bytes().replace(b"$5\r\nfirst", bytes(9)))
    with pytest.raises(OffhookError, match=r"has records after that.*check-aof --fix"):
        await run_embedded_redis(tmp_path).__aenter__()
    assert path.read_bytes() == damaged


@pytest.mark.parametrize(
    "inject_fault",
    [
        lambda pid, _: os.kill(pid, signal.SIGSTOP),
        lambda pid, _: os.kill(os.getpgid(pid), signal.SIGKILL),
        lambda _, socket_path: shutil.rmtree(socket_path.parent),
    ],
    ids=["frozen", "watchdog killed", "socket directory removed"],
)
async def test_server_is_restarted_with_its_data(tmp_path, monkeypatch, inject_fault):
    for name in ("PROBE_INTERVAL_S", "PROBE_TIMEOUT_S", "RESTART_DELAY_S"):
        monkeypatch.setattr(embedded_redis, name, 0.05)
    async with run_embedded_redis(tmp_path) as url, Redis.from_url(url) as redis, asyncio.timeout(20):
        await redis.set("key", "kept")
        pid = (await redis.info())["process_id"]
        await redis.aclose()
        inject_fault(pid, Path(url.removeprefix("unix://")))
        while await get_process_id(url) in (pid, None):
            await asyncio.sleep(0.02)
        assert await redis.get("key") == b"kept"
