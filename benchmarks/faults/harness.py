"""Starts real processes on loopback (gateways, Redis and nginx), and kills them on exit."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import aiohttp
from aiohttp.test_utils import TestServer, unused_port
from yarl import URL

from benchmarks.faults.call import FaultyCall
from benchmarks.faults.network import TcpProxy, run_load_balancer
from benchmarks.faults.services import FakeServices
from offhook.client import ApiKey, GatewayClient
from offhook.loadtest.carrier import SimulatedCall

API_KEY = "faults-api-key-0123456789"
TWILIO_VARIABLES = {"TWILIO_ACCOUNT_SID": "AC" + "0" * 32, "TWILIO_AUTH_TOKEN": "faults"}
CONNECT_BATCH_SIZE = 10
BUFFERING_S = 1  # Lets each reply fill its playout buffer.
ROOT = Path(__file__).parents[2]
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream nodes {{ {servers} }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://nodes;
            proxy_http_version 1.1;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection upgrade;
        }}
    }}
}}
"""


class CheckFailedError(Exception):
    pass


def assert_true(condition: object, message: str) -> None:
    if not condition:
        raise CheckFailedError(message)


async def wait_until(condition: Callable[[], Awaitable[object]], description: str, timeout_s: float = 30) -> float:
    """Poll `condition`, and return the elapsed seconds."""
    started_at = monotonic()
    while not await condition():
        assert_true(monotonic() < started_at + timeout_s, f"waited {timeout_s:g} s for {description}")
        await asyncio.sleep(0.05)
    return monotonic() - started_at


class NodeClient(GatewayClient):
    process: subprocess.Popen[bytes]
    redis_proxy: TcpProxy

    async def get_status(self, path: str) -> int | None:
        with suppress(aiohttp.ClientError):
            async with self.http.get(self.url + path) as response:
                return response.status
        return None

    async def get_records(self, calls: Iterable[SimulatedCall]) -> list[dict[str, Any]]:
        return [await self.send_request("GET", f"/v1/calls/{call.id}") for call in calls]

    async def fail_steps(self, count: float) -> None:
        await self.send_request("POST", f"/fail-steps?count={count}")


class FaultHarness:
    proxy: GatewayClient
    """A client of the load balancer, once a cluster has started."""

    def __init__(self, stack: AsyncExitStack, directory: Path, services: FakeServices, services_port: int) -> None:
        self.services = services
        self._stack = stack
        self._directory = directory
        self._flags = f"--model tone --data-dir . --max-calls 200 --agent-url ws://127.0.0.1:{services_port}/agent"
        self._flags += f" --stt http://127.0.0.1:{services_port} --failure-message Sorry."
        self._flags += " --greeting-cache-mb 0"  # Otherwise most speech would come from the cache.
        self._flags += f" --twilio-api-url http://127.0.0.1:{services_port}"
        self.processes = ExitStack()
        self.nodes: list[NodeClient] = []
        self._redis_port = unused_port()
        self.redis: subprocess.Popen[bytes] | None = None

    async def start_redis(self) -> None:
        """Start a shared Redis. Without one, each node runs an embedded server."""
        self.redis = self._start_process("redis-server", f"--bind 127.0.0.1 --port {self._redis_port} --appendonly yes")
        await _wait_for_port(self.redis, self._redis_port)

    async def start_node(self, redis_port: int | None = None, worker_count: int = 1) -> NodeClient:
        port = unused_port()
        flags = f"{self._flags} --port {port} --workers {worker_count}"
        if self.redis:
            flags += f" --redis-url redis://127.0.0.1:{redis_port or self._redis_port}"
        process = self._start_process(sys.executable, f"-m benchmarks.faults.node serve {flags}")
        await _wait_for_port(process, port)
        node = await self._stack.enter_async_context(NodeClient(f"127.0.0.1:{port}", ApiKey(API_KEY)))
        node.process = process
        self.nodes.append(node)

        async def is_ready() -> bool:
            assert_true(process.poll() is None, "a node exited")
            return await node.get_status("/ready") == 200

        await wait_until(is_ready, "a node to be ready", 60)
        return node

    async def start_cluster(self) -> list[NodeClient]:
        """Start two nodes behind nginx."""
        port = unused_port()
        self._flags += f" --public-url http://127.0.0.1:{port}"
        await self.start_redis()
        nodes = await asyncio.gather(self.start_node(), self.start_node())
        servers = " ".join(f"server {node.url.removeprefix('http://')};" for node in nodes)
        (self._directory / "nginx.conf").write_text(NGINX.format(servers=servers, port=port))
        nginx = self._start_process(shutil.which("nginx") or "/usr/sbin/nginx", "-p . -e stderr -c nginx.conf")
        await _wait_for_port(nginx, port)
        await self._connect_to_proxy(port)
        return list(nodes)

    async def start_balanced_cluster(self) -> list[NodeClient]:
        """Start two nodes behind a balancer that follows /ready. Each reaches Redis through its own proxy."""
        port = unused_port()
        self._flags += f" --public-url http://127.0.0.1:{port}"
        await self.start_redis()
        nodes = await asyncio.gather(self._start_proxied_node(), self._start_proxied_node())
        await self._stack.enter_async_context(run_load_balancer(port, [URL(node.url).port for node in nodes]))
        await self._connect_to_proxy(port)
        return list(nodes)

    async def place_calls(self, server: GatewayClient, count: int) -> list[FaultyCall]:
        """Place `count` calls, and return once each is playing its agent's audio."""
        calls = [FaultyCall(server) for _ in range(count)]
        self.services.calls |= {call.id: call for call in calls}
        for start in range(0, count, CONNECT_BATCH_SIZE):
            await asyncio.gather(*map(self._stack.enter_async_context, calls[start : start + CONNECT_BATCH_SIZE]))
        await asyncio.gather(*(call.wait_for("audible") for call in calls))
        await asyncio.sleep(BUFFERING_S)
        for call in calls:
            call.timeline.clear()  # Only events after the fault are measured.
        return calls

    async def _connect_to_proxy(self, port: int) -> None:
        self.proxy = await self._stack.enter_async_context(GatewayClient(f"127.0.0.1:{port}", ApiKey(API_KEY)))

    async def _start_proxied_node(self) -> NodeClient:
        proxy = TcpProxy(partial(asyncio.open_connection, "127.0.0.1", self._redis_port))
        node = await self.start_node((await self._stack.enter_async_context(proxy.serve())).port)
        node.redis_proxy = proxy
        return node

    def _start_process(self, program: str, arguments: str) -> subprocess.Popen[bytes]:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("OFFHOOK", "TWILIO"))}
        environment |= {"OFFHOOK_API_KEY": API_KEY, "PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"}
        environment |= TWILIO_VARIABLES
        with (self._directory / "log").open("a") as log:
            command = [program, *arguments.split()]
            process = subprocess.Popen(command, cwd=self._directory, env=environment, stdout=log, stderr=log)
        self.processes.callback(process.wait)
        self.processes.callback(process.kill)
        return process


@asynccontextmanager
async def open_harness(directory: Path) -> AsyncIterator[FaultHarness]:
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(TestServer((services := FakeServices()).app, access_log=None))
        harness = FaultHarness(stack, directory, services, server.port)
        with harness.processes:  # Killed first, so that no hang-up waits for a response.
            yield harness


async def _wait_for_port(process: subprocess.Popen[bytes], port: int) -> None:
    async def is_listening() -> bool:
        assert_true(process.poll() is None, f"the process for port {port} has exited")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    await wait_until(is_listening, f"port {port} to open", 60)
