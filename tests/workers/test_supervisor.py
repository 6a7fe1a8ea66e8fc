"""One `offhook serve --workers 2`, which the tests share in order. The last one kills it."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import aiohttp
import psutil
import pytest

from offhook.credentials import Secrets
from offhook.errors import OffhookError
from offhook.gateway.api.auth import MAX_WRONG_KEYS
from offhook.loadtest.carrier import CallDeclinedError
from offhook.settings import Settings
from offhook.workers.supervisor import run_workers
from tests.support.gateway import API_KEY, AUTH_TOKEN, GatewayHarness, wait_until
from tests.support.sip_phone import Phone, find_free_port

MAX_CALLS = 3
GREETING = "This greeting lasts for longer than any test does. " * 30


class WorkerHarness(GatewayHarness):
    async def fetch_status(self, path, headers=None):
        async with self.http.get(self.url + path, headers=headers) as response:
            return response.status

    async def wait_for_metrics(self, **expected):
        async with asyncio.timeout(100):
            while not expected.items() <= (metrics := await self.get_metrics()).items():
                await asyncio.sleep(0.05)
        return metrics

    def find_worker(self, call):
        address = call.socket.get_extra_info("sockname")
        [worker] = [
            child
            for child in self.node.process.children()
            if any(connection.raddr == address for connection in child.net_connections("tcp"))
        ]
        return worker

    async def connect_to_each_worker(self, stack):
        """Return one playing call for each worker. A busy worker may lose a connection to the other."""
        calls = {}
        while len(calls) < 2:
            call = await self.create_call().__aenter__()
            await call.wait_for("playing")
            if calls.setdefault(self.find_worker(call), call) is call:
                stack.push_async_exit(call)
            else:
                await call.__aexit__()
                await self.wait_for_metrics(calls=1)
        return list(calls.values())


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    sip_address = f"127.0.0.1:{find_free_port()}"
    flags = f"--workers 2 --model tone --stt off --port 0 --max-calls {MAX_CALLS} --idle-seconds 600"
    flags += f" --dial-allow 127.0.0.1 --sip-listen {sip_address} --data-dir {tmp_path_factory.mktemp('data')}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OFFHOOK_", "TWILIO_"))}
    environment |= {"OFFHOOK_API_KEY": API_KEY, "TWILIO_AUTH_TOKEN": AUTH_TOKEN}
    command = [sys.executable, "-m", "offhook", "serve", *flags.split(), "--greeting", GREETING]
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stdout if "ready at" in line).split()[-1]
            yield SimpleNamespace(process=process, url=url, sip_address=sip_address)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture
async def gateway(node, stack):
    """Each request has a new connection, so that requests reach both workers."""
    connector = aiohttp.TCPConnector(force_close=True)
    http = aiohttp.ClientSession(connector=connector)
    gateway = WorkerHarness(node, await stack.enter_async_context(http))
    await gateway.wait_for_metrics(calls=0, workers=2)
    return gateway


async def test_max_calls_and_metrics_cover_all_workers(gateway, stack):
    await gateway.connect_to_each_worker(stack)
    await (await stack.enter_async_context(gateway.create_call())).wait_for("playing")
    for _ in range(5):
        metrics = await gateway.get_metrics()
        assert (metrics["calls"], metrics["max_calls"], metrics["ready"]) == (MAX_CALLS, MAX_CALLS, 1)
        with pytest.raises(CallDeclinedError):
            await stack.enter_async_context(gateway.create_call())
    assert (await gateway.get_metrics())['calls_ended_total{reason="gateway_full"}'] == 5


async def test_stream_after_digits_reaches_the_worker_that_has_the_session(gateway, stack):
    call = await stack.enter_async_context(gateway.create_call())
    await call.wait_for("playing")
    owner = gateway.find_worker(call)
    for round_count in range(1, 5):
        assert (await gateway.request_api("POST", f"/calls/{call.id}/interrupt"))[0] == 200
        previous = call.socket
        assert (await gateway.request_api("POST", f"/calls/{call.id}/digits", {"digits": "1"}))[0] == 200
        await wait_until(lambda previous=previous: call.socket is not previous)
        assert len(call.get_event_times("dropped")) == round_count
        await gateway.wait_for_metrics(calls=1)
        assert gateway.find_worker(call) == owner


async def test_any_worker_dials_and_hangs_up_direct_sip(gateway, stack):
    caller = await stack.enter_async_context(Phone())
    assert await caller.start_call(gateway.node.sip_address) == 200
    await wait_until(lambda: caller.sound)
    for _ in range(3):  # The SIP worker has a call, so the other one accepts these requests.
        async with Phone() as phone:
            status, record = await gateway.request_api("POST", "/calls", {"to": phone.uri, "from": "+12025550100"})
            assert status == 201, record
            await phone.answer_invite()
            await wait_until(lambda phone=phone: phone.sound)
            assert (await gateway.request_api("DELETE", f"/calls/{record['id']}"))[0] == 200
            await wait_until(lambda phone=phone: phone.received_bye)
    await caller.hang_up()


async def test_wrong_keys_are_limited_for_the_whole_node(gateway):
    attempts = (gateway.fetch_status("/v1/calls", {"Authorization": "Bearer wrong"}) for _ in range(30))
    assert sorted(await asyncio.gather(*attempts)) == [401] * MAX_WRONG_KEYS + [429] * (30 - MAX_WRONG_KEYS)


async def test_port_in_use_is_refused(node, tmp_path):
    settings = Settings(workers=2, port=int(node.url.rpartition(":")[2]), data_dir=tmp_path)
    with pytest.raises(OffhookError, match="Cannot listen"):
        async with run_workers(settings, Secrets(API_KEY)):
            pass


async def test_killed_worker_is_replaced_and_only_its_calls_move(gateway, stack):
    moved, unaffected = await gateway.connect_to_each_worker(stack)
    before = await gateway.get_metrics()
    gateway.find_worker(moved).kill()
    after = await gateway.wait_for_metrics(workers=2, worker_restarts_total=1, calls_recovered_total=1, calls=2)
    assert all(after[name] >= value for name, value in before.items() if "_total" in name or "_count" in name)
    assert not moved.get_event_times("closed") and not unaffected.get_event_times("dropped")
    await (await stack.enter_async_context(gateway.create_call())).wait_for("playing")  # The dead slot is free.


async def test_drain_covers_all_workers_and_killed_supervisor_leaves_no_process(gateway, stack):
    calls = await gateway.connect_to_each_worker(stack)
    descendants = gateway.node.process.children(recursive=True)
    for process in [gateway.node.process, *map(gateway.find_worker, calls)]:  # As a service manager does.
        process.send_signal(signal.SIGTERM)
    await gateway.wait_for_metrics(ready=0, calls=2)
    assert {await gateway.fetch_status("/ready") for _ in range(10)} == {503}
    assert not any(call.get_event_times("dropped") for call in calls)
    gateway.node.process.kill()
    await asyncio.gather(*(call.wait_for("closed") for call in calls))
    await wait_until(lambda: not any(map(is_alive, descendants)))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
