"""Two nodes behind nginx, and a Redis with TLS and a password. The node that fails is a process of its own."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, ExitStack, suppress
from types import SimpleNamespace

import aiohttp
import pytest

from benchmarks.faults.harness import NGINX
from tests.support.gateway import API_KEY, AUTH_TOKEN, GatewayHarness, wait_until

CERTIFICATE = "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=r -addext subjectAltName=IP:127.0.0.1"


def find_free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


async def get_status(http, url):
    with suppress(aiohttp.ClientError):
        async with http.get(url) as response:
            return response.status


@pytest.fixture
async def cluster(tmp_path, app, start_gateway, stack):
    *node_ports, proxy_port, redis_port = find_free_ports(4)
    servers = " ".join(f"server 127.0.0.1:{port};" for port in node_ports)
    (tmp_path / "nginx.conf").write_text(NGINX.format(servers=servers, port=proxy_port))
    subprocess.run(["openssl", *CERTIFICATE.split()], cwd=tmp_path, check=True, capture_output=True)
    url = f"http://127.0.0.1:{proxy_port}"
    environment = os.environ | {"OFFHOOK_API_KEY": API_KEY, "TWILIO_AUTH_TOKEN": AUTH_TOKEN}
    environment["OFFHOOK_REDIS_URL"] = f"rediss://:s3cret@127.0.0.1:{redis_port}?ssl_ca_certs={tmp_path / 'cert'}"

    def start_process(program, arguments):
        process = subprocess.Popen([program, *arguments.split()], cwd=tmp_path, env=environment)
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    tls = f"--port 0 --tls-port {redis_port} --tls-cert-file cert --tls-key-file key --tls-auth-clients no"
    start_process("redis-server", f"--bind 127.0.0.1 {tls} --requirepass s3cret --loglevel warning")
    start_process(shutil.which("nginx") or "/usr/sbin/nginx", "-p . -e stderr -c nginx.conf")
    flags = f"--model tone --stt off --data-dir . --public-url {url} --agent-url {app.ws_url} --greeting Hello."
    process = start_process(sys.executable, f"-m offhook serve --port {node_ports[0]} {flags}")
    http = await stack.enter_async_context(aiohttp.ClientSession())
    failing = GatewayHarness(SimpleNamespace(url=f"http://127.0.0.1:{node_ports[0]}"), http)
    failing.process = process
    while await get_status(http, f"{failing.url}/ready") != 200:
        assert process.poll() is None
        await asyncio.sleep(0.1)
    settings = {"public_url": url, "agent_url": app.ws_url, "greeting": "Hello."}
    healthy = await start_gateway(port=node_ports[1], redis_url=environment["OFFHOOK_REDIS_URL"], **settings)
    return SimpleNamespace(proxy=GatewayHarness(SimpleNamespace(url=url), http), nodes=[failing, healthy])


async def test_killed_node_loses_no_calls(cluster, app):
    proxy = cluster.proxy
    (victim, survivor) = cluster.nodes
    async with AsyncExitStack() as stack:
        # Each call's first stream goes to a chosen node, and all else through the proxy.
        calls = [proxy.create_call(via=[proxy, node, *[proxy] * 99]) for node in [victim, survivor] * 10 + [victim]]
        *calls, leaving = [await stack.enter_async_context(call) for call in calls]
        await asyncio.gather(*(call.wait_for("quiet") for call in [*calls, leaving]))
        for call in calls:
            assert (await proxy.request_api("PATCH", f"/calls/{call.id}", {"speed": 1.25, "instructions": "Calm."}))[
                0
            ] == 200
        before = {call.id: (await proxy.get_json(f"/v1/calls/{call.id}"))[1] for call in calls}
        await app.sockets[leaving.id].send_json({"type": "text", "token": "This is a long goodbye. " * 3, "last": True})
        await app.sockets[leaving.id].send_json({"type": "end"})
        await leaving.wait_for("audio", after=leaving.now)
        await asyncio.sleep(0.2)

        victim.process.kill()
        await wait_until(lambda: sum(message["type"] == "setup" for message in app.messages) == 21 + 10)
        for call in calls:
            await app.sockets[call.id].send_json({"type": "text", "token": "Still here.", "last": True})
        await asyncio.gather(*(call.wait_for("audio", after=call.get_event_times("quiet")[0]) for call in calls))
        await leaving.wait_for("closed")
        for index, call in enumerate(calls):
            record = (await proxy.get_json(f"/v1/calls/{call.id}"))[1]
            preserved_fields = ("voice", "speed", "instructions", "seed")
            assert [record[name] for name in preserved_fields] == [before[call.id][name] for name in preserved_fields]
            assert [turn["text"] for turn in record["turns"]] == ["Hello.", "Still here."]
            assert (record["status"], record["recoveries"]) == ("in-progress", 1 - index % 2)
            assert record["turns"][1]["at_ms"] > record["turns"][0]["at_ms"] + 400
        assert (await proxy.get_json(f"/v1/calls/{leaving.id}"))[1]["end_reason"] == "agent_hung_up"
        assert not leaving.say_text and (await survivor.get_metrics())["calls"] == 20


async def test_sigterm_fails_readiness_and_exits_after_last_call(cluster, app):
    leaving, staying = cluster.nodes
    async with leaving.create_call(via=[leaving]) as second:
        async with leaving.create_call(via=[leaving]) as first:
            await asyncio.gather(first.wait_for("quiet"), second.wait_for("quiet"))
            leaving.process.send_signal(signal.SIGTERM)
            while await get_status(leaving.http, f"{leaving.url}/ready") != 503:
                await asyncio.sleep(0.02)
            async with cluster.proxy.create_call() as new:
                await new.wait_for("playing")
                assert (await staying.get_metrics())["calls"] == 1
        await staying.request_api("POST", f"/calls/{second.id}/say", {"text": "Going on."})
        await second.wait_for("playing", after=(await second.wait_for("quiet")))
        assert leaving.process.poll() is None and not second.get_event_times("dropped")
    await wait_until(lambda: leaving.process.poll() == 0)
    assert (await staying.get_json(f"/v1/calls/{second.id}"))[1]["end_reason"] == "caller_hung_up"
