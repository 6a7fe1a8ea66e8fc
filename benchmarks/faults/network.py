"""TCP proxies on loopback: one that can be partitioned, and a load balancer that follows /ready."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Self

import aiohttp

from offhook.gateway.tasks import run_in_background

# As in the Helm chart's readiness probe.
PROBE_INTERVAL_S = 1
PROBE_TIMEOUT_S = 1
PROBE_FAILURE_THRESHOLD = 3

type Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class TcpProxy:
    def __init__(self, connect_upstream: Callable[[], Awaitable[Connection]]) -> None:
        self._connect_upstream = connect_upstream
        self._connected = asyncio.Event()
        self._connected.set()
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serve(self, port: int = 0) -> AsyncIterator[Self]:
        server = await asyncio.start_server(self._accept_client, "127.0.0.1", port)
        self.port = server.sockets[0].getsockname()[1]
        try:
            yield self
        finally:
            server.close()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def partition(self) -> None:
        """Hold all data, and close no connection."""
        self._connected.clear()

    def heal(self) -> None:
        self._connected.set()

    def _accept_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._relay_connection(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _relay_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await self._connected.wait()
            with suppress(OSError):
                upstream_reader, upstream_writer = await self._connect_upstream()
                await asyncio.gather(self._copy_data(reader, upstream_writer), self._copy_data(upstream_reader, writer))
        finally:
            writer.close()

    async def _copy_data(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError):
                while data := await reader.read(2**16):
                    await self._connected.wait()
                    writer.write(data)
                    await writer.drain()
            await self._connected.wait()
        finally:
            writer.close()


@asynccontextmanager
async def run_load_balancer(port: int, node_ports: Sequence[int]) -> AsyncIterator[None]:
    """Send each new connection to the next ready node, as a Kubernetes Service does."""
    failure_counts = dict.fromkeys(node_ports, 0)
    connection_indexes = count()

    async def connect_to_ready_node() -> Connection:
        if not (ports := [port for port in node_ports if failure_counts[port] < PROBE_FAILURE_THRESHOLD]):
            raise ConnectionRefusedError
        return await asyncio.open_connection("127.0.0.1", ports[next(connection_indexes) % len(ports)])

    async def probe_node(node_port: int) -> None:
        try:
            async with http.get(f"http://127.0.0.1:{node_port}/ready", raise_for_status=True):
                failure_counts[node_port] = 0
        except (aiohttp.ClientError, TimeoutError):
            failure_counts[node_port] += 1

    async def probe_nodes() -> None:
        while True:
            await asyncio.gather(asyncio.sleep(PROBE_INTERVAL_S), *map(probe_node, node_ports))

    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(PROBE_TIMEOUT_S)) as http,
        run_in_background(probe_nodes),
        TcpProxy(connect_to_ready_node).serve(port),
    ):
        yield
